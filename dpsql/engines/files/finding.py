"""Which files hold each table."""

import glob
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from dpsql.data import FILE_SUFFIXES
from dpsql.dialects.duckdb_literals import quote
from dpsql.errors import DataError, SchemaError, suggest
from dpsql.schema import Schema, Table


def is_parquet(file: Path) -> bool:
    return file.name.lower().endswith(".parquet")


def paths_sql(files: Iterable[Path]) -> str:
    """Return a list for DuckDB's readers, which take every path for a pattern."""
    return f"[{', '.join(quote(glob.escape(str(file))) for file in files)}]"


def matching(name: str, found: Sequence[str]) -> list[int]:
    """Return the positions of the nearest spellings of a name: Birth Year is birth_year.

    >>> matching("birth_year", ["id", " Birth Year"]), matching("a_b", ["A B", "A_B"])
    ([1], [1])
    """
    for spell in (_folded, _bare):
        if (wanted := spell(name)) and (
            places := [i for i, each in enumerate(found) if spell(each) == wanted]
        ):
            return places
    return []


@lru_cache(maxsize=2**14)
def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


@lru_cache(maxsize=2**14)
def _bare(name: str) -> str:
    return "".join(char for char in _folded(name) if char not in "_-." and not char.isspace())


def entries(root: Path) -> list[Path]:
    """Return the files, and the folders of parts, that could each be a table."""
    if _is_table(root.name):
        return [root]
    found = [
        Path(each.path)
        for each in sorted(os.scandir(root), key=lambda each: each.name)
        if not each.name.startswith((".", "~$")) and (_is_table(each.name) or each.is_dir())
    ]
    # The name of a partition is a value, and must not become that of a table.
    shown = [each for each in found if not each.name.startswith("_")]
    return [root] if shown and all(map(_is_part, shown)) else found


def _is_part(entry: Path) -> bool:
    return "=" in entry.name if entry.is_dir() else bool(re.match(r"part-\d{5}", entry.name))


def table_name(entry: Path) -> str:
    name = entry.name
    return next((name[: -len(s)] for s in FILE_SUFFIXES if name.lower().endswith(s)), name)


def parts(entry: Path) -> list[Path]:
    if not entry.is_dir():
        return [entry]
    found = []
    for folder, folders, names in os.walk(entry, onerror=_fail, followlinks=True):
        # Spark and Hive start the names of their own bookkeeping so.
        folders[:] = [name for name in folders if "=" in name or name[0] not in "._"]
        found += [Path(folder, name) for name in names if name[0] not in "._" and _is_table(name)]
    return sorted(found)


def find_files(root: Path, schema: Schema) -> dict[str, list[Path]]:
    """Return each table's files, by its key in the schema."""
    try:
        found = entries(root)
        return {key: _files(root, found, table) for key, table in schema.tables.items()}
    except OSError as error:
        raise unreadable(error) from None


def unreadable(error: OSError) -> DataError:
    return DataError(
        f"{error.filename} cannot be read: {error.strerror}.",
        hint="Check that it is there, and that this user may read it.",
    )


def _files(root: Path, found: list[Path], table: Table) -> list[Path]:
    names, alone = [table_name(entry) for entry in found], found == [root]
    if table.file is None:
        chosen = [found[i] for i in matching(table.name, names)]
        if len(chosen) > 1:
            raise SchemaError(
                f"Both {chosen[0]} and {chosen[1].name} could hold the table {table.name}.",
                hint=f"Choose one, as with file: {chosen[0].name}",
                place=table.place,
            )
    elif alone and (root.name == table.file or root.match(table.file)):
        chosen = [root]
    elif (root / table.file).exists():
        chosen = [root / table.file]
    else:
        chosen = [each for each in root.glob(table.file) if not each.name.startswith((".", "~$"))]
    if files := sorted({file for entry in chosen for file in parts(entry)}):
        if len({is_parquet(file) for file in files}) > 1:
            raise SchemaError(
                f"The files of {table.name} are partly Parquet and partly text.",
                hint="Choose those of one kind with a pattern under file.",
                place=table.place,
            )
        return files
    if alone:
        raise SchemaError(
            f"{root} holds the table {names[0]}, and not {table.name}.",
            hint=f"Rename the table, or give it file: {root.name}. For several tables, give "
            "their folder.",
            place=table.place,
        )
    raise SchemaError(
        f"{root} has no CSV, TSV or Parquet file for the table {table.name}.",
        hint=suggest(table.name, set(names) - {table.name})
        or "Name the file after the table, or give the table its path under file.",
        place=table.place,
    )


def _is_table(name: str) -> bool:
    return name.lower().endswith(FILE_SUFFIXES)


def _fail(error: OSError) -> None:
    raise error
