"""The frontend's passes, in order: parse, bind, split, share the cost, prepare the outer SQL."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from sqlglot import UnsupportedError

from dpsql.errors import QueryRefused
from dpsql.frontend.aggregation import Context
from dpsql.frontend.binding import bind
from dpsql.frontend.constants import Constants
from dpsql.frontend.parameters import Parameters
from dpsql.frontend.relations import Splitter
from dpsql.frontend.statement import TOO_DEEP, parse
from dpsql.plan.measurement import Measurement, Scan
from dpsql.postprocess.outer import Outer, prepare
from dpsql.postprocess.outputs import Released
from dpsql.privacy.cost import Cost
from dpsql.sandbox import Rejected, Sandbox
from dpsql.schema import Schema

MAX_MEASUREMENTS = 256


@dataclass(frozen=True)
class Plan:
    sql: str
    measurements: list[Measurement]
    outer: Outer


def plan(
    sql: str,
    parameters: Parameters | None,
    cost: Cost,
    schema: Schema,
    scans: Mapping[str, Scan],
    sandbox: Sandbox,
) -> Plan:
    try:
        statement = parse(sql, parameters)
        header = bind(statement, schema, sandbox)
        splitter = Splitter(Context(statement, sandbox, Constants(sandbox), cost), schema, scans)
        splitter.public(statement.tree, {})
        measurements, released = _share(splitter.released, cost)
        return Plan(
            statement.text, measurements, prepare(statement.tree, released, header, sandbox)
        )
    except RecursionError:
        raise QueryRefused(
            TOO_DEEP, hint="Flatten it, or shorten its chains of operators."
        ) from None
    except (Rejected, UnsupportedError) as error:
        raise QueryRefused(
            f"This form of query is not supported: {error}",
            hint="Aggregate in a CTE, give each of its columns a name, and select from that.",
        ) from None


def _share(tables: list[Released], cost: Cost) -> tuple[list[Measurement], list[Released]]:
    """Give each distinct measurement an even part of ε, and each threshold one of δ."""
    distinct = {p.measurement: None for table in tables for p in table.parts if p.measurement}
    if len(distinct) > MAX_MEASUREMENTS:
        raise QueryRefused(
            f"The query aggregates private rows more than {MAX_MEASUREMENTS} times.",
            hint="Use GROUP BY instead of one SELECT for each case.",
        )
    thresholds = sum(measurement.shape is None for measurement in distinct)
    priced: dict[Measurement, Measurement] = {}
    for measurement in distinct:
        delta = cost.delta / thresholds if measurement.shape is None else Fraction(0)
        priced[measurement] = replace(measurement, cost=Cost(cost.epsilon / len(distinct), delta))
    return list(priced.values()), [
        replace(
            table,
            parts=tuple(
                replace(part, measurement=part.measurement and priced[part.measurement])
                for part in table.parts
            ),
        )
        for table in tables
    ]
