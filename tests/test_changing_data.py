"""The shortcuts rest on data that cannot change, and the budget on there being one ledger."""

import os
import subprocess
import sys

import pytest
from support import HUGE, build

import dpsql

BOUNDED = "t: {privacy_unit: row, columns: {x: {type: integer, lower: 0, upper: 3}}}"
SUM = "SELECT sum(x) FROM t"


def test_a_generated_column_is_always_clipped(tmp_path):
    table = (
        "CREATE TABLE t (n INT, x INT AS (if(random() < 0.7, 1, 1000))); INSERT INTO t VALUES (1)"
    )
    database = build(tmp_path, table, BOUNDED)
    sums = set()
    for _ in range(6):
        with database.connect() as session:
            sums |= {session.query(SUM, epsilon=HUGE, fresh=True).rows[0][0] for _ in range(12)}
    assert sums == {1, 3}


def change(database) -> None:
    """Closing any handle on the file drops this process's lock, so another can write to it."""
    os.close(os.open(database.path, os.O_RDONLY))
    update = (
        "import duckdb, sys; duckdb.connect(sys.argv[1]).execute('UPDATE t SET x = 1000').close()"
    )
    subprocess.run([sys.executable, "-c", update, database.path], check=True)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows keeps its locks")
def test_a_file_changed_while_open_is_opened_again(tmp_path):
    database = build(tmp_path, "CREATE TABLE t AS SELECT 1 AS x", BOUNDED)
    with database.connect(ledger=None) as session, database.connect() as in_memory:
        assert session.query(SUM, epsilon=HUGE).rows == in_memory.query(SUM, epsilon=HUGE).rows
        change(database)
        assert session.query(SUM, epsilon=HUGE).rows == [(3,)]
        assert in_memory.query(SUM, epsilon=HUGE).rows == [(3,)]
        assert in_memory.budget().spent == 2 * HUGE


def test_a_link_to_the_data_does_not_start_a_second_budget(tmp_path):
    database = build(tmp_path, "CREATE TABLE t AS SELECT 1 AS x", BOUNDED)
    database.connect(ledger=None).close()
    (link := tmp_path / "link.duckdb").symlink_to(database.path)
    with pytest.raises(dpsql.DataError, match="has a ledger already"):
        dpsql.connect(link, database.path.with_suffix(".yaml"))
