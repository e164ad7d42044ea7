"""What the server asks of the catalog."""

import threading
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC
from functools import lru_cache, partial
from typing import Any

from sqlglot.errors import SqlglotError

from dpsql.errors import QueryRefused
from dpsql.result import Result
from dpsql.sandbox import Rows
from dpsql.server.catalog.database import Database
from dpsql.server.catalog.objects import objects
from dpsql.server.catalog.outputs import parameter_types
from dpsql.server.catalog.parsing import parse
from dpsql.server.catalog.routing import is_for_the_catalog, might_be_for_the_catalog
from dpsql.server.catalog.system import REFERENCES, stored_type
from dpsql.server.catalog.translation import translate
from dpsql.session import Session

# What clients read only through the catalog.
_SETTINGS = {"default_table_access_method": "heap", "default_tablespace": ""}


class Catalog:
    """Answers queries on pg_catalog and information_schema, for free. Threads may share it."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._declared = frozenset(session.schema.tables)
        self._claims = lru_cache(maxsize=256)(partial(is_for_the_catalog, declared=self._declared))
        self._built: tuple[object, Database] | None = None  # with the column types that it shows
        self._lock = threading.Lock()

    def handles(self, sql: str) -> bool:
        return might_be_for_the_catalog(sql) and self._claims(sql)

    def query(
        self,
        sql: str,
        parameters: Sequence[object] | None,
        *,
        user: str,
        database: str,
        settings: Mapping[str, str],
    ) -> Result:
        return self._answer(Database.run, sql, parameters or (), user, database, settings)

    def describe(
        self,
        sql: str,
        parameters: Sequence[object] | None,
        *,
        user: str,
        database: str,
        settings: Mapping[str, str],
    ) -> Result:
        """Return the columns and types that `query` would, with no rows."""
        return self._answer(Database.describe, sql, parameters or None, user, database, settings)

    def parameter_types(self, sql: str) -> list[str]:
        """Return the types that $1, $2 and so on seem to have."""
        return parameter_types(parse(sql))

    def _database(self, sql: str) -> Database:
        with self._lock:
            types = self._session.column_types(sql)
            if not self._built or self._built[0] != types:
                self._built = types, Database(*objects(self._session))
            return self._built[1]

    def _answer(
        self,
        action: Callable[[Database, str, str, str, Mapping[str, str]], Rows],
        sql: str,
        parameters: Sequence[object] | None,
        user: str,
        name: str,
        settings: Mapping[str, str],
    ) -> Result:
        database = self._database(sql)
        try:
            translated = translate(sql, parameters, database.names, self._declared)
            rows = action(database, translated.sql, user, name, {**_SETTINGS, **settings})
        except (SqlglotError, RecursionError):
            raise QueryRefused("The catalog cannot answer this form of SELECT.") from None
        kinds = translated.outputs
        if kinds is None or len(kinds) != len(rows.names):
            kinds = [translated.kinds.named(column) for column in rows.names]
        types = [_type(kind, stored) for kind, stored in zip(kinds, rows.types, strict=True)]

        def shown(value: Any, of: str) -> Any:
            if value is not None and of in REFERENCES:
                return database.names.name(of, value)
            return value.replace(tzinfo=UTC) if value and of == "timestamptz" else value

        values = [tuple(map(shown, row, types)) for row in rows.values]
        return Result(
            columns=rows.names,
            types=["text" if of in REFERENCES else of for of in types],
            rows=values,
            intervals=[(None,) * len(types)] * len(values),
            epsilon=0.0,
            delta=0.0,
            replayed=False,
            notes=[],
        )


def _type(kind: str | None, stored: str) -> str:
    """Return PostgreSQL's name for a column's type where it is known, or else DuckDB's."""
    if kind and stored_type(kind) == stored:
        return kind
    return {"UINTEGER": "oid", "UINTEGER[]": "_oid", "TIMESTAMP": "timestamptz"}.get(stored, stored)
