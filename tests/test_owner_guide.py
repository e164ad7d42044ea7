"""The owner's guide, followed from top to bottom."""

import json
import math
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

import dpsql
from dpsql.cli import main

GUIDE = (Path(__file__).parents[1] / "docs" / "owner.md").read_text("utf-8")
BLOCKS = re.findall(r"```(\w*)\n(.*?)```", GUIDE, re.DOTALL)
needs_sqlite = pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 command")


@pytest.fixture(autouse=True)
def _beside_the_survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"{18 + i % 70},{['north', 'south', 'west'][i % 3]},{i % 121 / 2}" for i in range(900))
    Path("survey.csv").write_text("\n".join(["age,region,hours", *rows]))


def follow(commands):
    for line in commands.splitlines():
        program, *arguments = shlex.split(line)
        if program == "dpsql":
            done = CliRunner().invoke(main, arguments)
            assert done.exit_code == 0, done.output
        else:
            subprocess.run([program, *arguments], check=True)


def spent():
    done = CliRunner().invoke(main, ["budget", "survey.csv", "--format", "json"])
    return json.loads(done.stdout)["spent"]


@needs_sqlite
def test_every_step_works():
    for kind, block in BLOCKS:
        if kind == "yaml":
            Path("survey.yaml").write_text(block)
        elif kind == "sh":
            follow(block)
    assert spent() == 1.5  # the query and the estimate


@needs_sqlite
def test_a_backup_made_during_a_session_holds_its_charges():
    back_up, restore = (block for _, block in BLOCKS if "survey.backup" in block)
    follow("dpsql init survey.csv")
    with dpsql.connect("survey.csv") as session:
        session.query("SELECT COUNT(*) FROM survey", epsilon=1)
        follow(back_up)
        session.query("SELECT COUNT(*) FROM survey WHERE age > 50", epsilon=2)
    Path("survey.csv.ledger").write_text("damaged")
    follow(restore)
    assert spent() == 1


def test_the_odds_are_right():
    rows = re.findall(r"^\| ([\d.]+) \| ([\d.,]+) times \| ([\d.]+)% \|$", GUIDE, re.MULTILINE)
    assert rows
    for epsilon, times, belief in rows:
        odds = math.exp(float(epsilon))
        assert float(times.replace(",", "")) == pytest.approx(odds, rel=0.01)
        assert 100 - float(belief) == pytest.approx(100 / (1 + odds), rel=0.12)


def test_it_names_every_option():
    assert [
        p.opts[0] for p in main.commands["init"].params[1:] if f"`{p.opts[0]}" not in GUIDE
    ] == []
