"""The workloads in ../shared, on real data. Skipped where that folder is absent."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import HUGE, Database, assert_matches_duckdb

import dpsql

SHARED = Path(__file__).resolve().parents[2] / "shared"
if not (SHARED / "make_databases.py").exists():
    pytest.skip("There is no ../shared folder.", allow_module_level=True)

TPCH_SCALE = "0.01"
HAS_TPCH = shutil.which("tpchgen-cli") or Path(sys.executable).with_name("tpchgen-cli").exists()


def workload(name: str) -> list:
    lines, schema = [], ""
    for number, line in enumerate((SHARED / "workloads" / name).read_text().splitlines(), 1):
        if line.startswith("-- schema:"):
            schema = line.split()[-1]
        elif line:
            lines.append(pytest.param(schema, line, id=f"{name}:{number}"))
    assert lines
    return lines


ANSWERED = [*workload("rows.sql"), *workload("people.sql")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("workloads")
    tpch = ["--tpch", TPCH_SCALE] if HAS_TPCH else []
    subprocess.run([sys.executable, SHARED / "make_databases.py", folder, *tpch], check=True)
    return folder


@pytest.fixture
def database(folder, schema) -> Database:
    if schema.startswith("tpch") and not HAS_TPCH:
        pytest.skip("tpchgen-cli is not installed.")
    name = f"tpch-{TPCH_SCALE}" if schema.startswith("tpch") else schema
    database = Database(folder / f"{name}.duckdb")
    database.declare_like(SHARED / "schemas" / f"{schema}.yaml")
    return database


@pytest.mark.parametrize(("schema", "sql"), ANSWERED)
def test_answer_equals_duckdbs_at_a_huge_epsilon(database, sql):
    with database.connect() as session:
        assert_matches_duckdb(session, database, sql, ordered="ORDER BY" in sql)


@pytest.mark.parametrize(("schema", "sql"), ANSWERED)
def test_query_is_answered_under_the_schemas_own_budget(database, schema, sql):
    with database.connect(schema=SHARED / "schemas" / f"{schema}.yaml") as session:
        result = session.query(sql)
        is_public = not session.explain(sql).measurements
        assert result.epsilon == (0 if is_public else float(session.schema.budget.query_epsilon))
        assert result.rows


@pytest.mark.parametrize(("schema", "sql"), workload("refused.sql"))
def test_refusal_is_free_and_gives_a_way_forward(database, schema, sql):
    with database.connect(schema=SHARED / "schemas" / f"{schema}.yaml") as session:
        with pytest.raises(dpsql.QueryRefused) as refusal:
            session.query(sql)
        assert refusal.value.hint
        assert refusal.value.place
        assert session.history() == []


@pytest.fixture(scope="module")
def with_and_without(folder, tmp_path_factory) -> list[Database]:
    """PUMS with the 93-year-olds that never_fails.sql aims at, without them, and with nobody."""
    variants = []
    for removed in ("false", "age = 93", "true"):
        copy = shutil.copy(folder / "pums.duckdb", tmp_path_factory.mktemp("pums"))
        variants.append(database := Database(Path(copy)))
        database.write(f"DELETE FROM pums WHERE {removed}")
        database.declare_like(SHARED / "schemas" / "pums.yaml")
    assert variants[0].exact("FROM pums WHERE age = 93").rows
    return variants


@pytest.mark.parametrize(("schema", "sql"), workload("never_fails.sql"))
def test_outcome_does_not_depend_on_the_rows(with_and_without, schema, sql):
    def outcome(database: Database) -> object:
        with database.connect() as session:
            try:
                result = session.query(sql)
            except dpsql.QueryRefused as refusal:
                return str(refusal)
        return result.columns, result.types, result.notes, len(result.rows)

    first, *others = map(outcome, with_and_without)
    assert others == [first, first]


@pytest.mark.parametrize(
    ("schema", "sql", "known"),
    [
        (
            "fertility",
            "SELECT AVG(hours_sitting), VAR(hours_sitting), STDDEV(hours_sitting) FROM fertility",
            [0.4068, 0.034743, 0.186395],
        ),
        (
            "fertility",
            "SELECT AVG(hours_sitting), COUNT(*) FROM fertility WHERE high_fevers >= 0",
            [0.3932967, 91],
        ),
        (
            "fertility",
            "SELECT AVG(hours_sitting), COUNT(*) FROM fertility WHERE high_fevers = -1",
            [0.5433333, 9],
        ),
        (
            "fertility",
            "SELECT COUNT(*) FROM fertility GROUP BY smoking ORDER BY smoking",
            [56, 23, 21],
        ),
        ("fertility", "SELECT COUNT(*) FROM fertility WHERE diagnosis = 'O'", [12]),
        ("starwars", "SELECT COUNT(*) FROM starwars WHERE eye_color = 'blue'", [19]),
        ("starwars", "SELECT COUNT(height) FROM starwars", [81]),
    ],
)
def test_known_values_come_out_at_a_huge_epsilon(database, sql, known):
    with database.connect() as session:
        rows = session.query(sql, epsilon=HUGE).rows
    assert [value for row in rows for value in row] == pytest.approx(known, abs=1e-6)
