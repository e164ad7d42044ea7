"""Analysts, partitions and zCDP, as the commands and the shell show them."""

import json
import re
import shlex
import sys

import pexpect
import pytest
from click.testing import CliRunner
from support import build

from dpsql.cli import main
from dpsql.ledger import scram

COUNT = "SELECT COUNT(*) FROM p"
TABLES = "p: {privacy_unit: row, columns: {kind: {type: text, values: [a, b]}}}"


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    budget = "{epsilon: 10, partition_by: [p.kind]}"
    return build(tmp_path, "CREATE TABLE p AS SELECT 'a' AS kind", TABLES, budget, "p")


def run(line, stdin=None):
    return CliRunner().invoke(main, shlex.split(line), input=stdin)


def cells(text):
    return [[cell.strip() for cell in line.split("|")] for line in text.split("\n")]


def has_password(database, name, password):
    with database.connect(ledger=None) as session:
        stored = session.ledger.verifier(name)
    return stored == scram.verifier(password, stored.salt)


def test_quota_binds_and_outlives_removal_until_it_is_raised():
    ask = f"query p.duckdb '{COUNT}' -e 1 --fresh --analyst sales"
    assert run(ask).exit_code == 3
    assert run("query p.duckdb 'SELECT 1' --analyst sales").stdout == ""
    run("analyst add p.duckdb sales --epsilon 1.5")
    assert "ε = 0.5 of 1.5 remains" in run(ask).stderr
    run("analyst remove p.duckdb sales")
    assert ["sales", "1.5", "1", "removed"] in cells(run("analyst list p.duckdb").stdout)
    run("analyst add p.duckdb sales --epsilon 1.5")
    assert run(ask).exit_code == 4
    run("analyst add p.duckdb sales --epsilon 2 --replace")
    assert (
        "ε = 0 of 2 remains"
        in run("repl p.duckdb --analyst sales", f"{COUNT} WHERE kind > ''").stderr
    )
    assert json.loads(run("analyst list p.duckdb --format json").stdout) == [
        {"name": "sales", "quota": 2, "spent": 2, "active": True, "has_password": False}
    ]


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("add p.duckdb sales", 1, "already an analyst"),
        ("add p.duckdb x --epsilon lots", 2, "must be a number"),
        ("add p.duckdb x --epsilon 1e999999999", 2, "must be a number"),
        ("add p.duckdb x --epsilon -1", 1, "A quota is an ε from 0"),
        ("add p.duckdb x --password-stdin", 1, "cannot be empty"),
        ("add p.duckdb '\x1b[2J'", 1, "cannot be an analyst's name"),
        ("remove p.duckdb sale", 1, "Did you mean sales?"),
    ],
)
def test_bad_analyst_is_refused(line, code, message):
    run("analyst add p.duckdb sales")
    done = run(f"analyst {line}", "\n")
    assert (done.exit_code, message in done.stderr, "\x1b" in done.stderr) == (code, True, False)


def test_password_comes_from_stdin_without_its_line_break(database):
    run("analyst add p.duckdb sales --password-stdin", " two words \r\n")
    assert has_password(database, "sales", " two words ")


@pytest.mark.parametrize(("keys", "code"), [(["secret\r"] * 2, 0), (["\x03"], 130)])
def test_terminal_asks_for_a_password_without_showing_it(database, keys, code):
    arguments = ["-m", "dpsql", "analyst", "add", "p.duckdb", "sales"]
    with pexpect.spawn(sys.executable, arguments, encoding="utf-8", timeout=60) as process:
        for typed in keys:
            process.expect(": ")
            process.send(typed)
        shown = process.read()
        assert (process.wait(), "secret" in shown) == (code, False)
    assert ("has a password" in run("analyst list p.duckdb").stdout) == ("secret\r" in keys)


def test_budget_shows_spending_by_analyst_partition_and_day():
    run("analyst add p.duckdb sales --epsilon 3")
    run("repl p.duckdb --analyst sales -e 2", f"{COUNT} WHERE kind = 'a'")
    run("repl p.duckdb -e 0.5", f"{COUNT} WHERE kind = 'b'")
    rows = cells(run("budget p.duckdb").stdout)
    assert ["ε", "10", "2", "8"] in rows
    assert ["sales", "3", "2", "no password"] in rows
    assert ["p.kind = 'b'", "0.5", "0", "9.5"] in rows
    assert ["sales", "p.kind = 'a'", "2"] in [row[1:4] for row in rows]
    everyone = json.loads(run("budget p.duckdb --format json").stdout)
    assert [cell["spent"] for cell in everyone["partitions"]] == [2, 0.5, 0]
    assert sum(day["epsilon"] for day in everyone["days"]) == 2.5
    own = json.loads(run("budget p.duckdb --format json --analyst sales").stdout)
    assert (own["total"], own["remaining"], len(own["history"])) == (3, 1, 1)


def test_zcdp_shows_the_epsilon_asked_for_and_the_rho_that_remains(database):
    database.declare(TABLES, "{epsilon: 1, delta: 1.0e-6, accounting: zcdp}")
    script = f"\\epsilon 0.02\n\\delta 1e-9\n{COUNT};\\explain\n\\budget"
    done = run("repl p.duckdb", script)
    assert "Each query costs ε = 0.02 (ρ = 0.0002)." in done.stderr
    assert re.search(r"Cost ε = 0.02 \(ρ = 0.0002\); ρ = 0.02\d+ of 0.02\d+ remains", done.stderr)
    assert "would cost ε = 0.02." in done.stdout
    assert ["0.02", "0.0002", "0", COUNT] in [row[1:] for row in cells(done.stdout)]
    document = json.loads(run("budget p.duckdb --format json").stdout)
    assert [(entry["epsilon"], entry["rho"]) for entry in document["history"]] == [(0.02, 0.0002)]
    assert document["rho_spent"] == 0.0002
    with database.connect(ledger=None) as session:
        assert session.query("SELECT rho_spent FROM dpsql.budget").rows == [(0.0002,)]
