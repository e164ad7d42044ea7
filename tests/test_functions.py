"""Scalar SQL on private rows gives what DuckDB gives."""

import random
import re
from pathlib import Path

import duckdb
import pytest
from expressions import BOUNDED_LEAVES, Bench, bounded_database

from dpsql import QueryRefused, Session
from dpsql.dialects.duckdb import sql
from dpsql.frontend.statement import parse
from dpsql.syntax import to_sql


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(bounded_database(tmp_path_factory.mktemp("bounded")))


def differences(bench, text, ours):
    """Return the rows on which DuckDB has an answer and ours is another."""
    try:
        wanted = bench.select(f"TRY(({text})::TEXT)", "n < 60")
    except duckdb.Error:
        return []
    pairs = zip(bench.select(f"({ours})::TEXT", "n < 60"), wanted, strict=True)
    return [(text, a, b) for (a,), (b,) in pairs if b is not None and not same(text, a, b)][:1]


def same(text, found, wanted):
    if found is None:  # past the limits that the reference states
        return bool(
            re.search(r"\d{5}-|BC|\d{18}|nan|inf|epoch_|(micro|milli)second", text + wanted)
        )
    try:
        return found == wanted or float(found) == pytest.approx(
            float(wanted), rel=1e-12, nan_ok=True
        )
    except ValueError:
        return False


def test_functions_agree_with_duckdb(bench, request):
    seed = request.config.getoption("--seed")
    drawn = bench.drawn(seed, 500, BOUNDED_LEAVES, "int num text date time bool")
    assert [found for text, expr in drawn for found in differences(bench, text, sql(expr))] == []


def test_the_comparison_notices_a_wrong_answer(bench):
    assert differences(bench, "a // 2", "floor(a / 2)")


def test_operators_group_as_in_duckdb_below_and_above_the_noise(bench):
    rng, compared = random.Random(0), 0
    between = "+,-,*,/,//,%,^,**,||,&,|,>>,=,<>,<,AND,OR,IS DISTINCT FROM,BETWEEN 1 AND,LIKE"
    before = ["", "", "", "", "- ", "NOT ", "~ "]
    after = [*[""] * 8, " IS NULL", " IS NOT TRUE", " NOT IN (1, 2)", "::TEXT", " NOTNULL"]
    for _ in range(400):
        first, *rest = (rng.choice(before) + name + rng.choice(after) for name in ("a", "b", "3"))
        text = first + "".join(f" {rng.choice(between.split(','))} {term}" for term in rest)
        if lowered := bench.lower(text):
            compared += 1
            written_back = to_sql(parse(f"SELECT {text}").tree.expressions[0])
            assert differences(bench, text, sql(lowered)) == []
            assert differences(bench, text, f"TRY({written_back})") == []
    assert compared > 100


@pytest.mark.parametrize(
    "text",
    [
        "word.upper().lower()[2:]",
        "list_contains([1, 2, NULL], a)",
        "TIMESTAMP '2020-02-29 12:00:00'::DATE < seen",
        "born <= DATE '2020-12-01' - INTERVAL 90 DAY",
        "seen AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Kolkata'",
        "date_add(born, INTERVAL (x) DAY)",
        "epoch_ns(seen) - epoch_us(make_timestamp_ms(b))",
        "b * 4000000000000000 * 2 + b > a",
        "b * floor(0.5)",
        "try(10 // a)",
    ],
)
def test_idiom(bench, text):
    assert any(value for (value,) in bench.select(f"TRY({text}) IS NOT NULL"))
    assert differences(bench, text, sql(bench.lower(text))) == []


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("random() < 0.5", "already has noise"),
        ("CASE WHEN a = 1 THEN error('found') ELSE true END", "function error is not allowed"),
        ("word COLLATE nocase = 'a'", "ILIKE"),
        ("~a + 1 = 2", "parentheses"),
        ("hour(seen AT TIME ZONE 'Europe/Paris') = 1", "which way"),
        ("hour(seen::TIMESTAMPTZ AT TIME ZONE 'Europe/Pariss') = 1", "Europe/Paris"),
        ("seen < '2020-03-01 10:00:00+02'", "TIMESTAMPTZ"),
        ("word LIKE word", "constant"),
        ("a > 1 // 0", "no value"),
    ],
)
def test_refusal_says_what_to_do(bench, condition, message):
    with pytest.raises(QueryRefused, match=message):
        bench.session.query(f"SELECT count(*) FROM t WHERE {condition}")


def test_the_reference_lists_every_function():
    text = (Path(__file__).parents[1] / "docs" / "sql.md").read_text(encoding="utf-8")
    assert set(Session.functions) - set(re.findall(r"`(\w+)", text.lower())) == set()
