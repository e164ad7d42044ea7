"""No stored value can make a query fail, leave its grid, or take long."""

import random
from fractions import Fraction

import duckdb
import pytest
from expressions import HOSTILE_LEAVES, Bench, expression, hostile_database
from support import curator_of, measurements

from dpsql import QueryRefused
from dpsql.dialects import duckdb as dialect
from dpsql.dialects.duckdb import grid_sql, sql

KINDS = "int num num text date time bool"


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(hostile_database(tmp_path_factory.mktemp("hostile"), rows=60))


def failures(bench, seed, count, kinds=KINDS):
    for text, lowered in bench.drawn(seed, count, HOSTILE_LEAVES, kinds, depth=3):
        try:
            found = bench.select(f"typeof({sql(lowered)}), ({sql(lowered)})::TEXT")
        except duckdb.Error as error:
            yield f"{text}: {error}"
            continue
        # The guards above an expression rely on its type. A decimal may come out wider.
        if found[0][0] != lowered.type.name and lowered.type.kind != "decimal":
            yield f"{text} is a {found[0][0]}"


def test_no_expression_fails_on_any_row(bench, request):
    assert list(failures(bench, request.config.getoption("--seed"), 600)) == []


@pytest.mark.parametrize(
    ("guard", "broken", "kinds"),
    [
        ("_between", lambda value, *_: value, "time"),
        ("_with_room", lambda value, *_: sql(value), "int"),
    ],
)
def test_the_search_catches_a_missing_guard(bench, monkeypatch, guard, broken, kinds):
    monkeypatch.setattr(dialect, guard, broken)
    assert next(failures(bench, 0, 2000, kinds), None)


@pytest.mark.parametrize("seed", range(4))
def test_no_query_fails_on_a_table_whose_statistics_are_extreme(tmp_path, seed):
    bench, rng, ran = Bench(hostile_database(tmp_path, 1 + seed % 2, seed)), random.Random(seed), 0
    for _ in range(30):
        test, key, x = (expression(rng, k, 1, HOSTILE_LEAVES) for k in ("bool", "time", "num"))
        query = f"SELECT var({x}) FROM t WHERE {test} AND {x} BETWEEN -5 AND 9.5 GROUP BY {key}"
        try:
            planned = measurements(bench.session, query.replace("german", "words"))
            spelled = [curator_of(bench.session).sql(measurement) for measurement in planned]
        except QueryRefused:
            continue
        ran += sum(len(bench.run(each)) <= 2 for each in spelled)
    assert ran > 10


def test_a_quick_branch_is_not_shared_with_rows_that_it_would_overflow(bench):
    product = "i64 * d15_2 * 3"
    answer = bench.session.query(
        f"SELECT count_if({product} > 1), count_if({product} < 1), "
        f"sum(CASE WHEN i64 BETWEEN 0 AND 9 AND d15_2 BETWEEN 0 AND 9 THEN {product} END) FROM t",
        epsilon=10**9,
    )
    wide = "i64::DOUBLE * d15_2 * 3"
    wanted = bench.run(f"SELECT count_if({wide} > 1), count_if({wide} < 1) FROM private.t")
    assert answer.rows[0][:2] == wanted[0]


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-(2**44), 2**44), (-7, -3), (300, 70_000)])
def test_the_grid_holds_every_value(bench, low, high):
    for column in (column for column in bench.rows.relation.columns if column.type.is_number):
        own = [Fraction(1, 10**column.type.scale)] * (
            column.type.is_exact and column.type.scale < 38
        )
        for step in (*own, Fraction(1, 2**300), Fraction(1, 4), Fraction(2**200)):
            found = {value for (value,) in bench.select(grid_sql(column, step, low, high))}
            assert all(low <= value <= high for value in found - {None}), (column, step)


@pytest.mark.parametrize(
    "text",
    [
        "repeat(words, 1000)",
        "repeat('a', i32)",
        "lpad(words, 1000000, 'a')",
        "replace(" * 8 + "words" + ", 'a', 'aa')" * 8,
        "regexp_matches(lpad(words, 9000, 'a'), '(.*a.{999})')",
        "regexp_matches(words, '\\pL{100}')",
        "regexp_matches(words, '(.{900}\\Q)\\E){900}')",
        "regexp_replace(lpad(words, 4000, 'a'), 'a*b|a', '', 'g')",
        " OR ".join(f"md5(lpad(words, 9000, '{i}')) = ''" for i in range(100)),
    ],
    ids=lambda text: text[:40],
)
def test_work_that_could_single_out_a_row_is_refused(bench, text):
    with pytest.raises(QueryRefused, match=r"long|constants|not allowed"):
        bench.session.explain(f"SELECT count({text}) FROM t")


def test_everyday_cleaning_of_text_is_accepted(bench):
    text = "words"
    for old, new in {
        "&": " and ",
        "%": " percent",
        "#": "number ",
        "@": " at ",
        "+": "plus",
    }.items():
        text = f"replace({text}, '{old}', '{new}')"
    assert bench.lower(text)
    assert bench.lower("regexp_replace(lower(words), '[^\\pL0-9]+', '', 'g') ~ '^\\w{3,20}$'")
