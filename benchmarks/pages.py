"""Keep the figures in the docs current, with how they were measured."""

import os
import platform
import re
from datetime import date
from pathlib import Path

import duckdb

from benchmarks.setting import Setting
from benchmarks.table import Table
from benchmarks.timing import output_of

ROOT = Path(__file__).parent.parent
PAGE = Path("docs", "benchmarks.md")
# The columns that the README shows of a section.
HEADLINES = {"speed": ("query", "dpsql", "plain DuckDB", "ratio")}


def provenance(section: str, setting: Setting) -> str:
    options = f"{section} --scale {setting.store.scale:g} --repeats {setting.repeats}"
    options += " --pums PUMS.csv" * bool(setting.store.pums)
    options += " --queries QUERIES" * (section == "tpch")
    options += " --peers RUNNERS ENVIRONMENTS" * bool(setting.peers)
    processor = re.findall(r"Model name:\s*(.*)", output_of(["env", "LC_ALL=C", "lscpu"]))[0]
    return (
        f"`python -m benchmarks {options}`, {date.today()}.\n"
        f"{processor}, {os.cpu_count()} cores, {platform.system()}, "
        f"Python {platform.python_version()}, DuckDB {duckdb.__version__}."
    )


def marker(section: str, scale: float) -> str:
    """Name a table's place in the docs. Each scale has its own, so none replaces another's."""
    return section if scale == 1 else f"{section} at scale {scale:g}"


def has_place(name: str) -> bool:
    return f"<!-- {name} -->" in (ROOT / PAGE).read_text("utf-8")


def publish(name: str, table: Table, footnote: str, root: Path = ROOT) -> None:
    rewrite(root / PAGE, name, f"{table.markdown()}\n\n{footnote}")
    if name in HEADLINES:
        rewrite(root / "README.md", name, table.markdown(HEADLINES[name]))


def rewrite(page: Path, name: str, body: str) -> None:
    """Replace what lies between a page's two markers of that name."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    text, found = re.subn(
        f"(?s){start}.*?{end}", lambda _: f"{start}\n\n{body}\n\n{end}", page.read_text("utf-8")
    )
    if found != 1:
        raise ValueError(f"{page} needs one {start} and one {end}.")
    page.write_text(text, "utf-8")
