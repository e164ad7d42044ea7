"""`dpsql audit`: its figures are those of real neighbours, and it catches broken twins."""

import json
import shlex
import sys
from contextlib import suppress
from random import Random

import crowds
import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import beta
from support import before_noise, build
from test_docs import blocks, without_figures
from worlds import database_of

import dpsql
from dpsql.cli import main
from dpsql.data import Data
from dpsql.demo import create_shop
from dpsql.engines.duckdb import census
from dpsql.engines.duckdb import sums as duckdb_sums
from dpsql.owner.audit import audit, neighbours, trials
from dpsql.plan.measurement import Measurement
from dpsql.privacy import gaussian, laplace
from dpsql.privacy.mechanism import Mechanism
from dpsql.schema import load_schema

CREATE = """
CREATE TABLE survey AS SELECT i % 2 AS smoker, 18 + i % 60 AS age, (i - 150) / 4 AS score,
    1e6 + i AS serial, if(i = 7, e'$\\x1b[2J$', 'Ely') AS town, i * 10 AS income
FROM range(200) t(i);
CREATE TABLE orders AS SELECT i AS id, if(i < 12, 0, i % 40) AS buyer, 1 + i % 9 AS total,
    ['a', 'b'][1 + i % 2] AS shop FROM range(120) t(i);
CREATE TABLE items AS SELECT i % 120 AS order_id FROM range(240) t(i);
CREATE TABLE towns AS SELECT 'Ely' AS name;
"""
TABLES = """
survey:
  privacy_unit: row
  columns:
    smoker: {type: integer, values: [0, 1]}
    age: {type: integer, lower: 0, upper: 100}
    score: {type: float, lower: -50, upper: 20}
    serial: {type: float, lower: 1000000, upper: 1000200}
    income: {type: integer, lower: 0, upper: 1000}
    town: {type: text}
orders:
  privacy_unit: buyer
  max_rows: 7
  columns:
    id: {type: integer}
    buyer: {type: integer}
    total: {type: integer, lower: 0, upper: 10}
    shop: {type: text, values: [a, b]}
items: {privacy_unit: {via: order_id, references: orders.id}, columns: {order_id: {type: integer}}}
towns: {public: true, columns: {name: {type: text}}}
"""
BUDGET = "{epsilon: 1, delta: 1e-5, query_epsilon: 1, query_delta: 1e-6, accounting: basic}"
BY_TOWN = "SELECT town, COUNT(*) FROM survey GROUP BY town"


@pytest.fixture(autouse=True)
def _fewer_runs(monkeypatch):
    monkeypatch.setattr(trials, "RUNS", 10_000)


@pytest.fixture(scope="module")
def basic(tmp_path_factory):
    return build(tmp_path_factory.mktemp("basic"), CREATE, TABLES, BUDGET)


@pytest.fixture(scope="module")
def zcdp(tmp_path_factory):
    return build(tmp_path_factory.mktemp("zcdp"), CREATE, TABLES, BUDGET.replace("basic", "zcdp"))


def run(database, sql, *options):
    arguments = ["audit", str(database.path), sql, *options]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def report(database, sql, *options):
    done = run(database, sql, "--format", "json", *options)
    assert done.stdout, done.stderr
    found = json.loads(done.stdout)
    assert done.exit_code == (not found["passed"])
    return found


def bounds(found):
    return [bound for measurement in found["measurements"] for bound in measurement["bounds"]]


def violated(found):
    return {bound["quantity"].split(",")[0] for bound in bounds(found) if not bound["holds"]}


@pytest.mark.parametrize(
    ("sql", "declared", "observed"),
    [
        ("SELECT SUM(smoker) FROM survey", 1, 1),
        ("SELECT SUM(age) FROM survey", 100, 77),
        ("SELECT SUM(income) FROM survey", 1000, 1000),
        ("SELECT SUM(score) FROM survey", 50, 37.5),
        ("SELECT AVG(serial) FROM survey", 1000200, 1000199),
        ("SELECT VAR_POP(serial) FROM survey", 1000200**2, 1000199**2),
        ("SELECT COVAR_POP(age, smoker) FROM survey", 100, 77),
        ("SELECT MEDIAN(age) FROM survey", 1, 1),
        ("SELECT COUNT(DISTINCT town) FROM survey", 1, 1),
        ("SELECT COUNT(DISTINCT age) FROM survey", 1, 0),
        ("SELECT COUNT(*) FROM survey WHERE age = 99", 1, 0),
        ("SELECT COUNT(*) FROM orders", 7, 7),
        ("SELECT COUNT(*) FROM orders WHERE buyer = 20", 7, 3),
        ("SELECT shop, COUNT(*) FROM orders GROUP BY shop", 7, 7),
        ("SELECT shop, COUNT(DISTINCT buyer) FROM orders GROUP BY shop", 3, 2),
        ("SELECT COUNT(*) FROM (FROM survey UNION ALL FROM survey)", 2, 2),
        ("SELECT COUNT(*) FROM towns", 0, 0),
    ],
)
def test_changes_are_in_the_querys_own_units(basic, sql, declared, observed):
    found = report(basic, sql)
    assert (found["declared"], found["observed"]) == pytest.approx((declared, observed), rel=1e-11)
    assert found["passed"]
    assert found["exhaustive"]


