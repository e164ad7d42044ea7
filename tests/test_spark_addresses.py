"""spark:// and sc:// as the data of a command, against real servers on 127.0.0.1."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
import sparks
from serving import HOST, PASSWORD, USER, eventually, serving
from sparks import full
from support import HUGE, Database

import dpsql

pytestmark = sparks.MARKS

TABLES = """
people: {privacy_unit: id, max_rows: 1, columns: {id: {type: integer}, town: {type: integer}}}
towns: {public: true, columns: {code: {type: integer, unique: true}}}
endless: {privacy_unit: row, columns: {id: {type: integer}}}
"""
CREATE = [
    "CREATE TABLE people USING parquet AS SELECT id, id % 2 AS town FROM range(101)",
    "CREATE VIEW towns AS SELECT id AS code FROM range(2)",
    "CREATE VIEW endless AS SELECT id FROM range(1000000000000000)",
]
SQL = "SELECT code, count(*) FROM people JOIN towns ON code = town GROUP BY 1 ORDER BY 1"


@pytest.fixture
def schema(tmp_path, monkeypatch) -> Path:
    monkeypatch.chdir(tmp_path)
    Database(tmp_path / "spark.duckdb").declare(TABLES)
    return tmp_path / "spark.yaml"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def run(*arguments, **options) -> subprocess.CompletedProcess:
    files = ["--schema", "spark.yaml", "--ledger", "spark.ledger"]
    command = [sys.executable, "-m", "dpsql", *map(str, arguments), *files]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, **options)


@pytest.mark.parametrize("address", ["spark://{}", "sc://{}/;token=hidden"])
def test_an_address_where_nothing_listens_is_named_without_its_token(schema, address):
    place = f"{HOST}:{free_port()}"
    with pytest.raises(dpsql.DataError, match=f"Nothing answers at .*{place}") as failure:
        dpsql.connect(address.format(place), schema, ledger=":memory:")
    assert "hidden" not in str(failure.value)


def test_a_missing_pyspark_names_the_extra(schema, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(dpsql.DataError, match=r"\.\[spark\]"):
        dpsql.connect(f"sc://{HOST}:{free_port()}", schema, ledger=":memory:")


@contextmanager
def daemon(*command, port: int):
    with open(f"{port}.log", "w") as log:
        process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log)

    def listening() -> bool:
        assert process.poll() is None, Path(f"{port}.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    try:
        eventually(listening)
        yield
    finally:
        process.terminate()
        process.wait()


@pytest.fixture
def address(request, schema, monkeypatch):
    import pyspark

    home, port, here = Path(pyspark.__file__).parent, free_port(), schema.parent
    options = sparks.LOOPBACK | {"spark.connect.grpc.binding.address": HOST}
    options |= {"spark.connect.grpc.binding.port": port, "spark.master.rest.enabled": "false"}
    options["spark.executor.extraJavaOptions"] = options["spark.driver.extraJavaOptions"]
    (here / "spark-defaults.conf").write_text("".join(f"{k} {v}\n" for k, v in options.items()))
    environment = {"SPARK_CONF_DIR": here, "SPARK_HOME": home, "SPARK_SCALA_VERSION": "2.13"}
    for name, value in (environment | {"SPARK_LOCAL_IP": HOST}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr("serving.PATIENCE", 240)  # several JVMs start
    with ExitStack() as running:
        if request.param == "sc":
            server = "org.apache.spark.sql.connect.service.SparkConnectServer"
            running.enter_context(daemon(home / "bin/spark-submit", "--class", server, port=port))
            from pyspark.sql.connect.session import SparkSession

            with SparkSession(f"sc://{HOST}:{port}") as session:
                for statement in CREATE:
                    session.sql(statement)
        else:
            subprocess.run([home / "bin/spark-sql", "-S", "-e", ";".join(CREATE)], check=True)
            worker = ["worker.Worker", "--work-dir", here / "work", f"spark://{HOST}:{port}"]
            for (name, *last), own in ((["master.Master"], port), (worker, free_port())):
                start = [home / "bin/spark-class", f"org.apache.spark.deploy.{name}"]
                start += ["--host", HOST, "--port", own, "--webui-port", 0, *last]
                running.enter_context(daemon(*start, port=own))
        yield f"{request.param}://{HOST}:{port}"


@full
@pytest.mark.parametrize("address", ["sc", "spark"], indirect=True)
def test_the_command_and_the_server_answer_from_an_address(address, schema):
    done = run("query", address, SQL, "--epsilon", HUGE, "--format", "json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["rows"] == [[0, 51], [1, 50]]
    run("analyst", "add", address, USER, "--password-stdin", input=PASSWORD, check=True)
    options = "--schema", schema, "--ledger", "spark.ledger", "--query-timeout", 40
    with serving(Addressed(address), *options, analyst=False) as server, server.connect() as client:
        client.execute(f"SET dpsql.epsilon = {HUGE}")
        assert client.execute(SQL).fetchall() == [(0, 51), (1, 50)]
        with pytest.raises(psycopg.errors.QueryCanceled):
            client.execute("SELECT count(*) FROM endless WHERE id % 7 = 1")
        assert client.execute("SELECT count(*) FROM people").fetchall() == [(101,)]


class Addressed(str):
    """An address, in the place of the `Database` that `serving` takes."""

    @property
    def path(self):
        return self

    def with_suffix(self, suffix: str) -> Path:
        return Path(f"server{suffix}")
