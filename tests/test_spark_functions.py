"""Scalar SQL on Spark has DuckDB's values, and no stored value can make it fail or take long."""

import random
import re
from decimal import Decimal
from fractions import Fraction

import pytest
import sparks
from expressions import BOUNDED_LEAVES, HOSTILE_LEAVES, Bench, bounded_database, hostile_database
from sparks import full

from dpsql import DataError, QueryRefused
from dpsql.dialects import duckdb as in_duckdb
from dpsql.dialects import spark_dates, spark_numbers
from dpsql.dialects.spark import _SPELLINGS, grid_sql, sql
from dpsql.dialects.spark_literals import identifier, received, restored, returned, sent, type_name
from dpsql.dialects.spark_regexps import check_backtracking
from dpsql.engines.relations import select
from dpsql.engines.spark.session import Spark
from dpsql.plan.functions import RULES

pytestmark = sparks.MARKS

KINDS = "int num text date time bool"
# Values that Spark can store and DuckDB cannot.
BEYOND = {
    "text": ("X'ff'", "X'61e282'", "X'f09f'", "X'80c0af'"),
    "date": (-(2**31), 2**31 - 1, 106_751_992, -106_751_992),
    "timestamp": (f"{-(2**63)}L", f"{2**63 - 1}L", "-9223372036854000000L", "0L"),
}


class SparkBench:
    """The rows of a `Bench`, on Spark too."""

    def __init__(self, bench: Bench, beyond: bool = False) -> None:
        self.bench, self.columns = bench, bench.rows.relation.columns
        numbered = list(enumerate(self.columns))
        with bench._engine._connection.cursor() as cursor:
            values = (f"{sent(in_duckdb.sql(c), c.type)} AS c{i}" for i, c in numbered)
            rows = cursor.sql(f"{select(values, 't')} ORDER BY 1 LIMIT 70").to_arrow_table()
        session = sparks.new_session()
        sparks.add_view(session, "stored", rows)
        self.spark = Spark(session)

        def value(i, column) -> str:
            odd = [received(each, column.type) for each in BEYOND.get(column.type.kind, ())]
            whens = "".join(f"WHEN {n} THEN {each} " for n, each in enumerate(odd))
            stored = received(f"c{i}", column.type)
            return f"CASE c0 % 9 {whens} ELSE {stored} END" if odd and beyond else stored

        named = (f"{value(i, c)} AS {identifier(c.name)}" for i, c in numbered)
        self.source = f"({select(named, 'stored')})"

    def run(self, items):
        query = select((f"{item} AS v{i}" for i, item in enumerate(items)), self.source)
        return self.spark.work(lambda session: session.sql(query).toArrow(), DataError(query))

    def drawn(self, seed: int, count: int, leaves: dict, kinds: str = KINDS, depth: int = 2):
        """Yield batches of the expressions that Spark takes, each as text and lowered."""
        accepted = []
        for text, lowered in self.bench.drawn(seed, count, leaves, kinds, depth):
            try:
                check_backtracking(lowered)
                accepted += [(text, lowered)] * (len(sql(lowered)) < 20_000)
            except QueryRefused:
                pass
        assert len(accepted) > count / 2
        return [accepted[start : start + 40] for start in range(0, len(accepted), 40)]

    def differences(self, batch) -> list:
        """Return, for each expression that has one, a row whose value is not DuckDB's."""
        found, wrong = self.run(returned(sql(e), e.type) for _, e in batch), []
        with self.bench._engine._connection.cursor() as cursor:
            cursor.register("found", found)
            for i, (text, expr) in enumerate(batch):
                ours = cursor.sql(f"SELECT {restored(f'v{i}', expr.type)}::TEXT FROM found")
                theirs = self.bench.select(f"({in_duckdb.sql(expr)})::TEXT", "n < 70")
                pairs = zip(ours.fetchall(), theirs, strict=True)
                wrong += [(text, a, b) for (a,), (b,) in pairs if not same(expr.type, a, b)][:1]
        return wrong

    def written(self, texts) -> list:
        lowered = [(text, self.bench.lower(text)) for text in texts]
        assert [text for text, expr in lowered if not expr] == []
        return lowered


