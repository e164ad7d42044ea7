"""A measurement's own SQL, run on the database less one person at a time.

The SQL is not changed. The names of its tables are bound to copies that lack the person's rows,
and a lateral join runs it for many people in one statement.
"""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import click
import duckdb
import numpy as np
from numpy.typing import NDArray

from dpsql.dialects.connection import Connection
from dpsql.engines import Engine, ExactGroups
from dpsql.engines.duckdb.public import send_frozen
from dpsql.engines.sums import exact_groups
from dpsql.owner.audit.population import Population
from dpsql.plan.measurement import Measurement
from dpsql.schema import Schema

EVERYONE_UP_TO = 5000
_MOST_WORK = 150_000_000  # people times rows, since each neighbour reads every row
# Of a larger population: as many as these rows allow, within these numbers of people.
_SAMPLE_ROWS, _FEWEST, _MOST = 100_000_000, 20, 1000
_BATCH_ROWS, _BATCH_PEOPLE = 500_000, 250  # for one statement; more would leave the cache
_NOBODY = -1


class Neighbours:
    def __init__(
        self, connection: Connection, schema: Schema, engine: Engine, measurement: Measurement
    ) -> None:
        self._connection, self._measurement = connection, measurement
        self.sql = engine.sql(measurement)
        self._population = Population(connection, schema, engine.catalog, measurement, self.sql)
        self.people, self.name = self._population.people, self._population.name
        self._run(f"CREATE OR REPLACE TABLE audit.whole AS {self._where('true')}")
        found = self._run("FROM audit.whole")
        self.whole = exact_groups(measurement, found)
        self._keys = [name for name in found if name.startswith(("group", "bin"))]
        self._sums = [name for name in found if name not in self._keys]
        self._together = self._can_run_together()

    def choose(self, most: int | None) -> tuple[list[int], int]:
        """Return whom to remove, and how many people they stand for."""
        population, count = self._population, most or EVERYONE_UP_TO
        if population.kinds <= count and (most or population.kinds * population.rows <= _MOST_WORK):
            return population.pick(count, [])
        count = most or min(max(_SAMPLE_ROWS // population.rows, _FEWEST), _MOST)
        each = max(count // (2 + 4 * len(self._sums)), 1)
        heaviest = population.longest(each)
        if self._together:
            # What the SQL gives for each person alone serves only to choose whom to remove.
            sizes = (f"sum(abs({name}::DOUBLE)) AS {name}" for name in self._sums)
            alone = f"audit.kinds AS _audit, LATERAL ({self._where('who = _audit.first')})"
            ends = (f"{e}_by(first, {n}, {each})" for n in self._sums for e in ("max", "min"))
            found = self._run(
                f"SELECT unnest(list_concat({', '.join(ends)})) AS who FROM (SELECT first, "
                f"{', '.join(sizes)} FROM {alone} WHERE n::HUGEINT > 0 GROUP BY first)"
            )
            heaviest += found["who"].tolist()
        return population.pick(count, heaviest)

    def losses(self, removed: Sequence[int]) -> tuple[NDArray[np.int64], ExactGroups]:
        """Return rows that add up to what each group loses without a person, and whose each is."""
        size = min(_BATCH_ROWS // max(self._population.rows, 1), _BATCH_PEOPLE)
        size = max(size, 1) if self._together else 1
        batches = [removed[i : i + size] for i in range(0, len(removed), size)] or [[_NOBODY]]
        # DuckDB gives a small table one thread.
        workers = min(os.cpu_count() or 1, 8) if self._population.rows < _BATCH_ROWS else 1
        with (
            ThreadPoolExecutor(workers) as pool,
            click.progressbar(
                pool.map(self._lost, batches),
                length=len(batches),
                label="Removing people",
                file=sys.stderr,
                hidden=len(batches) < 50 or not (sys.stderr and sys.stderr.isatty()),
            ) as progress,
        ):
            parts = list(progress)
        found = {
            name: np.array([value for part in parts for value in part[name].tolist()], object)
            for name in parts[0]
        }
        return np.asarray(found["removed"], np.int64), exact_groups(self._measurement, found)

    def _lost(self, removed: Sequence[int]) -> dict[str, Any]:
        return self._run(self._lost_sql(removed))

    def _lost_sql(self, removed: Sequence[int]) -> str:
        people = f"(VALUES {', '.join(f'({who})' for who in removed)}) AS _audit(removed)"
        other = "_audit.removed" if removed[1:] else removed[0]
        both = (
            f"SELECT *, 1 AS side FROM {people}, audit.whole UNION ALL "
            f"SELECT *, -1 FROM {people}, LATERAL ({self._where(f'who <> {other}')})"
        )
        names = ", ".join(["removed", *self._keys, *self._sums])
        changed = f"SELECT {names}, sum(side) AS times FROM ({both}) GROUP BY ALL HAVING times <> 0"
        signed = (f"({name}::HUGEINT * times)::VARCHAR AS {name}" for name in self._sums)
        return f"SELECT {', '.join(['removed', *self._keys, *signed])} FROM ({changed})"

    def _can_run_together(self) -> bool:
        """Return whether a lateral join gives what separate runs do. Some SQL cannot be in one."""
        if self._population.rows > _SAMPLE_ROWS:
            return False
        some = [_NOBODY, *self._population.longest(1)]
        with suppress(duckdb.NotImplementedException, duckdb.BinderException):
            together, *apart = (self._lost(each) for each in [some, *([who] for who in some)])
            return _rows(together) == set().union(*map(_rows, apart))
        return False

    def _where(self, condition: str) -> str:
        tables = (
            f"{view} AS NOT MATERIALIZED (FROM {copy} WHERE {condition})"
            for view, copy in self._population.copies.items()
        )
        return f"WITH {', '.join(tables)} FROM ({self.sql})"

    def _run(self, query: str) -> dict[str, Any]:
        with self._connection.cursor() as cursor:
            send_frozen(cursor, self._measurement.source)
            return cursor.execute(query).fetchnumpy()


def _rows(found: dict[str, Any]) -> set[tuple[Any, ...]]:
    return set(zip(*(column.tolist() for column in found.values()), strict=True))
