"""The commands, in this process where that is enough, and as processes where it is not."""

import json
import subprocess
import sys
from importlib.metadata import version

import duckdb
import pytest
from click.testing import CliRunner

from dpsql.cli import main

DPSQL = [sys.executable, "-m", "dpsql"]
COUNT = "SELECT COUNT(*) AS n FROM people"
SCHEMA = """
version: 1
budget: {epsilon: 3.0e+9, delta: 1.0e-3, query_epsilon: 1.0e+9}
tables:
  people:
    privacy_unit: row
    columns:
      age: {type: integer, lower: 0, upper: 100}
      town: {type: text}
      serial: {type: integer, lower: 0, upper: 29999}
"""


@pytest.fixture(autouse=True)
def people(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.yaml").write_text(SCHEMA)
    with duckdb.connect("p.duckdb") as connection:
        connection.execute("""
            CREATE TABLE people AS
            SELECT i % 100 AS age, if(i < 600, 'Ely', '=Rye') AS town, i AS serial
            FROM range(1000) t(i)
        """)


def run(*arguments, stdin=None):
    return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)


def test_answer_goes_to_stdout_and_cost_to_stderr():
    done = run("query", "p.duckdb", COUNT)
    assert done.stdout == "        n\n----------\n 1000 ± 0\n"
    assert done.stderr == "1 row. Cost ε = 1000000000; ε = 2000000000 of 3000000000 remains.\n"


def test_repeat_is_replayed_unless_fresh():
    arguments = ["query", "p.duckdb", COUNT, "--epsilon", "0.25", "--format", "json"]
    runs = [run(*arguments), run(*arguments), run(*arguments, "--fresh")]
    first, again, fresh = (json.loads(done.stdout) for done in runs)
    assert (first["columns"], first["epsilon"], first["delta"]) == (["n"], 0.25, 0)
    assert again == {**first, "epsilon": 0, "replayed": True, "notes": again["notes"]}
    assert "(charge 1)" in again["notes"][0]
    assert "Replayed at no cost" in runs[1].stderr
    assert (fresh["epsilon"], fresh["replayed"]) == (0.25, False)


def test_a_tag_decides_what_is_replayed():
    runs = [run("query", "p.duckdb", COUNT, "--data-version", tag) for tag in "aab"]
    assert ["Replayed at no cost" in done.stderr for done in runs] == [False, True, False]


def test_csv_holds_only_the_answer():
    sql = "SELECT town, -COUNT(*) AS n FROM people GROUP BY 1 ORDER BY n"
    done = run("query", "p.duckdb", sql, "--delta", "1e-6", "--format", "csv")
    assert done.stdout == "town,n\nEly,-600\n'=Rye,-400\n"
    assert "δ = 1e-6" in done.stderr
    assert "Note: " in done.stderr


def test_sql_comes_from_stdin_with_or_without_a_byte_order_mark():
    for encoding in ("utf-8", "utf-8-sig"):
        done = run("query", "p.duckdb", "-", "--format", "csv", stdin=COUNT.encode(encoding))
        assert done.stdout == "n\n1000\n"


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["query", "absent.duckdb", COUNT, "--schema", "p.yaml"], 1, "absent.duckdb"),
        (["budget", "p.duckdb", "--schema", "absent.yaml"], 1, "absent.yaml"),
        (["query", "p.duckdb"], 2, "Missing argument"),
        (["query", "p.duckdb", "-"], 2, "not UTF-8"),
        (["repl", "p.duckdb"], 2, "not UTF-8"),
        (["query", "p.duckdb", "SELECT '\udcff'"], 2, "not UTF-8"),
        (["query", "p.duckdb", "SELECT age FROM people"], 3, "Refused: "),
        (["query", "p.duckdb", "SELECT AVG(agee) FROM people"], 3, "Did you mean age?"),
        (["query", "p.duckdb", COUNT, "--epsilon", "nan"], 3, "Refused: "),
        (["explain", "p.duckdb", COUNT, "--epsilon", "1,0"], 3, "Refused: "),
        (["repl", "p.duckdb", "--epsilon", "0"], 3, "Refused: "),
    ],
)
def test_failure_has_its_exit_code_and_no_answer(arguments, code, message):
    done = run(*arguments, stdin=COUNT.encode("utf-16"))
    assert (done.exit_code, done.stdout) == (code, "")
    assert message in done.stderr


def test_exhausted_budget_exits_with_4():
    runs = [run("query", "p.duckdb", COUNT, "--fresh") for _ in range(4)]
    assert [done.exit_code for done in runs] == [0, 0, 0, 4]


def test_explain_compares_epsilons_for_free():
    text = run("explain", "p.duckdb", "SELECT SUM(age) FROM people", "--epsilon", "0.1, 1").stdout
    rows = [[cell.strip() for cell in line.split("|")] for line in text.split("\n") if "±" in line]
    assert [row[1:5] for row in rows] == [["0 to 100", "100", "0.1", "1400"], ["", "", "1", "140"]]
    assert "Nothing has been charged yet." in run("budget", "p.duckdb").stdout


def test_budget_reports_the_chosen_ledger():
    run("query", "p.duckdb", COUNT, "--epsilon", "0.5", "--ledger", "other")
    document = json.loads(run("budget", "p.duckdb", "--ledger", "other", "--format", "json").stdout)
    assert (document["total"], document["spent"], document["remaining"]) == (3e9, 0.5, 3e9 - 0.5)
    assert [(entry["sql"], entry["epsilon"]) for entry in document["history"]] == [(COUNT, 0.5)]
    assert f"| 0.5 | 0 | {COUNT}" in run("budget", "p.duckdb", "--ledger", "other").stdout
    assert COUNT not in run("budget", "p.duckdb").stdout


def test_budget_shows_the_latest_of_many_charges():
    run(
        "repl", "p.duckdb", "-e", "1", stdin="".join(f"{COUNT} WHERE age > {i};" for i in range(21))
    )
    text = run("budget", "p.duckdb").stdout
    assert "The latest 20 charges" in text
    assert "age > 20" in text
    assert "age > 0" not in text


def test_budget_says_what_a_public_row_count_costs(tmp_path):
    assert "2ε" not in run("budget", "p.duckdb").stdout
    (tmp_path / "p.yaml").write_text(SCHEMA + "    row_count: 1000\n")
    assert "protected at 2ε" in run("budget", "p.duckdb").stdout


@pytest.mark.parametrize("command", [[], *([name] for name in main.commands)])
def test_help_has_an_example(command):
    assert f"Example:\n    dpsql {''.join(command)}" in run(*command, "--help").stdout


def test_version():
    assert run("--version").stdout == f"dpsql, version {version('dpsql')}\n"


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"duckdb", "numpy", "sqlglot", "rich"}),
        (["query", "p.duckdb", COUNT], {"prompt_toolkit", "rich.console", "pandas", "pyarrow"}),
    ],
)
def test_start_up_imports_only_what_it_needs(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "dpsql", *arguments]
    log = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.split("\n")}
    assert "click" in imported
    assert not imported & unwanted


def test_closed_pipe_ends_quietly():
    command = [*DPSQL, "query", "p.duckdb", "SELECT serial, COUNT(*) FROM people GROUP BY 1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_output_is_utf_8_in_any_locale(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = subprocess.run([*DPSQL, "query", "p.duckdb", COUNT], capture_output=True, check=True)
    assert "1000 ± 0" in done.stdout.decode()
