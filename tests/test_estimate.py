"""`dpsql init --estimate`: useful proposals, one charge, and nobody's own value."""

import json
import os
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import duckdb
import numpy as np
import pytest
from click.testing import CliRunner

from dpsql.cli import main
from dpsql.engines.duckdb.engine import DuckDBEngine
from dpsql.engines.duckdb.relations import DuckDBWriter
from dpsql.ledger import Ledger
from dpsql.owner.drafting import bins, counting, proposals
from dpsql.privacy.cost import Cost
from dpsql.schema import load_schema

PEOPLE = """
    CREATE TABLE t AS SELECT 18 + i % 70 AS age, ['a', 'NO'][i % 2 + 1] AS kind
    FROM range({}) t(i)"""
# One person with many rows, and values like nobody else's.
LONER = """
    CREATE TABLE t AS SELECT i AS user_id, i % 90 AS age, 'common' AS kind FROM range(2000) t(i)
    UNION ALL SELECT -1, 987654321, 'Zaphod' FROM range(1000)"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(sql):
    with duckdb.connect("d.duckdb") as connection:
        connection.execute(sql)


def run(command, *arguments):
    return CliRunner().invoke(main, [command, "d.duckdb", *arguments], catch_exceptions=False)


def estimated(epsilon, table="t"):
    done = run("init", "--estimate", str(epsilon))
    assert done.exit_code == 0, done.stderr
    return load_schema("d.yaml").tables[table]


def budget():
    return json.loads(run("budget", "--format", "json").stdout)


def test_proposals_fit_each_kind_of_column():
    make("""
        CREATE TABLE t AS SELECT
            1 + i % 5 AS rating, 2015 + i % 10 AS year, -1 - i % 3 AS debt, 0 AS nothing,
            (i % 11 / 100)::FLOAT AS share, (i % 1100 - 100)::DECIMAL(6, 2) AS balance,
            if(i % 2 = 0, NULL, if(i % 999 = 1, 'nan'::DOUBLE, 1e9 + i * 1e4)) AS sparse,
            DATE '2021-03-01' + (i % 600)::INT AS day,
            TIMESTAMPTZ '1950-01-01 00:00:00Z' + INTERVAL (i) DAY AS born,
            (['Ely', 'ELY', 'Rye', NULL][i % 4 + 1] COLLATE NOCASE) AS town,
            if(i % 2 = 0, 'usual', 'rare ' || i) AS remark, i % 2 = 0 AS flag
        FROM range(20000) t(i)""")
    columns = estimated(1000).columns
    found = {name: (c.lower, c.upper) for name, c in columns.items() if c.lower is not None}
    assert found == {
        "rating": (1, 5),
        "year": (2010, 2025),
        "debt": (-3, -1),
        "nothing": (0, 0),
        "share": (0, Decimal("0.1")),
        "balance": (-100, 1000),
        "sparse": (1e9, 1.2e9),
        "day": (date(2021, 3, 1), date(2022, 10, 31)),
        "born": (datetime(1950, 1, 1), datetime(2005, 12, 31, 23, 59, 59, 999999)),
    }
    assert (columns["town"].values, columns["remark"].values) == (("ely", "rye"), None)
    assert "the common ones are [usual]" in Path("d.yaml").read_text()


def test_linked_tables_get_caps_and_all_their_common_values():
    make("""
        CREATE TABLE users AS SELECT i AS id FROM range(3000) t(i);
        CREATE TABLE orders AS SELECT i AS id, i % 3000 AS user_id FROM range(12000) t(i);
        CREATE TABLE items AS SELECT i // 7 AS order_id,
            ['AIR', 'FOB', 'MAIL', 'RAIL', 'REG AIR', 'SHIP', 'TRUCK'][i % 7 + 1] AS mode
        FROM range(84000) t(i)""")
    items = estimated(0.4, "items")
    assert (load_schema("d.yaml").tables["orders"].max_rows, items.max_rows) == (4, 32)
    assert len(items.columns["mode"].values) == 7


def test_it_costs_exactly_epsilon_before_any_row_is_read(monkeypatch):
    make(PEOPLE.format(5000))
    ran, real = [], DuckDBEngine.run

    def watched(engine, measurement):
        ledger = Ledger("d.duckdb.ledger", Cost(Fraction(9), Fraction(1, 2)))
        ran.append((measurement.cost, ledger.balance().spent))
        ledger.close()
        return real(engine, measurement)

    monkeypatch.setattr(DuckDBEngine, "run", watched)
    assert estimated(0.7).columns["kind"].values == ("NO", "a")
    cost = Cost(Fraction(7, 10), Fraction(1, 10**8))
    assert sum((each for each, _ in ran), Cost()).fits(cost)
    assert {spent for _, spent in ran} == {cost.epsilon}
    found = budget()
    assert (found["spent"], found["remaining"], found["delta_spent"]) == (0.7, 5, 1e-8)
    assert [entry["sql"] for entry in found["history"]] == ["dpsql init --estimate 0.7"]


def test_a_lost_draft_is_replayed_free():
    make(PEOPLE.format(1000))
    first = estimated(1)
    os.remove("d.yaml")
    assert (estimated(1), budget()["spent"]) == (first, 1)


@pytest.mark.parametrize("terms", ["epsilon: 2", "epsilon: 9, delta: 1e-6, accounting: zcdp"])
def test_a_budget_in_force_is_kept(terms):
    make(PEOPLE.format(1000))
    table = "t: {privacy_unit: row, columns: {age: {type: integer}}}"
    Path("d.yaml").write_text(f"version: 1\nbudget: {{{terms}}}\ntables: {{{table}}}")
    refused = run("init", "--estimate", "3", "-o", "new.yaml")
    assert (refused.exit_code, os.path.exists("new.yaml"), budget()["spent"]) == (4, False, 0)
    assert run("init", "--estimate", "1", "-o", "new.yaml").exit_code == 0
    new = load_schema("new.yaml")
    assert new.budget == load_schema("d.yaml").budget
    assert new.tables["t"].columns["age"].upper >= 87


def test_nothing_is_charged_for_a_draft_that_cannot_be_written():
    make(PEOPLE.format(1000))
    done = run("init", "--estimate", "1", "-o", "absent/d.yaml")
    assert (done.exit_code, os.listdir()) == (1, ["d.duckdb"])


def test_an_interrupted_estimate_keeps_what_it_has(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    make(PEOPLE.format(1000))
    monkeypatch.setattr(counting.Counter, "by_value", interrupt)
    assert run("init", "--estimate", "1").exit_code == 130
    assert load_schema("d.yaml").tables["t"].columns["age"].upper >= 87
    assert budget()["spent"] == 1


def test_a_draft_whose_file_is_replaced_meanwhile_is_printed(monkeypatch):
    make(PEOPLE.format(1000))
    Path("other").write_text("mine")
    monkeypatch.setattr(proposals.Proposer, "_values", lambda *_: os.replace("other", "d.yaml"))
    done = run("init", "--estimate", "1")
    assert (done.exit_code, Path("d.yaml").read_text()) == (1, "mine")
    assert "age: {type: integer, lower: 0" in done.stdout


@pytest.mark.parametrize("people", [0, 30])
def test_a_small_table_is_left_to_the_owner(people):
    make(PEOPLE.format(people))
    assert "t is too small to estimate" in run("init", "--estimate", "1").stderr
    columns = load_schema("d.yaml").tables["t"].columns.values()
    assert {(c.lower, c.upper, c.values) for c in columns} == {(None, None, None)}


def shows_the_loner(epsilon):
    make(LONER)
    table = estimated(epsilon)
    text = Path("d.yaml").read_text()
    return table.columns["age"].upper > 1000, "Zaphod" in text, table.max_rows > 100


@pytest.mark.parametrize("epsilon", [1, 1e9])
def test_one_person_does_not_show(epsilon):
    assert shows_the_loner(epsilon) == (False, False, False)


def test_a_twin_that_counts_rows_for_people_shows_them(monkeypatch):
    def every_row(writer, sample):
        return f"FROM {writer.source(sample.input, sample.columns)}"

    monkeypatch.setattr(DuckDBWriter, "_sample", every_row)
    assert shows_the_loner(1)[:2] == (True, True)


def test_noise_alone_proposes_nothing():
    edges, noise = bins.coarse("float"), np.random.default_rng(0)
    spans = [bins.coarse_span(edges, noise.laplace(0, 10, len(edges) - 1), 30) for _ in range(500)]
    assert set(spans) == {None}
