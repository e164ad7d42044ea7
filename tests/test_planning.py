"""The ε for a margin, the plot and the cost of a batch, held against what really happens."""

import re
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from support import build

import dpsql
from dpsql.cli import main

GROUPS, ROWS = 1000, 200
DATA = f"""
    CREATE TABLE t AS SELECT i // {ROWS} AS g, (i % {ROWS} + 0.5) / 2 AS even, 95 AS high
    FROM range({GROUPS * ROWS}) r(i);
    CREATE TABLE p AS SELECT i AS id, ['a', 'b', 'c'][i % 3 + 1] AS kind, i % 90 AS age,
        i % 2 = 0 AS paid, 'town' || i % 7 AS town FROM range(3000) r(i);
    CREATE TABLE visits AS SELECT i % 3000 AS id FROM range(9000) r(i);
"""
TABLES = f"""
t:
  privacy_unit: row
  columns:
    g: {{type: integer, lower: 0, upper: {GROUPS - 1}}}
    even: {{type: float, lower: 0, upper: 100}}
    high: {{type: integer, lower: 0, upper: 100}}
p:
  privacy_unit: id
  max_rows: 1
  columns:
    id: {{type: integer}}
    kind: {{type: text, values: [a, b, c]}}
    age: {{type: integer, lower: 0, upper: 100}}
    paid: {{type: boolean}}
    town: {{type: text}}
visits:
  privacy_unit: id
  columns: {{id: {{type: integer}}}}
"""
COUNT = "SELECT COUNT(*) FROM p"


@pytest.fixture(scope="module")
def databases(tmp_path_factory):
    budget = "{{epsilon: 1000, delta: 1.0e-4, partition_by: [p.kind], accounting: {}}}"
    folder = tmp_path_factory.mktemp("planning")
    return {
        name: build(folder, DATA, TABLES, budget.format(name), name) for name in ("basic", "zcdp")
    }


@pytest.fixture(params=["basic", "zcdp"])
def database(request, databases):
    return databases[request.param]


@pytest.fixture
def session(databases):
    with databases["basic"].connect() as session:
        yield session


