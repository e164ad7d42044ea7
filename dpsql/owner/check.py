"""Hold a schema against the data. Nothing here has noise, and nothing touches the ledger."""

from collections.abc import Iterator
from dataclasses import replace

import duckdb

from dpsql.data import Data
from dpsql.dialects.connection import complaint
from dpsql.display.text import counted
from dpsql.engines import ONE_VALUE_EACH
from dpsql.engines.duckdb.tables import Stored, describe, table_sql
from dpsql.engines.files.store import Files
from dpsql.errors import DataError, SchemaError
from dpsql.owner.check_columns import ColumnCheck, round_up
from dpsql.owner.check_files import loadable
from dpsql.owner.findings import Finding, misread, trade_off
from dpsql.owner.stored import Columns, Cursor, opened, with_person
from dpsql.plan.catalog import Catalog
from dpsql.schema import Link, Schema, Table


def check(data: Data, schema: Schema) -> list[Finding]:
    """Return every check's outcome. One that fails stops only those that depend on it."""
    try:
        return _check(data, schema, schema, [])
    except (SchemaError, DataError):
        if data.kind != "files":
            raise
    return _check(data, schema, *loadable(data, schema))


def _check(data: Data, schema: Schema, loaded: Schema, findings: list[Finding]) -> list[Finding]:
    """`loaded` is the schema, less what the `findings` so far say cannot be loaded."""
    with opened(data, loaded) as store, store.connection.cursor() as cursor:
        columns: dict[str, dict[str, Stored]] = {key: {} for key in schema.tables}
        for key, table in loaded.tables.items():
            same = {n: c for n, c in table.columns.items() if c == schema.tables[key].columns[n]}
            columns[key] = _read(cursor, replace(table, columns=same), findings)
        if not findings:
            findings += _id_types(schema, columns)
        for key, table in schema.tables.items():
            try:
                findings += _rows(cursor, table, columns, key) if columns[key] else ()
                findings += _people(cursor, schema, columns, key) if table.anchor else ()
                if isinstance(store, Files) and key in loaded.tables:
                    findings += _empty_rows(table, store.empty_rows(cursor, key))
            except duckdb.Error as error:
                message = f"Its rows cannot be read: {complaint(error)}"
                findings.append(Finding(table.name, None, "stored", "error", message=message))
    return findings


def _read(cursor: Cursor, table: Table, findings: list[Finding]) -> dict[str, Stored]:
    """Return the columns that are stored as declared, and add a finding for each other."""
    try:
        return dict(zip(table.columns, describe(cursor, table, verify=False), strict=True))
    except SchemaError as error:
        if error.place == table.place:
            findings.append(misread(table.name, None, error))
            return {}
    found = {}
    for key, column in table.columns.items():
        try:
            (found[key],) = describe(cursor, replace(table, columns={key: column}), verify=False)
        except SchemaError as error:
            findings.append(misread(table.name, column.name, error))
    return found


def _id_types(schema: Schema, columns: Columns) -> Iterator[Finding]:
    try:
        Catalog(schema, {key: [c.type for c in each.values()] for key, each in columns.items()})
    except SchemaError as error:
        table = next(table for table in schema.tables.values() if table.place == error.place)
        yield misread(table.name, None, error)


def _rows(cursor: Cursor, table: Table, columns: Columns, key: str) -> Iterator[Finding]:
    checks = [ColumnCheck(table, table.columns[name], s) for name, s in columns[key].items()]
    items = ["count(*)", *(tally for each in checks for tally in each.tallies.values())]
    found = iter(cursor.execute(f"SELECT {', '.join(items)} FROM {table_sql(table)}").fetchall()[0])
    rows = next(found)
    if table.row_count in (None, rows):
        name = "rows" if table.row_count is None else "row_count"
        yield Finding(table.name, None, name, "ok", None, rows)
    else:
        message = f"row_count is {table.row_count:,}, but it has {counted(rows, 'row')}."
        edit = f"Write row_count: {rows} if that is public, and otherwise remove it."
        yield Finding(table.name, None, "row_count", "error", None, rows, message, edit)
    for each in checks:
        yield from each.findings(cursor, rows, {name: next(found) for name in each.tallies})


