"""The scripts in examples/, and every command and line of Python in the tutorial and the manual."""

import doctest
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from dpsql.cli import main
from dpsql.demo import create_shop
from dpsql.repl.commands import COMMANDS

ROOT = Path(__file__).parents[1]
TYPED = re.compile(r"^(?:shop=>|    ->) (.*\n)", re.MULTILINE)


def example(name, capsys):
    runpy.run_path(ROOT / "examples" / name)
    return capsys.readouterr().out


def test_group_by_is_sharper_than_separate_queries_at_the_same_cost(capsys):
    text = example("composition.py", capsys)
    widths = [int(high) - int(low) for low, high in re.findall(r"(\d+) to (\d+)", text)]
    assert text.count("cost ε = 0.2\n") == 2
    assert len(widths) == 8
    assert min(widths[:4]) > 3 * max(widths[4:])


def test_error_falls_as_epsilon_grows(capsys):
    text = example("error_against_epsilon.py", capsys)
    rows = re.findall(r"^ +[\d.]+ +(\d+) +(\d+)$", text, re.MULTILINE)
    assert [int(forecast) for forecast, _ in rows] == [70711, 7071, 707]
    # These are 100 times apart on average, and each is taken over 50 draws.
    assert int(rows[0][1]) > int(rows[2][1])


def test_queries_on_different_partitions_share_a_cost(capsys):
    text = example("partitions.py", capsys)
    assert re.findall(r"ε = ([\d.]+)", text) == ["0.3", "0.1", "0.1", "0.1", "0.2", "0.3"]


def test_post_processing_is_free(capsys):
    text = example("post_processing.py", capsys)
    assert re.findall(r"ε = ([\d.]+)", text) == ["0.5", "0", "0", "0", "0.5"]


def without_noise(text):
    """Keep the words, the layout and the costs of some output, and mask what noise can change."""
    text = re.sub(r"[│█├─●┤]+", " ", text)
    text = re.sub(r" (± \S+|\+\S+/-\S+)", " ±", text)
    text = re.sub(r"([εδ] = \S+)|-?\d[\d.]*", lambda found: found[1] or "0", text)
    return [re.sub("-+", "-", line).split() for line in text.split("\n") if line.strip()]


class NoiseBlindChecker(doctest.OutputChecker):
    def check_output(self, want, got, optionflags):
        return without_noise(want) == without_noise(got)


def shell(command, stdin=""):
    return subprocess.run(
        f"{{ {command}\n}} 2>&1", shell=True, input=stdin, capture_output=True, encoding="utf-8"
    )


@pytest.mark.parametrize("page", ["tutorial.md", "commands.md"])
def test_docs_show_real_output(page, tmp_path, monkeypatch):
    """Noise alone adds a NULL group to one of these answers in under 1 run in 10,000."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("COLUMNS", "80")
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    blocks = re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL)
    assert blocks
    for kind, block in blocks:
        if kind == "sh":
            assert shell(block).returncode == 0
        elif kind == "console":
            command, _, shown = block.removeprefix("$ ").partition("\n")
            assert without_noise(shell(command).stdout) == without_noise(shown)
        elif kind == "psql":
            printed = shell("dpsql repl shop/shop.duckdb", "".join(TYPED.findall(block))).stdout
            assert without_noise(printed) == without_noise(TYPED.sub("", block))
        else:
            session = doctest.DocTestParser().get_doctest(block, {}, page, page, 0)
            failed, attempted = doctest.DocTestRunner(NoiseBlindChecker()).run(session)
            assert (failed, attempted > 0) == (0, True)


def test_budget_page_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop").mkdir()
    create_shop(tmp_path / "shop")
    text = (ROOT / "docs" / "budget.md").read_text(encoding="utf-8")
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    session = doctest.DocTestParser().get_doctest(examples, {}, "budget.md", "budget.md", 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(session)
    assert (failed, attempted > 0) == (0, True)


def test_manual_names_every_command_and_option():
    manual = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    commands = [command for name, command in main.commands.items() if name != "serve"]
    commands += main.commands["analyst"].commands.values()
    options = [p.opts[0] for c in commands for p in c.params if p.opts[0][0] == "-"]
    names = [*(f"dpsql {name}" for name in main.commands), *options, *COMMANDS]
    assert [name for name in names if f"`{name}" not in manual] == []
