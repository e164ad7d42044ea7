"""The frontend's passes, in order: parse, bind, split, share the cost, prepare the outer SQL.

Where a released result is joined back to private rows, the query is planned twice: first on
imagined results, to check it and find its cost, and then on the real ones as they are released.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sqlglot import UnsupportedError

from dpsql.errors import QueryRefused
from dpsql.frontend.binding import bind
from dpsql.frontend.constants import Constants
from dpsql.frontend.context import Context
from dpsql.frontend.parameters import Parameters
from dpsql.frontend.pricing import priced, shares
from dpsql.frontend.relations import Splitter
from dpsql.frontend.statement import TOO_DEEP, parse
from dpsql.plan.measurement import Measurement
from dpsql.postprocess.outer import Outer, prepare
from dpsql.postprocess.outputs import Part
from dpsql.postprocess.stages import Run, imagine, measure
from dpsql.privacy.cost import Cost
from dpsql.release import Curator, Release, Ticket
from dpsql.sandbox import Rejected, Sandbox

# Functions whose values are folded into a plan, and are different the next time. A false match
# only costs planning again.
_CHANGING = re.compile(
    r"current_|localtime|\b(now|today|age|\w*timestamp|random|\w*uuid\w*)\W*\(|sample\b",
    re.IGNORECASE,
)


class _NotStored(Exception):
    pass


@dataclass(frozen=True)
class Plan:
    sql: str
    cost: Cost
    outer: Outer
    independent: list[Part]  # those that read no released result
    again: Callable[[Run], Outer] | None  # plans the rest on real results
    lasting: bool  # whether the same text always gets this plan

    def settled(self, ticket: Ticket) -> Outer:
        """Return the outer query, once whatever it is planned on has been released."""

        def replay(measurement: Measurement) -> Release:
            if (release := ticket.replay(measurement)) is None:
                raise _NotStored
            return release

        # What can be replayed is found first, so that the charge leaves it out.
        for part in self.independent if len(self.independent) > 1 else ():
            with suppress(_NotStored):
                measure(part, replay)
        with _refusing():
            return self.again(ticket.run) if self.again else self.outer


def plan(
    sql: str, parameters: Parameters | None, cost: Cost, curator: Curator, sandbox: Sandbox
) -> Plan:
    with _refusing():
        statement = parse(sql, parameters)
        lasting = not _CHANGING.search(statement.text)
        header = bind(statement, curator.catalog, sandbox)
        services = curator.catalog, curator.public, sandbox, Constants(sandbox)
        context = Context(statement, *services, cost, imagine, lambda _, table: table)
        Splitter(context).public(statement.tree, {})
        costs, total = shares(context.released, context.independent, cost)
        tables = [priced(*each) for each in zip(context.released, costs, strict=True)]
        outer = prepare(statement.tree, tables, header, sandbox)

        def checked(measurement: Measurement) -> Release:
            curator.sql(measurement)
            return imagine(measurement)

        # Whatever would be refused must be refused before the first measurement is charged.
        parts = [part for table in tables for part in table.parts]
        for part in parts if sum(len(part.measurements) for part in parts) > 1 else ():
            measure(part, checked)

    def again(run: Run) -> Outer:
        fresh = parse(sql, parameters)
        bind(fresh, curator.catalog, sandbox)
        real = Context(fresh, *services, cost, run, lambda i, table: priced(table, costs[i]))
        Splitter(real).public(fresh.tree, {})
        return prepare(fresh.tree, real.released, header, sandbox)

    parts = [part for table in tables[: context.independent] for part in table.parts]
    return Plan(
        statement.text, total, outer, parts, None if context.independent is None else again, lasting
    )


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