def same(of, found, wanted) -> bool:
    if found is None or wanted is None:
        return found == wanted or bool(re.search(r"\d{5}-|BC", wanted or ""))
    if of.kind == "float":  # the libraries' last digits differ
        tolerance = 1e-9 if of.name == "DOUBLE" else 1e-6
        return float(found) == pytest.approx(float(wanted), rel=tolerance, nan_ok=True)
    if of.scale > 17:  # a float has no more digits than that to give
        return float(found) == pytest.approx(float(wanted), rel=1e-15)
    return Decimal(found) == Decimal(wanted) if of.is_exact else found == wanted


@pytest.fixture(scope="module")
def bounded(tmp_path_factory):
    return SparkBench(Bench(bounded_database(tmp_path_factory.mktemp("bounded"))))


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    return SparkBench(Bench(hostile_database(tmp_path_factory.mktemp("hostile"), 60)), beyond=True)


def amount(request, usual: int, in_full: int) -> tuple[int, int]:
    option = request.config.getoption
    return option("--seed"), in_full if option("--spark") else usual


def test_functions_agree_with_duckdb(bounded, request):
    batches = bounded.drawn(*amount(request, 20, 400), BOUNDED_LEAVES)
    assert [wrong for batch in batches for wrong in bounded.differences(batch)] == []


# Where Spark's function of the same name gives something else.
CORNERS = r"""
    a // 2; a % -3; a / (b - 3); x % (b - 3); (a / 2)::INT; (price / 2)::DECIMAL(9,1); price::INT
    round(a / 2); floor(x * 1e30); ceil(-y)::TEXT; ln(a); pow(1, a / 0); (x * 1e9)::TEXT
    (x / 1e6)::TEXT; (rate * 0.000001)::TEXT; (a || 'd')::DOUBLE; (a || '.5')::INT
    (2000 + b)::TEXT::DATE; substring(word, a, -2); left(word, -1); split_part(word, ',', a)
    upper(word || 'ßﬃ'); lower(word || 'İΣ'); word || '\' LIKE '%\'; word || chr(10) ~ '.*$'
    word LIKE '%l%_o'; regexp_replace(word, '[lb]', '$1\0'); regexp_matches(word, 'h\b')
    dayofweek(born); date_diff('month', born, seen); date_sub('month', born, seen); hour(seen)
    day(age(seen, born)); strftime(seen, '%a %-d %b %y, week %U'); strptime(born::TEXT, '%Y-%d-%m')
    timezone('Europe/Paris', to_timestamp(1635640200 + 3600 * b)::TIMESTAMP)::TIMESTAMP
    -(x * 0) IN (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11); b * 4000000000000000000 * 4000000000 // 7
"""


@full
def test_corners_agree_with_duckdb(bounded):
    assert bounded.differences(bounded.written(re.split(r"[;\n] +", CORNERS.strip()))) == []


@full
def test_the_comparison_notices_sparks_own_division(bounded, monkeypatch):
    monkeypatch.setitem(_SPELLINGS, "/", spark_numbers.template("({} / {})"))
    assert bounded.differences(bounded.written(["a / (b - 3)"]))


def test_no_expression_fails_on_any_row(hostile, request):
    for batch in hostile.drawn(*amount(request, 20, 400), HOSTILE_LEAVES, depth=3):
        values = [returned(sql(expr), expr.type) for _, expr in batch]
        # The guards above an expression rely on its type.
        typed = [f"typeof({sql(e)}) = typeof(CAST(NULL AS {type_name(e.type)}))" for _, e in batch]
        *_, types = hostile.run([*values, f"array({', '.join(typed)})"]).columns
        assert [text for (text, _), ok in zip(batch, types[0].as_py(), strict=True) if not ok] == []


def test_rounding_up_to_a_39th_digit_is_null(hostile):
    rounded = hostile.written(["round(i128, -1)", "round(d38_0, -18)"])
    assert hostile.differences(rounded) == []


def test_the_search_catches_a_missing_guard(hostile, monkeypatch):
    monkeypatch.setattr(spark_dates, "bounded", lambda time, _: time)
    with pytest.raises(DataError):
        hostile.run([sql(hostile.bench.lower("born + INTERVAL 1 DAY"))])


