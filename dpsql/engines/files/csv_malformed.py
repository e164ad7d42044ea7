"""Find the line that keeps a CSV file from being split into rows and cells, and never quote it."""

import re

from dpsql.engines.files.csv_layout import ENCODING_HINT, MOST_ROW_BYTES, UNDECODED, Layout, Row
from dpsql.errors import DataError

_QUOTES = 'Close each quote at the end of its cell, and write a quote inside one as "".'


def malformed(layout: Layout) -> DataError:
    delimiter = re.escape(layout.delimiter)
    # A cell that starts with a quote, and goes on after the one that closes it, or has none.
    quoted = rf' ?"(?:[^"]|"")*+" *(?={delimiter}|[\r\n]|\Z)'
    cell = rf'(?:{quoted}|(?! ?")[^{delimiter}\r\n]*+)'
    sound = re.compile(rf"{cell}(?:{delimiter}{cell})*+[\r\n]*")
    for row in layout.rows():
        if found := _fault(layout, row, sound) or _ragged(layout, row):
            return DataError(f"In {layout.file}, line {row.line}{found[0]}.", hint=found[1])
    return DataError(f"{layout.file} is not valid CSV.", hint=_QUOTES)


def _fault(layout: Layout, row: Row, sound: re.Pattern[str]) -> tuple[str, str] | None:
    if not row.text.isascii():
        for i, cell in enumerate(row.cells):
            if UNDECODED.search(cell):
                return f", column {i + 1} is not {layout.options.encoding}", ENCODING_HINT
    if '"' in row.text and not sound.fullmatch(row.text):
        return " has a quote that is not closed at the end of its cell", _QUOTES
    if len(row.text.encode(errors="replace")) > MOST_ROW_BYTES:
        return f" starts a row of more than {MOST_ROW_BYTES:,} bytes", "Shorten its long cells."
    return None


def _ragged(layout: Layout, row: Row) -> tuple[str, str] | None:
    width, cells = len(layout.names), len(row.cells)
    if cells == width:
        return None
    where = "header" if layout.options.header else "table"
    if cells < width:
        hint = "Complete the row, or delete it if it is a note."
    elif width == 1:
        hint = 'If the file has one column with commas in it, set delimiter: ";" under csv.'
    else:
        hint = (
            "Put quotes around a cell that holds the delimiter. If each row starts with a name "
            "that the header lacks, set row_names: true under csv."
        )
    return f" has {cells} cell{'s' * (cells != 1)}, and the {where} has {width}", hint