def compare_with_rebuilt_neighbours(world, seed, folder, queries):
    """Hold the largest change against that of database files which really lack each person."""
    random, text = Random(seed), "who VARCHAR" in world.create
    people = [crowds.person(random, i, text) for i in range(3)]
    strays = crowds.strays(random, 9)
    files = [
        database_of(world, [*people[:i], strays, *people[i + 1 :]], folder, f"less{i}")
        for i in range(len(people) + 1)
    ]
    *less, whole = [each.connect() for each in files]
    schema, compared = load_schema(files[-1].path.with_suffix(".yaml")), 0
    for sql in (crowds.query(random) for _ in range(queries)):
        with suppress(dpsql.QueryRefused):
            found = audit(Data.of(files[-1].path), schema, sql, epsilon=random.choice(["1", "60"]))
            assert not found.violations, sql
            for each in found.measurements:
                full = before_noise(whole, each.measurement).groups
                moved = [
                    sum(abs(np.array(full[key]) - cells.get(key, 0)).sum() for key in full)
                    for cells in (before_noise(s, each.measurement).groups for s in less)
                ]
                (joint,) = (bound for bound in each.bounds if bound.subject == "all cells")
                assert joint.observed == pytest.approx(max(moved) / each.measurement.mechanism.unit)
                compared += joint.observed > 0
    return compared


def test_figures_are_those_of_rebuilt_databases(tmp_path):
    world = crowds.world(capped=False, text=True)
    assert compare_with_rebuilt_neighbours(world, 1, tmp_path, queries=3)


def test_neighbours_run_one_by_one_give_the_same(basic, monkeypatch):
    sql = "SELECT shop, SUM(total) FROM orders WHERE buyer < 5 GROUP BY shop"
    together = report(basic, sql)
    monkeypatch.setattr(neighbours.Neighbours, "_can_run_together", lambda _: False)
    assert report(basic, sql) == together


def test_a_sample_says_so_and_holds_the_heaviest(basic, monkeypatch):
    sql = "SELECT SUM(score) FROM survey WHERE smoker = 1"
    found = report(basic, sql, "--people", "8")
    assert (found["observed"], found["exhaustive"]) == (37.25, False)
    monkeypatch.setattr(neighbours, "EVERYONE_UP_TO", 50)
    monkeypatch.setattr(neighbours, "_MOST", 20)
    assert "20 of 200 people, the heaviest and a random sample" in run(basic, sql).stdout


@pytest.mark.parametrize(
    "sql",
    [
        BY_TOWN,
        "SELECT total * id, COUNT(*) FROM orders GROUP BY 1",
        "SELECT shop, MAX(total), COUNT(*) FROM items JOIN orders ON id = order_id GROUP BY 1",
        "SELECT AVG(age) FROM survey WHERE age > (SELECT AVG(age) FROM survey)",
    ],
)
@pytest.mark.parametrize("accounting", ["basic", "zcdp"])
def test_sound_mechanisms_pass_the_runs(request, accounting, sql):
    found = report(request.getfixturevalue(accounting), sql, "--statistical")
    assert found["passed"]
    assert found["statistical"]["epsilon_lower_bound"] < found["statistical"]["epsilon"]


def test_the_lower_bound_comes_close_to_the_true_epsilon(basic):
    found = report(basic, "SELECT SUM(income) FROM survey", "--statistical", "--epsilon", "2")
    assert 1.6 < found["statistical"]["epsilon_lower_bound"] < 2


def test_confidence_bound_is_below_clopper_pearsons_and_near_it():
    hits = np.array([1, 30, 5000, 9999, 10_000])
    exact, ours = beta.ppf(1e-6, hits, 10_001 - hits), trials.at_least(hits, 10_000, 1e-6)
    assert (ours <= exact + 1e-12).all()
    assert ours == pytest.approx(exact, abs=0.003)
    assert trials.at_least(np.array([0]), 10_000, 1e-6) == 0


def test_catches_no_clipping(basic, monkeypatch):
    monkeypatch.setattr(duckdb_sums, "clip_sql", lambda column, *_: f'"{column.name}"')
    found = report(basic, "SELECT SUM(income) FROM survey", "--statistical")
    assert (found["declared"], found["observed"]) == (1000, 1990)
    assert violated(found) == {"sum", "L1 change", "lower bound on ε"}


def test_catches_no_cap(basic, monkeypatch):
    monkeypatch.setattr(Measurement, "weighted", False)
    found = report(basic, "SELECT COUNT(*) FROM orders", "--statistical")
    assert (found["declared"], found["observed"]) == (7, 14)
    assert violated(found) == {"count", "L1 change", "lower bound on ε"}


