"""Logins, TLS, limits, cancelling, shutting down, and the budget under a race and a crash."""

import os
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from fractions import Fraction

import psycopg
import pytest
from click.testing import CliRunner
from psycopg import errors
from serving import HOST, PATIENCE, USER, RawClient, add_analyst, eventually, serving
from support import AMPLE, HUGE, build

from dpsql.cli import main
from dpsql.server.failures import Failure, as_failure
from dpsql.server.lockout import NAMES_PER_ADDRESS, WINDOW_SECONDS, Lockout

TABLES = "t: {privacy_unit: row, columns: {x: {type: integer, lower: 0, upper: 999}}}"
ENDLESS = (
    "WITH g AS (SELECT n FROM generate_series(1, 5000) s(n)) "
    "SELECT SUM(a.n * b.n % c.n) FROM g a, g b, g c"
)
LIMITS = {
    "max-connections": 4,
    "max-failed-logins": 2,
    "max-message-bytes": 2000,
    "max-result-rows": 50,
    "max-result-bytes": 5000,
    "max-prepared": 2,
    "max-cursors": 2,
    "memory-limit": "100MB",
    "previews": "empty",
    "now-step": 86400,
}


def small(folder, budget=AMPLE, rows=100, name="data"):
    create = f"CREATE TABLE t AS SELECT i::INTEGER AS x FROM range({rows}) r(i)"
    return build(folder, create, TABLES, budget, name)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    options = [f"--{name}={value}" for name, value in LIMITS.items()]
    with serving(small(tmp_path_factory.mktemp("guarded")), *options) as server:
        yield server
        assert server.events("bug") == []


def refusal(server, **options):
    with pytest.raises(psycopg.OperationalError) as caught:
        server.connect(**options)
    return str(caught.value)


def start_endless(server, client):
    """Return once the server is at work on a query that would take hours."""
    before = len(server.events("query"))
    client.pgconn.send_query(f"SELECT 1; {ENDLESS}".encode())
    eventually(lambda: len(server.events("query")) > before)


def timed_out(server, limit):
    client = server.connect(options=f"-c statement_timeout={limit}")
    with client, pytest.raises(errors.QueryCanceled) as caught:
        client.execute(ENDLESS)
    return str(caught.value)


def last_sqlstate(client):
    results = list(iter(client.pgconn.get_result, None))
    states = [result.error_field(psycopg.pq.DiagnosticField.SQLSTATE) for result in results]
    return next(filter(None, states)).decode()


def test_wrong_password_and_unknown_name_look_alike_and_lock_out_alike(server):
    add_analyst(server.database, "known")
    known, unknown = (
        [refusal(server, user=name, password="guess") for _ in range(3)]
        for name in ("known", "unknown")
    )
    assert known == unknown
    assert ["password is wrong" in text for text in known] == [True, True, False]
    assert "too many failed logins" in refusal(server, user="known")
    assert [event["analyst"] for event in server.events("login failed")] == ["known"] * 2 + [""] * 2
    with server.connect() as other:
        assert other.info.user == USER


def test_lockout_covers_an_address_and_expires():
    lockout = Lockout(1)
    for name in range(NAMES_PER_ADDRESS):
        lockout.record("here", str(name), now=0)
    lockout.check("elsewhere", "0", now=1)
    with pytest.raises(Failure, match="too many"):
        lockout.check("here", "new", now=1)
    lockout.check("here", "0", now=WINDOW_SECONDS)


def test_removed_analyst_loses_open_connections_and_replays(server):
    add_analyst(server.database, "leaver")
    client = server.connect(user="leaver")
    client.execute("SELECT COUNT(*) FROM t")
    with server.database.connect(ledger=None) as session:
        session.ledger.remove_analyst("leaver")
    with pytest.raises(errors.InvalidAuthorizationSpecification):
        client.execute("SELECT COUNT(*) FROM t")
    assert "password is wrong" in refusal(server, user="leaver")


def test_quota_is_the_analysts_own(server):
    add_analyst(server.database, "frugal", quota=Fraction(1, 2))
    with server.connect(user="frugal") as client, pytest.raises(psycopg.Error) as caught:
        client.execute("SELECT SUM(x) FROM t")
    assert (caught.value.sqlstate, caught.value.diag.message_detail) == (
        "53400",
        "Nothing was charged.",
    )


