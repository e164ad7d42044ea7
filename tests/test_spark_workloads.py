"""The workloads in ../shared, on Spark."""

import pytest
import sparks
import test_workloads
from support import assert_matches_duckdb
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


@pytest.mark.parametrize(("schema", "sql"), workload("never_fails.sql"))
def test_outcome_does_not_depend_on_the_rows(with_and_without, monkeypatch, schema, sql):  # noqa: F811
    monkeypatch.setattr("support.Database.connect", sparks.connect)
    test_workloads.test_outcome_does_not_depend_on_the_rows(with_and_without, schema, sql)
