"""A SQLAlchemy dialect, for URLs such as dpsql:///shop.duckdb?schema=shop.yaml."""

from typing import Any

import duckdb
from sqlalchemy import URL, Connection, exc, pool, types
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.engine.interfaces import (
    ConnectArgsType,
    ReflectedColumn,
    ReflectedForeignKeyConstraint,
    ReflectedIndex,
    ReflectedPrimaryKeyConstraint,
    ReflectedTableComment,
    ReflectedUniqueConstraint,
)
from sqlalchemy.sql import compiler, operators

from dpsql import dbapi
from dpsql.schema import Link, Table
from dpsql.session import Session

_URL_OPTIONS = ("schema", "ledger", "analyst", "epsilon", "delta", "data_version")
_NO_PATH = (
    "Write the file's path as in dpsql:///shop.duckdb. For data that has none, name the schema "
    "and the ledger, and give connect_args={'data': ...}."
)
_QUERY_OPTIONS = ("epsilon", "delta", "fresh")
_TYPES: dict[str, types.TypeEngine[Any]] = {
    **dict.fromkeys(("TINYINT", "SMALLINT"), types.SMALLINT()),
    "INTEGER": types.INTEGER(),
    "BIGINT": types.BIGINT(),
    "HUGEINT": types.NUMERIC(38, 0),
    "FLOAT": types.REAL(),
    "DOUBLE": types.DOUBLE(),
    "BOOLEAN": types.BOOLEAN(),
    "VARCHAR": types.VARCHAR(),
    "DATE": types.DATE(),
    "TIMESTAMP": types.TIMESTAMP(),
}


class _Compiler(compiler.SQLCompiler):
    def limit_clause(self, select: Any, **kw: Any) -> str:
        clauses = {"LIMIT": select._limit_clause, "OFFSET": select._offset_clause}
        return "".join(f" {k} {self.process(v, **kw)}" for k, v in clauses.items() if v is not None)

    def visit_empty_set_op_expr(self, type_: Any, expand_op: Any, **kw: Any) -> str:
        # This closes the list and opens another condition, as SQLAlchemy's own dialects do.
        return "NULL) OR (1 = 1" if expand_op is operators.not_in_op else "NULL) AND (1 != 1"

    def visit_floordiv_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        left, right = self.process(binary.left, **kw), self.process(binary.right, **kw)
        floor = f"floor({left} / {right})"
        return f"CAST({floor} AS BIGINT)" if isinstance(binary.type, types.Integer) else floor

    def visit_regexp_match_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        args = [self.process(binary.left, **kw), self.process(binary.right, **kw)]
        if flags := binary.modifiers["flags"]:
            args.append(self.render_literal_value(flags, types.String()))
        return f"regexp_matches({', '.join(args)})"

    def visit_not_regexp_match_op_binary(self, binary: Any, operator: Any, **kw: Any) -> str:
        return f"NOT {self.visit_regexp_match_op_binary(binary, operator, **kw)}"


class _TypeCompiler(compiler.GenericTypeCompiler):
    def visit_FLOAT(self, type_: Any, **kw: Any) -> str:
        return "DOUBLE"  # DuckDB's FLOAT has 32 bits

    def visit_DATETIME(self, type_: Any, **kw: Any) -> str:
        return "TIMESTAMP"


def _keywords() -> set[str]:
    with duckdb.connect() as connection:
        found = connection.sql("SELECT keyword_name FROM duckdb_keywords()").fetchall()
    return {word for (word,) in found}


class _Preparer(compiler.IdentifierPreparer):
    reserved_words = _keywords()


