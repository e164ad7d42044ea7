"""The benchmark measures and reports correctly. No test here depends on how fast anything is."""

import shutil
import sys
from dataclasses import replace

import duckdb
import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import pages
from benchmarks.__main__ import main
from benchmarks.data import COPIES, SKEWED_PEOPLE, Store
from benchmarks.events import QUERIES
from benchmarks.peers import Peer, Peers
from benchmarks.queries import read_queries
from benchmarks.scoring import Truth
from benchmarks.sections import SECTIONS, accuracy, budget, caps, events, sampler, tpch
from benchmarks.setting import Setting
from benchmarks.table import Table, against, figure
from benchmarks.timing import in_turns
from benchmarks.workloads import ACCURACY, NO_CAP, SMALL, SPEED

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmark needs Linux.")


@pytest.fixture(scope="module")
def setting(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return Setting(Store(cache, 0.01, None), cache, repeats=1, peers=None)


def peer_printing(line, folder):
    (folder / "toy" / "bin").mkdir(parents=True)
    (folder / "toy" / "bin" / "python").symlink_to(sys.executable)
    (folder / "toy.py").write_text(f"import json, sys\nprint(json.dumps({line}))")
    return Peers(folder, folder)


def test_command_prints_a_verdict_for_each_workload_and_how_it_was_measured(setting):
    options = ["--scale", "0.01", "--repeats", "1", "--cache", str(setting.store.cache)]
    output = CliRunner().invoke(main, ["speed", *options], catch_exceptions=False).output
    for workload in SPEED:
        (row,) = (line for line in output.splitlines() if f"| {workload.query.name} |" in line)
        assert row.endswith(("| met |", "| **missed** |"))
    assert output.count(", first query |") == sum(bool(each.first_target) for each in SPEED)
    assert "`python -m benchmarks speed --scale 0.01 --repeats 1`" in output
    assert str(setting.store.cache) not in output


@pytest.mark.parametrize("name", ["connection", "growth", "sampler", "startup", "memory", "caps"])
def test_section_judges_each_row(name, setting, monkeypatch):
    monkeypatch.setattr(sampler, "DRAWS", 100)
    monkeypatch.setattr("benchmarks.sections.memory.SPEED", SPEED[-1:])
    monkeypatch.setattr("benchmarks.sections.growth.LARGE", SPEED[:1])
    assert {row["result"] in ("met", "**missed**") for row in SECTIONS[name](setting).rows} == {
        True
    }


def test_dashboard_costs_one_segment_once_and_zcdp_answers_more(setting, monkeypatch):
    monkeypatch.setattr(budget, "ENTRIES", (1, 10))
    measured = [row["measured"] for row in budget.measure(setting).rows]
    assert measured[:4] == ["126", "1.1", "1.1", "1.1"]
    assert measured[5:7] == ["50", "114"]


def test_an_event_query_is_paid_for_through_each_interface(setting, monkeypatch):
    monkeypatch.setattr(events, "QUERIES", dict([*QUERIES.items()][1:2]))
    monkeypatch.setattr(events, "LARGE", 200_000)
    row, mean = events.measure(setting).rows
    assert [row[f"{size} events, ms"].count("/") for size in ("1,000", "2,000")] == [3, 3]
    assert mean["ratio"] == row["ratio"]


def test_each_floor_is_shown_beside_plain_duckdb_and_dpsql(setting, monkeypatch):
    monkeypatch.setattr(events, "LARGE", 200_000)
    rows = SECTIONS["floors"](setting).rows
    assert [list(row)[2:] for row in rows] == [["plain DuckDB", "the steps alone", "dpsql"]] * 2
    assert rows[1]["query"].endswith("of 2,000 events")


def test_every_timed_run_pays_for_fresh_noise(setting):
    query = SMALL
    with setting.open(query.dataset) as (session, _):
        before = session.budget().spent
        setting.race(replace(query, runs=1))
        assert session.budget().spent - before == 2 * query.epsilon


def test_accuracy_of_a_count_is_that_of_its_noise(setting, monkeypatch):
    monkeypatch.setattr(accuracy, "ACCURACY", ACCURACY[:1])
    (row,) = accuracy.measure(setting).rows
    assert row["draws"] == f"{ACCURACY[0].query.runs * COPIES:,}"
    # Discrete Laplace at ε = 1 has a deviation of 1.357. The tolerance is 8 standard errors.
    assert float(row["measured"]) == pytest.approx(1.357, abs=0.2)
    assert row["coverage (target 94%)"].endswith(", met")


def test_root_mean_square_error():
    exact, noisy = np.array([100.0, 100, 200]), np.array([101.0, 93, 210])
    assert accuracy.rmse(exact, noisy) == pytest.approx(50**0.5)


def test_missing_and_null_values_are_wholly_wrong_and_other_rows_are_set_apart():
    truth = Truth([("a", 100, 2), ("b", 50, 0), ("c", 1, 1), ("d", 0, 4)], frozenset({1, 2}))
    score = truth.score([("z", 7, 8), ("b", None, 0), ("a", 110, float("nan")), ("d", 3, 1)])
    assert score.errors == pytest.approx([0.1, 1, 1, 0, 1, 1, 1, 0.75])
    assert (score.found, score.others) == (3, [(7, 8)])


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ([("a", 1000.001)], "same"),
        ([("a", 1000), ("b", 0), ("c", None)], "same, and 2 empty"),
        ([("a", 1001)], "**differs**: off by up to 0.1%"),
        ([("b", 5)], "**differs**: 1 missing, 1 extra, off by up to 100%"),
    ],
)
def test_check_against_duckdb_names_each_difference(rows, said):
    truth = Truth([("a", 1000)], frozenset({1}))
    assert tpch.agreement(truth, truth.score(rows)) == said


