"""Find the line that keeps a CSV file from being split into rows and cells, and never quote it."""

import re

from dpsql.engines.files.csv_layout import MOST_ROW_BYTES, Layout, Row, read_rows
from dpsql.errors import DataError

_QUOTES = 'Close each quote at the end of its cell, and write a quote inside one as "".'


def malformed(layout: Layout) -> DataError:
    delimiter = re.escape(layout.delimiter)
    # A cell that starts with a quote, and goes on after the one that closes it, or has none.
    quoted = rf' ?"(?:[^"]|"")*+" *(?={delimiter}|[\r\n]|\Z)'
    cell = rf'(?:{quoted}|(?! ?")[^{delimiter}\r\n]*+)'
    sound = re.compile(rf"{cell}(?:{delimiter}{cell})*+[\r\n]*")
    for i, row in enumerate(read_rows(layout.file, layout.options, layout.delimiter)):
        found = _fault(layout, row, sound) or (i >= layout.skip and _ragged(layout, row))
        if found:
            return DataError(f"In {layout.file}, line {row.line}{found[0]}.", hint=found[1])
    return DataError(
        f"{layout.file} is not valid CSV.",
        hint=f"Delete any rows above the header, and any line break in its first cell. {_QUOTES}",
    )


def _fault(layout: Layout, row: Row, sound: re.Pattern[str]) -> tuple[str, str] | None:
    if not row.text.isascii():
        for i, cell in enumerate(row.cells):
            if re.search("[\udc80-\udcff]", cell):
                hint = "Save the file as UTF-8, or set encoding under csv to latin-1 or utf-16."
                return f", column {i + 1} is not {layout.options.encoding}", hint
        if layout.options.encoding == "latin-1" and re.search("[\x80-\x9f]", row.text):
            return " has a character that is not latin-1", "Save the file as UTF-8."
    if '"' in row.text and not sound.fullmatch(row.text):
        return " has a quote that is not closed at the end of its cell", _QUOTES
    if len(row.text.encode(errors="replace")) > MOST_ROW_BYTES:
        return f" starts a row of more than {MOST_ROW_BYTES:,} bytes", "Shorten its long cells."
    if row.ending not in ("", layout.ending):
        hint = "Save the file with one kind of line ending."
        return " has another kind of line ending than the header", hint
    return None


def _ragged(layout: Layout, row: Row) -> tuple[str, str] | None:
    width, cells = len(layout.names), len(row.cells)
    if cells in (0, width):
        return None
    if row.text.isspace():
        return " has nothing but spaces", "Delete it."
    where = "header" if layout.options.header else "table"
    return (
        f" has {cells} cell{'s' * (cells != 1)}, and the {where} has {width}",
        "Put quotes around a cell that holds the delimiter. If each row starts with a name that "
        "the header lacks, set row_names: true under csv."
        if cells > width
        else "Complete the row, or delete it if it is a note.",
    )
