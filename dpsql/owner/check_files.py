"""Set aside what cannot be loaded from files, since loading stops at the first fault."""

from dataclasses import replace

from dpsql.data import Data
from dpsql.engines.opening import open_store
from dpsql.errors import DataError, SchemaError
from dpsql.owner.findings import Finding, misread
from dpsql.schema import Column, Schema, Table


def loadable(data: Data, schema: Schema) -> tuple[Schema, list[Finding]]:
    """Return a schema under which the files load, and a finding for each change that it took."""
    findings: list[Finding] = []
    tables = {key: _loadable(data, schema, key, findings) for key in schema.tables}
    return replace(schema, tables={key: t for key, t in tables.items() if t}), findings


def _loadable(data: Data, schema: Schema, key: str, findings: list[Finding]) -> Table | None:
    table = schema.tables[key]
    columns = dict(table.columns)
    while columns:
        attempt = replace(table, columns=columns)
        try:
            open_store(data, replace(schema, tables={key: attempt})).close()
            return attempt
        except (SchemaError, DataError) as error:
            name = next((n for n, c in columns.items() if _blames(error, c)), None)
            findings.append(misread(table.name, name and columns[name].name, error))
            if name is None:
                break
            if isinstance(error, SchemaError):
                del columns[name]
            else:  # any cell is text, and a file with no header needs every column in its place
                columns[name] = Column(columns[name].name, "text")
    return None


def _blames(error: SchemaError | DataError, column: Column) -> bool:
    if isinstance(error, SchemaError):
        return error.place == column.place
    unread = f"({column.name}) cannot be read as {column.type}."
    return column.type != "text" and error.message.endswith(unread)