@pytest.fixture
def explain(databases, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start = ["explain", str(databases["basic"].path), "--ledger", ":memory:"]
    return lambda *more, stdin=None: CliRunner().invoke(main, [*start, *more], input=stdin)


@pytest.mark.parametrize(
    ("aggregates", "margin", "typical", "size"),
    [
        ("COUNT(*)", 10, None, 10),
        ("COUNT(*), AVG(even), AVG(high)", "2.5%", None, 5),
        ("SUM(high)", "1%", 95, 190),
        ("AVG(high)", 1, None, 1),
        ("AVG(even)", "±2%", 50, 1),
        ("STDDEV(even)", 1, None, 1),
        ("MEDIAN(even::INT // 2)", 3.5, None, 3.5),
    ],
)
def test_epsilon_achieves_its_margin_and_less_does_not(database, aggregates, margin, typical, size):
    """At 95% of 1,000 groups, 92% is over four standard errors away."""
    sql = f"SELECT g, {aggregates} FROM t GROUP BY g"
    truth = database.exact(sql).rows[0][1]
    with database.connect() as session:
        need = session.epsilon_for(sql, margin=margin, rows=ROWS, typical=typical)[0]
        assert (need.margin, session.budget().spent) == (pytest.approx(size), 0)

        def share_within(epsilon):
            rows = session.query(sql, epsilon=epsilon, fresh=True).rows
            return sum(r[1] is not None and abs(r[1] - truth) <= size for r in rows) / GROUPS

        # A quantile's own interval is cautious, by about a factor of 2.
        less = need.epsilon / (4 if "MEDIAN" in sql else 2)
        assert share_within(need.epsilon) > 0.92 > share_within(less)


def test_epsilon_for_a_count_is_that_of_the_laplace_tail(session):
    assert [need.epsilon for need in session.epsilon_for(COUNT, margin=10)] == [0.3]


@pytest.mark.parametrize(
    ("sql", "margin", "remark", "found"),
    [
        ("SELECT SUM(age) FROM p", "1%", "1,000 rows with a typical value of 50, the middle", True),
        ("SELECT town, COUNT(*) FROM p GROUP BY 1", 10, "shown only with about", True),
        ("SELECT COUNT(*) FROM visits", 10, "Multiply ε by the cap", True),
        ("SELECT town, COUNT(*) FROM p GROUP BY ROLLUP (1)", 10, "shown only with about", True),
        ("SELECT CORR(even, high) FROM t", 0.1, "depends on the data", False),
        ("SELECT MAX(age) FROM p", 1, "one person's value", False),
        ("SELECT SUM(age - 50) FROM p", "1%", "percentage of 0", False),
        ("SELECT AVG(even) FROM t", 1e-30, "No ε up to 1e9", False),
    ],
)
def test_need_says_what_it_assumes_or_why_there_is_none(session, sql, margin, remark, found):
    (need,) = session.epsilon_for(sql, margin=margin)
    assert remark in " ".join(need.remarks)
    assert (need.epsilon is not None) == found


@pytest.mark.parametrize(
    "given",
    [{"margin": m} for m in (0, -1, "nan", "inf", "%", "ten", None)]
    + [{"margin": 1, "rows": n} for n in (0, "many", 1e99)]
    + [{"margin": 1, "typical": "nan"}],
)
def test_bad_target_is_refused(session, given):
    with pytest.raises(dpsql.QueryRefused, match="must be a number"):
        session.epsilon_for(COUNT, **given)


BATCH = [
    ("SELECT paid, COUNT(*), AVG(age) FROM p WHERE kind = 'a' GROUP BY 1", 1),
    ("SELECT paid, COUNT(*), AVG(age) FROM p WHERE kind = 'b' GROUP BY 1", 1),
    ("SELECT AVG(q.age) AS m, paid, COUNT(*) FROM p q WHERE 'a' = kind GROUP BY 2", 1),
    ("SELECT AVG(age) FROM p WHERE kind = 'a' AND paid", 1),
    ("SELECT COUNT(*) FROM p WHERE kind = 'b'", 0.25),
    ("SELECT COUNT(*) FROM p WHERE kind = 'b'", 2),
    ("SELECT town, COUNT(*) FROM p WHERE kind = 'c' GROUP BY 1", 1),
    ("SELECT town, COUNT(*) FROM p WHERE kind = 'c' GROUP BY 1 ORDER BY 2", 1),
    ("SELECT town, COUNT(*) FROM visits JOIN p USING (id) GROUP BY 1", 1),
    ("SELECT COUNT(*) FROM visits JOIN p USING (id)", 0.25),
    ("SELECT MEDIAN(age) FROM p", 0.5),
    ("SELECT MEDIAN(age), COUNT(DISTINCT town) FROM p", 1),
    ("SELECT COUNT(*) FROM p WHERE age > (SELECT AVG(age) FROM p)", 1),
    ("SELECT COUNT(*) FROM p WHERE age > (SELECT AVG(age) FROM p)", 1),
    ("SELECT COUNT(*) FROM p WHERE age > (SELECT STDDEV(age) FROM p)", 1),
    ("SELECT 1", 1),
]


def test_batch_forecasts_what_each_query_and_all_of_them_then_cost(database):
    with database.connect() as session:
        batch = session.explain_batch(BATCH)
        assert session.history() == []
        results = [session.query(sql, epsilon=epsilon) for sql, epsilon in BATCH]
        balance = session.budget()
    assert [(q.epsilon, q.delta) for q in batch.queries] == [(r.epsilon, r.delta) for r in results]
    spent = balance.spent, balance.delta_spent, balance.rho_spent
    assert (batch.epsilon, batch.delta, batch.rho) == tuple(map(float, spent))
    assert [query.cells for query in batch.queries[:3]] == ["p.kind = 'a'", "p.kind = 'b'", "none"]
    assert (batch.plain_sum, batch.fits) == (14, True)


def test_batch_from_a_file_follows_epsilon_and_says_when_it_does_not_fit(explain, tmp_path):
    script = f"{COUNT} WHERE kind = 'a';\n\\epsilon 2000\n{COUNT} WHERE kind = 'b'"
    (tmp_path / "q.sql").write_text(script)
    text = explain("--file", "q.sql", "-e", "1").stdout
    assert "cost ε = 2000; its queries' ε add up to 2001.\nThat is more than remains" in text
    assert explain("-", "-e", "1", stdin=script).stdout == text
    in_sql = script.replace("\\epsilon 2000", "SET dpsql.epsilon = 2000;")
    assert explain("-", "-e", "1", stdin=in_sql).stdout == text


def test_margin_command_prints_each_aggregate_and_its_assumption(explain):
    options = ["--margin", "1%", "--rows", "5,000", "--typical", "40"]
    text = explain("SELECT SUM(age) FROM p", *options).stdout
    assert re.search(r"SUM\(age\) +\| +± 2000 \| +0.15\n", text)
    assert "5,000 rows with a typical value of 40." in text


def test_plot_has_a_falling_curve_for_each_aggregate_and_keeps_text_as_text(explain, tmp_path):
    sql = "SELECT COUNT(*) FILTER (town = '<a>&\x1b'), AVG(age) FROM p"
    assert explain(sql, "-e", "0.1,1", "--rows", "500", "--plot", "e.svg").exit_code == 0
    picture = ElementTree.parse(tmp_path / "e.svg")
    text = " ".join(picture.getroot().itertext())
    assert "'<a>&\\x1b'" in text
    assert "in a group of 500 rows" in text
    assert len(picture.findall(".//{*}circle")) == 4
    for curve in picture.findall(".//{*}polyline"):
        heights = [float(point.split(",")[1]) for point in curve.get("points").split()]
        assert heights == sorted(heights)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "either SQL or --file"),
        (["--file", "absent.sql"], 2, "absent.sql"),
        ([COUNT, "--plot", "e.png"], 2, "must end in .svg"),
        ([COUNT, "--plot", "absent/e.svg"], 1, "No such file"),
        (["SELECT 1", "--plot", "e.svg"], 2, "no error to draw"),
        ([COUNT, "--margin", "1", "-e", "1"], 2, "takes no --epsilon"),
        ([COUNT, "--typical", "1"], 2, "goes with --margin"),
        ([f"{COUNT}; {COUNT}", "--margin", "1"], 2, "take one query"),
        ([f"{COUNT}; {COUNT}", "-e", "1,2"], 2, "one ε"),
        ([f"{COUNT}; \\fresh"], 2, "not \\fresh"),
        ([f"{COUNT}; SELECT age FROM p"], 3, "Query 2: "),
    ],
)
def test_wrong_use_is_explained(explain, arguments, code, message):
    done = explain(*arguments)
    assert (done.exit_code, message in done.stderr) == (code, True)