def test_connections_are_limited(server):
    with ExitStack() as stack:
        for _ in range(LIMITS["max-connections"]):
            stack.enter_context(eventually(server.try_to_connect))
        assert "limit of 4 connections" in refusal(server)
    eventually(server.try_to_connect).close()


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM generate_series(1, 51)",
        "SELECT repeat('x', 5000)",
        "; ".join(f"PREPARE p{n} AS SELECT 1" for n in range(3)),
        "; ".join(f"DECLARE c{n} CURSOR WITH HOLD FOR SELECT 1" for n in range(3)),
        "; ".join(f"DECLARE c{n} CURSOR WITH HOLD FOR SELECT repeat('x', 3000)" for n in range(2)),
        f"PREPARE p AS SELECT {'$1, ' * 50} 1; EXECUTE p ('{'x' * 50}')",
        f"SELECT 1 -- {'x' * 2000}",
    ],
    ids=["rows", "bytes", "prepared", "cursors", "held bytes", "arguments", "message"],
)
def test_sizes_are_limited(server, sql):
    with server.connect() as client, pytest.raises(errors.ProgramLimitExceeded):
        client.execute(sql)


def test_memory_is_limited(server):
    with server.connect() as client, pytest.raises(errors.OutOfMemory):
        client.execute(
            "SELECT string_agg(repeat('x', 100000) || n, '') FROM generate_series(1, 3000) g(n)"
        )


def test_options_reach_the_session(server):
    with server.connect() as client:
        assert client.execute("SELECT x FROM t LIMIT 5").fetchall() == []
        assert client.execute("SELECT now()").fetchone()[0].timestamp() % 86400 == 0


def test_slow_query_stalls_nobody_and_only_its_own_key_cancels_it(server):
    with server.connect() as slow, server.connect() as other:
        start_endless(server, slow)
        other.cancel_safe()
        assert other.execute("SELECT COUNT(*) FROM t WHERE x > 5").fetchone()[0] >= 0
        slow.pgconn.consume_input()
        assert slow.pgconn.is_busy()
        slow.cancel_safe()
        assert last_sqlstate(slow) == "57014"
        assert slow.execute("SELECT 2").fetchone() == (2,)


def test_client_may_shorten_the_time_limit(server):
    assert "longer than 0.05 s" in timed_out(server, "50ms")


def test_new_file_is_served_without_a_restart(server, tmp_path):
    with server.connect(options=f"-c dpsql.epsilon={HUGE}") as client:
        assert client.execute("SELECT COUNT(*) FROM t").fetchone() == (100,)
        os.replace(small(tmp_path, rows=120).path, server.database.path)
        assert client.execute("SELECT COUNT(*) FROM t").fetchone() == (120,)
    with server.connect() as client:
        assert client.execute("SELECT 1").fetchone() == (1,)


def test_what_is_wrong_with_a_new_file_is_told_only_to_the_owner(tmp_path):
    (tmp_path / "new").mkdir()
    with serving(small(tmp_path)) as server, server.connect() as client:
        other = build(tmp_path / "new", "CREATE TABLE t_secret (x INT)", "")
        os.replace(other.path, server.database.path)
        with pytest.raises(psycopg.Error) as failure:
            client.execute("SELECT COUNT(*) FROM t")
        assert failure.value.sqlstate == "58000"
        assert not re.search("secret|yaml|duckdb", str(failure.value))
        assert "data.yaml" in server.events("unusable")[0]["message"]


def test_text_of_an_unexpected_exception_goes_nowhere(capsys):
    failure = as_failure(KeyError("salary 123456"))
    logged = capsys.readouterr().err
    assert failure.sqlstate == "XX000"
    assert "KeyError" in logged
    assert "123456" not in logged + repr(vars(failure))


def test_silent_clients_are_dropped_and_no_client_can_lengthen_a_query(tmp_path):
    timeouts = "--login-timeout=2", "--idle-timeout=2", "--query-timeout=0.2"
    with serving(small(tmp_path), *timeouts) as server, RawClient(server) as silent:
        with RawClient(server, logged_in=True) as halting:
            halting.send(b"Q\0\0\0\x20SELECT")
            assert "longer than 0.2 s" in timed_out(server, "1h")
            assert b"C57P05" in halting.rest()
        assert silent.rest() == b""


