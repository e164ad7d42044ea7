"""Guess a CSV file's header, types and options from its first rows, for a draft of its schema.

The owner confirms them there. Loading never guesses.
"""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import duckdb

from dpsql.engines.files.csv_cells import MISSING, reading
from dpsql.engines.files.csv_layout import UNDECODED, Layout, candidates, check_decoded, empty
from dpsql.engines.files.csv_malformed import malformed
from dpsql.schema import Column, ColumnType, CsvOptions

_SAMPLE_ROWS = 20_000
_TYPES: tuple[ColumnType, ...] = ("integer", "float", "boolean", "date", "timestamp")
# 007 and +4930123456 are codes, and a float would merge long ids.
_CODES = {"integer": r"0\d+|\+\d{7,}", "float": r"0\d+|\+\d{7,}|\d{19,}"}
_DATES = [
    f"{day}{year}" for year in ("%Y", "%y") for day in ("%d/%m/", "%m/%d/", "%d-%m-", "%m-%d-")
]
# Each option, the cells that could need it, and its settings.
_OPTIONS = (
    ("date_format", r"\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?( .*)?", [*_DATES, "%d.%m.%y"]),
    ("thousands_separator", r"[-+]?\d[\d.,]*", [",", "."]),
)
_VALUE = re.compile(r"[-+]?[\d.,]+e[-+]?\d+|\W*\d[\W\dT]*(Z|[AP]M)?|\S+@\S+\.\w+", re.IGNORECASE)
_YEAR = re.compile(r"(19|20)\d\d")

Cells = Mapping[int, Collection[str]]  # each column's distinct cells, less the missing ones


class Guess(NamedTuple):
    columns: list[tuple[str, ColumnType]]
    options: CsvOptions
    undecided: dict[str, list[str]]  # options that the file needs, with the settings that fit it


def guess(cursor: duckdb.DuckDBPyConnection, file: Path, encoding: str) -> Guess | None:
    """Return None if the header could be a row of values, which the draft would publish."""
    layout, below_text = _header(file, CsvOptions(encoding=encoding))
    cells = _sample(layout)
    types, undecided = _types(cursor, layout, cells), {}
    for option, shape, settings in _OPTIONS:
        left = [found for i, found in cells.items() if i not in types]
        if not any(all(re.fullmatch(shape, cell) for cell in found) for found in left):
            continue
        numeric = {i: found for i, found in cells.items() if re.search(r"\d", min(found))}
        tried = {s: _types(cursor, _with(layout, {option: s}), numeric) for s in settings}
        gaining = [s for s in settings if tried[s].keys() > types.keys() & numeric.keys()]
        if not gaining:
            continue
        fits = [s for s in gaining if all(len(tried[s]) >= len(tried[t]) for t in gaining)]
        types |= tried[fits[0]]
        if fits[1:] or "%y" in fits[0]:  # which would put a birth in 50 in 2050
            undecided[option] = fits
        else:
            layout = _with(layout, {option: fits[0]})
    names = [name.strip() for name in layout.names]
    with_names = _types(cursor, layout, {i: [names[i], min(cells[i])] for i in types})
    # A column called n is no row of booleans for starting with a 1.
    alike = {i for i, kind in with_names.items() if kind != "boolean" or kind == types[i]}
    # A word above numbers or dates shows that this is the header.
    words = [names[i] for i in types.keys() - alike if names[i] not in MISSING]
    if all(map(_VALUE.fullmatch, words)) and (below_text or _could_be_values(names, cells, alike)):
        return None
    columns = [(name, types.get(i, "text")) for i, name in enumerate(names) if name]
    return Guess(columns, layout.options, undecided)


def _with(layout: Layout, options: Mapping[str, Any]) -> Layout:
    return replace(layout, options=replace(layout.options, **options))


def _header(file: Path, options: CsvOptions) -> tuple[Layout, bool]:
    """Return the first row that is as full as the table, and whether text comes right above."""
    by_delimiter: dict[str, list[Layout]] = {}
    for each in candidates(file, options):
        if not each.names[0].startswith("sep="):
            by_delimiter.setdefault(each.delimiter, []).append(each)
    if not by_delimiter:
        raise empty(file)

    def fit(rows: list[Layout]) -> tuple[int, int]:
        widths = [len(row.names) for row in rows]
        usual = mode(reversed(widths))
        return (widths.count(usual) if usual > 1 else 0), usual

    def filled(row: Layout) -> int:
        return sum(map(bool, row.names))

    # A decimal comma splits rows as evenly as their semicolons do, but not the header.
    rows = max(by_delimiter.values(), key=fit)
    check_decoded(rows[0])
    width, usual = fit(rows)[1], mode(map(filled, reversed(rows)))
    full = (row for row in rows if len(row.names) == width and filled(row) >= min(2, usual))
    header = next((row for row in full if 2 * filled(row) > usual), rows[0])
    if header.skip == 2 and all(rows[0].names[1:] or [""]):  # R leaves its row names unnamed
        header = rows[0]
    check_decoded(header)
    return header, any(row.skip == header.skip - 1 for row in rows)


def _sample(layout: Layout) -> Cells:
    cells: dict[int, set[str]] = {}
    for row in islice(layout.rows(), _SAMPLE_ROWS):
        if UNDECODED.search(row.text):
            raise malformed(layout)
        # A ragged row is left for the loader to refuse, once a schema can hold the options.
        if len(row.cells) == len(layout.names):
            for i, cell in enumerate(map(str.strip, row.cells)):
                if cell not in MISSING:
                    cells.setdefault(i, set()).add(cell)
    return cells


def _types(
    cursor: duckdb.DuckDBPyConnection, layout: Layout, cells: Cells
) -> dict[int, ColumnType]:
    """Return the first type as which the loader would read all of a column, where there is one."""
    types: dict[int, ColumnType] = {}
    for kind in _TYPES:
        value = reading("c", Column("c", kind), layout).value
        code = f"regexp_full_match(c, '{_CODES[kind]}')" if kind in _CODES else "false"
        query = (
            f'SELECT i FROM (SELECT unnest(from_json(?, \'[{{"i": "INT", "c": "TEXT"}}]\'), '
            f"recursive := true)) GROUP BY i HAVING bool_and({value} IS NOT NULL AND NOT {code})"
        )
        left = [i for i in cells if i not in types]
        for most in (10, _SAMPLE_ROWS):  # a few cells rule out most columns
            if left:
                pairs = [{"i": i, "c": cell} for i in left for cell in islice(cells[i], most)]
                left = [i for (i,) in cursor.execute(query, [json.dumps(pairs)]).fetchall()]
        types |= dict.fromkeys(left, kind)
    return types


def _could_be_values(names: list[str], cells: Cells, alike: Collection[int]) -> bool:
    if names == [str(i) for i in range(len(names))]:  # as pandas names them
        return False
    for i, name in enumerate(names):
        below = cells.get(i, ())
        if _YEAR.fullmatch(name):  # it names a column unless years follow
            if any(map(_YEAR.fullmatch, below)):
                return True
        elif i in alike or name in below or name in ("NA", "NULL") or _VALUE.fullmatch(name):
            return True
    return not all(names[1:])
