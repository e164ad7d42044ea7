"""Load a table's CSV files, or say where one cannot be read without showing what it holds."""

import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb

from dpsql.dialects.duckdb_literals import identifier, quote
from dpsql.engines.duckdb.tables import table_sql
from dpsql.engines.files.csv_cells import reading
from dpsql.engines.files.csv_layout import Layout, declared_layout
from dpsql.engines.files.csv_malformed import malformed
from dpsql.engines.files.csv_reader import attempt, cells_of
from dpsql.errors import DataError
from dpsql.schema import Table

_TOTAL = r"(?i)\s*((grand |sub-?)?totals?|sum|summe|gesamt|totaal|totale)\s*:?\s*"


class _Fault(NamedTuple):
    condition: str
    problem: str
    hint: str


class CsvFile:
    def __init__(self, file: Path, table: Table) -> None:
        self._table = table
        self._layout, self._places = declared_layout(file, table)
        self._readings = [
            reading(f"c{place}", column, self._layout)
            for place, column in zip(self._places, table.columns.values(), strict=True)
        ]

    def load(self, cursor: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        """Add the file's rows to its table, which the first file creates.

        `scratch` is an unused path that the cursor may read.
        """
        names = [identifier(column.name) for column in self._table.columns.values()]
        columns = ", ".join(f"{n} {r.type}" for n, r in zip(names, self._readings, strict=True))
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {table_sql(self._table)} ({columns})")
        # Outside a CASE, DuckDB would compute the slow forms' common parts for every row.
        values = ", ".join(
            f"CASE WHEN {r.usual} IS NOT NULL THEN {r.usual} WHEN {r.missing} THEN NULL "
            f"ELSE coalesce({r.value}, error('')) END"
            for r in self._readings
        )
        skipped, refused = self._odd_rows()
        doubtful = " OR ".join(fault.condition for fault in refused) or "false"
        kept = f"CASE WHEN {skipped} THEN false WHEN {doubtful} THEN error('') ELSE true END"
        with cells_of(cursor, self._layout, scratch) as cells:
            rows = f"SELECT {values} FROM {cells} WHERE {kept}"
            if attempt(cursor, f"INSERT INTO {table_sql(self._table)} {rows}") is None:
                raise self._first_fault(cursor, cells)

    def empty_rows(self, cursor: duckdb.DuckDBPyConnection, scratch: Path) -> int:
        """Return how many rows `load` leaves out, unasked, because all their cells are empty."""
        if self._table.csv.blank_rows or len(self._layout.names) == 1:  # a blank line is no row
            return 0
        with cells_of(cursor, self._layout, scratch) as cells:
            query = f"SELECT count(*) FROM {cells} WHERE {self._blank()}"
            return int(cursor.execute(query).fetchall()[0][0])

    def _blank(self) -> str:
        cells = _cells(self._layout)
        # Trimming every first cell would slow the load.
        blank = " AND ".join([f"{cells[0]} < '!'", *(f"trim({cell}) = ''" for cell in cells)])
        # pandas writes a lone missing value as "", since an empty line is no row.
        return blank + " AND c0 <> ''" * (len(cells) == 1 and not self._table.csv.blank_rows)

    def _odd_rows(self) -> tuple[str, list[_Fault]]:
        """Return which rows to skip, and which to refuse."""
        layout, table, options = self._layout, self._table, self._table.csv
        skipped, refused = ["false"], []
        columns = dict(zip(self._places, table.columns.values(), strict=True))
        cells = _cells(layout)
        if options.blank_rows != "keep":
            skipped.append(f"({self._blank()})")
        total = f"regexp_full_match({cells[0]}, {quote(_TOTAL)})"
        for value in (columns[0].values or ()) if 0 in columns else ():
            if re.fullmatch(_TOTAL, str(value)):
                total += f" AND c0 <> {quote(str(value))}"
        if options.total_rows == "skip":
            skipped.append(f"({total})")
        elif not options.total_rows:
            hint = "Delete it, or set total_rows under csv to skip or keep."
            refused.append(_Fault(f"({total})", " looks like a row of totals", hint))
        # One cell may well equal its column's name.
        named = [*columns] if len(columns) > 1 else [i for i, n in enumerate(layout.names) if n]
        if options.header and len(named) > 1:
            again = " AND ".join(_is_name(cells[i], layout.names[i].strip()) for i in named)
            refused.append(_Fault(f"({again})", " repeats the header", "Delete it."))
        return " OR ".join(skipped), refused

    def _first_fault(self, cursor: duckdb.DuckDBPyConnection, cells: str) -> DataError:
        skipped, faults = self._odd_rows()
        columns = zip(self._places, self._table.columns.values(), self._readings, strict=True)
        for place, column, r in columns:
            problem = f", column {place + 1} ({column.name}) cannot be read as {column.type}"
            unread = f"CASE WHEN {r.usual} IS NULL THEN NOT {r.missing} AND {r.value} IS NULL END"
            faults.append(_Fault(unread, problem, r.hint))
        cases = " ".join(f"WHEN {fault.condition} THEN {i}" for i, fault in enumerate(faults))
        marked = (
            f"SELECT row_number() OVER () - 1, CASE WHEN {skipped} THEN NULL {cases} END AS fault "
            f"FROM {cells}"
        )
        for position, i in attempt(cursor, f"FROM ({marked}) WHERE fault >= 0 LIMIT 1") or ():
            for row in islice(self._layout.rows(), position, None):
                message = f"In {self._layout.file}, line {row.line}{faults[i].problem}."
                return DataError(message, hint=faults[i].hint)
        return malformed(self._layout)


def _cells(layout: Layout) -> list[str]:
    return [f"coalesce(c{i}, 'NA')" for i in range(len(layout.names))]


def _is_name(cell: str, name: str) -> str:
    """The header of a file that was appended keeps its byte-order mark, and any quotes after it."""
    around = quote(' "\ufeff')
    return f"contains({cell}, {quote(name)}) AND trim({cell}, {around}) = {quote(name)}"
