"""The workloads in ../shared, on Spark."""

import pytest
import sparks
import test_postgres_bi
import test_workloads
from support import HUGE, assert_matches_duckdb, close
from test_workloads import ANSWERED, database, folder, with_and_without, workload  # noqa: F401

pytestmark = [*sparks.MARKS, sparks.full]


@pytest.fixture(scope="module")
def sessions():
    opened = {}
    yield opened
    for session in opened.values():
        session.close()


@pytest.mark.parametrize(("schema", "sql"), ANSWERED)
def test_answer_equals_duckdbs_at_a_huge_epsilon(database, sessions, schema, sql):  # noqa: F811
    if schema not in sessions:
        sessions[schema] = sparks.connect(database)
    assert_matches_duckdb(sessions[schema], database, sql, ordered="ORDER BY" in sql)


@pytest.mark.parametrize("schema", ["tpch"])
@pytest.mark.parametrize("sql", test_postgres_bi.QUERIES)
def test_bi_tools_get_what_duckdbs_engine_gives(database, sessions, schema, sql):  # noqa: F811
    if schema not in sessions:
        sessions[schema] = sparks.connect(database)
    with database.connect() as duck:
        found, wanted = (
            session.query(sql, epsilon=HUGE, dialect="postgres")
            for session in (sessions[schema], duck)
        )
    assert (found.columns, found.types) == (wanted.columns, wanted.types)
    if not test_postgres_bi.ESTIMATES.search(sql):
        for a, b in zip(found.rows, wanted.rows, strict=True):
            assert all(map(close, a, b))


@pytest.mark.parametrize(("schema", "sql"), workload("never_fails.sql"))
def test_outcome_does_not_depend_on_the_rows(with_and_without, monkeypatch, schema, sql):  # noqa: F811
    monkeypatch.setattr("support.Database.connect", sparks.connect)
    test_workloads.test_outcome_does_not_depend_on_the_rows(with_and_without, schema, sql)
