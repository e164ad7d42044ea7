"""Shared by the tests: databases in a folder, DuckDB as the reference, and all reach inside."""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import duckdb
import numpy as np
import yaml

import dpsql
from dpsql import release
from dpsql.privacy import samplers

HUGE = 10**9  # an ε at which the noise is negligible
AMPLE = "{epsilon: 1.0e+15, delta: 0.5, query_epsilon: 1, query_delta: 1.0e-6}"


@dataclass(frozen=True)
class Database:
    """A DuckDB file, with its schema file where `dpsql.connect` looks for it."""

    path: Path

    def write(self, sql: str) -> None:
        with duckdb.connect(self.path) as connection:
            connection.execute(sql)

    def declare(self, tables: str, budget: str = AMPLE) -> None:
        """Write the schema file, from the YAML under its `tables` and its `budget`."""
        block = "\n".join(f"  {line}" for line in tables.splitlines())
        text = f"version: 1\nbudget: {budget}\ntables:\n{block}\n"
        self.path.with_suffix(".yaml").write_text(text, encoding="utf-8")

    def declare_like(self, schema: Path, budget: str = AMPLE) -> None:
        """Take the tables of another schema file, under a new budget."""
        tables = yaml.safe_load(schema.read_text(encoding="utf-8"))["tables"]
        self.declare(yaml.safe_dump(tables, sort_keys=False), budget)

    def connect(self, ledger: str | Path | None = ":memory:", **options) -> dpsql.Session:
        """Open a session. With `ledger=None` it uses the file beside the data."""
        return dpsql.connect(self.path, ledger=ledger, **options)

    def exact(self, sql: str, parameters=None) -> dpsql.Result:
        """Return plain DuckDB's answer."""
        with duckdb.connect(self.path, read_only=True) as connection:
            connection.execute("SET TimeZone = 'UTC'; CREATE TEMP MACRO var(x) AS var_samp(x)")
            cursor = connection.execute(sql, parameters)
            names, types, *_ = zip(*cursor.description, strict=True)
            rows = cursor.fetchall()
        return dpsql.Result(list(names), list(map(str, types)), rows, [], 0, 0, False, [])


def build(folder: Path, sql: str, tables: str, budget: str = AMPLE, name: str = "data") -> Database:
    """Make a database by running `sql`, and declare `tables` (YAML, indented or not) for it."""
    database = Database(folder / f"{name}.duckdb")
    database.write(sql)
    database.declare(tables, budget)
    return database


def assert_matches_duckdb(
    session: dpsql.Session, database: Database, sql: str, parameters=None, *, ordered: bool = False
) -> dpsql.Result:
    """Hold the answer at a huge ε against DuckDB's: names, types and rows.

    Keys are the columns with no interval. A row that DuckDB lacks must be an empty public group,
    all 0 or NULL. A row of DuckDB's may be missing only if the answer says that groups are
    withheld, and the row could be one person's: it counts nothing above 1.
    """
    found, wanted = session.query(sql, parameters, epsilon=HUGE), database.exact(sql, parameters)
    assert found.columns == wanted.columns
    assert found.types == wanted.types
    noisy = {i for row in found.intervals for i, interval in enumerate(row) if interval}
    keys = [i for i in range(len(found.columns)) if i not in noisy]
    counts = [i for i in noisy if found.types[i] == "BIGINT"]

    def key_of(row: tuple) -> str:
        return repr([_rough(row[i]) for i in keys])

    unmatched: dict[str, list[tuple[int, tuple]]] = {}
    for position, row in enumerate(wanted.rows):
        unmatched.setdefault(key_of(row), []).append((position, row))
    order = []
    for row in found.rows:
        candidates = unmatched.get(key_of(row), [])
        if match := next((c for c in candidates if all(map(close, row, c[1]))), None):
            candidates.remove(match)
            order.append(match[0])
        else:
            assert not candidates, f"{row} should be {candidates[0][1]}"
            assert keys, f"DuckDB has no row {row}"
            assert all(close(row[i] or 0, 0) for i in noisy), f"DuckDB has no row {row}"
    withholds = any("withheld" in note for note in found.notes)
    for _, row in (pair for pairs in unmatched.values() for pair in pairs):
        assert withholds, f"{row} is missing"
        assert all(row[i] <= 1 for i in counts), f"{row} is missing"
    assert order or not wanted.rows, "Every row is missing"
    assert not ordered or order == sorted(order)
    return found


