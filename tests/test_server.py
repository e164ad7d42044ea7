"""What real clients do with `dpsql serve`: queries, types, transactions, cursors and COPY."""

import asyncio
import math
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import asyncpg
import psycopg
import pytest
import shop
from psycopg import errors
from psycopg.pq import TransactionStatus
from serving import USER, serving
from support import HUGE, Database, build

from dpsql.cli.serve import serve
from dpsql.demo import create_shop

BY_SEGMENT = "SELECT segment, COUNT(*) FROM customers GROUP BY 1 ORDER BY 1"
FIVE = "SELECT n FROM (VALUES (1), (2), (3), (4), (5)) t(n) ORDER BY n"
VALUES = [
    ("true", True),
    ("CAST(-7 AS smallint)", -7),
    ("9000000000", 9_000_000_000),
    ("CAST(0.1 AS float8)", 0.1),
    ("CAST(1.5 AS real)", 1.5),
    ("CAST('-Infinity' AS float8)", -math.inf),
    ("-12345.06700", Decimal("-12345.067")),
    ("0.00001", Decimal("0.00001")),
    ("CAST(0 AS numeric(5, 2))", Decimal(0)),
    ("CAST(100000000 AS numeric(20, 0))", Decimal(10**8)),
    ("'é''; \"☃\"'", 'é\'; "☃"'),
    ("DATE '1999-12-31'", date(1999, 12, 31)),
    ("TIME '01:02:03.5'", time(1, 2, 3, 500_000)),
    ("TIMESTAMP '1969-07-20 20:17:40.25'", datetime(1969, 7, 20, 20, 17, 40, 250_000)),
    ("INTERVAL '3 days 4 hours'", timedelta(days=3, hours=4)),
    ("INTERVAL '-1 second'", timedelta(seconds=-1)),
    ("ARRAY[1, NULL, 3]", [1, None, 3]),
    ("ARRAY['a,b', 'NULL', '', 'q\"\\']", ["a,b", "NULL", "", 'q"\\']),
    ("CAST(NULL AS date)", None),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(build(tmp_path_factory.mktemp("served"), shop.CREATE, shop.TABLES)) as server:
        yield server
        assert server.events("bug") == []


@pytest.fixture
def client(server):
    with server.connect() as connection:
        yield connection


def one(client, sql, *parameters, **options):
    return client.execute(sql, parameters or None, **options).fetchone()[0]


def spent(client):
    return one(client, "SELECT spent FROM dpsql.budget")


def with_asyncpg(server, use):
    async def run():
        connection = await asyncpg.connect(server.url)
        try:
            return await use(connection)
        finally:
            await connection.close()

    return asyncio.run(run())


def test_answer_is_duckdbs_at_a_huge_epsilon_from_the_startup_options(server):
    with server.connect(options=f"-c dpsql.epsilon={HUGE}") as client:
        assert client.execute(BY_SEGMENT).fetchall() == server.database.exact(BY_SEGMENT).rows


def test_another_connection_replays_for_free(server, client):
    first, before = client.execute(BY_SEGMENT).fetchall(), spent(client)
    assert [*map(tuple, with_asyncpg(server, lambda other: other.fetch(BY_SEGMENT)))] == first
    assert spent(client) == before


@pytest.mark.parametrize("binary", [False, True])
def test_psycopg_reads_every_type(client, binary):
    written, wanted = zip(*VALUES, strict=True)
    assert client.execute(f"SELECT {', '.join(written)}", binary=binary).fetchone() == wanted
    assert math.isnan(one(client, "SELECT CAST('NaN' AS float8)", binary=binary))
    assert one(client, "SELECT now()", binary=binary).utcoffset() == timedelta(0)


def test_asyncpg_reads_every_type(server):
    written, wanted = zip(*VALUES, strict=True)
    row = with_asyncpg(server, lambda client: client.fetchrow(f"SELECT {', '.join(written)}"))
    assert tuple(row) == wanted


def test_infinite_timestamps_are_sent_as_such(client):
    sql = b"SELECT CAST('infinity' AS timestamp), CAST('-infinity' AS timestamp)"
    result = client.pgconn.exec_(sql)
    assert [result.get_value(0, i) for i in (0, 1)] == [b"infinity", b"-infinity"]


@pytest.mark.parametrize("place", ["%t", "%b"])
def test_parameters_come_back_unchanged(client, place):
    values = [value for _, value in VALUES if not isinstance(value, list)]
    values += [[1, None, 3], [date(2020, 1, 1)], math.inf, Decimal("1E+8"), 10**25]
    assert client.execute(f"SELECT {', '.join([place] * len(values))}", values).fetchone() == (
        *values,
    )
    moment = datetime(2020, 1, 1, 12, tzinfo=UTC)
    assert one(client, f"SELECT {place} = TIMESTAMP '2020-01-01 12:00'", moment)


def test_asyncpg_is_told_the_types_of_parameters_and_preparing_is_free(server, client):
    sql = "SELECT COUNT(*) FROM orders WHERE status = $1 AND placed >= $2 AND total > $3"
    values, before = ["paid", date(2021, 1, 1), 9.75], spent(client)

    async def use(other):
        await other.execute(f"SET dpsql.epsilon = {HUGE}")
        prepared = await other.prepare(sql)
        assert [kind.name for kind in prepared.get_parameters()] == ["text", "date", "float8"]
        assert spent(client) == before
        return await prepared.fetchval(*values)

    assert with_asyncpg(server, use) == server.database.exact(sql, values).rows[0][0]


def test_asyncpg_keeps_the_promised_types_whatever_the_values(server):
    async def use(client):
        prepared = await client.prepare("SELECT $1::bigint, $2::numeric, $3::text[]")
        return tuple(await prepared.fetchrow(1, 2, ["a", None]))

    assert with_asyncpg(server, use) == (1, 2, ["a", None])


def test_asyncpg_pool_resets_a_connection(server):
    async def run():
        async with asyncpg.create_pool(server.url, min_size=1, max_size=1) as pool:
            await pool.execute("SET dpsql.epsilon = 7")
            return await pool.fetchval("SHOW dpsql.epsilon")

    assert asyncio.run(run()) == "1"


def test_portal_is_read_in_pieces(server):
    async def use(client):
        async with client.transaction():
            return [row[0] async for row in client.cursor(FIVE, prefetch=2)]

    assert with_asyncpg(server, use) == [1, 2, 3, 4, 5]


def test_message_may_hold_several_statements(client):
    cursor = client.execute("SELECT ';' /* ; /* ; */ */; ; SELECT $$;$$ -- ;\n; SELECT 7 / 2")
    assert [each.fetchone()[0] for each in cursor.results()] == [";", ";", 3]
    assert client.execute("-- nothing").pgresult.status == psycopg.pq.ExecStatus.EMPTY_QUERY


def test_error_in_a_pipeline_skips_what_follows(client):
    before = spent(client)

    def send():
        with client.pipeline():
            client.execute("SELECT nope FROM customers")
            client.execute("SELECT COUNT(*) FROM customers WHERE age > 61")

    with pytest.raises(errors.UndefinedColumn):
        send()
    assert spent(client) == before


@pytest.mark.parametrize(
    ("sql", "sqlstate"),
    [
        ("SELECT * FROM customers", "42501"),
        ("SELECT COUNT(*) FROM nope", "42P01"),
        ("SELECT nope(1)", "42883"),
        ("SELECT 1 +", "42601"),
        ("SELECT 'open", "42601"),
        ("SELECT 1 / 0", "22012"),
        ("DROP TABLE customers", "25006"),
        ("SET nope = 1", "42704"),
        ("SET dpsql.nope = 1", "42704"),
        ("SET dpsql.epsilon = -1", "22023"),
        ("SET server_version = 1", "55P02"),
        ("SET standard_conforming_strings = off", "22023"),
        ("SAVEPOINT s", "25P01"),
        ("BEGIN; RELEASE s", "3B001"),
        ("BEGIN; DISCARD ALL", "25001"),
        ("DECLARE c CURSOR FOR SELECT 1", "25P01"),
        ("FETCH c", "34000"),
        ("EXECUTE p", "26000"),
        ("PREPARE p AS SELECT 1; PREPARE p AS SELECT 2", "42P05"),
        ("COPY customers TO STDOUT", "0A000"),
        ("COPY (SELECT 1) TO 'file'", "0A000"),
    ],
)
def test_mistake_has_its_sqlstate_and_the_connection_goes_on(client, sql, sqlstate):
    with pytest.raises(psycopg.Error) as caught:
        client.execute(sql)
    assert caught.value.sqlstate == sqlstate
    client.rollback()
    assert one(client, "SELECT 1") == 1


def test_error_has_a_hint_and_a_position_in_the_whole_message(client):
    sql = "SELECT 'é';\nSELECT AVG(agee) FROM customers"
    with pytest.raises(errors.UndefinedColumn) as caught:
        client.execute(sql)
    assert "age" in caught.value.diag.message_hint
    assert int(caught.value.diag.statement_position) == sql.index("agee") + 1


def test_notes_arrive_as_notices_unless_silenced(client):
    notices = []
    client.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    client.execute("SELECT town, COUNT(*) FROM customers GROUP BY 1")
    assert any("withheld" in notice for notice in notices)
    notices.clear()
    client.execute("SET client_min_messages = warning")
    client.execute("SELECT town, COUNT(*) FROM customers GROUP BY 1")
    assert notices == []


def test_failed_transaction_takes_only_its_end_and_refunds_nothing(client):
    before = spent(client)
    client.execute("BEGIN ISOLATION LEVEL SERIALIZABLE, READ ONLY")
    assert one(client, "SHOW transaction isolation level") == "serializable"
    client.execute("SELECT COUNT(*) FROM customers WHERE age > 33")
    assert client.info.transaction_status == TransactionStatus.INTRANS
    with pytest.raises(errors.UndefinedColumn):
        client.execute("SELECT nope")
    assert client.info.transaction_status == TransactionStatus.INERROR
    with pytest.raises(errors.InFailedSqlTransaction):
        client.execute("SELECT %s", [1])
    assert client.execute("COMMIT").statusmessage == "ROLLBACK"
    assert client.info.transaction_status == TransactionStatus.IDLE
    assert one(client, "SHOW transaction_isolation") == "read committed"
    assert spent(client) == before + 1


def test_settings_follow_transactions_and_savepoints(client):
    with client.transaction():
        client.execute("SET dpsql.epsilon = 2; SET application_name TO 'kept'")
        with client.transaction(force_rollback=True):
            client.execute("SET dpsql.epsilon = 3; SET application_name = undone")
            assert client.info.parameter_status("application_name") == "undone"
        assert one(client, "SHOW dpsql.epsilon") == "2"
        client.execute("SET LOCAL dpsql.epsilon = 4")
        assert one(client, "SHOW dpsql.epsilon") == "4"
    assert client.info.parameter_status("application_name") == "kept"
    with pytest.raises(errors.UndefinedColumn):
        client.execute("SET dpsql.epsilon = 5; SELECT nope")
    assert one(client, "SHOW dpsql.epsilon") == "2"


def test_discard_returns_to_the_startup_options(server):
    with server.connect(options="-c dpsql.epsilon=0.25") as client:
        client.execute("SET dpsql.epsilon = 2; PREPARE p AS SELECT 1")
        client.execute("DISCARD ALL")
        assert one(client, "SHOW dpsql.epsilon") == "0.25"
        assert dict(row[:2] for row in client.execute("SHOW ALL"))["session_authorization"] == USER
        with pytest.raises(errors.InvalidSqlStatementName):
            client.execute("EXECUTE p")


def test_time_zone_stays_utc_with_a_warning(client):
    warnings = []
    client.add_notice_handler(lambda notice: warnings.append(notice.severity))
    client.execute("SET TIME ZONE 'Etc/UTC'; SET TIME ZONE 'Asia/Tokyo'")
    assert (warnings, one(client, "SHOW TimeZone")) == (["WARNING"], "UTC")


def test_cursor_moves_as_in_postgresql(client):
    steps = {
        "FETCH 2": [1, 2],
        "FETCH PRIOR": [1],
        "FETCH RELATIVE 0": [1],
        "FETCH ABSOLUTE -2": [4],
        "FETCH ALL": [5],
        "FETCH NEXT": [],
        "FETCH BACKWARD 2": [5, 4],
        "FETCH BACKWARD ALL": [3, 2, 1],
        "FETCH LAST": [5],
        "FETCH ABSOLUTE 0": [],
    }
    client.execute(f"BEGIN; DECLARE c SCROLL CURSOR FOR {FIVE}")
    assert {step: [n for (n,) in client.execute(f"{step} FROM c")] for step in steps} == steps
    assert client.execute("MOVE FORWARD 9 IN c").statusmessage == "MOVE 5"
    client.execute("COMMIT")
    with pytest.raises(errors.InvalidCursorName):
        client.execute("FETCH c")


@pytest.mark.parametrize("binary", [False, True])
def test_named_cursor_with_hold_outlives_its_transaction(client, binary):
    with client.cursor("Held", withhold=True, binary=binary) as cursor:
        with client.transaction():
            cursor.execute(f"{FIVE} LIMIT %s", [4])
            assert cursor.fetchone() == (1,)
        cursor.scroll(1)
        assert list(cursor) == [(3,), (4,)]


def test_prepared_statements(client):
    client.execute("PREPARE half (numeric(4, 1), text) AS SELECT $1 / 2, $2 || '$1'")
    assert client.execute("EXECUTE half (1 + 2, 'a,b')").fetchone() == (1.5, "a,b$1")
    assert [one(client, "SELECT %s + 1", n, prepare=True) for n in (1, 2)] == [2, 3]
    assert client.execute("DEALLOCATE PREPARE half").statusmessage == "DEALLOCATE"
    with pytest.raises(errors.InvalidSqlStatementName):
        client.execute("EXECUTE half (1, '')")


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ("", '1\t\\N\t\ta,"b"\\n\\\\\n'),
        ("WITH (FORMAT csv, HEADER)", 'n,gap,blank,odd\n1,,"","a,""b""\n\\"\n'),
        ("CSV DELIMITER AS '|' NULL 'none'", '1|none||"a,""b""\n\\"\n'),
        ("(FORMAT 'csv', FORCE_QUOTE *)", '"1",,"","a,""b""\n\\"\n'),
    ],
)
def test_copy(client, options, wanted):
    query = """SELECT 1 AS n, NULL AS gap, '' AS blank, 'a,"b"\n\\' AS odd"""
    cursor = client.cursor()
    with cursor.copy(f"COPY ({query}) TO STDOUT {options}") as copy:
        assert b"".join(copy).decode() == wanted
    assert cursor.rowcount == 1


