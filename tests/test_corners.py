"""Corners of SQL in which an answer could part from DuckDB's."""

import pytest
import yaml
from expressions import bounded_database
from support import HUGE, assert_matches_duckdb, before_noise, build, measurements

from dpsql import QueryRefused
from dpsql.frontend import ranges

CASES = {
    "types of other spellings": "SELECT count_if(flag), fsum(a) FROM t ORDER BY 1",
    "a wide decimal key": "SELECT price * price + price, sum(b) FROM t WHERE price < 2 GROUP BY 1",
    "a constant in a total": "SELECT 'a' AS k, k AS j, count(*) FROM t GROUP BY ROLLUP (k)",
    "GROUPING of a constant": "SELECT 7 AS k, grouping(k), count(*) FROM t GROUP BY CUBE (k)",
    "GROUPING of all": "SELECT b, b > 3, grouping(), count(*) FROM t GROUP BY CUBE (b, b > 3)",
    "a position in parentheses": "SELECT b, count(*) FROM t GROUP BY (1)",
    "an infinity under least": "SELECT sum(least(greatest(b / a, -50), 50)) FROM t",
    "NaN under least": "SELECT avg(least(greatest(sqrt(rate), 0), 9)) FROM t",
    "an infinite constant": "SELECT avg(least(greatest('inf'::DOUBLE * b, 5), 9)) FROM t",
    "a quantile of one value": "SELECT min(2.5e0), median(-0.125e0), count(*) FROM t",
    "quantiles of no rows": "SELECT quantile_cont(a, [0.1, 0.9]) FROM t WHERE a > 100",
    "a quantile from the top": "SELECT quantile_disc(n, -0.25), "
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY n DESC) FROM t WHERE n BETWEEN 0 AND 3",
    "BETWEEN mixed floats": "SELECT count(*) FROM t WHERE rate BETWEEN y AND x",
    "a list of decimals": "SELECT quantile_cont(0.1::DECIMAL, [0, 1]) FROM t",
    "any_value in order": "SELECT sum(v) "
    "FROM (SELECT any_value(a ORDER BY -a) v FROM p GROUP BY b)",
    "an outer row with no group": "SELECT j, (SELECT count(*) FROM t WHERE b = j), "
    "(SELECT coalesce(sum(b), -1) FROM t WHERE b = j) FROM (VALUES (1), (99), (NULL)) l(j)",
    "a key in a subquery": "SELECT b, (SELECT count(*) FROM t u WHERE u.a = t.b) FROM t GROUP BY b",
    "a lateral count": "SELECT j, c "
    "FROM range(3) l(j), LATERAL (SELECT count(*) c FROM t WHERE b = j)",
    "NULL in rows": "SELECT count(*) FROM t WHERE (a, flag) NOT IN ((1, true), (NULL, false))",
    "NULL in a list": "SELECT count_if(a NOT IN [1, NULL]), count(list_contains([NULL], a)) FROM t",
    "a default name": 'SELECT "sum(a)" + 1 FROM (SELECT sum(a) FROM t)',
    "a union by default names": "SELECT count(*) FROM t UNION ALL BY NAME SELECT sum(a) FROM t",
    "a whole row": "SELECT r FROM (SELECT count(*) AS c FROM t) r",
    "the first of a constant": "SELECT count(v), count(w) FROM (SELECT first('a' ORDER BY n) v, "
    "last(a ORDER BY 'k' || 1, n) w FROM p GROUP BY b)",
    "a constant in a window": "SELECT count(v) "
    "FROM (SELECT first_value('a') OVER (PARTITION BY b ORDER BY a) v FROM p)",
    "a constant found": "SELECT count((SELECT 'a' FROM p q WHERE q.b = p.b ORDER BY n LIMIT 1)) "
    "FROM p",
    "a list above the noise": "SELECT b, b NOT IN [1, NULL], count(*) FROM t GROUP BY b",
    "joins after a leading FROM": "SELECT count(*) FROM t "
    "WHERE EXISTS (FROM range(9) r(i) JOIN range(3) s(j) ON i = j AND j = b)",
    "nested public joins": "SELECT count(*) FROM t JOIN range(9) r(i) JOIN range(3) s(j) "
    "ON i = j ON i = b",
    "an unsigned public column": "SELECT count(*) FROM t JOIN (SELECT 2::UTINYINT b) USING (b)",
    "a collated key": "SELECT count(*) FROM p GROUP BY word HAVING word = 'AB'",
    "a CTE named like a table": "WITH l AS (SELECT 2 AS a) "
    "SELECT (SELECT count(*) FROM t WHERE b = l.a) FROM l",
    "a median between booleans": "SELECT median(n > 0), count(*) FROM t WHERE n < 2",
    "a key in a zone": "SELECT seen::DATE::TIMESTAMPTZ AT TIME ZONE 'Asia/Tokyo', "
    "timezone('Asia/Tokyo', seen::DATE::TIMESTAMPTZ), count(*) FROM t "
    "GROUP BY seen::DATE::TIMESTAMPTZ",
    "a constant filter or rank": "SELECT count(v), count(w) FROM (SELECT arg_min(a, 1) IS NULL w, "
    "first(a ORDER BY n) FILTER ('a' IN ('b')) v FROM p GROUP BY b)",
    "a row of one": "SELECT (count(*),), (1.5,) FROM t",
    "NaN from an unbounded operand": "SELECT var_pop(least(greatest(0 * exp(900 * b), 5), 9)), "
    "avg(least(greatest(-abs(1 / (b - 3e0)) % 2, 5), 9)) FROM t",
    "a fraction as text": "SELECT count_if(abs(rate::DECIMAL(4,4))::TEXT LIKE '.%'), "
    "count_if(coalesce(rate::DECIMAL(4,4), 0)::TEXT LIKE '0.%'), "
    "count_if(concat(-rate::DECIMAL(4,4), '') LIKE '.%') FROM t WHERE abs(rate) < 1",
    "BETWEEN an integer and a float": "SELECT count(*) FROM t "
    "WHERE b::BIGINT + 9007199254740990 BETWEEN 9007199254740993 AND 1e20 * x",
    "a finite value at infinity": "SELECT sum(9 / (x / (b - 1))), sum(exp(-1 / (b - 1))) FROM t",
    "text in a row": "SELECT count_if((b, '0' || b) IN ((b, b))), "
    "count_if((b, b::TEXT) IN ((1, 1))) FROM t",
    "NaN in a public column": "SELECT sum(least(greatest(v, 0), 9)) "
    "FROM t, (VALUES (1e0), ('nan')) l(v)",
    "NaN through a union": "SELECT sum(least(greatest(v, 0), 9)) "
    "FROM (SELECT sqrt(rate) v FROM p UNION ALL SELECT x FROM p)",
    "chained methods": "SELECT concat(t.word, b).upper().len().count(), (a + 1).sum() FROM t",
}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    database = bounded_database(tmp_path_factory.mktemp("bounded"))
    database.write("CREATE TABLE p AS FROM t; ALTER TABLE p ALTER word TYPE TEXT COLLATE NOCASE")
    database.write("CREATE TABLE l AS SELECT 1 AS a")
    tables = yaml.safe_load(database.path.with_suffix(".yaml").read_text(encoding="utf-8"))[
        "tables"
    ]
    tables["p"] = tables["t"] | {"privacy_unit": "b", "max_rows": 60}
    tables["l"] = {"public": True, "columns": {"a": {"type": "integer"}}}
    database.declare(yaml.safe_dump(tables))
    return database


