"""The queries and their targets. To measure another, add it to a list here."""

from dataclasses import dataclass, replace
from typing import Literal

from benchmarks.data import LINE_ITEMS, LINE_ITEMS_DOUBLE, PEOPLE, Dataset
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
    targets: dict[str, float]  # for each aggregate
    metric: Literal["RMSE", "median % error"] = "RMSE"


_FLAGS = Query(
    "COUNT, SUM, AVG and VAR of line items in 6 groups, DECIMAL",
    LINE_ITEMS,
    "SELECT l_returnflag, l_linestatus, COUNT(*), SUM(l_quantity), AVG(l_extendedprice),"
    " VAR_POP(l_extendedprice) FROM lineitem GROUP BY l_returnflag, l_linestatus",
)
_FLAGS_DOUBLE = replace(
    _FLAGS, name=_FLAGS.name.replace("DECIMAL", "DOUBLE"), dataset=LINE_ITEMS_DOUBLE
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
    Speed(_FLAGS, 1.2, peer=Peer("SmartNoise", "Ak")),
    Speed(_FLAGS_DOUBLE, 1.2, peer=Peer("SmartNoise", "Ak")),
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

# These have no targets. They show what queries that nobody tuned for can expect.
EVERYDAY = [
    Query(name, LINE_ITEMS, sql)
    for name, sql in {
        "filtered revenue": """
            SELECT SUM(l_extendedprice * l_discount) FROM lineitem
            WHERE year(l_shipdate) = 1995 AND l_discount > 0.03 AND l_quantity < 30""",
        "running total by month": """
            SELECT date_trunc('month', l_shipdate) AS month, SUM(COUNT(*)) OVER (ORDER BY month)
            FROM lineitem GROUP BY month""",
        "share of late items": """
            SELECT l_shipmode, AVG((l_receiptdate > l_commitdate)::INT) AS late
            FROM lineitem GROUP BY ALL ORDER BY late DESC""",
        "text search": """
            SELECT lower(l_shipmode), count_if(l_comment LIKE '%urgent%' OR l_comment LIKE 'a%')
            FROM lineitem GROUP BY 1""",
        "ROLLUP with STDDEV": """
            SELECT l_returnflag, l_shipmode, STDDEV(l_extendedprice * (1 - l_discount))
            FROM lineitem GROUP BY ROLLUP (l_returnflag, l_shipmode)""",
        "top ten suppliers": """
            SELECT l_suppkey, SUM(l_quantity) AS units
            FROM lineitem GROUP BY l_suppkey ORDER BY units DESC LIMIT 10""",
    }.items()
]
