"""The queries and their targets. To measure another, add it to a list here."""

from dataclasses import dataclass, replace
from typing import Literal

from benchmarks.data import (
    CUSTOMERS,
    CUSTOMERS_DOUBLE,
    LINE_ITEMS,
    LINE_ITEMS_DOUBLE,
    PEOPLE,
    SKEWED_PEOPLE,
    Dataset,
    Store,
)
from benchmarks.peers import Peer


@dataclass(frozen=True)
class Query:
    name: str
    dataset: Dataset
    sql: str  # {run} stands for the run's number, which makes the text new each time
    epsilon: float = 1
    runs: int = 1  # for each repeat

    def text(self, run: int) -> str:
        return self.sql.replace("{run}", str(run))


@dataclass(frozen=True)
class Speed:
    query: Query
    target: float
    unit: Literal["×", " ms"] = "×"  # times plain DuckDB's time, or the time itself
    peer: Peer | None = None
    first_target: float | None = None  # for a session's first query


@dataclass(frozen=True)
class Accuracy:
    query: Query  # its columns are the keys, then the aggregates; each row is one draw
    targets: dict[str, float]  # each aggregate's root mean square error


@dataclass(frozen=True)
class NoCap:
    query: Query  # of one value
    people: str
    target: float  # the median relative error, in percent


def _both(workload: Speed, double: Dataset) -> list[Speed]:
    """Return a workload with prices stored as DECIMAL, and again as DOUBLE."""
    query = workload.query
    return [
        replace(workload, query=replace(query, name=f"{query.name}, {stored}", dataset=dataset))
        for stored, dataset in (("DECIMAL", query.dataset), ("DOUBLE", double))
    ]


_FLAGS = Query(
    "COUNT, SUM, AVG and VAR of line items in 6 groups",
    LINE_ITEMS,
    "SELECT l_returnflag, l_linestatus, COUNT(*), SUM(l_quantity), AVG(l_extendedprice),"
    " VAR_POP(l_extendedprice) FROM lineitem GROUP BY l_returnflag, l_linestatus",
)
_ORDERS = Query(
    "COUNT, SUM and AVG of customers' orders by priority",
    CUSTOMERS,
    "SELECT o_orderpriority, COUNT(*), SUM(o_totalprice), AVG(o_totalprice)"
    " FROM orders GROUP BY o_orderpriority",
)
_JOINED = Query(
    "SUM of customers' line items joined to orders",
    CUSTOMERS,
    "SELECT l_shipmode, SUM(l_extendedprice)"
    " FROM lineitem JOIN orders ON l_orderkey = o_orderkey GROUP BY l_shipmode",
)
_PARTS = Query(
    "COUNT of line items by part, an undeclared key",
    LINE_ITEMS,
    "SELECT l_partkey, COUNT(*) FROM lineitem GROUP BY l_partkey",
)
SMALL = Query(
    "COUNT and AVG of 1,000 people by sex, from new SQL text",
    PEOPLE,
    "SELECT sex, COUNT(*) AS n{run}, AVG(age) AS age{run} FROM people GROUP BY sex",
    runs=20,
)

LARGE = [
    *_both(Speed(_FLAGS, 1.2, peer=Peer("SmartNoise", "Ak")), LINE_ITEMS_DOUBLE),
    *_both(Speed(_ORDERS, 1.6, peer=Peer("Qrlew", "B"), first_target=7), CUSTOMERS_DOUBLE),
    *_both(Speed(_JOINED, 1.3, peer=Peer("Qrlew", "C"), first_target=3.5), CUSTOMERS_DOUBLE),
    Speed(_PARTS, 3, peer=Peer("Qrlew", "D")),
]
SPEED = [*LARGE, Speed(SMALL, 4, " ms", Peer("PipelineDP", "E"))]


def _ages(name: str, targets: dict[str, float]) -> Accuracy:
    sql = f"SELECT copy, {', '.join(targets)} FROM copies GROUP BY copy"
    return Accuracy(Query(name, PEOPLE, sql, runs=4), targets)


ACCURACY = [
    _ages("alone", {"COUNT(*)": 1.4}),
    _ages("alone", {"SUM(age)": 145}),
    _ages("alone", {"AVG(age)": 0.105}),
    _ages("alone", {"VAR_POP(age)": 6.4}),
    _ages("all four", {"COUNT(*)": 2.6, "SUM(age)": 165, "AVG(age)": 0.105, "VAR_POP(age)": 6.4}),
]


def _uncapped(aggregate: str, table: str, people: str, target: float) -> NoCap:
    dataset, sql = Dataset(f"uncapped_{people}", Store.tpch), f"SELECT {aggregate} FROM {table}"
    return NoCap(Query(f"`{aggregate}` of {table}", dataset, sql, 0.8, runs=2), people, target)


def _skewed(table: str) -> NoCap:
    dataset, sql = Dataset("skewed", Store.skewed), f"SELECT COUNT(*) FROM {table}"
    return NoCap(Query("`COUNT(*)`", dataset, sql, runs=4), f"{SKEWED_PEOPLE[table]:,}", 2)


NO_CAP = [
    _uncapped("COUNT(*)", "lineitem", "orders", 0.0023),
    _uncapped("COUNT(*)", "lineitem", "suppliers", 0.058),
    _uncapped("COUNT(*)", "orders", "customers", 0.017),
    _uncapped("SUM(l_quantity)", "lineitem", "customers", 0.013),
]
SKEWED, TOO_FEW = _skewed("many"), _skewed("few")