class Dialect(DefaultDialect):
    name = driver = "dpsql"
    statement_compiler = _Compiler
    type_compiler_cls = _TypeCompiler
    preparer = _Preparer
    # One session for the engine, since each would otherwise have its own ":memory:" ledger.
    poolclass = pool.StaticPool
    supports_statement_cache = True
    supports_native_boolean = True
    supports_native_decimal = True
    supports_comments = True
    div_is_floordiv = False

    @classmethod
    def import_dbapi(cls) -> Any:
        return dbapi

    def create_connect_args(self, url: URL) -> ConnectArgsType:
        for name, value in url.query.items():
            if name not in _URL_OPTIONS or not isinstance(value, str):
                known = ", ".join(_URL_OPTIONS)
                raise exc.ArgumentError(f"The URL takes each of {known} once, and not {name}.")
        if url.host or not (url.database or "schema" in url.query):
            raise exc.ArgumentError(_NO_PATH)
        return [], ({"data": url.database} if url.database else {}) | dict(url.query)

    def connect(self, *args: Any, **options: Any) -> Any:
        if "data" not in options:
            raise exc.ArgumentError(_NO_PATH)
        return super().connect(*args, **options)

    def do_execute(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        given = context.execution_options if context else {}
        cursor.execute(statement, parameters, **{k: given[k] for k in _QUERY_OPTIONS if k in given})

    def do_execute_no_params(self, cursor: Any, statement: str, context: Any = None) -> None:
        self.do_execute(cursor, statement, None, context)

    def _get_default_schema_name(self, connection: Connection) -> str:
        return "main"

    def get_schema_names(self, connection: Connection, **kw: Any) -> list[str]:
        return ["main"]

    def get_table_names(
        self, connection: Connection, schema: str | None = None, **kw: Any
    ) -> list[str]:
        return [table.name for table in _tables(connection, schema).values()]

    def get_view_names(
        self, connection: Connection, schema: str | None = None, **kw: Any
    ) -> list[str]:
        return []

    def has_table(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> bool:
        return table_name.lower() in _tables(connection, schema)

    def get_columns(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[ReflectedColumn]:
        table = _table(connection, table_name, schema)
        quoted = self.identifier_preparer.quote_identifier(table.name)
        stored = _session(connection).describe(f"SELECT * FROM {quoted}").types
        return [
            {
                "name": column.name,
                "type": _type(name),
                "nullable": column.nullable,
                "default": None,
                "comment": column.description,
            }
            for column, name in zip(table.columns.values(), stored, strict=False)
        ]

    def get_table_comment(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> ReflectedTableComment:
        return {"text": _table(connection, table_name, schema).description}

    def get_pk_constraint(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> ReflectedPrimaryKeyConstraint:
        _table(connection, table_name, schema)
        return {"name": None, "constrained_columns": []}

    def get_unique_constraints(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[ReflectedUniqueConstraint]:
        columns = _table(connection, table_name, schema).columns.values()
        return [{"name": None, "column_names": [each.name]} for each in columns if each.unique]

    def get_foreign_keys(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[ReflectedForeignKeyConstraint]:
        table = _table(connection, table_name, schema)
        if not isinstance(link := table.privacy_unit, Link):
            return []
        target = _table(connection, link.table, schema)
        return [
            {
                "name": None,
                "constrained_columns": [table.columns[link.via.lower()].name],
                "referred_schema": schema,
                "referred_table": target.name,
                "referred_columns": [target.columns[link.column.lower()].name],
            }
        ]

    def get_indexes(
        self, connection: Connection, table_name: str, schema: str | None = None, **kw: Any
    ) -> list[ReflectedIndex]:
        _table(connection, table_name, schema)
        return []


def _session(connection: Connection) -> Session:
    driver = connection.connection.dbapi_connection
    assert isinstance(driver, dbapi.Connection)
    return driver.session


def _tables(connection: Connection, schema: str | None) -> dict[str, Table]:
    return dict(_session(connection).schema.tables) if schema in (None, "main") else {}


def _table(connection: Connection, name: str, schema: str | None) -> Table:
    if not (table := _tables(connection, schema).get(name.lower())):
        raise exc.NoSuchTableError(name)
    return table


def _type(name: str) -> types.TypeEngine[Any]:
    column = dbapi.Column.of("", name)
    return types.NUMERIC(column.precision, column.scale) if column.precision else _TYPES[name]