@pytest.fixture(scope="module")
def session(database):
    with database.connect() as session:
        yield session


@pytest.mark.parametrize("sql", CASES.values(), ids=CASES)
def test_agrees_with_duckdb(session, database, sql):
    assert_matches_duckdb(session, database, sql)


@pytest.mark.parametrize("order", ["", "ORDER BY 1"])
def test_a_public_key_widens_where_it_would_overflow(session, order):
    sql = f"SELECT b::TINYINT * 100, count(*) FROM t GROUP BY 1 {order}"
    table = session.query(sql, epsilon=HUGE).to_arrow()
    assert table[0].to_pylist() == [*range(100, 800, 100)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ('SELECT "*", t.* FROM t', "no column"),
        ("SELECT count(*), 'x'::BOOLEAN FROM t", "has no value"),
        ("SELECT count(*) FROM t WHERE word = 'AB' COLLATE nocase", "COLLATE"),
        ("SELECT count(*) FROM t JOIN (SELECT [1] a, 1 z) USING (a)", "type"),
        ("SELECT count(*) FROM t WHERE (word, b) IN (SELECT 'a'::BLOB, 1)", "type"),
        (
            "SELECT sum(v) FROM (SELECT any_value(a) OVER (PARTITION BY b ORDER BY n) v FROM p)",
            "first",
        ),
        ("SELECT 9 FROM t GROUP BY ALL", "individual rows"),
        ("SELECT sum(COLUMNS('^b$')) FROM t", "not allowed on private rows"),
    ],
)
def test_is_refused(session, sql, message):
    with pytest.raises(QueryRefused, match=message):
        session.query(sql)


