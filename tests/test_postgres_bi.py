"""What BI tools send, from ../shared, on TPC-H. Skipped where that folder is absent."""

import re
import subprocess
import sys
from datetime import date

import duckdb
import pytest
from serving import serving
from support import HUGE, Database
from test_postgres import postgres, shown  # noqa: F401
from test_workloads import HAS_TPCH, SHARED, TPCH_SCALE, workload

pytestmark = pytest.mark.skipif(not HAS_TPCH, reason="tpchgen-cli is not installed.")

LINES = {line.id: line.values[1] for line in workload("bi.sql")}
QUERIES = [pytest.param(sql, id=name) for name, sql in LINES.items() if not sql.startswith("--")]
ESTIMATES = re.compile(r"MIN\(|PERCENTILE_CONT")


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bi")
    command = [sys.executable, SHARED / "make_databases.py", folder, "--tpch", TPCH_SCALE]
    subprocess.run(command, check=True)
    database = Database(folder / f"tpch-{TPCH_SCALE}.duckdb")
    database.declare_like(SHARED / "schemas" / "tpch.yaml")
    return database


@pytest.fixture(scope="module")
def answers(database):
    with database.connect() as session:
        sqls = (query.values[0] for query in QUERIES)
        return {sql: session.query(sql, epsilon=HUGE, dialect="postgres") for sql in sqls}


@pytest.fixture(scope="module")
def real(postgres, database):  # noqa: F811
    with duckdb.connect(database.path, read_only=True) as source:
        for table in ("customer", "orders", "lineitem", "nation"):
            rows, file = source.table(table), database.path.with_name(f"{table}.csv")
            columns = ", ".join(map("{} {}".format, rows.columns, rows.types))
            postgres.execute(f"CREATE TABLE {table} ({columns})")
            rows.to_csv(str(file))
            with postgres.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(file.read_bytes())
    return postgres


@pytest.fixture(scope="module")
def client(database):
    with serving(database) as server, server.connect() as connection:
        connection.execute(f"SET dpsql.epsilon = {HUGE}")
        yield connection


def comparable(row, noisy, tolerance):
    """Split a row into its keys and its measured values."""
    keys = tuple(shown(value) for i, value in enumerate(row) if i not in noisy)
    values = [row[i] if isinstance(row[i], date) else float(row[i] or 0) for i in sorted(noisy)]
    return keys, pytest.approx(values, rel=tolerance, abs=1e-3)


def assert_same(answer, cursor, tolerance=1e-5):
    assert answer.columns == [column.name for column in cursor.description]
    noisy = {i for row in answer.intervals for i, interval in enumerate(row) if interval}
    found = dict(comparable(row, noisy, tolerance) for row in answer.rows)
    wanted = dict(comparable(row, noisy, tolerance) for row in cursor)
    if answer.delta and not noisy:  # rare values are withheld
        assert len(found.keys() & wanted.keys()) == len(found) > len(wanted) * 0.9
        return
    for keys in found.keys() | wanted.keys():
        empty = [0] * len(noisy)
        assert (found[keys].expected if keys in found else empty) == wanted.get(keys, empty), keys
    assert noisy or found.keys() == wanted.keys()


@pytest.mark.parametrize("sql", QUERIES)
def test_the_library_answers_as_postgresql_does(answers, real, sql):
    answer, cursor = answers[sql], real.execute(sql)
    if not ESTIMATES.search(sql):
        assert_same(answer, cursor)
        return
    found, wanted = (
        [value.toordinal() if isinstance(value, date) else float(value) for value in row]
        for row in (*answer.rows, *cursor)
    )
    assert all(
        abs(a - b) <= abs(wanted[1] - wanted[0]) / 10 for a, b in zip(found, wanted, strict=True)
    )


@pytest.mark.parametrize("sql", QUERIES)
def test_the_server_answers_as_the_library_does(answers, client, sql):
    answer, cursor = answers[sql], client.execute(sql)
    assert [column.name for column in cursor.description] == answer.columns
    assert cursor.rowcount == len(answer.rows)
    if not ESTIMATES.search(sql):
        assert_same(answer, cursor)
