"""One analyst's queries must not show, or spoil, what is another's."""

from fractions import Fraction

import pytest
from support import build


@pytest.fixture
def session(tmp_path):
    tables = "t: {privacy_unit: row, columns: {x: {type: integer, lower: 0, upper: 9}}}"
    with build(tmp_path, "CREATE TABLE t AS SELECT 1 AS x", tables).connect() as session:
        for name in ("a", "b"):
            session.ledger.add_analyst(name)
        yield session


@pytest.mark.parametrize("view", ["dpsql.budget", "dpsql/* */.budget", '"DPSQL" . budget'])
@pytest.mark.parametrize("more", ["", ", now()"])
def test_each_sees_their_own_view_however_it_is_spelled(session, view, more):
    sql = f"SELECT analyst{more} FROM {view}"
    assert [session.fork(name).query(sql).rows[0][0] for name in "ab"] == ["a", "b"]


def test_long_fractions_cannot_fill_the_ledgers_totals(session):
    asked = [Fraction(p**n // 1000, p**n) for p, n in ((7, 900), (11, 700), (13, 700), (3, 1500))]
    for epsilon in asked:
        session.fork("a").query("SELECT COUNT(*) FROM t", epsilon=epsilon, fresh=True)
    assert sum(asked) - Fraction(1, 10**20) < session.budget().spent <= sum(asked)
    assert session.query("SELECT COUNT(*) FROM t", epsilon=0.1).epsilon == 0.1
