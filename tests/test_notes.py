"""Where an answer could mislead, it is NULL or says so."""

import pytest
from support import HUGE, build

import dpsql

PEOPLE = "CREATE TABLE t AS SELECT 20 + i % 3 AS age, 5000 AS pay, 'x' AS plan FROM range(90) r(i)"
TABLES = """
    t:
      privacy_unit: row
      columns:
        age: {type: integer, lower: 0, upper: 100}
        pay: {type: integer, lower: 0, upper: 1000}
        plan: {type: text, values: [free]}
"""


@pytest.fixture
def session(tmp_path):
    with build(tmp_path, PEOPLE, TABLES).connect() as session:
        yield session


def test_a_ratio_over_an_empty_group_is_null_and_sorts_last(session):
    ratio = "round(100 * count_if(age = 21) / count(*))::INT"
    result = session.query(f"SELECT age, {ratio} r FROM t GROUP BY 1 ORDER BY r DESC", epsilon=HUGE)
    assert (result.rows[0], result.rows[-1][1]) == ((21, 100), None)


@pytest.mark.parametrize(
    ("sql", "note"),
    [
        ("SELECT avg(pay) FROM t WHERE pay > 4000", "only the value 1000"),
        ("SELECT plan, count(*) FROM t GROUP BY 1", "NULL key also stands for"),
        ("SELECT avg(n) FROM (SELECT age, count(*) n FROM t GROUP BY 1)", "even empty"),
    ],
)
def test_a_result_says_what_could_mislead(session, sql, note):
    assert any(note in each for each in session.query(sql, epsilon=HUGE).notes)


def test_an_ordinary_result_has_no_note(session):
    assert not session.query("SELECT age, avg(pay) FROM t WHERE age = 21 GROUP BY 1").notes


def test_a_series_too_long_to_interrupt_is_refused(session):
    with pytest.raises(dpsql.QueryRefused, match="up to 1,000,000 values"):
        session.query("SELECT count(*) FROM generate_series(1, 90000000)", dialect="postgres")
