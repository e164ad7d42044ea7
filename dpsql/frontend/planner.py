"""The frontend's passes, in order: parse, bind, split, share the cost, prepare the outer SQL.

Where a released result is joined back to private rows, the query is planned twice: first on
imagined results, to check it and find its cost, and then on the real ones as they are released.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sqlglot import UnsupportedError

from dpsql.errors import QueryFailed, QueryRefused
from dpsql.frontend.binding import bind
from dpsql.frontend.constants import Constants
from dpsql.frontend.context import Context
from dpsql.frontend.pricing import priced, shares
from dpsql.frontend.probes import is_preview, is_probe, shows_rows
from dpsql.frontend.relations import Splitter
from dpsql.frontend.statement import TOO_DEEP, Statement, parse
from dpsql.frontend.surroundings import CHANGES, READS_CLOCK, Surroundings, fill_in
from dpsql.plan.measurement import Measurement
from dpsql.postprocess.outer import Outer, prepare
from dpsql.postprocess.outputs import Released
from dpsql.postprocess.reuse import NotReleased, Reusing
from dpsql.postprocess.stages import Supplier, each_measure, measure
from dpsql.privacy.cost import Cost
from dpsql.release import Curator, Release
from dpsql.sandbox import Rejected, Rows, Sandbox
from dpsql.syntax import to_sql


@dataclass(frozen=True)
class Plan:
    sql: str
    cost: Cost
    cells: frozenset[int] | None  # of the partition, that it can reach; None for all
    outer: Outer
    independent: list[Released]  # those that read no released result
    again: Callable[[Supplier], Outer] | None  # plans the rest on real results
    lasting: bool  # whether the same text always gets this plan

    def settled(self, supplier: Reusing) -> Outer:
        """Return the outer query, once whatever it is planned on has been released."""
        # What has been released is found first, so that the charge leaves it out.
        supplier.measuring, measures = False, list(each_measure(self.independent))
        for part, outputs, index in measures if measures[1:] or self.independent[1:] else ():
            with suppress(NotReleased):
                measure(part, outputs, supplier, index)
        supplier.measuring = True
        try:
            with _refusing():
                return self.again(supplier) if self.again else self.outer
        except QueryRefused as error:
            raise QueryFailed(
                f"The query failed on the result that it joins back. {error.message}",
                hint="Correct that part and ask again. What was paid for is replayed free.",
                place=error.place,
            ) from None


class _Checking(Supplier):
    def __init__(self, curator: Curator) -> None:
        self._curator = curator

    def release(self, measurement: Measurement) -> Release:
        self._curator.check(measurement)
        return super().release(measurement)


def describe(sql: str, curator: Curator, sandbox: Sandbox) -> Rows:
    with _refusing():
        return bind(parse(sql), curator.catalog, sandbox)


def plan(
    sql: str,
    cost: Cost,
    surroundings: Surroundings,
    curator: Curator,
    sandbox: Sandbox,
) -> Plan:
    def read() -> tuple[Statement, Rows, bool]:
        statement = parse(sql)
        header = bind(statement, curator.catalog, sandbox)
        needed = "dpsql" in sql.lower() or READS_CLOCK.search(sql) is not None
        return statement, header, needed and fill_in(statement.tree, surroundings)

    with _refusing():
        (statement, header, viewed), constants = read(), Constants(sandbox)
        lasting, tree = not (viewed or CHANGES.search(sql)), statement.tree
        probe = is_probe(tree, constants)
        if probe or (surroundings.empty_previews and is_preview(tree, curator.catalog)):
            on_twins = Outer(
                tree, [], header, sql=f"FROM ({to_sql(tree)}){'' if probe else ' LIMIT 0'}"
            )
            return Plan(statement.text, Cost(), frozenset(), on_twins, [], None, lasting)
        if is_preview(tree, curator.catalog):
            raise shows_rows(statement, tree)
        services = curator.catalog, curator.public, sandbox, constants
        context = Context(statement, *services, cost, Supplier(), lambda _, table: table)
        Splitter(context).public(tree, {})
        costs, total = shares(context.released, context.independent, cost)
        tables = [priced(*each) for each in zip(context.released, costs, strict=True)]
        outer = prepare(statement.tree, tables, header, sandbox)

        # Whatever would be refused must be refused before the first measurement is charged.
        steps = [step for table in tables for part in table.parts for step in part.measurements]
        for table in tables if steps[1:] else ():
            for part in table.parts:
                measure(part, table.outputs, _Checking(curator))
        cells = curator.reach(steps)

    def again(supplier: Supplier) -> Outer:
        fresh, *_ = read()
        real = Context(fresh, *services, cost, supplier, lambda i, table: priced(table, costs[i]))
        Splitter(real).public(fresh.tree, {})
        return prepare(fresh.tree, real.released, header, sandbox)

    second = None if context.independent is None else again
    return Plan(statement.text, total, cells, outer, tables[: context.independent], second, lasting)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise QueryRefused(
            TOO_DEEP, hint="Flatten it, or shorten its chains of operators."
        ) from None
    except ValueError as error:  # one of the plan's own checks, which the frontend should meet
        raise QueryRefused(
            f"This query cannot be shown to be private. {error}",
            hint="Write it with simpler joins and subqueries.",
        ) from error
    except (Rejected, UnsupportedError) as error:
        raise QueryRefused(
            f"This form of query is not supported: {error}",
            hint="Aggregate in a CTE, give each of its columns a name, and select from that.",
        ) from None
