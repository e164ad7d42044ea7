"""Read TPC-H's queries from the user's files. Their text is the TPC's, so it is not kept here."""

import re
from pathlib import Path

import duckdb

COUNT = 22


def read_queries(path: Path) -> tuple[str, ...]:
    """Return the statements of a file, or of a folder's .sql files in the order of their number."""
    files = sorted(path.glob("*.sql"), key=_numbers) if path.is_dir() else [path]
    try:
        found = tuple(
            statement.query.strip()
            for file in files
            for statement in duckdb.extract_statements(file.read_text("utf-8"))
        )
    except duckdb.ParserException as error:
        raise ValueError(f"{path} holds something other than SQL: {error}") from None
    if len(found) != COUNT:
        raise ValueError(
            f"{path} holds {len(found)} statements, not {COUNT}. Write Q15's view as a CTE."
        )
    return found


def _numbers(file: Path) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", file.stem)]
