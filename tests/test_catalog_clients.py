"""psql, SQLAlchemy and asyncpg find their way round a real server."""

import asyncio
import os
import shutil
import subprocess

import asyncpg
import pytest
import sqlalchemy
from serving import serving
from support import build
from test_catalog import CREATE, TABLES

needs_psql = pytest.mark.skipif(
    not shutil.which("psql") and not os.environ.get("CI"), reason="psql is not installed"
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(build(tmp_path_factory.mktemp("served"), CREATE, TABLES)) as server:
        yield server
        assert server.spent() == 0


@needs_psql
@pytest.mark.parametrize(
    ("command", "lines"),
    [
        (r"\dt", ["public|orders|table|dpsql", "public|people|table|dpsql"]),
        (r"\d orders", ["id|integer|||", "Order|date|||", '"orders_id_key" UNIQUE CONSTRAINT']),
        (r"\d+ items", ["price|numeric(9,2)|", "From 0 to 500.", "REFERENCES orders(id)"]),
        (r"\d+ dpsql.budget", ["remaining|double precision"]),
        (r"\dv dpsql.*", ["dpsql|budget|view", "dpsql|history|view"]),
        (r"\dn", ["dpsql|dpsql", "public|dpsql"]),
        (r"\l", ["shop|dpsql|UTF8"]),
        (r"\du", ["analyst|"]),
    ],
)
def test_psql_describes(server, command, lines):
    arguments = ["psql", "--no-psqlrc", "--no-align", "--command", command, server.url]
    printed = subprocess.check_output(arguments, encoding="utf-8")
    assert [line for line in lines if line not in printed] == []
    assert "hidden" not in printed


def test_sqlalchemy_reflects_tables_keys_and_comments(server):
    engine = sqlalchemy.create_engine(server.url.replace("postgresql", "postgresql+psycopg"))
    found = sqlalchemy.MetaData()
    found.reflect(engine)
    found.reflect(engine, schema="dpsql", views=True)
    alone = sqlalchemy.Table("orders", sqlalchemy.MetaData(), autoload_with=engine)
    options = sqlalchemy.inspect(engine).get_table_options("people")
    engine.dispose()
    people, orders, items = (found.tables[name] for name in ("people", "orders", "items"))
    assert alone.c.keys() == orders.c.keys()
    assert {"pg_locks", "dpsql.budget", "dpsql.history"} < set(found.tables)
    assert [(c.name, str(c.type), c.nullable, c.primary_key) for c in people.c] == [
        ("id", "INTEGER", False, True),
        ("plan", "TEXT", True, False),
    ]
    assert (people.comment, items.c.price.comment, options) == ("Everyone", "From 0 to 500.", {})
    assert str(items.c.price.type) == "NUMERIC(9, 2)"
    assert items.c.order_id.references(orders.c.id)


def test_asyncpg_looks_up_the_types_that_it_does_not_know(server):
    async def ask():
        connection = await asyncpg.connect(server.url)
        sql = "SELECT conkey, contype FROM pg_constraint WHERE conname = $1"
        row = await connection.fetchrow(sql, "people_pkey")
        await connection.close()
        return tuple(row)

    assert asyncio.run(ask()) == ([1], b"p")
