"""One local Spark for all the tests, and the tests' DuckDB databases as its temporary views."""

import atexit
import os
import shutil
import tempfile
from functools import cache
from importlib.util import find_spec

import duckdb
import pytest
from support import Database

import dpsql

if not (find_spec("pyspark") and shutil.which("java")) and os.environ.get("CI") != "true":
    pytest.skip("Spark needs pyspark and Java.", allow_module_level=True)

# With --dist loadgroup, one worker runs them all, and only it starts a JVM.
MARKS = [
    pytest.mark.xdist_group("spark"),
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
    pytest.mark.filterwarnings("ignore:The SQL config"),
]
# Runs only under --spark.
full = pytest.mark.skipif("not config.getoption('--spark')", reason="Give --spark to run it.")

LOOPBACK = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    # Short runs gain nothing from Java's second compiler.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xverify:none",
}
# Every test runs in a caller's session that is set as unlike ours as it can be.
AWKWARD = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "true",
    "spark.sql.session.timeZone": "America/St_Johns",
    "spark.sql.timestampType": "TIMESTAMP_NTZ",
    "spark.sql.caseSensitive": "true",
    "spark.sql.groupByOrdinal": "false",
    "spark.sql.parser.escapedStringLiterals": "true",
    "spark.sql.legacy.exponentLiteralAsDecimal.enabled": "true",
}
_SCRATCH = tempfile.TemporaryDirectory(prefix="dpsql-spark-")


@cache
def _root():
    from pyspark.sql import SparkSession

    if remote := os.environ.get("DPSQL_TEST_SPARK"):  # a Spark Connect server on this machine
        return SparkSession.builder.remote(remote).create()
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    options = LOOPBACK | {"spark.sql.warehouse.dir": _SCRATCH.name, "spark.log.level": "OFF"}
    return SparkSession.builder.master("local[2]").config(map=options).getOrCreate()


def sliced(cases: dict, *always: str) -> list:
    """Return titled cases as parameters, of which only those named run without --spark."""
    assert set(always) <= set(cases)
    return [pytest.param(c, id=t, marks=() if t in always else full) for t, c in cases.items()]


def new_session(settings=AWKWARD):
    session = _root().newSession()
    if "DPSQL_TEST_SPARK" in os.environ:
        atexit.register(session.stop)  # pyspark can hang at exit on a channel that is open
    for name, value in settings.items():
        session.conf.set(name, value)
    return session


def add_view(session, name: str, rows, nocase=()) -> None:
    """Make a temporary view of an Arrow table, through a Parquet file."""
    import pyarrow.parquet
    from pyspark.sql.pandas.types import from_arrow_schema

    path = os.path.join(tempfile.mkdtemp(dir=_SCRATCH.name), "rows.parquet")
    pyarrow.parquet.write_table(rows, path)
    types = from_arrow_schema(rows.schema, prefer_timestamp_ntz=True)
    frame = session.read.schema(types).parquet(path)
    for column in nocase:
        frame = frame.withColumn(column, frame[column].cast("STRING COLLATE UTF8_LCASE"))
    frame.createOrReplaceTempView(name)


def mirror(database: Database, session=None):
    """Return a Spark session that has a database's tables as they are now."""
    session = session or new_session()
    with duckdb.connect(database.path, read_only=True) as connection:
        for name, text in connection.sql("SELECT table_name, sql FROM duckdb_tables()").fetchall():
            rows = connection.table(name).to_arrow_table()
            nocase = [c for c in rows.column_names if f"{c} VARCHAR COLLATE NOCASE" in text]
            add_view(session, name, rows, nocase)
    return session


def connect(database: Database, ledger=":memory:", *, spark=None, **options) -> dpsql.Session:
    """Stand in for `Database.connect`."""
    schema = options.pop("schema", database.path.with_suffix(".yaml"))
    return dpsql.connect(spark or mirror(database), schema, ledger=ledger, **options)