def test_sigterm_lets_queries_finish_and_a_second_cancels_them(tmp_path):
    with serving(small(tmp_path)) as server, ExitStack() as stack:
        idle, reading = (stack.enter_context(RawClient(server, logged_in=True)) for _ in range(2))
        # More than the sockets hold, so this answer is under way until it is read.
        reading.query("SELECT repeat('x', 100000) FROM generate_series(1, 300)")
        assert reading.receive()[0] == b"T"
        slow = stack.enter_context(closing(server.connect()))
        start_endless(server, slow)
        server.process.send_signal(signal.SIGTERM)
        assert b"C57P01" in idle.rest()
        assert b"SELECT 300\0" in reading.rest()
        assert server.try_to_connect() is None
        assert server.process.poll() is None
        server.process.send_signal(signal.SIGTERM)
        assert last_sqlstate(slow) in ("57014", "57P01")
        assert server.process.wait(PATIENCE) == 0


def test_tls_is_bound_to_the_login_and_plaintext_is_refused(tmp_path):
    certificate, key = tmp_path / "server.crt", tmp_path / "server.key"
    request = f"req -x509 -nodes -subj /CN=dpsql -addext subjectAltName=IP:{HOST} -newkey ec"
    curve = "-pkeyopt", "ec_paramgen_curve:prime256v1"
    command = ["openssl", *request.split(), *curve, "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    with serving(small(tmp_path), "--tls-cert", certificate, "--tls-key", key) as server:
        for binding in ("require", "disable"):
            trust = {"sslmode": "verify-full", "sslrootcert": certificate}
            with server.connect(channel_binding=binding, **trust) as client:
                assert client.execute("SELECT 1").fetchone() == (1,)
        assert "needs TLS" in refusal(server, sslmode="disable")
        with RawClient(server) as raw:
            raw.send(b"\0\0\0\x08\x04\xd2\x16\x2f" + b"sent in the clear")
            assert b"C08P01" in raw.rest()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_other_addresses_need_tls(host, tmp_path):
    # There is no data either, so nothing would listen even if this check were lost.
    outcome = CliRunner().invoke(main, ["serve", str(tmp_path / "absent.duckdb"), "--host", host])
    assert outcome.exit_code == 2
    assert "needs TLS" in outcome.output


def test_race_and_crash_overspend_nothing_and_a_restart_betrays_no_name(tmp_path):
    database = small(tmp_path, "{epsilon: 4, query_epsilon: 0.1}")
    answers, refusals, start = [], [], threading.Barrier(32)

    def race(server, number, kill_at):
        with server.connect() as client, suppress(psycopg.OperationalError):
            start.wait(PATIENCE)
            for turn in range(2):
                sql = f"SELECT COUNT(*) FROM t WHERE x <> {kill_at + 2 * number + turn}"
                try:
                    client.execute(sql)
                except errors.ConfigurationLimitExceeded:
                    return refusals.append(sql)
                answers.append(sql)
                if len(answers) >= kill_at:
                    server.process.kill()

    def run(server, kill_at):
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda number: race(server, number, kill_at), range(32)))
        with database.connect(ledger=None) as session:
            assert set(answers) <= {entry.sql for entry in session.history()}
            return session.budget().spent

    with serving(database, analyst=False) as server:
        assert f"dpsql analyst add {database.path} NAME" in server.log.read_text()
        decoy = RawClient.challenge(server, "nobody")
        add_analyst(database)
        assert 1 <= run(server, kill_at=10) <= 4
        assert server.process.wait(PATIENCE) == -signal.SIGKILL
    with serving(database, analyst=False) as server:
        real, again = (RawClient.challenge(server, name) for name in (USER, "nobody"))
        assert decoy == again != RawClient.challenge(server, "nobody else")
        assert (len(real["s"]), real["i"]) == (len(decoy["s"]), decoy["i"])
        assert run(server, kill_at=500) == 4
    assert refusals
