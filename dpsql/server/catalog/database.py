"""The DuckDB that holds the catalog's rows, and nothing else."""

import json
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from dpsql.dialects.connection import Connection, complaint
from dpsql.errors import QueryCancelled, QueryRefused
from dpsql.sandbox import Rows
from dpsql.server.catalog import guard
from dpsql.server.catalog.contents import contents
from dpsql.server.catalog.functions import DEFINITIONS
from dpsql.server.catalog.names import Names
from dpsql.server.catalog.objects import Key, Relation
from dpsql.server.catalog.system import RELATIONS, RESERVED, SystemRelation, resource, stored_type

MAX_SECONDS = 10.0
MAX_RESULT_CHARACTERS = 50_000_000

_SETUP = """
    SET threads = 1; SET memory_limit = '256MB'; SET temp_directory = '';
    SET GLOBAL integer_division = true;
    CREATE TABLE _facts (_kind VARCHAR, _key VARCHAR, _value VARCHAR)
"""
_DEFAULTS = {"bool": "false", "char": "''", "oid": "0", "regproc": "0", "int2": "0", "int4": "0"}
# In these columns, NULL stands for the connection's analyst or database.
_PER_CONNECTION = {
    **dict.fromkeys(("rolname", "usename", "grantee"), "user"),
    **dict.fromkeys(("datname", "catalog_name", "table_catalog", "udt_catalog"), "database"),
    **dict.fromkeys(("constraint_catalog", "unique_constraint_catalog"), "database"),
}


class Database:
    def __init__(self, relations: Sequence[Relation], keys: Sequence[Key]) -> None:
        rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for table, row in contents(relations, keys):
            rows[table].append(row)
        self.names = Names(rows)
        reserved = [{"_kind": "reserved", "_key": word, "_value": word} for word in RESERVED]
        facts = [*rows.pop("facts", []), *self.names.facts(), *reserved]
        self._connection = Connection(";".join([_SETUP, *map(_definition, RELATIONS.values())]))
        with self._connection.cursor() as cursor:
            cursor.execute(DEFINITIONS)
            _insert(cursor, "_facts", dict.fromkeys(facts[0], "text"), facts)
            for table, found in rows.items():
                _insert(cursor, f"stored_{table}", RELATIONS[table].columns, found)
            cursor.execute(resource("derived.sql"))

    def run(self, sql: str, user: str, database: str, settings: Mapping[str, str]) -> Rows:
        with self._cursor(sql, user, database, settings) as cursor:
            names, types, *_ = zip(*cursor.execute(sql).description, strict=True)
            values, size = [], 0
            while row := cursor.fetchone():
                values.append(row)
                if (size := size + 100 + len(str(row))) > MAX_RESULT_CHARACTERS:
                    raise QueryRefused("The result is too large for a catalog query.")
            return Rows([*names], [str(of) for of in types], values)

    def describe(self, sql: str, user: str, database: str, settings: Mapping[str, str]) -> Rows:
        with self._cursor(sql, user, database, settings) as cursor:
            relation = cursor.sql(sql)
            return Rows(relation.columns, [str(of) for of in relation.types], [])

    @contextmanager
    def _cursor(
        self, sql: str, user: str, database: str, settings: Mapping[str, str]
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        deadline = time.monotonic() + MAX_SECONDS
        try:
            with self._connection.cursor() as cursor:
                guard.check(cursor, sql)
                cursor.execute('SET VARIABLE "user" = $1', [user])
                cursor.execute('SET VARIABLE "database" = $1', [database])
                cursor.execute(
                    "SET VARIABLE settings = $1::JSON::MAP(VARCHAR, VARCHAR)",
                    [json.dumps({**settings})],
                )
                timer = threading.Timer(MAX_SECONDS, cursor.interrupt)
                timer.start()
                try:
                    yield cursor
                finally:
                    timer.cancel()
                    timer.join()
        except QueryCancelled:
            if time.monotonic() < deadline:
                raise
            raise QueryRefused(f"A catalog query may run for {MAX_SECONDS:g} s at most.") from None
        except duckdb.Error as error:
            raise QueryRefused(re.sub(r"\b_(?=[a-z_])", "", complaint(error))) from None


def _definition(relation: SystemRelation) -> str:
    """Return the SQL for a relation's table, and for the view of it that queries read."""
    defaults = _DEFAULTS if relation.schema == "pg_catalog" else {}
    columns = ", ".join(
        f'"{name}" {stored_type(of)}' + (f" DEFAULT {defaults[of]}" if of in defaults else "")
        for name, of in relation.columns.items()
    )
    filled = ", ".join(
        f"coalesce({name}, getvariable('{_PER_CONNECTION[name]}')) AS {name}"
        for name, of in relation.columns.items()
        if name in _PER_CONNECTION and of != "oid"
    )
    table = f"stored_{relation.name}"
    select = f"SELECT * REPLACE ({filled})" if filled else ""
    return (
        f"CREATE TABLE {table} ({columns});"
        f"CREATE VIEW {relation.stored_as} AS {select} FROM {table}"
    )


def _insert(
    cursor: duckdb.DuckDBPyConnection,
    table: str,
    columns: Mapping[str, str],
    rows: Sequence[Mapping[str, Any]],
) -> None:
    """Insert through JSON, which is far quicker than a statement a row."""
    given = {name: of for name, of in columns.items() if any(name in row for row in rows)}
    shape = json.dumps([{name: stored_type(of) for name, of in given.items()}])
    values = ", ".join(
        f'coalesce(r."{name}", {_DEFAULTS.get(of, "NULL")}) AS "{name}"'
        for name, of in given.items()
    )
    cursor.execute(
        f"INSERT INTO {table} BY NAME SELECT {values} FROM unnest(from_json($1, '{shape}')) t(r)",
        [json.dumps(rows)],
    )