def test_manual_runs_as_written(tmp_path):
    page = (Path(__file__).parent.parent / "docs" / "server.md").read_text("utf-8")
    (script,), (statements,) = (
        re.findall(f"(?s)```{k}\n(.*?)```", page) for k in ("python", "sql")
    )
    with serving(Database(create_shop(tmp_path))) as server, server.connect() as client:
        names = {}
        exec(script.replace("5433", str(server.port)), names)
        assert {row[0] for row in names["rows"]} == {"north", "east", "south", "west"}
        *others, last = statements.splitlines()
        client.execute("".join(others))
        with client.cursor().copy(last) as copy:
            assert b"age > " in b"".join(copy)
    for option in serve.params[3:]:
        (line,) = (line for line in page.splitlines() if line.startswith(f"| `{option.opts[0]}"))
        if isinstance(option.default, int):
            assert f"| {option.default} |" in line.replace(",", "")


def test_log_says_who_paid_what_and_holds_no_answer_or_password(server, client):
    sql = "SELECT SUM(age) FROM customers /* \x1b[2J\n{} */ WHERE age > 20"
    client.execute(f"SET dpsql.epsilon = {HUGE}")
    answer = one(client, sql)
    with pytest.raises(errors.ReadOnlySqlTransaction):
        client.execute("ALTER USER analyst PASSWORD 'hunter2'")
    event = server.events("query")[-1]
    del event["time"]
    cost = {"epsilon": HUGE, "delta": 0, "replayed": False}
    assert event == {"event": "query", "analyst": USER, "sql": sql, **cost}
    assert answer > 0
    assert not any(bad in server.log.read_text() for bad in ("\x1b", "hunter2", "correct-horse"))