def test_catches_a_sum_in_which_one_person_moves_the_others(basic, monkeypatch):
    """Nobody's own contribution is too large here, so only real neighbours show it."""
    by_rank = "CASE WHEN count(*) OVER () = 200 THEN 1 ELSE 0 END"
    monkeypatch.setattr(duckdb_sums, "clip_sql", lambda *_: by_rank)
    assert report(basic, "SELECT SUM(income) FROM survey")["observed"] == 200


@pytest.mark.parametrize(
    ("accounting", "module", "sampler", "less"),
    [("basic", laplace, "discrete_laplace", 2), ("zcdp", gaussian, "discrete_gaussian", 4)],
)
def test_catches_half_the_noise(request, monkeypatch, accounting, module, sampler, less):
    database, sql, real = request.getfixturevalue(accounting), BY_TOWN, getattr(module, sampler)
    monkeypatch.setattr(trials, "RUNS", 40_000)
    monkeypatch.setattr(module, sampler, lambda spread, size: real(spread / less, size))
    assert violated(report(database, sql, "--statistical")) == {"lower bound on ε"}
    monkeypatch.setattr(module, "rounded_up", lambda spread: spread / less)
    assert violated(report(database, sql)) in ({"ε at its scale"}, {"ρ at its variance"})


@pytest.mark.parametrize("accounting", ["basic", "zcdp"])
def test_catches_no_threshold(request, monkeypatch, accounting):
    database = request.getfixturevalue(accounting)
    monkeypatch.setattr(Mechanism, "passes", lambda _, noisy: np.ones(len(noisy), bool))
    assert violated(report(database, BY_TOWN, "--statistical")) == {"lower bound on ε"}
    monkeypatch.setattr(Mechanism, "threshold", 5)
    assert violated(report(database, BY_TOWN)) == {"δ at its height"}


def test_catches_a_fast_path_that_skips_the_heavy_people(basic, monkeypatch):
    def uncorrected(measurement, rows, writer, known, *_):
        return duckdb_sums.plain_sql(measurement, rows, writer, known)

    monkeypatch.setattr(census, "count_sql", uncorrected)
    done = run(basic, "SELECT COUNT(*) FROM orders")
    assert done.exit_code == 1
    assert done.stdout.endswith("FAILED with 1 violation: fast path.\n")


def test_the_ledger_is_neither_made_nor_read_nor_changed(tmp_path):
    database, ledger = build(tmp_path, CREATE, TABLES, BUDGET), tmp_path / "data.duckdb.ledger"
    assert "For the owner alone" in run(database, BY_TOWN).stdout
    assert not ledger.exists()
    with database.connect(ledger=None) as session:
        session.query(BY_TOWN)
        assert not session.budget().remaining
    before = {file: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()}
    assert run(database, "SELECT SUM(age) FROM survey", "-e", "5").exit_code == 0
    assert {file: file.read_bytes() for file in tmp_path.iterdir() if file.is_file()} == before


@pytest.mark.parametrize("sql", ["SELECT age FROM survey", "DROP TABLE survey", "SELEC", ""])
def test_a_refused_query_exits_with_3(basic, sql):
    done = run(basic, sql)
    assert (done.exit_code, done.stdout) == (3, "")


def test_plot_draws_both_distributions(basic, tmp_path):
    sql, file = "SELECT COUNT(*) FILTER (town <> '$\\frac$') FROM survey", tmp_path / "a.svg"
    assert "lower bound on ε" in run(basic, sql, "--plot", str(file)).stdout
    assert all(text in file.read_text() for text in ("with the person", "without the person"))


def test_a_plot_that_cannot_be_drawn_is_refused_before_any_work(basic, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for name, cause in [("a.txt", "end in"), ("no/a.png", "no folder"), ("a.png", "[plot]")]:
        done = run(basic, BY_TOWN, "--plot", str(tmp_path / name))
        assert (done.exit_code, done.stdout) == (2, "")
        assert cause in done.stderr


def test_an_empty_table_has_no_neighbour_to_remove(tmp_path):
    database = build(tmp_path, f"{CREATE} DELETE FROM survey; DELETE FROM orders", TABLES, BUDGET)
    for sql in (BY_TOWN, "SELECT MEDIAN(total) FROM orders"):
        found = report(database, sql, "--statistical")
        assert (found["observed"], found["passed"], found["statistical"]) == (0, True, None)


def test_the_pages_commands_print_what_it_shows(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    create_shop(tmp_path / "shop")
    monkeypatch.chdir(tmp_path)
    for example in blocks("docs/audit.md", "console"):
        command, shown = example.removeprefix("$ dpsql ").split("\n", 1)
        done = CliRunner().invoke(main, shlex.split(command))
        assert done.exit_code == 0
        printed = " ".join(without_figures(done.stdout))
        assert all(" ".join(without_figures(part)) in printed for part in shown.split("...\n"))
