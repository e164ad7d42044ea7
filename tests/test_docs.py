"""The docs' examples run, and their links lead somewhere."""

import doctest
import inspect
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import duckdb
import pytest

import dpsql
from dpsql.demo import create_shop
from dpsql.frontend.context import MAX_FROZEN_ROWS
from dpsql.frontend.pricing import MAX_MEASUREMENTS
from dpsql.plan.measurement import MAX_CELLS, MAX_PUBLIC_GROUPS
from dpsql.plan.ownership import MAX_FAN_OUT
from dpsql.plan.reductions import MAX_OFFSET

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def read(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    return [body for named, body in FENCE.findall(read(page)) if named == language]


def prose(page):
    return FENCE.sub("", read(page))


def links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run(command):
    """Return what a `dpsql` command line shows on a terminal."""
    return subprocess.run(
        [sys.executable, "-m", *shlex.split(command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        check=True,
    ).stdout


def without_figures(text):
    return re.sub(r"[\d.]+|-+", "#", text).split()


@pytest.fixture(scope="module")
def saved_shop(tmp_path_factory):
    return create_shop(tmp_path_factory.mktemp("shop")).parent


@pytest.fixture
def _beside_the_shop(saved_shop, tmp_path, monkeypatch):
    shutil.copytree(saved_shop, tmp_path / "shop")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def _beside_the_club(tmp_path, monkeypatch):
    (script,), (schema,) = (blocks("docs/people.md", language) for language in ("sql", "yaml"))
    with duckdb.connect(tmp_path / "club.duckdb") as connection:
        connection.execute(script)
    (tmp_path / "club.yaml").write_text(schema, "utf-8")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("page", "data"),
    [("docs/library.md", "shop"), ("docs/noise.md", "shop"), ("docs/people.md", "club")],
)
def test_python_sessions_print_what_the_page_shows(page, data, request):
    request.getfixturevalue(f"_beside_the_{data}")
    examples = doctest.DocTestParser().get_doctest(
        "\n".join(blocks(page, "pycon")), {}, page, page, 0
    )
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS, verbose=False).run(examples)
    assert outcome.attempted
    assert not outcome.failed


@pytest.mark.parametrize(
    ("page", "limit"),
    [
        ("docs/people.md", MAX_FAN_OUT),
        ("docs/people.md", MAX_FROZEN_ROWS),
        ("docs/people.md", MAX_OFFSET),
        ("docs/noise.md", MAX_PUBLIC_GROUPS),
        ("docs/threat-model.md", MAX_FAN_OUT),
        ("docs/threat-model.md", MAX_CELLS),
        ("docs/threat-model.md", MAX_MEASUREMENTS),
    ],
)
def test_page_states_the_real_limit(page, limit):
    assert f"{limit:,}" in re.findall(r"\d[\d,]*\d", prose(page))


@pytest.mark.usefixtures("_beside_the_shop")
def test_readme_command_prints_what_is_shown():
    (example,) = blocks("README.md", "console")
    command, shown = example.removeprefix("$ ").split("\n", 1)
    assert without_figures(run(command)) == without_figures(shown)


@pytest.mark.usefixtures("_beside_the_shop")
def test_readme_script_answers_for_each_region():
    (script,) = blocks("README.md", "python")
    names = {}
    exec(script, names)
    assert {row[0] for row in names["result"].rows} == {"north", "east", "south", "west"}


@pytest.mark.usefixtures("_beside_the_shop")
def test_noise_page_command_forecasts_the_mean():
    (command,) = blocks("docs/noise.md", "sh")
    assert "AVG(age)" in run(command)


def test_ci_runs_the_readme_opening_commands():
    commands = [line.split("#")[0].strip() for line in blocks("README.md", "sh")[0].splitlines()]
    assert len(commands) == 2
    assert all(command in read(".ci/run") for command in commands)


def test_library_page_names_every_error_parameter_and_result_field():
    names = [name for name in dpsql.__all__ if name not in ("Result", "Explanation")]
    names += [field.name for kind in (dpsql.Result, dpsql.Explanation) for field in fields(kind)]
    for function in (dpsql.connect, dpsql.Session.query, dpsql.Session.explain):
        names += [name for name in inspect.signature(function).parameters if name != "self"]
    quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", prose("docs/library.md")))))
    assert set(names) - quoted == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_readme_lists_every_page():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert pages - set(links("README.md")) == set()