def test_collations_hold_however_they_are_spelled_and_through_public_subqueries(tmp_path):
    database = build(
        tmp_path,
        """CREATE TABLE t (a TEXT COLLATE NOCASE, b TEXT COLLATE nocase, c TEXT);
        CREATE TABLE l (w TEXT COLLATE NoCase);
        INSERT INTO t VALUES ('x', 'X', 'x'), ('y', 'Y', 'y'); INSERT INTO t FROM t;
        INSERT INTO l VALUES ('X'), ('Z')""",
        "t: {privacy_unit: row, columns: {a: {type: text}, b: {type: text}, c: {type: text}}}\n"
        "l: {public: true, columns: {w: {type: text}}}",
    )
    first = "(SELECT w FROM l ORDER BY w LIMIT 1)"
    counts = {"WHERE a = b": 2, f"WHERE c IN {first}": 1, f"WHERE a IN {first}": 1}
    counts |= {f"JOIN {first} ON w = c": 1, f"JOIN {first} ON w = b": 1, f"WHERE c = {first}": 1}
    with database.connect() as session:
        for rest, count in counts.items():
            assert session.query(f"SELECT count(*) FROM t {rest}", epsilon=HUGE).rows == [
                (2 * count,)
            ]
        keyed = session.query(
            f"SELECT c, count(*) FROM t WHERE c = {first} GROUP BY c", epsilon=HUGE
        )
        assert keyed.rows == [("x", 2)]


def test_a_collated_constant_cannot_hide_a_joins_fan_out(tmp_path):
    database = build(
        tmp_path,
        "CREATE TABLE t AS SELECT 'ab' AS w; CREATE TABLE p AS SELECT unnest(['ab', 'Ab', 'AB']) n",
        "t: {privacy_unit: row, columns: {w: {type: text}}}\n"
        "p: {public: true, columns: {n: {type: text, unique: true}}}",
    )
    folded = "SELECT w || (SELECT '' COLLATE NOCASE FROM p LIMIT 1) AS v FROM t"
    with database.connect() as session:
        for rest in ("JOIN p ON v = n", "JOIN p ON v || '' = n", ", p WHERE upper(v) = n"):
            (measurement,) = measurements(session, f"SELECT count(*) FROM ({folded}) {rest}")
            cells = before_noise(session, measurement)
            assert 0 < sum(*cells.groups.values()) <= cells.sensitivity


