"""A person far over the cap cannot make a self-join grow without bound."""

import pytest
from support import HUGE, build

import dpsql

EVENTS = """
    CREATE TABLE events AS
    SELECT i // 3 AS who, i % 3 AS step FROM range(300) t(i)
    UNION ALL SELECT 999, 1 FROM range(20000)
"""
TABLES = """
    events:
      privacy_unit: who
      max_rows: 3
      columns: {who: {type: integer}, step: {type: integer}}
"""


def copies(n: int) -> str:
    joins = (f"JOIN events e{i} ON e{i}.who = e0.who" for i in range(1, n))
    return f"SELECT COUNT(*) FROM events e0 {' '.join(joins)}"


def test_a_heavy_person_is_cut_before_the_join_and_weighted_after(tmp_path):
    """Uncut, the heavy person alone would make 8e12 rows."""
    with build(tmp_path, EVENTS, TABLES).connect() as session:
        ((count,),) = session.query(copies(3), epsilon=HUGE).rows
    assert 100 * 27 < count <= 101 * 27


def test_the_fan_out_limit_counts_the_ceiling(tmp_path):
    session = build(tmp_path, EVENTS, TABLES).connect()
    with session, pytest.raises(dpsql.QueryRefused, match="repeat one row"):
        session.query(copies(7))