@full
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-(2**44), 2**44), (-7, -3), (300, 70_000)])
def test_the_grid_is_duckdbs(hostile, low, high):
    grids = [
        (column, step, low, high)
        for column in hostile.columns
        if column.type.is_number and column.type.scale < 38 and column.type.name != "HUGEINT"
        for step in {Fraction(1, 10**column.type.scale), Fraction(1, 2**300), Fraction(4)}
    ]
    found = hostile.run(grid_sql(*grid) for grid in grids)
    for grid, steps in zip(grids, found.columns, strict=True):
        wanted = hostile.bench.select(in_duckdb.grid_sql(*grid))
        assert steps.to_pylist() == [value for (value,) in wanted], grid


ATOMS = r"a b l o é 1 , . \d \w \W \s [a-c] [^l] [^\d,] [[:upper:]] \pL \x41 []a] [a&&b] \."


def pattern(draw: random.Random, depth: int = 2) -> str:
    if not depth or draw.random() < 0.2:
        return draw.choice(ATOMS.split()) + draw.choice(["", "", "*", "+", "?", "*?", "{1,2}"])
    a, b = pattern(draw, depth - 1), pattern(draw, depth - 1)
    forms = [f"{a}{b}", f"{a}{b}", f"({a}|{b})", f"(?:{a}{b})?", f"({a}){b}", f"^{a}", f"{a}$"]
    return draw.choice([*forms, rf"{a}\b"])


@full
def test_patterns_match_as_in_duckdb(bounded, request):
    draw, compared = random.Random(request.config.getoption("--seed")), 0
    text = "(word || ' ' || a || 'Bé👧' || chr(10))"
    for _ in range(8):
        batch = []
        for form in draw.choices(REGEXPS, k=60):
            written = form.format(text, draw.choice(["", "", "(?i)", "(?s)"]) + pattern(draw))
            try:
                if lowered := bounded.bench.lower(written):
                    check_backtracking(lowered)
                    batch += [(written, lowered)] * bool(sql(lowered))
            except QueryRefused:
                pass
        assert bounded.differences(batch) == []
        compared += len(batch)
    assert compared > 250


REGEXPS = [
    "regexp_matches({}, '{}')",
    "regexp_full_match({}, '{}.*', 's')",
    "regexp_extract({}, '{}')",
    "regexp_extract({}, '{}', 1)",
    r"regexp_replace({}, '{}', '<\0>')",
    "regexp_replace({}, '{}', '-', 'g')",
]


@pytest.mark.parametrize(
    "text",
    [
        "word ~ '(a|b)*'",
        "word ~ '(a+)+b'",
        "word ~ '(a|a){19}b'",
        "word ~ '(a*){9}b'",
        "word ~ '" + "a?" * 30 + "a{30}'",
        "regexp_matches(word, 'a.*a.*a.*b')",
        "regexp_matches(word, '(?i)k*K*\\x{212a}*b')",
        " OR ".join(f"regexp_matches(word, 'a.*b{i}')" for i in range(100)),
    ],
    ids=lambda text: text[:40],
)
def test_a_pattern_that_could_backtrack_for_long_is_refused(bounded, text):
    with pytest.raises(QueryRefused, match=r"backtrack|repeats a group"):
        check_backtracking(bounded.bench.lower(text))


def deep(repeats: int) -> str:
    return f"regexp_matches(if(a > 0, '{'a ' * 9}', ''), '(" + r"\b" * 240 + f".){{{repeats}}}')"


@full
def test_a_pattern_that_could_overflow_javas_stack_is_refused(bounded):
    with pytest.raises(QueryRefused, match="this many parts"):
        sql(bounded.bench.lower(deep(16)))
    assert bounded.differences(bounded.written([deep(2)])) == []


@full
def test_everyday_patterns_take_linear_time_on_a_long_row(bounded):
    accepted = [
        r"{} ~ '^[\w.]+@[\w-]+\.[a-z]{{2,}}$'",
        r"regexp_extract({}, '^https?://([^/]+)', 1) = ''",
        "{} LIKE '%a%a%a%a%a%a%a%a%b%'",
        "{} LIKE '%a_%a%a%a%a%a%a%b_'",
        "{}::DOUBLE > 0",
    ]
    lowered = [bounded.bench.lower(each.format("word")) for each in accepted]
    check_backtracking(*lowered)
    long = (sql(each).replace("`t.word`", "repeat(left(`t.word`, 1), 50000)") for each in lowered)
    assert bounded.run(long).num_rows == 70


def test_only_the_documented_functions_have_no_spelling():
    assert set(RULES) - set(_SPELLINGS) == {"strip_accents", "nfc_normalize"}
