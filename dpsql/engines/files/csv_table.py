"""Load a table's CSV files, or say where one cannot be read without showing what it holds."""

import re
from itertools import islice
from pathlib import Path

import duckdb

from dpsql.dialects.duckdb import identifier, quote
from dpsql.engines.duckdb_tables import table_sql
from dpsql.engines.files.csv_cells import reading
from dpsql.engines.files.csv_layout import MOST_ROW_BYTES, Layout, declared_layout, lines
from dpsql.errors import DataError
from dpsql.schema import Table

_TOTAL = r"(?i)\s*((grand |sub-?)?totals?|sum|summe|gesamt|totaal|totale)\s*:?\s*"


class CsvFile:
    def __init__(self, file: Path, table: Table) -> None:
        self._table = table
        self._layout, self._places = declared_layout(file, table)
        self._readings = [
            reading(f"c{place}", column, self._layout)
            for place, column in zip(self._places, table.columns.values(), strict=True)
        ]

    def load(self, cursor: duckdb.DuckDBPyConnection) -> None:
        """Add the file's rows to its table, which the first file creates."""
        names = [identifier(column.name) for column in self._table.columns.values()]
        columns = ", ".join(f"{n} {r.type}" for n, r in zip(names, self._readings, strict=True))
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {table_sql(self._table)} ({columns})")
        values = ", ".join(
            f"coalesce({r.usual}, if({r.missing}, NULL, coalesce({r.value}, error(''))))"
            for r in self._readings
        )
        skipped, refused = self._odd_rows()
        doubtful = " OR ".join(condition for condition, _, _ in refused) or "false"
        kept = f"CASE WHEN {skipped} THEN false WHEN {doubtful} THEN error('') ELSE true END"
        try:
            cursor.execute(
                f"INSERT INTO {table_sql(self._table)} "
                f"SELECT {values} FROM {self._layout.reader()} WHERE {kept}"
            )
        except duckdb.OutOfMemoryException:
            raise DataError(
                f"{self._layout.file} does not fit in the memory allowed.",
                hint="Raise the memory limit, or convert it to Parquet, which is read in place.",
            ) from None
        except duckdb.InterruptException:
            raise
        except duckdb.Error:  # whose text quotes the row
            pass
        else:
            return
        raise self._first_fault(cursor)

    def _odd_rows(self) -> tuple[str, list[tuple[str, str, str]]]:
        """Return which rows to skip, and the condition, problem and hint of those to refuse."""
        layout, table, options = self._layout, self._table, self._table.csv
        skipped, refused = ["false"], []
        columns = dict(zip(self._places, table.columns.values(), strict=True))
        cells = [f"coalesce(c{i}, 'NA')" for i in range(len(layout.names))]
        blank = " AND ".join(f"{cell} = ''" for cell in cells)
        # Where a column names the person, a blank row is nobody's, and would never be counted.
        if options.blank_rows == "skip" or table.privacy_unit not in (None, "row"):
            skipped.append(f"({blank})")
        elif not options.blank_rows:
            hint = "Delete it, or set blank_rows under csv: skip, or keep for a row of NULLs."
            refused.append((f"({blank})", "has only empty cells", hint))
        total = f"regexp_full_match({cells[0]}, {quote(_TOTAL)})"
        for value in (columns[0].values or ()) if 0 in columns else ():
            if re.fullmatch(_TOTAL, str(value)):
                total += f" AND c0 <> {quote(str(value))}"
        if options.total_rows == "skip":
            skipped.append(f"({total})")
        elif not options.total_rows:
            hint = "Delete it, or set total_rows under csv to skip or keep."
            refused.append((f"({total})", "looks like a row of totals", hint))
        if options.header and len(cells) > 1:
            again = " AND ".join(f"{cells[i]} = {quote(layout.names[i])}" for i in {*columns, 1})
            refused.append((f"({again})", "repeats the header", "Delete it."))
        return " OR ".join(skipped), refused

    def _first_fault(self, cursor: duckdb.DuckDBPyConnection) -> DataError:
        skipped, refused = self._odd_rows()
        faults = [(condition, f" {problem}", hint) for condition, problem, hint in refused]
        for place, column, r in zip(
            self._places, self._table.columns.values(), self._readings, strict=True
        ):
            problem = f", column {place + 1} ({column.name}) cannot be read as {column.type}"
            unread = f"CASE WHEN {r.usual} IS NULL THEN NOT {r.missing} AND {r.value} IS NULL END"
            faults.append((unread, problem, r.hint))
        cases = " ".join(f"WHEN {condition} THEN {i}" for i, (condition, _, _) in enumerate(faults))
        marked = (
            f"SELECT row_number() OVER () - 1 AS n, CASE WHEN {skipped} THEN NULL {cases} END AS "
            f"fault FROM {self._layout.reader()}"
        )
        try:
            found = cursor.execute(f"FROM ({marked}) WHERE fault IS NOT NULL LIMIT 1").fetchall()
        except duckdb.InterruptException:
            raise
        except duckdb.Error as error:
            found, said = [], re.search(r"CSV Error on Line: (\d+)", str(error))
            near = int(said[1]) if said else None
        else:
            near = None
        for row, fault in found:
            for line, _ in islice(self._layout.rows(), row, None):
                _, problem, hint = faults[fault]
                return DataError(f"In {self._layout.file}, line {line}{problem}.", hint=hint)
        return malformed(self._layout, near)


def malformed(layout: Layout, near: int | None) -> DataError:
    """Find what keeps the file from being split into rows and cells."""
    file, width = layout.file, len(layout.names)
    for line, cells in layout.rows():
        for i, cell in enumerate(cells):
            if not cell.isascii() and re.search("[\udc80-\udcff]", cell):
                return DataError(
                    f"In {file}, line {line}, column {i + 1} is not {layout.options.encoding}.",
                    hint="Save the file as UTF-8, or set encoding under csv to latin-1 or utf-16.",
                )
        if sum(map(len, cells)) > MOST_ROW_BYTES:
            return DataError(
                f"In {file}, the row on line {line} has more than {MOST_ROW_BYTES:,} bytes.",
                hint="Look for a quote that is never closed.",
            )
        if len(cells) < width or any(cells[width:]):
            return DataError(
                f"In {file}, line {line} has {len(cells)} cell{'s' * (len(cells) != 1)}, and the "
                f"{'header' if layout.options.header else 'table'} has {width}.",
                hint="Put quotes around a cell that holds the delimiter. If each row starts with "
                "a name that the header lacks, set row_names: true under csv."
                if len(cells) > width
                else "Complete the row, close its quotes, or delete it if it is a note.",
            )
    endings = {line[len(line.rstrip("\r\n")) :] for line in lines(file, layout.options)} - {""}
    if near is None and len(endings) > 1:
        return DataError(f"{file} mixes kinds of line endings.", hint="Save it with one kind.")
    return DataError(
        f"{file} is not valid CSV{f' in row {near}' if near else ''}.",
        hint='Close each quote at the end of its cell, and write a quote inside one as "". Save '
        "the file as UTF-8.",
    )
