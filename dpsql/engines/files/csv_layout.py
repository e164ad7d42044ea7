"""A CSV file's header: where it is, its delimiter, and the place of each declared column.

These come from the header and the schema alone, so no row decides how another is read.
"""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

from dpsql.engines.files.finding import matching
from dpsql.errors import DataError, SchemaError, suggest
from dpsql.schema import CsvOptions, Table

MOST_TITLE_ROWS = 50
MOST_ROW_BYTES = 2_000_000  # DuckDB's own limit

ENCODING_HINT = (
    "Save the file as UTF-8, or set encoding under csv, or give init --encoding. Excel writes "
    "windows-1252 in Western Europe and America, and utf-16 for Unicode text."
)
UNDECODED = re.compile("[\udc80-\udcff]")

_DELIMITERS = ",;\t|"
# Files that are called latin-1 usually hold Windows's additions to it, such as the euro sign.
_CODECS = {"utf-8": "utf-8-sig", "latin-1": "windows-1252"}


class Row(NamedTuple):
    line: int  # on which it starts
    cells: list[str]
    text: str

    @property
    def ending(self) -> str:
        return self.text[len(self.text.rstrip("\r\n")) :]


@dataclass(frozen=True)
class Layout:
    file: Path
    options: CsvOptions
    delimiter: str
    skip: int  # rows before the first of the data, with the header
    names: list[str]  # one for each cell of a row
    ending: str  # of lines, which DuckDB would take from a line break inside quotes
    padded: bool = False  # whether the header has a space after each delimiter

    def rows(self) -> Iterator[Row]:
        """Yield the rows below the header, less blank lines that do not have a row's cells."""
        for row in islice(read_rows(self.file, self.options, self.delimiter), self.skip, None):
            if len(row.cells) == len(self.names) or "".join(row.cells).strip():
                yield row


def declared_layout(file: Path, table: Table) -> tuple[Layout, list[int]]:
    """Return the layout under the first row that names every column, and those columns' places."""
    options, declared = table.csv, [column.name for column in table.columns.values()]
    if not options.header:
        delimiter = _delimiters(file, options)[0]
        ending = next(read_rows(file, options, delimiter), Row(1, [], "")).ending or "\n"
        names = _named(options, declared)
        layout = Layout(file, options, delimiter, options.skip or 0, names, ending)
        return layout, [i + options.row_names for i in range(len(declared))]
    nearest: tuple[int, Layout, list[list[int]]] | None = None
    for layout in candidates(file, options):
        places = [matching(name, layout.names) for name in declared]
        if all(places):
            return layout, _distinct(layout, table, places)
        if not nearest or sum(map(bool, places)) > nearest[0]:
            nearest = sum(map(bool, places)), layout, places
    if not nearest:
        raise empty(file)
    count, layout, places = nearest
    check_decoded(layout)
    absent = list(table.columns.values())[places.index([])]
    if not count:  # so this may be a row of values, and is not shown
        raise SchemaError(
            f"{file} has no header that names the columns of {table.name}.",
            hint="Give the table csv: {header: false} if the file has none. Otherwise set "
            "delimiter, encoding or skip there.",
            place=table.place,
        )
    raise SchemaError(
        f"The header of {file} has no column {absent.name}.",
        hint=suggest(absent.name, layout.names) or "Remove it from the schema.",
        place=absent.place,
    )


def check_decoded(header: Layout) -> None:
    names = "".join(header.names)
    if UNDECODED.search(names) or "\0" in names:
        raise DataError(f"{header.file} is not {header.options.encoding} text.", hint=ENCODING_HINT)


def candidates(file: Path, options: CsvOptions) -> Iterator[Layout]:
    """Yield each way to take one of the first rows for the header, from the top."""
    first, ending = options.skip or 0, "\n"
    readers = {d: read_rows(file, options, d) for d in _delimiters(file, options)}
    for skip in range(MOST_TITLE_ROWS + 1 if options.skip is None else first + 1):
        rows = {d: row for d, reader in readers.items() if (row := next(reader, None))}
        if not rows:
            return
        for delimiter, row in rows.items():
            ending = row.ending or ending
            if skip >= first and any(row.cells):
                names = _named(options, row.cells)
                padded = 0 < row.text.count(delimiter) == row.text.count(f"{delimiter} ")
                yield Layout(file, options, delimiter, skip + 1, names, ending, padded)


def _named(options: CsvOptions, names: list[str]) -> list[str]:
    return [""] * options.row_names + names


def _distinct(layout: Layout, table: Table, places: list[list[int]]) -> list[int]:
    for column, found in zip(table.columns.values(), places, strict=True):
        if len(found) > 1:
            raise DataError(
                f"The header of {layout.file} names {column.name} twice, in columns "
                f"{found[0] + 1} and {found[1] + 1}.",
                hint="Rename one of them.",
            )
    return [found[0] for found in places]


def read_rows(file: Path, options: CsvOptions, delimiter: str) -> Iterator[Row]:
    """Yield every row, blank ones too. What is not in the encoding comes as lone surrogates."""
    encoding = _CODECS.get(options.encoding, options.encoding)
    csv.field_size_limit(max(csv.field_size_limit(), 8 * MOST_ROW_BYTES))
    taken: list[str] = []

    def lines(text: IO[str]) -> Iterator[str]:
        while line := text.readline(2 * MOST_ROW_BYTES):
            taken.append(line)
            yield line

    first = 1
    try:
        with (gzip.open if is_zipped(file) else open)(
            file, "rt", encoding=encoding, errors="surrogateescape", newline=""
        ) as text:
            for cells in csv.reader(lines(text), delimiter=delimiter, skipinitialspace=True):
                yield Row(first, cells, "".join(taken))
                first += len(taken)
                taken.clear()
    except csv.Error:  # a cell past the limit, which is left for the caller to refuse
        yield Row(first, taken, "".join(taken))
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or in another format"
        raise DataError(
            f"{file} cannot be read: {reason}.",
            hint="Check its permissions, its suffix, and the encoding under the table's csv.",
        ) from None


def _delimiters(file: Path, options: CsvOptions) -> str:
    """Return those that the file could have. Excel lets a first line such as sep=; name it."""
    if options.delimiter:
        return options.delimiter
    first = next(read_rows(file, options, ","), Row(1, [], ""))
    if named := re.fullmatch(rf'"?sep=([{_DELIMITERS}])"?', first.text.rstrip("\r\n")):
        return named[1]
    return "\t,;|" if ".tsv" in file.name.lower() else _DELIMITERS


def is_zipped(file: Path) -> bool:
    return file.name.lower().endswith(".gz")


def empty(file: Path) -> DataError:
    return DataError(f"{file} is empty.", hint="A table with no rows still needs its header.")
