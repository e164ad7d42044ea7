"""Whole queries under `accounting: zcdp`: what they cost, and that their answers hold."""

from fractions import Fraction

import pytest
from market import Asking, ample, market
from support import assert_matches_duckdb, build, recorded
from test_accuracy import assert_covered

import dpsql

QUERIES = [
    "SELECT segment, count(*), sum(score), avg(age), var_pop(age) FROM customer WHERE tier < 3 "
    "AND segment <> 'secret' GROUP BY 1",
    "SELECT town, count(*), avg(score) FROM customer GROUP BY 1",
    "SELECT channel, count(*), sum(total) FROM orders GROUP BY ROLLUP (1)",
    "SELECT member, median(age), quantile_disc(age, 0.9), count(*) FROM customer GROUP BY 1",
    "SELECT status, count(DISTINCT customer_id), count(DISTINCT total) FROM orders GROUP BY 1",
    "SELECT id // 2, count(*) FROM customer GROUP BY 1",
    "SELECT page, count(*) FROM visits GROUP BY 1",
    "SELECT count(*) FROM customer WHERE age > (SELECT avg(age) + 0.5 FROM customer)",
]


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return market(tmp_path_factory.mktemp("market"), ample("accounting: zcdp"))


@pytest.mark.parametrize("sql", QUERIES)
def test_answers_at_a_huge_epsilon_are_duckdbs(database, sql):
    # ρ grows as ε², so no budget holds the ε that the comparison usually asks for.
    with database.connect() as session:
        assert_matches_duckdb(Asking(session, [10**7]), database, sql)


@pytest.mark.parametrize("sql", QUERIES)
def test_all_of_a_querys_measurements_share_one_rho(database, sql):
    with database.connect() as session:
        result, ran = recorded(session, sql, epsilon=2)
        budget = session.budget()
    assert result.epsilon == 2
    assert sum(each.cost.rho for each in ran) == budget.rho_spent == 2
    assert sum(each.cost.delta for each in ran) == budget.delta_spent
    assert (budget.delta_spent > 0) == any(each.domains is None for each in ran)
    assert not any(each.cost.epsilon for each in ran)


def counts_answered(folder, accounting: str) -> int:
    database = market(folder, f"{{epsilon: 1, delta: 1.0e-6, accounting: {accounting}}}")
    with database.connect() as session:
        with pytest.raises(dpsql.BudgetExhausted):  # noqa: PT012
            for i in range(1000):
                session.query(f"SELECT count(*) FROM customer WHERE id > {i}", epsilon=0.02)
        assert Fraction(99, 100) < session.budget().spent <= 1
        return len(session.history())


@pytest.mark.parametrize(("accounting", "counts"), [("basic", 50), ("zcdp", 114)])
def test_a_budget_of_one_answers_over_twice_as_many_counts(tmp_path, accounting, counts):
    assert counts_answered(tmp_path, accounting) == counts


def test_segments_share_rho_and_delta(tmp_path):
    database = market(tmp_path, ample("accounting: zcdp, partition_by: [customer.tier]"))
    with database.connect() as session:
        for tier in range(4):
            session.query(f"SELECT town, count(*) FROM customer WHERE tier = {tier} GROUP BY 1")
        budget = session.budget()
    assert (budget.rho_spent, budget.delta_spent) == (Fraction(1, 2), Fraction(1, 10**6))


def test_thresholds_withhold_the_groups_of_one_person(database):
    with database.connect() as session:
        for sql, shown in [(QUERIES[1], {"Ely", "Rye", "Wells"}), (QUERIES[2], {"web", "shop"})]:
            assert {row[0] for row in session.query(sql).rows} == {*shown, None}


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    database = build(
        tmp_path_factory.mktemp("trials"),
        "CREATE TABLE t AS SELECT trial, i * i % 101 AS x, i % 7 / 2 - 1 AS y "
        "FROM range(1000) a(trial), range(150) b(i)",
        """t: {privacy_unit: row, columns: {trial: {type: integer, lower: 0, upper: 999},
            x: {type: integer, lower: 0, upper: 100}, y: {type: float, lower: -1, upper: 2}}}""",
        ample("accounting: zcdp"),
    )
    with database.connect() as session:
        yield database, session


@pytest.mark.parametrize("epsilon", [0.2, 2.2])
@pytest.mark.parametrize(
    ("aggregates", "times"),
    [("count(*)", 8), ("sum(y)", 8), ("avg(x), var_pop(y), sum(x)", 8), ("median(x)", 1)],
)
def test_intervals_cover(trials, aggregates, times, epsilon):
    assert_covered(*trials, f"SELECT {aggregates} FROM t GROUP BY trial", epsilon, times)