def _people(cursor: Cursor, schema: Schema, columns: Columns, key: str) -> Iterator[Finding]:
    table, cap = schema.tables[key], schema.tables[key].max_rows
    partition = {name.lower() for name in schema.budget.partition_by}
    fixed = [name for name in columns[key] if f"{key}.{name}" in partition]
    # As bytes, since under a collation different values would pass for one.
    items = [f"encode({columns[key][n].reader}::VARCHAR) AS v{i}" for i, n in enumerate(fixed)]
    try:
        rows = with_person(schema, columns, key, items)
    except KeyError:
        return  # a column on the way to the person has been reported as missing
    varies = [f"min(v{i}) < max(v{i}) OR count(v{i}) NOT IN (0, n)" for i in range(len(fixed))]
    each = f"person, count(*) AS n, count(anchor) AS named, [{', '.join(varies)}]::BOOL[] AS varies"
    someone = "FILTER (person IS NOT NULL)"
    totals = [
        "sum(n), sum(n - named), sum(named) FILTER (person IS NULL), count(person)",
        f"max(n) {someone}, count(person) FILTER (n > {cap or 'NULL'})",
        f"sum(greatest(n - {cap or 'NULL'}, 0)) {someone}",
        *(f"count(person) FILTER (varies[{i + 1}])" for i in range(len(fixed))),
    ]
    query = f"SELECT {', '.join(totals)} FROM (SELECT {each} FROM ({rows}) GROUP BY person)"
    total, nulls, broken, people, most, over, excess, *varying = (
        value or 0 for value in cursor.execute(query).fetchall()[0]
    )
    yield _ownerless(table, total, nulls, broken)
    # Under max_rows: 1 the person is a key, whose duplicates have been reported.
    if cap and (cap > 1 or isinstance(table.privacy_unit, Link)):
        yield _over_cap(table, people, over, most, excess, total)
    for name, count in zip(fixed, varying, strict=True):
        found = Finding(
            table.name, table.columns[name].name, "partition_varies", "ok", count, people
        )
        message = f"It is in partition_by, but {count:,} of the people have several values of it."
        yield (
            replace(found, level="error", message=message, edit=ONE_VALUE_EACH) if count else found
        )


def _empty_rows(table: Table, count: int) -> Iterator[Finding]:
    if count:
        message = f"Every answer leaves out {counted(count, 'row')} whose cells are all empty."
        edit = "Write csv: {blank_rows: keep} if each is a person, and otherwise skip."
        yield Finding(table.name, None, "empty_rows", "warning", count, None, message, edit)


def _ownerless(table: Table, rows: int, nulls: int, broken: int) -> Finding:
    found = Finding(table.name, None, "rows_with_no_person", "ok", nulls + broken, rows)
    if not found.count:
        return found
    name, link = table.columns[table.anchor or ""].name, table.privacy_unit
    causes = [f"{name} is NULL in {nulls:,}"] if nulls else []
    if broken and isinstance(link, Link):
        causes.append(f"{name} leads to nobody through {link.table}.{link.column} in {broken:,}")
    message = f"Every answer leaves out {counted(found.count, 'row')}: {', and '.join(causes)}."
    edit = "Give those rows their person, or remove them from the data."
    return replace(found, level="error", message=message, edit=edit)


def _over_cap(table: Table, people: int, over: int, most: int, excess: int, rows: int) -> Finding:
    found = Finding(table.name, None, "people_over_the_cap", "ok", over, people)
    if not over:
        return found
    return replace(
        found,
        level=trade_off(excess, rows),
        message=f"max_rows is {table.max_rows:,}, and people have up to {most:,}. Scaling them "
        f"down loses the weight of {excess:,} of its {counted(rows, 'row')}.",
        edit=f"To keep it, at the price of more noise, write max_rows: {round_up(most):f}, or "
        "remove max_rows to let each query choose.",
    )
