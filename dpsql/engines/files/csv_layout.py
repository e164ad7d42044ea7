"""A CSV file's header: where it is, its delimiter, and the place of each declared column.

These come from the header and the schema alone, so no row decides how another is read.
"""

import csv
import gzip
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from dpsql.dialects.duckdb import quote
from dpsql.engines.files.finding import matching, paths_sql
from dpsql.errors import DataError, SchemaError, suggest
from dpsql.schema import CsvOptions, Table

MOST_TITLE_ROWS = 50
MOST_ROW_BYTES = 2_000_000  # DuckDB's own limit

_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Layout:
    file: Path
    options: CsvOptions
    delimiter: str
    skip: int  # rows before the first of the data, with the header
    names: list[str]  # one for each cell of a row

    @property
    def padded(self) -> bool:
        """Return whether the header shows that cells are set off with spaces."""
        return len(self.names) > 1 and all(name.startswith(" ") for name in self.names[1:])

    def reader(self) -> str:
        """Return a FROM item with the cells as text, named c0, c1... Only a bare NA is NULL."""
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(self.names)))
        return (
            f"read_csv({paths_sql([self.file])}, columns = {{{columns}}}, auto_detect = false, "
            f"header = false, skip = {self.skip}, delim = {quote(self.delimiter)}, quote = '\"', "
            f"escape = '\"', encoding = {quote(self.options.encoding)}, nullstr = 'NA', "
            "allow_quoted_nulls = false, hive_partitioning = false, "
            f"compression = '{'gzip' if _is_zipped(self.file) else 'none'}')"
        )

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the rows that `reader` gives, each with the line on which it starts."""
        for line, cells in islice(_rows(self.file, self.options, self.delimiter), self.skip, None):
            if cells or len(self.names) == 1:
                yield line, cells or [""]


def declared_layout(file: Path, table: Table) -> tuple[Layout, list[int]]:
    """Return the layout under the first row that names every column, and those columns' places."""
    options, declared = table.csv, [column.name for column in table.columns.values()]
    if not options.header:
        delimiter = options.delimiter or _delimiters(file)[0]
        layout = Layout(file, options, delimiter, options.skip or 0, _named(options, declared))
        return layout, [i + options.row_names for i in range(len(declared))]
    nearest: tuple[int, Layout, list[list[int]]] | None = None
    for layout in _candidates(file, options):
        places = [matching(name, layout.names) for name in declared]
        if all(places):
            return layout, _distinct(layout, table, places)
        if not nearest or sum(map(bool, places)) > nearest[0]:
            nearest = sum(map(bool, places)), layout, places
    if not nearest:
        raise _empty(file)
    count, layout, places = nearest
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


def guessed_layout(file: Path) -> Layout:
    """Return the layout under the first row that is as wide as the table, for want of a schema."""
    found = list(_candidates(file, CsvOptions()))
    if not found:
        raise _empty(file)

    def fit(delimiter: str) -> tuple[int, int]:
        widths = [len(each.names) for each in found if each.delimiter == delimiter]
        usual = max(reversed(widths), key=widths.count, default=1)
        return (widths.count(usual) if usual > 1 else 0), usual

    # A decimal comma splits rows as evenly as their semicolons do, but not the header.
    delimiter = max(_delimiters(file), key=fit)
    rows = [each for each in found if each.delimiter == delimiter]
    wide = (each for each in rows if len(each.names) == fit(delimiter)[1])
    filled = (each for each in wide if 2 * sum(map(bool, each.names)) > len(each.names))
    header = next(filled, rows[0])
    return rows[0] if all(rows[0].names[1:] or [""]) and header.skip == 2 else header


def _candidates(file: Path, options: CsvOptions) -> Iterator[Layout]:
    """Yield each way to take one of the first rows for the header, from the top."""
    first = options.skip or 0
    readers = {d: _rows(file, options, d) for d in options.delimiter or _delimiters(file)}
    for skip in range(MOST_TITLE_ROWS + 1 if options.skip is None else first + 1):
        rows = {d: row[1] for d, reader in readers.items() if (row := next(reader, None))}
        if not rows:
            return
        for delimiter, cells in rows.items():
            if skip >= first and any(cells):
                yield Layout(file, options, delimiter, skip + 1, _named(options, cells))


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


def lines(file: Path, options: CsvOptions) -> Iterator[str]:
    """Yield a file's lines. What is not in its encoding comes as lone surrogates."""
    encoding = "utf-8-sig" if options.encoding == "utf-8" else options.encoding
    try:
        with (gzip.open if _is_zipped(file) else open)(
            file, "rt", encoding=encoding, errors="surrogateescape", newline=""
        ) as text:
            while line := text.readline(2 * MOST_ROW_BYTES):
                yield line
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "it is damaged, or in another format"
        raise DataError(
            f"{file} cannot be read: {reason}.",
            hint="Check its permissions, its suffix, and the encoding under the table's csv.",
        ) from None


def _rows(file: Path, options: CsvOptions, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    with closing(lines(file, options)) as text:  # type: ignore[type-var]
        reader, line = csv.reader(text, delimiter=delimiter), 1
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1


def _delimiters(file: Path) -> str:
    return "\t,;|" if ".tsv" in file.name.lower() else _DELIMITERS


def _is_zipped(file: Path) -> bool:
    return file.name.lower().endswith(".gz")


def _empty(file: Path) -> DataError:
    return DataError(f"{file} is empty.", hint="A table with no rows still needs its header.")