def test_an_extra_name_is_not_taken_for_an_empty_group():
    truth = Truth([("a",)], frozenset())
    assert tpch.agreement(truth, truth.score([("a",), ("b",)])) == "**differs**: 1 extra"


def test_tpch_table_tells_private_public_and_refused_queries_apart(setting):
    queries = (
        "SELECT o_orderstatus, COUNT(*) FROM orders WHERE o_totalprice > 9 GROUP BY 1",
        "SELECT r_name, COUNT(*) FROM region GROUP BY 1",
        "SELECT o_custkey, COUNT(*) FROM orders GROUP BY 1",
    )
    private, public, refused, mean = tpch.measure(replace(setting, queries=queries)).rows
    assert (private["rows found"], private[tpch.CHECK]) == ("3 of 3", "same")
    assert 0 < float(private["median error"].removesuffix("%")) < 50
    assert (public["median error"], public[tpch.CHECK]) == ("public", "same")
    assert "would list individuals" in refused[tpch.CHECK]
    assert mean["query"].startswith("geometric mean of 1 ")
    assert all(mean[text].startswith(f"{private[text]}, ") for text in tpch.TEXTS)


def test_queries_come_from_a_file_or_from_a_folder_in_numeric_order(tmp_path):
    texts = [f"SELECT {number}, ';'" for number in range(1, 23)]
    for number, text in enumerate(texts, start=1):
        (tmp_path / f"q{number}.sql").write_text(f"{text};\n")
    (tmp_path / "all.txt").write_text("-- a comment\n" + ";\n".join(texts))
    for path in (tmp_path, tmp_path / "all.txt"):
        assert [duckdb.sql(sql).fetchall()[0][0] for sql in read_queries(path)] == [*range(1, 23)]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["tpch"], "needs --queries"),
        (["--queries", "one.sql"], "holds 1 statements, not 22"),
        (["--queries", "prose.sql"], "something other than SQL"),
        (["speed", "--scale", "0.5", "--write"], "no table for speed at scale 0.5"),
    ],
)
def test_bad_options_are_refused_before_measuring(options, complaint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one.sql").write_text("SELECT 1")
    (tmp_path / "prose.sql").write_text("not a query")
    result = CliRunner().invoke(main, [*options, "--cache", "cache"])
    assert (result.exit_code, complaint in result.output) == (2, True)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("workload", NO_CAP, ids=lambda each: f"{each.query.sql} {each.people}")
def test_uncapped_workload_chooses_its_cap(workload, setting):
    with setting.open(workload.query.dataset) as (session, _):
        assert "chosen privately" in session.query(workload.query.sql, epsilon=1).notes[0]


@pytest.mark.parametrize(("table", "people"), SKEWED_PEOPLE.items())
def test_one_percent_of_the_skewed_people_hold_half_of_the_rows(table, people, setting):
    with duckdb.connect(setting.store.skewed(), read_only=True) as connection:
        counts = connection.sql(f"SELECT count(*) AS n FROM {table} GROUP BY person ORDER BY n")
        sizes = counts.fetchnumpy()["n"]
    assert len(sizes) == people
    assert 2 * sizes[-people // 100 :].sum() == sizes.sum()


def test_skewed_count_is_close_or_else_warns(setting):
    many, few = caps.measure_skewed(setting).rows
    assert (many["result"], few["result"], few["warned of clipping"]) == ("met", "met", "4 of 4")


def test_prices_are_stored_both_ways(setting):
    stored = []
    for database in (setting.store.tpch(), setting.store.tpch_double()):
        with duckdb.connect(database, read_only=True) as connection:
            stored += map(str, connection.sql("SELECT l_extendedprice FROM lineitem").types)
    assert stored == ["DECIMAL(15,2)", "DOUBLE"]


def test_given_people_replace_the_generated_ones(setting, tmp_path):
    (tmp_path / "PUMS.csv").write_text("age,sex,income\n30,1,5\n40,0,6\n")
    setting.store.people()
    database = replace(setting.store, pums=tmp_path / "PUMS.csv").people()
    with duckdb.connect(database, read_only=True) as connection:
        assert connection.sql("FROM people").fetchall() == [(30, 1), (40, 0)]


def test_calls_take_turns_after_a_first_round():
    calls = []
    in_turns(1, lambda run: calls.append(f"a{run}"), lambda run: calls.append(f"b{run}"))
    assert calls == ["a0", "b0", "a1", "b1"]


def test_verdict_uses_the_unrounded_figure():
    assert against(1.2, 1.2)["result"] == "met"
    assert against(1.2, 1.2001)["result"] == "**missed**"
    assert against(1.2, float("nan"))["result"] == "**missed**"
    assert [figure(x) for x in (0.10149, 999.7, 12345.6)] == ["0.101", "1,000", "12,346"]
    assert figure(7.5e-5, "%") == "0.000075%"


def test_peer_runner_gets_its_arguments(tmp_path):
    peers = peer_printing("{'median_s': int(sys.argv[2]), 'duckdb_s': int(sys.argv[3])}", tmp_path)
    assert peers.seconds(Peer("Toy", "7"), tmp_path, repeats=2) == (7, 2)


def test_peer_failure_is_reported(tmp_path):
    with pytest.raises(RuntimeError, match="Toy failed on A: no memory"):
        peer_printing("{'error': 'no memory'}", tmp_path).seconds(Peer("Toy", "A"), tmp_path, 1)


@pytest.mark.parametrize("name", [*SECTIONS, pages.marker("speed", 10), pages.marker("tpch", 10)])
def test_publishing_replaces_only_that_sections_table(name, tmp_path):
    shutil.copytree(pages.ROOT / "docs", tmp_path / "docs")
    shutil.copy(pages.ROOT / "README.md", tmp_path)
    page = tmp_path / "docs" / "benchmarks.md"
    original = page.read_text("utf-8")
    pages.publish(name, Table([{"query": "a"}, {"ratio": "2"}]), "Somewhere.", tmp_path)
    before, after = original.split(f"<!-- {name} -->")[0], original.split(f"<!-- /{name} -->")[1]
    body = "| query | ratio |\n| --- | --- |\n| a |  |\n|  | 2 |\n\nSomewhere."
    assert (
        page.read_text("utf-8") == f"{before}<!-- {name} -->\n\n{body}\n\n<!-- /{name} -->{after}"
    )


def test_page_without_markers_is_refused(tmp_path):
    (tmp_path / "page.md").write_text("text")
    with pytest.raises(ValueError, match="needs one <!-- speed -->"):
        pages.rewrite(tmp_path / "page.md", "speed", "table")
