"""The benchmark's data, generated once and kept in a cache folder."""

import csv
import hashlib
import io
import random
import subprocess
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from benchmarks.events import build_events

COPIES = 1000
SKEWED_PEOPLE = {"many": 100_000, "few": 1000}
SCRIPTS = Path(sysconfig.get_path("scripts"))


@dataclass(frozen=True)
class Store:
    cache: Path
    scale: float
    pums: Path | None

    def tpch_files(self) -> Path:
        def build(folder: Path) -> None:
            options = ["-s", f"{self.scale:g}", "--output-dir", str(folder)]
            subprocess.run([SCRIPTS / "tpchgen-cli", "parquet", *options], check=True)

        return self._cached(f"tpch-{self.scale:g}", build)

    def tpch(self) -> Path:
        return self._tpch("decimal", lambda stored: stored)

    def tpch_double(self) -> Path:
        return self._tpch("double", lambda stored: "DOUBLE" if "DECIMAL" in stored else stored)

    def people_files(self) -> Path:
        text = self.pums.read_bytes() if self.pums else _generated_people().encode()

        def build(folder: Path) -> None:
            folder.mkdir()
            (folder / "PUMS.csv").write_bytes(text)

        return self._cached(f"people-{hashlib.sha256(text).hexdigest()[:12]}", build)

    def people(self) -> Path:
        folder = self.people_files()

        def build(path: Path) -> None:
            with duckdb.connect(path) as connection:
                connection.read_csv(folder / "PUMS.csv").select("age, sex").create("people")
                connection.execute(f"CREATE TABLE copies AS FROM people, range({COPIES}) t(copy)")

        return self._cached(f"{folder.name}.duckdb", build)

    def skewed(self) -> Path:
        def build(path: Path) -> None:
            # 99 of 100 people have 1 to 9 rows, 495 together. The other has as many on average.
            heavy = "90 + person // 100 % 10 * 90"
            size = f"CASE WHEN person % 100 = 99 THEN {heavy} ELSE 1 + person % 100 % 9 END"
            with duckdb.connect(path) as connection:
                for table, people in SKEWED_PEOPLE.items():
                    rows = f"SELECT person, unnest(range({size})) FROM range({people}) t(person)"
                    connection.sql(rows).select("person").create(table)

        return self._cached("skewed.duckdb", build)

    def events(self, size: int) -> Path:
        return self._cached(f"events-{size}.duckdb", lambda path: build_events(path, size))

    def _tpch(self, variant: str, retype: Callable[[str], str]) -> Path:
        def build(path: Path) -> None:
            with duckdb.connect(path) as connection:
                for file in sorted(self.tpch_files().glob("*.parquet")):
                    rows = connection.read_parquet(str(file))
                    columns = zip(rows.columns, map(str, rows.types), strict=True)
                    casts = (f"{name}::{retype(stored)} AS {name}" for name, stored in columns)
                    rows.select(", ".join(casts)).create(file.stem)

        return self._cached(f"tpch-{self.scale:g}-{variant}.duckdb", build)

    def _cached(self, name: str, build: Callable[[Path], None]) -> Path:
        path = self.cache / name
        if not path.exists():
            # Built aside, so that an interrupted run leaves nothing that looks complete.
            with TemporaryDirectory(dir=self.cache) as scratch:
                build(Path(scratch, "new"))
                Path(scratch, "new").rename(path)
        return path


@dataclass(frozen=True)
class Dataset:
    schema_name: str
    database: Callable[[Store], Path]
    files: Callable[[Store], Path] | None = None  # the same rows, as the peers' runners read them

    @property
    def schema(self) -> Path:
        return Path(__file__).with_name("schemas") / f"{self.schema_name}.yaml"


LINE_ITEMS = Dataset("line_items", Store.tpch, Store.tpch_files)
LINE_ITEMS_DOUBLE = Dataset("line_items", Store.tpch_double, Store.tpch_files)
CUSTOMERS = Dataset("customers", Store.tpch, Store.tpch_files)
CUSTOMERS_DOUBLE = Dataset("customers", Store.tpch_double, Store.tpch_files)
PEOPLE = Dataset("people", Store.people, Store.people_files)


def _generated_people() -> str:
    """Return 1,000 adults as CSV. Ages centre near 44, as the error of a mean depends on that."""
    draw, text = random.Random(0), io.StringIO()
    people = [(round(draw.triangular(18, 95, 20)), draw.randrange(2)) for _ in range(1000)]
    csv.writer(text).writerows([("age", "sex"), *people])
    return text.getvalue()