def close(found: object, wanted: object) -> bool:
    """Return whether two values agree, but for the noise that a huge ε leaves."""
    if not all(isinstance(value, int | float | Decimal) for value in (found, wanted)):
        return found == wanted
    both_nan = math.isnan(found) and math.isnan(wanted)
    return both_nan or math.isclose(found, wanted, rel_tol=1e-6, abs_tol=1e-4)


def _rough(value: object) -> object:
    return f"{value + 0:.5g}" if isinstance(value, float) else value


# Everything below reaches past the public API.


@contextmanager
def seeded(seed: int | str) -> Iterator[None]:
    """Draw the noise from a seeded source instead of the operating system."""
    before, samplers._entropy = samplers._entropy, random.Random(seed).randbytes
    try:
        yield
    finally:
        samplers._entropy = before


def measurements(session: dpsql.Session, sql: str, epsilon=1, delta=None) -> list:
    """Return what a query would measure, at no cost."""
    outer = session._plan(sql, None, session.cost(epsilon, delta)).outer
    parts = (part for table in outer.released for part in table.parts)
    return list({measurement: None for part in parts for measurement in part.measurements})


@dataclass(frozen=True)
class BeforeNoise:
    """A measurement's exact integer cells, and what its noise assumes of them."""

    # In the order of release. Public groups go by position, and others by their keys' spelling.
    groups: dict[int | str, list[int]]
    public_keys: bool
    sensitivity: int
    scale: Fraction
    epsilon: Fraction
    most_new_groups: int  # how many thresholded groups one person may bring into being


def curator_of(session: dpsql.Session) -> release.Curator:
    return session._database.current().curator


def engine_of(session: dpsql.Session):
    return curator_of(session)._engine


def before_noise(session: dpsql.Session, measurement) -> BeforeNoise:
    exact = engine_of(session).run(measurement)
    cells, public = release.exact_cells(measurement, exact), measurement.shape is not None
    names: Sequence = range(len(cells)) if public else [*map(repr, zip(*exact.keys, strict=True))]
    assert len(set(names)) == len(cells), "Two groups are spelled alike"
    mechanism = measurement.mechanism
    groups = dict(zip(names, np.asarray(cells).tolist(), strict=True))
    return BeforeNoise(
        groups,
        public,
        mechanism.sensitivity,
        mechanism.scale,
        measurement.cost.epsilon,
        mechanism.cap,
    )


def reads_released(session: dpsql.Session, sql: str) -> bool:
    """Return whether some of a query's measurements are planned on the results of others."""
    return session._plan(sql, None, session.cost()).again is not None


def shortcut(session: dpsql.Session, measurement) -> str | None:
    """Return the SQL of the fast path, where a measurement takes it."""
    engine = engine_of(session)
    found = engine._guarded(lambda cursor: engine._census.shortcut(cursor, measurement), "")
    return found and found[0]


def recorded(session: dpsql.Session, sql: str, **options) -> tuple[dpsql.Result, list]:
    """Answer a query with new noise, and return the measurements that the engine really ran."""
    engine, ran = engine_of(session), []
    run = engine.run
    engine.run = lambda measurement: ran.append(measurement) or run(measurement)
    try:
        return session.query(sql, fresh=True, **options), ran
    finally:
        del engine.run


def replay_key(session: dpsql.Session, measurement) -> bytes:
    with curator_of(session).reserve(
        measurement.cost, None, sql="", analyst=None, fresh=False
    ) as t:
        t.replay(measurement)
        return t._keys[measurement]