def test_a_collated_constant_charges_every_cell_that_it_could_match(tmp_path):
    database = build(
        tmp_path,
        "CREATE TABLE t AS SELECT 'AB' AS w",
        "t: {privacy_unit: row, columns: {w: {type: text, values: [ab, cd]}}}",
        "{epsilon: 9, partition_by: [t.w]}",
    )
    with database.connect() as session:
        for text in ("ab", "cd"):
            folded = f"(SELECT x COLLATE NOCASE FROM (VALUES ('{text}')) v(x))"
            session.query(f"SELECT count(*) FROM t WHERE w = {folded}", epsilon=1)
        assert session.budget().spent == 2


@pytest.mark.parametrize("key", ["k", "'key ' || k"])
def test_each_of_a_persons_keys_is_as_likely_to_be_picked(key, tmp_path):
    database = build(
        tmp_path,
        "CREATE TABLE t AS FROM range(7000) a(who), range(7) b(k)",
        "t: {privacy_unit: who, max_rows: 7, columns: {who: {type: integer}, k: {type: integer}}}",
    )
    with database.connect() as session:
        ran = measurements(session, f"SELECT {key}, count(*) FROM t GROUP BY 1")
        (selection,) = (each for each in ran if not each.weighted)
        people = [cells[0] for cells in before_noise(session, selection).groups.values()]
    assert max(people) < 1.2 * min(people)


def test_a_group_whose_values_are_all_nan_passes_the_threshold(session):
    rows = "FROM t GROUP BY md5(b::TEXT || n % 1)"
    groups = session.query(f"SELECT count(*) {rows}", epsilon=HUGE).rows
    assert groups
    assert session.query(f"SELECT sum(log(-2.5)) {rows}", epsilon=HUGE).rows == [(None,)] * len(
        groups
    )


@pytest.mark.parametrize(
    "form", ["least(sin({}), 1)", "least(CASE WHEN a > 0 THEN sin({}) END, 1)"]
)
def test_nested_ranges_are_each_worked_out_once(session, monkeypatch, form):
    argument, natural, calls = "x", ranges._natural, []
    for _ in range(12):
        argument = form.format(f"coalesce({argument}, 0)")
    monkeypatch.setattr(ranges, "_natural", lambda *given: calls.append(1) or natural(*given))
    session.explain(f"SELECT sum({argument}) FROM t")
    assert 0 < len(calls) < 400


@pytest.mark.parametrize("collation", ["NOACCENT", "NOCASE", "NOCASE.NOACCENT"])
def test_patterns_follow_the_columns_collation(collation, tmp_path):
    database = build(
        tmp_path,
        f"""CREATE TABLE t (w TEXT COLLATE {collation});
        INSERT INTO t VALUES ('éx'), ('ex'), ('Éx'), ('ſx'), ('x_');
        INSERT INTO t VALUES ('e' || chr(769) || 'x'), (chr(769))""",
        "t: {privacy_unit: row, columns: {w: {type: text}}}",
    )
    tests = ["LIKE 'e_'", "LIKE 'é_'", "LIKE 'é%'", "ILIKE 'É_'", "NOT LIKE '_'", "GLOB 'é*'"]
    tests += ["LIKE 's_'", "GLOB '[A-E]?'", *["LIKE 'xé_' ESCAPE 'é'"] * (collation != "NOCASE")]
    counts = ", ".join(f"count_if(w {test})" for test in tests)
    with database.connect() as session:
        assert_matches_duckdb(session, database, f"SELECT {counts} FROM t")


def test_an_undeclared_key_widens_by_a_constants_type(tmp_path):
    database = build(
        tmp_path,
        "CREATE TABLE t AS SELECT 2000000000 AS n FROM range(9)",
        "t: {privacy_unit: row, columns: {n: {type: integer}}}",
    )
    sql = "SELECT k, count(*) FROM (SELECT n * 1000::BIGINT AS k FROM t) GROUP BY k ORDER BY k"
    with database.connect() as session:
        assert_matches_duckdb(session, database, sql)
