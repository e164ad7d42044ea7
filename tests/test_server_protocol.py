"""Messages that no driver sends: by hand, malformed, half-sent and fuzzed."""

import random
import struct
from contextlib import suppress
from decimal import Decimal

import pytest
from serving import RawClient, serving, startup
from support import build

from dpsql.server import grammar, requests
from dpsql.server.decoding import decode
from dpsql.server.encoding import as_binary, as_text
from dpsql.server.failures import Failure
from dpsql.server.replies import message, strings
from dpsql.server.types import BY_NAME, BY_OID

SYNC = message(b"S")
STATEMENTS = [
    "BEGIN ISOLATION LEVEL READ COMMITTED; SAVEPOINT a; ROLLBACK TO a; COMMIT AND CHAIN",
    "SET LOCAL search_path TO \"a\", E'b\\''; SHOW ALL; RESET dpsql.epsilon",
    "DECLARE c BINARY CURSOR WITH HOLD FOR SELECT $x$1$x$; FETCH BACKWARD -1 IN c; CLOSE ALL",
    "PREPARE p (int) AS SELECT $1 /* /* */ */; EXECUTE p (1); DEALLOCATE ALL",
    "COPY (SELECT 1) TO STDOUT WITH (FORMAT csv, HEADER, DELIMITER ';')",
]


def parse(sql, *oids, name=""):
    return message(b"P", strings(name, sql) + struct.pack(f"!H{len(oids)}I", len(oids), *oids))


def bind(*values, binary=False, portal=""):
    sized = b"".join(struct.pack("!i", len(value)) + value for value in values)
    counts = struct.pack("!HHH", 1, binary, len(values))
    return message(b"B", strings(portal, "") + counts + sized + b"\0\0")


def execute(most=0, portal=""):
    return message(b"E", strings(portal) + struct.pack("!i", most))


VALID = [
    *(message(b"Q", strings(sql)) for sql in STATEMENTS),
    parse("SELECT $1", 23) + bind(b"\0\0\0\1", binary=True) + message(b"D", b"P\0") + execute(),
    parse("SELECT $1", 1007) + message(b"D", b"S\0") + bind(b"{1,NULL}") + execute(1),
    message(b"C", b"Sname\0") + message(b"H"),
]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        odd = rng.choice([b"", b"\0", b"\xff" * 4, b"\x7f\xff", b"'", b"(", b"$", rng.randbytes(1)])
        data[at : at + rng.choice([0, len(odd), 1, 5])] = odd
    return bytes(data)


def frames(data):
    framer = requests.Framer()
    framer.buffer += data
    return iter(lambda: framer.take(1000), None)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tables = "t: {privacy_unit: row, columns: {x: {type: integer}}}"
    database = build(tmp_path_factory.mktemp("raw"), "CREATE TABLE t AS SELECT 1 AS x", tables)
    with serving(database) as server:
        yield server


@pytest.fixture
def raw(server):
    with RawClient(server, logged_in=True) as client:
        yield client


def test_parsers_read_or_refuse_whatever_they_are_given():
    rng, read = random.Random(1), 0
    for _ in range(20_000):
        with suppress(Failure):
            for frame in frames(mutated(rng.choice(VALID), rng)):
                if isinstance(request := requests.read(frame), requests.Query):
                    grammar.parse(request.sql)
                read += 1
    assert 1000 < read < 20_000


def test_parameters_are_read_or_refused_whatever_their_bytes():
    rng, read = random.Random(2), 0
    seeds = [b"1", b'{1,"2",NULL}', b"2020-01-01", bytes(4), bytes(8), bytes(16)]
    seeds += [as_binary("numeric")(Decimal("-1.5")), as_binary("_int4")([1, None])]
    for _ in range(20_000):
        with suppress(Failure):
            decode(mutated(rng.choice(seeds), rng), rng.choice([*BY_OID]), rng.randrange(2))
            read += 1
    assert 1000 < read < 20_000


