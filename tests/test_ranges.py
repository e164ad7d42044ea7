"""Ranges and key domains hold every value of rows within the bounds, and little else."""

import math
from fractions import Fraction

import pytest
from expressions import BOUNDED_LEAVES, Bench, bounded_database
from support import measurements

from dpsql.dialects.duckdb import key_sql, sql
from dpsql.frontend.domains import key_for
from dpsql.frontend.facts import Facts
from dpsql.frontend.ranges import range_of
from dpsql.plan.expr import conjuncts

FILTERS = [
    *(
        "true",
        "true",
        "a > 3 AND x < 2",
        "b IN (2, 5) AND y >= 0.1",
        "NOT (price >= 50 OR x <= 0.7)",
    ),
    *("year(born) = 2020 AND seen::DATE <= '2020-03-02'", "word = 'ab' AND rate < 0.15e0"),
]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(bounded_database(tmp_path_factory.mktemp("bounded")))


def cases(bench, request, count, kinds):
    filters = [bench.lower(text) for text in FILTERS]
    drawn = bench.drawn(request.config.getoption("--seed"), count, BOUNDED_LEAVES, kinds)
    for i, (text, expr) in enumerate(drawn):
        where = filters[i % len(filters)]
        yield (text, sql(where)), expr, where, Facts(bench.rows.facts.declared).given(where)


def test_a_range_holds_every_value(bench, request):
    outside = []
    for label, expr, where, facts in cases(bench, request, 500, "int num num"):
        low, high = range_of(expr, facts)
        for (value,) in set(bench.select(sql(expr), sql(where))):
            if value is not None and math.isfinite(value):
                slack = abs(Fraction(value)) / 10**12 * isinstance(value, float)
                outside += [label] * (not low - slack <= Fraction(value) <= high + slack)
    assert set(outside) == set()


def test_a_domain_holds_every_key(bench, request):
    missed, listed = [], 0
    for label, expr, where, facts in cases(bench, request, 200, "int num text date time bool"):
        key = key_for(expr, facts, conjuncts(where), bench.sandbox)
        if key.domain is not None:
            listed += 1
            found = {
                value
                for (value,) in bench.select(key_sql(sql(key.expr), key.expr.type), sql(where))
            }
            missed += [(label, value) for value in found - {None, *key.domain}][:1]
    assert missed == []
    assert listed > 100


@pytest.mark.parametrize(
    ("text", "where", "low", "high"),
    [
        ("price * (1 - rate)", "true", 0, "109.45"),
        ("a * a", "true", 0, 400),
        ("a", "a > 3 AND a < 10", 4, 9),
        ("CASE WHEN a < 0 THEN 0 ELSE a END", "true", 0, 20),
        ("n & 12", "true", 0, 12),
        ("born - DATE '2020-01-01'", "year(born) = 2020", 0, 365),
    ],
)
def test_a_range_is_tight(bench, text, where, low, high):
    facts = Facts(bench.rows.facts.declared).given(bench.lower(where))
    assert range_of(bench.lower(text), facts) == (Fraction(low), Fraction(high))


@pytest.mark.parametrize(
    ("key", "where"),
    [
        ("floor(x / 0.1)", "x <= 0.7"),
        ("floor(x)", "x < 2"),
        ("round(y, 1)", "true"),
        ("a // 10 * 10", "a >= 0"),
        ("date_trunc('week', seen)", "seen < '2020-03-16'"),
        ("date_trunc('month', seen)", "seen::DATE >= '2020-03-01'"),
        ("strftime(born, '%Y-%m')", "year(born) = 2020"),
        ("upper(word[1])", "word <> '12'"),
    ],
)
def test_a_domain_has_no_more_than_one_empty_group(bench, key, where):
    (measurement,) = measurements(
        bench.session, f"SELECT count(*) FROM t WHERE {where} GROUP BY {key}"
    )
    (listed,) = measurement.keys
    spelled = key_sql(sql(listed.expr), listed.expr.type)
    found = {value for (value,) in bench.select(spelled, where)} - {None}
    assert found <= set(listed.domain)
    assert len(listed.domain) <= len(found) + 1
