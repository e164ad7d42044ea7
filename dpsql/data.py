"""What a user gives as the data: its kind, and where its schema and its ledger are."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from dpsql.errors import DataError, suggest

PathName = str | os.PathLike[str]

TEXT_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
FILE_SUFFIXES = (*TEXT_SUFFIXES, ".parquet")
_SPARK_ADDRESSES = ("spark://", "sc://")


@dataclass(frozen=True)
class Data:
    kind: Literal["database", "files", "connection", "spark"]
    path: Path | None = None  # of a database, or of a file or folder of tables
    handle: Any = None  # an open DuckDB connection, a SparkSession, or Spark's address

    @staticmethod
    def of(given: object) -> "Data":
        if isinstance(given, str) and given.startswith(_SPARK_ADDRESSES):
            return Data("spark", handle=given)
        if isinstance(given, str | os.PathLike):
            return _at(Path(given).expanduser())
        # By name, so that neither library is imported for the other's sake.
        classes = {each.__name__ for each in type(given).__mro__}
        if "SparkSession" in classes:
            return Data("spark", handle=given)
        if "DuckDBPyConnection" in classes:
            return Data("connection", handle=given)
        raise DataError(
            f"The data is a {type(given).__name__}.",
            hint="Give a path, an open DuckDB connection or a SparkSession. For a data frame, "
            "call register(name, frame) on a DuckDB connection, and give that.",
        )

    @property
    def name(self) -> str:
        """Return the data's name without its suffix. An address can hold a token, so is not it."""
        if self.path is None:
            return self.kind
        name = self.path.name
        if self.path.is_dir() and not name.lower().endswith(FILE_SUFFIXES):
            return name  # a folder called tpch-0.1 has no suffix to replace
        return Path(name[:-3] if name.lower().endswith(".gz") else name).stem

    def schema_path(self, given: PathName | None) -> Path:
        if given is not None:
            return Path(_checked(given, "schema"))
        if self.path is None:
            raise _unplaced("schema", "")
        return self.path.parent / f"{self.name}.yaml"

    def ledger_path(self, given: PathName | None) -> str:
        if given is not None:
            name = os.path.expanduser(_checked(given, "ledger"))
            return name if name == ":memory:" else os.path.abspath(name)
        if self.path is None:
            raise _unplaced("ledger", ' For a trial, ":memory:" forgets what is spent.')
        name, target = f"{self.path}.ledger", f"{self.path.resolve()}.ledger"
        if os.path.exists(target) and not os.path.exists(name):
            raise DataError(
                f"{self.path} is a link to data that has a ledger already, and would start a "
                "second.",
                hint=f"Name the ledger, as in --ledger {target}.",
            )
        return name


def _at(path: Path) -> Data:
    if os.path.isdir(path):
        return Data("files", Path(os.path.abspath(path)))
    if not os.path.isfile(path):
        near = (file.name for file in path.parent.glob("*"))
        raise DataError(
            f"There is no file or folder at {path}.",
            hint=suggest(path.name, (n for n in near if n.endswith((".duckdb", *FILE_SUFFIXES))))
            or "Give the path of a DuckDB, CSV, TSV or Parquet file, or of a folder of tables.",
        )
    is_table = path.name.lower().endswith(FILE_SUFFIXES)
    return Data("files" if is_table else "database", path.absolute())


def _checked(given: object, name: str) -> str:
    if not isinstance(given, str | os.PathLike):
        raise DataError(
            f"The {name} is a {type(given).__name__}.", hint=f"Give the path of a {name} file."
        )
    return str(os.fspath(given))


def _unplaced(name: str, more: str) -> DataError:
    return DataError(
        f"This data has no path, so its {name} must be named.",
        hint=f"Give {name}= in Python, or --{name} on the command line.{more}",
    )