@pytest.mark.parametrize(
    "text", ["0", "0.00", "-0.00012", "10000", "12345.678900", "NaN", "-Infinity"]
)
def test_numeric_keeps_its_digits_in_binary(text):
    sent = as_binary("numeric")(Decimal(text))
    assert as_text("numeric")(decode(sent, BY_NAME["numeric"].oid, binary=1)) == text


def test_server_outlives_fuzzed_logins_and_conversations(server):
    rng = random.Random(3)
    for _ in range(100):
        with RawClient(server) as client:
            client.send(
                mutated(startup("someone") + message(b"p", b"SCRAM-SHA-256\0\0\0\0\0"), rng)
            )
            assert b"Z\0\0\0\5" not in client.rest(hang_up=True)
    for _ in range(40):
        with RawClient(server, logged_in=True) as client:
            for frame in frames(b"".join(rng.choices(VALID, k=8))):
                body = mutated(frame.body, rng) if rng.random() < 0.5 else frame.body
                client.send(message(frame.kind, body) + SYNC * (frame.kind in b"EH"))
            client.send(mutated(rng.choice(VALID), rng))
            assert b"CXX000" not in client.rest(hang_up=True)
    with server.connect() as client:
        assert client.execute("SELECT 1").fetchone() == (1,)
    assert server.events("bug") == []
    assert "Traceback" not in server.log.read_text()


def test_nothing_runs_before_the_login(server):
    with RawClient(server) as client:
        client.send(startup("analyst") + message(b"Q", b"SELECT 1\0"))
        assert b"C08P01\0MLog in first." in client.rest()


def test_newer_protocol_is_negotiated_down(server):
    with RawClient(server) as client:
        client.send(startup("analyst", "_pq_.new", "1", minor=2))
        assert client.receive() == (b"v", struct.pack("!II", 3 << 16, 1) + b"_pq_.new\0")


def test_parse_bind_and_describe_charge_nothing(server, raw):
    before = server.spent()
    raw.send(parse("SELECT COUNT(*) FROM t") + message(b"D", b"S\0") + bind())
    raw.send(message(b"D", b"P\0") + SYNC)
    assert raw.kinds_until_ready() == "1tT2TZ"
    assert server.spent() == before


def test_row_limit_suspends_a_portal_until_its_transaction_ends(raw):
    raw.send(parse("SELECT * FROM generate_series(1, 3)") + bind() + execute(2) * 2 + SYNC)
    assert raw.kinds_until_ready() == "12DDsDCZ"
    raw.send(execute() + SYNC)
    assert raw.kinds_until_ready() == "EZ"


def test_message_may_arrive_a_byte_at_a_time_while_others_are_served(server, raw):
    *most, last = message(b"Q", b"SELECT 1\0")
    for byte in most:
        raw.send(bytes([byte]))
    with server.connect() as other:
        assert other.execute("SELECT 2").fetchone() == (2,)
    raw.send(bytes([last]))
    assert raw.kinds_until_ready() == "TDCZ"


@pytest.mark.parametrize(
    "bad",
    [
        message(b"P", b"no end"),
        message(b"P", b"\0SELECT '\xff'\0\0\0"),
        message(b"B", b"\0\0\0\0\0\1\xff\xff\xff\xfe\0\0"),
        message(b"D", b"X\0"),
        message(b"E", b"\0\0\0\0\0extra"),
        parse("SELECT 1; SELECT 2"),
        parse("SELECT $99999999999"),
    ],
)
def test_malformed_message_is_an_error_and_sync_recovers(raw, bad):
    raw.send(bad + parse("SELECT 1") + SYNC + parse("SELECT 1") + SYNC)
    assert [raw.kinds_until_ready() for _ in range(2)] == ["EZ", "1Z"]


@pytest.mark.parametrize("bad", [b"Q\0\0\0\3", b"Q\xff\xff\xff\xff", message(b"?")])
def test_lost_framing_ends_the_connection(raw, bad):
    raw.send(bad)
    assert b"SFATAL" in raw.rest()
