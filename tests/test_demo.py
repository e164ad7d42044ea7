"""The demo's data, its tour, and the files that it keeps."""

import json

import duckdb
import pytest
from click.testing import CliRunner

from dpsql.cli import main
from dpsql.demo import create_shop


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_data_is_seeded_correlated_incomplete_and_long_tailed(tmp_path_factory):
    first, second = (create_shop(tmp_path_factory.mktemp("shop")) for _ in range(2))
    with duckdb.connect(first) as one, duckdb.connect(second) as other:
        for table in ("customers", "orders", "items"):
            assert one.table(table).fetchall() == other.table(table).fetchall()
        checks = one.sql("""
            SELECT corr(visits, spent) > 0.5, corr(rating, churned::INT) < -0.1,
                   count(age) < count(*), max(spent) > 3000
            FROM customers
        """).fetchall()
        towns = [n for (n,) in one.sql("SELECT count(*) FROM customers GROUP BY town").fetchall()]
    assert checks == [(True, True, True, True)]
    assert max(towns) > 1000
    assert towns.count(1) > 20


def test_tour_shows_answers_a_replay_and_a_refusal_and_leaves_no_file(tmp_path):
    done = CliRunner().invoke(main, ["demo"])
    assert done.exit_code == 0
    assert "premium |" in done.stdout
    assert "pantry" in done.stdout
    assert "█" in done.stdout
    counts = [done.stderr.count(word) for word in ("Cost ε = 0.5", "Replayed", "Refused: ")]
    assert counts == [6, 1, 1]
    assert done.stderr.count("ε = 7.5 of 10 remains") == 2
    assert list(tmp_path.iterdir()) == []


def test_kept_files_start_unspent_and_survive_a_second_run(tmp_path):
    run = CliRunner().invoke
    assert run(main, ["demo", "--keep", "a/b"]).exit_code == 0
    assert json.loads(run(main, "budget a/b/shop.duckdb --format json").stdout)["spent"] == 0
    (tmp_path / "a/b/shop.yaml").write_text("edited")
    before = {path: path.read_bytes() for path in (tmp_path / "a/b").iterdir()}
    assert run(main, ["demo", "--keep", "a/b"]).exit_code == 0
    assert {path: path.read_bytes() for path in (tmp_path / "a/b").iterdir()} == before


def test_demo_puts_no_schema_beside_a_database_that_is_not_its_own(tmp_path):
    (tmp_path / "shop.duckdb").write_text("mine")
    done = CliRunner().invoke(main, ["demo", "--keep", "."])
    assert done.exit_code == 1
    assert "shop.duckdb exists" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
