"""The general SQL's sums, from the plain sums less what the heavy people's rows lose."""

from typing import Literal

from dpsql.dialects.duckdb import sql
from dpsql.engines.duckdb.sums import Known, Steps, Totals, added_up, general_sql, weights_sql
from dpsql.engines.relations import Writer, select
from dpsql.engines.sums import Count, Sum, grouping
from dpsql.plan.measurement import GRAIN, Measurement
from dpsql.plan.relations import Filter, Join, Project, Relation, Scan, UnionAll

# Whether the heavy people's rows come with the column `WEIGHT`, or else have to be counted.
Weights = Literal["stored", "one pass", "two passes"]
WEIGHT = "_weight"


def steady_sql(measurement: Measurement, rows: Relation, writer: Writer, known: Known) -> str:
    """Return the same sums, for rows that are the same each time that one statement reads them."""
    if measurement.weighted and is_cheap(rows):
        return corrected_sql(measurement, rows, writer, known, (rows, writer), "two passes")
    return general_sql(measurement, rows, writer)


def corrected_sql(
    measurement: Measurement,
    rows: Relation,
    writer: Writer,
    known: Known,
    heavy: tuple[Relation, Writer],
    weights: Weights,
) -> str:
    """Return the same sums as `general_sql`, from the plain sums and the heavy people's rows.

    Every row is first added at full weight. The rows of those over the cap are then added again
    with their weight less the full one, which is negative.
    """
    shape = Totals(measurement, writer, known.bounds)
    theirs = Steps(measurement, writer, known.bounds)
    everyone = shape.rows(rows, writer, with_person=False, all_owned=known.all_owned)
    full = (f"{value}::HUGEINT * {GRAIN} AS {name}" for name, value in shape.totals.items())
    plain = select([*shape.groups, *full], f"({everyone})") + grouping(shape.groups)
    if stored := weights == "stored":
        theirs.values["weight"] = WEIGHT
    owned = theirs.rows(*heavy, with_person=not stored, all_owned=stored)
    over = "owned" if stored else f"owned JOIN ({weights_sql(measurement)}) USING (person)"
    less = select([*shape.groups, *map(_lost, theirs.sums.values())], over) + grouping(shape.groups)
    # Around the whole query, this name would hide a table of the same name from `plain`.
    less = f"WITH owned AS {'NOT ' * (weights != 'one pass')}MATERIALIZED ({owned})\n{less}"
    return added_up(shape, f"{plain}\nUNION ALL\n({less})", "sum({})")


def count_sql(
    measurement: Measurement, rows: Relation, writer: Writer, known: Known, excess: int
) -> str:
    """Return a lone count of rows, where it is known what weight they lose in all."""
    everyone = Totals(measurement, writer).rows(rows, writer, False, known.all_owned)
    return select([f"(count(*)::HUGEINT * {GRAIN} - {excess})::VARCHAR AS n"], f"({everyone})")


def changed_weight_sql(rows: Relation, writer: Writer, cap: int) -> str:
    """Return a query for a row that has no owner, or whose `WEIGHT` its owner's count belies."""
    person = rows.ownership.person
    assert person is not None
    weight = f"least({cap * GRAIN} // count(*), {GRAIN})"
    each = select([f"{sql(person)} AS person", WEIGHT], writer.source(rows, [person]))
    wrong = f"person IS NULL OR {WEIGHT} IS DISTINCT FROM {weight}"
    return f"SELECT 1 FROM ({each}) GROUP BY person, {WEIGHT} HAVING {wrong} LIMIT 1"


def is_cheap(source: Relation) -> bool:
    """Return whether reading the rows again takes less time than storing them would."""
    return all(
        isinstance(step, Scan | Filter | Project | UnionAll)
        or (isinstance(step, Join) and not step.right.ownership.private)
        for step in source.walk()
    )


def _lost(of: Count | Sum) -> str:
    """Return what a sum changes by when each row has its `weight` instead of the full one."""
    lost = f"(weight - {GRAIN})"
    if isinstance(of, Sum):
        wide = "::HUGEINT" * (of.most * GRAIN >= 2**63)
        lost = f"({of.value}){wide} * {lost}"
    return (
        f"sum(CASE WHEN {of.beside} IS NOT NULL THEN {lost} END)" if of.beside else f"sum({lost})"
    )
