"""Imports run one way, so that the guarantee can be audited from the bottom layers alone."""

import ast
import re
from pathlib import Path

import pytest

import dpsql

ROOT = Path(dpsql.__file__).parent
LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"demo"},
    {"owner"},
    {"repl", "server"},
    {"display"},
    {"sqlalchemy"},
    {"dbapi"},
    {"session"},
    {"database"},
    {"question", "statements", "views"},
    {"postgres"},
    {"frontend", "kept"},
    {"postprocess"},
    {"sandbox", "syntax", "result", "explanation"},
    {"release"},
    {"engines", "ledger"},
    {"dialects"},
    {"plan"},
    {"privacy"},
    {"schema", "data", "cancellation", "progress", "recent"},
    {"errors"},
]
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}


def imported(file: Path) -> set[str]:
    """Return the dotted names that a file imports anywhere, inside functions too."""
    names = set()
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names


@pytest.fixture(scope="module")
def imports() -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for file in ROOT.rglob("*.py"):
        part = file.relative_to(ROOT).parts[0].removesuffix(".py")
        found.setdefault(part, set()).update(imported(file))
    return found


def parts_among(names: set[str]) -> set[str]:
    """Return the parts of dpsql that are named. Its public API stands for the session."""
    inner = {f"{name}.".split(".")[1] for name in names if name.split(".")[0] == "dpsql"}
    return {name if name in DEPTH else "session" for name in inner}


def test_every_part_has_a_layer(imports):
    assert set(imports) == set(DEPTH)


@pytest.mark.parametrize("part", sorted(DEPTH))
def test_a_part_imports_only_from_below(imports, part):
    others = parts_among(imports[part]) - {part, "errors"}
    assert {other for other in others if DEPTH[other] <= DEPTH[part]} == set()


def test_errors_depend_on_nothing(imports):
    assert not parts_among(imports["errors"])


@pytest.mark.parametrize(
    ("exact", "allowed"), [("engines", {"release", "owner"}), ("owner", {"cli"})]
)
def test_exact_values_cannot_reach_a_session(imports, exact, allowed):
    users = {part for part, names in imports.items() if exact in parts_among(names)}
    assert users - {exact} <= allowed


def test_the_guarantee_does_not_rest_on_the_sql_parser(imports):
    trusted = [names for part, names in imports.items() if DEPTH[part] >= DEPTH["release"]]
    assert not [name for names in trusted for name in names if name.startswith("sqlglot")]


def test_the_tour_gives_the_size_of_what_the_guarantee_rests_on():
    lines = {"all": 0, "trusted": 0}
    for file in ROOT.rglob("*.py"):
        size = file.read_text("utf-8").count("\n")
        lines["all"] += size
        if DEPTH[file.relative_to(ROOT).parts[0].removesuffix(".py")] >= DEPTH["release"]:
            lines["trusted"] += size
    tour = (Path(__file__).parent.parent / "docs" / "architecture.md").read_text("utf-8")
    said = re.search(r"about ([\d,]+) lines of the package's ([\d,]+)", tour).groups()
    wanted = pytest.approx([lines["trusted"], lines["all"]], rel=0.05)
    assert [int(each.replace(",", "")) for each in said] == wanted


def test_privacy_has_no_sql_no_files_and_no_seedable_randomness(imports):
    barred = ("duckdb", "sqlite3", "pathlib", "random", "numpy.random")
    assert not [name for name in imports["privacy"] if name.startswith(barred)]
