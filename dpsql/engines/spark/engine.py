"""Measurements run in Spark. No text of the analyst's reaches it, and only sums come back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import duckdb

from dpsql.cancellation import check_cancelled
from dpsql.dialects.spark import sql
from dpsql.dialects.spark_literals import restored
from dpsql.dialects.spark_regexps import check_backtracking
from dpsql.engines import ExactGroups, might_read
from dpsql.engines.duckdb.engine import DuckDBEngine
from dpsql.engines.duckdb.sums import key_order, leaving_keys
from dpsql.engines.relations import select
from dpsql.engines.spark.keys import verify_attributes, verify_keys
from dpsql.engines.spark.public import SparkPublic
from dpsql.engines.spark.relations import SparkWriter
from dpsql.engines.spark.session import Spark
from dpsql.engines.spark.sums import sums_sql
from dpsql.engines.spark.tables import Twins, describe
from dpsql.engines.sums import Shape, exact_groups
from dpsql.errors import DataError, Error, QueryFailed, QueryRefused, SchemaError
from dpsql.plan.expr import Call, Column, Constant, Expr, string, walk
from dpsql.plan.measurement import Measurement
from dpsql.plan.relations import Scan
from dpsql.plan.types import TIMESTAMP
from dpsql.schema import Schema

_IN_THE_LOG = "The owner can find the cause in Spark's log."


class SparkEngine:
    version: str | None = None  # nothing says that a table is as it was

    def __init__(self, given: Any, schema: Schema, memory_limit: str | None) -> None:
        self._spark, self._in_doubt = Spark(given), False
        self._tables = self._spark.work(
            lambda session: {key: describe(session, t) for key, t in schema.tables.items()},
            DataError("Spark could not describe the schema's tables.", hint=_IN_THE_LOG),
        )
        twins = Twins(zip(schema.tables.values(), self._tables.values(), strict=True), memory_limit)
        self._twins, self._local = DuckDBEngine(twins, schema), twins.connection
        self.catalog = catalog = self._twins.catalog
        readers = {key: self._tables[key].reader(scan) for key, scan in catalog.scans.items()}
        self._writer = SparkWriter(readers, catalog=catalog)
        self.public = SparkPublic(self._spark, self._writer, self._local)
        self._checked = lru_cache(maxsize=256)(self._check)
        self._general_sql = lru_cache(maxsize=32)(lambda each: self._write(each, self._writer))
        try:
            self._spark.work(partial(verify_keys, catalog=catalog, tables=readers), _unverified())
        except BaseException:
            self.close()
            raise

    def verify_one_value_each(self, stored: Sequence[Column]) -> None:
        if stored:
            verify = partial(verify_attributes, writer=self._writer, stored=stored)
            self._spark.work(verify, _unverified())
            self._writer = replace(self._writer, attributes=frozenset(stored))

    def sql(self, measurement: Measurement) -> str:
        return self._general_sql(measurement)

    identity = sql

    def _write(self, measurement: Measurement, writer: SparkWriter) -> str:
        return sums_sql(Shape(measurement, writer), self.catalog.with_person(measurement.source))

    def check(self, measurement: Measurement) -> None:
        self._checked(measurement)

    def _check(self, measurement: Measurement) -> None:
        self._twins.check(measurement)
        exprs = measurement.all_expressions
        check_backtracking(*exprs)
        self.sql(measurement)
        trials = sorted({sql(trial) for e in exprs for n in walk(e) if (trial := _trial(n))})

        def plan(session: Any) -> None:
            query = self._prepared(session, measurement)
            try:
                if trials:
                    session.sql(f"SELECT {', '.join(trials)}").collect()
                planned = session.sql(query).schema
            except Exception:
                planned = None
            if planned is None:
                check_cancelled()
                raise QueryRefused(
                    "Spark cannot plan this query, or does not take one of its patterns or zones.",
                    hint="Simplify it.",
                )

        self._work(plan, DataError("Spark could not find this query's tables.", hint=_IN_THE_LOG))

    def run(self, measurement: Measurement) -> ExactGroups:
        failed = "The query could not finish. Its charge stands."
        try:
            found = self._work(
                lambda session: session.sql(self._prepared(session, measurement)).toArrow(),
                QueryFailed(failed, hint=_IN_THE_LOG),
            )
            return exact_groups(measurement, self._spelled(measurement, found))
        except (DataError, SchemaError, duckdb.Error):
            pass
        raise QueryFailed(failed, hint=self._broken_key() or _IN_THE_LOG)

    def _prepared(self, session: Any, measurement: Measurement) -> str:
        """Return the SQL for the sums, having given the session all that it reads."""
        rows = self.catalog.with_person(measurement.source)
        for key in {node.table for node in rows.walk() if isinstance(node, Scan)}:
            if not self._tables[key].is_unchanged(session):  # a cast to the old types could round
                raise DataError(f"The columns of {key} have changed.", hint="Ask again.")
        return self._write(measurement, self.public.prepare(session, rows, self._writer))

    def _work(self, task: Any, failure: Error) -> Any:
        try:
            return self._spark.work(task, failure)
        except (DataError, SchemaError):
            self._in_doubt = True  # so that all is verified again before anything more is charged
            raise

    def _spelled(self, measurement: Measurement, found: Any) -> dict[str, Any]:
        """Return Spark's groups with DuckDB's spelling and order, and sums as text."""
        shape = Shape(measurement, self._writer)
        keys = {f"key{i}": key.expr.type for i, key in enumerate(measurement.keys)}
        typed = (f"{restored(n, keys[n])} AS {n}" if n in keys else n for n in found.column_names)
        sums = (
            name if found.schema.field(name).type == "int64" else f"{name}::VARCHAR AS {name}"
            for name in shape.sums
        )
        query = select([*leaving_keys(shape), *sums], f"({select(typed, 'found')})")
        with self._local.cursor() as cursor:
            cursor.register("found", found)
            return cursor.execute(query + key_order(shape)).fetchnumpy()

    def _broken_key(self) -> str | None:
        """Return which key no longer holds, if one does not. That is public, as on opening."""

        def verify(session: Any) -> None:
            writer = replace(self._writer, attributes=frozenset())
            verify_keys(session, self.catalog, writer.tables)
            verify_attributes(session, writer, self._writer.attributes)

        try:
            self._spark.work(verify, _unverified())
        except (SchemaError, DataError) as error:
            return f"{error.message} {error.hint}" if isinstance(error, SchemaError) else None
        return None

    def stale(self, sql: str | None) -> bool:
        """A table that is gone, or a session that has stopped, is found here before the charge."""
        named = {key: self._tables[key] for key in might_read(sql, self.catalog.tables)}

        def differs(session: Any) -> bool:
            same_columns = all(table.is_unchanged(session) for table in named.values())
            return not same_columns or self.public.changed(session, named)

        try:
            return self._in_doubt or (bool(named) and self._spark.work(differs, _unverified()))
        except DataError:
            return True  # opening it again says what is wrong

    def close(self) -> None:
        self.public.close()
        self._twins.close()


def _trial(node: Expr) -> Expr | None:
    """Java looks at a pattern or a zone only once a row reaches it, so try each on a constant."""
    if isinstance(node, Call) and node.name.startswith(("regexp", "strptime")):
        return replace(node, args=(string("a"), *node.args[1:]))
    if isinstance(node, Call) and node.name.endswith(" zone"):
        return replace(node, args=(node.args[0], Constant("2000-01-01", TIMESTAMP)))
    return None


def _unverified() -> DataError:
    return DataError("Spark could not read the tables to verify their keys.", hint=_IN_THE_LOG)
