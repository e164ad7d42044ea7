import gc
import multiprocessing
import os
import random
import re
import shutil
import signal
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpsql import BudgetExhausted, DataError, QueryRefused
from dpsql.ledger import Analyst, Balance, Entry, Ledger, Stored, answers, file, format
from dpsql.privacy.cost import Cost

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["dpsql.ledger", "hypothesis", "pytest"])
PATIENCE = 120  # only so that a broken test ends

VERSION_1 = """
PRAGMA application_id = 1685091185;
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
CREATE TABLE analysts (name TEXT PRIMARY KEY, active INTEGER NOT NULL, quota TEXT, salt BLOB,
    iterations INTEGER, stored_key BLOB, server_key BLOB, checksum INTEGER NOT NULL) WITHOUT
    ROWID;
INSERT INTO analysts VALUES('zoë', 1, '1/2', NULL, NULL, NULL, NULL, 98058963);
CREATE TABLE answers (id INTEGER PRIMARY KEY, size INTEGER NOT NULL, key BLOB NOT NULL UNIQUE,
    entry INTEGER NOT NULL, time TEXT NOT NULL, family BLOB NOT NULL, about BLOB NOT NULL,
    about_checksum INTEGER NOT NULL, checksum INTEGER NOT NULL, answer BLOB NOT NULL);
INSERT INTO answers VALUES(1, 115, X'6B6579', 2, '2025-03-01T12:00:00+00:00', X'66', X'61',
    3108165106, 893907563, X'616E73776572');
CREATE TABLE entries (id INTEGER PRIMARY KEY, time TEXT NOT NULL, analyst TEXT, cells TEXT NOT
    NULL, sql TEXT NOT NULL, cost TEXT NOT NULL, checksum INTEGER NOT NULL);
INSERT INTO entries VALUES(1, '2025-03-01T12:00:00+00:00', NULL, 'all', 'SELECT 1', '1/10 0 0',
    3638129654);
INSERT INTO entries VALUES(2, '2025-03-01T12:00:00+00:00', 'zoë', 't.x = 2', 'SELECT 2',
    '1/3 1/10000000 0', 1877185891);
CREATE TABLE stored (size INTEGER NOT NULL);
INSERT INTO stored VALUES(115);
CREATE TABLE terms (id INTEGER PRIMARY KEY, accounting TEXT NOT NULL, reserved TEXT NOT NULL,
    partition TEXT NOT NULL, version TEXT, epoch INTEGER NOT NULL, levelled INTEGER NOT NULL,
    checksum INTEGER NOT NULL);
INSERT INTO terms VALUES(1, 'basic', '0', '0264689703bd978266c0f6b9549aa017',
    'deaf7ebb8e65a96ef938b57b2095de90', 0, 0, 2793947994);
CREATE TABLE totals (analyst TEXT PRIMARY KEY, entries INTEGER NOT NULL, epoch INTEGER NOT NULL,
    largest TEXT NOT NULL, amounts TEXT NOT NULL, cells BLOB NOT NULL, checksum INTEGER NOT NULL)
    WITHOUT ROWID;
INSERT INTO totals VALUES('', 2, 0, '13/30 1/10000000 0', '1/10 0 0,13/30 1/10000000 0',
    X'000001000000', 1487583797);
INSERT INTO totals VALUES('zoë', 1, 0, '1/3 1/10000000 0', '0 0 0,1/3 1/10000000 0',
    X'000001000000', 2448605607);
CREATE TABLE versions (version TEXT PRIMARY KEY, checksum INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO versions VALUES('deaf7ebb8e65a96ef938b57b2095de90', 969731372);
CREATE INDEX entries_by_analyst ON entries (analyst) WHERE analyst IS NOT NULL;
CREATE INDEX answers_by_family ON answers (family);
CREATE TRIGGER answer_added AFTER INSERT ON answers BEGIN UPDATE stored SET size = size +
    new.size; END;
CREATE TRIGGER answer_removed AFTER DELETE ON answers BEGIN UPDATE stored SET size = size -
    old.size; END;
"""


def cost(epsilon, delta=0):
    return Cost(Fraction(epsilon), Fraction(delta))


TENTH = cost("0.1")
TOTAL = cost(1, "1e-6")
PLENTY = cost(10**9)


def charge(ledger, amount=TENTH):
    return ledger.charge(amount, sql="SELECT COUNT(*) FROM t", analyst=None)


def recalled(ledger, key=b"key"):
    stored = ledger.recall(key)
    return stored and stored.answer


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop?#% é.ledger"


@pytest.fixture
def ledger(path):
    with closing(Ledger(path, TOTAL)) as ledger:
        yield ledger


@pytest.fixture
def used(path):
    """The path of a closed ledger with three charges and an answer."""
    with closing(Ledger(path, TOTAL)) as ledger:
        for _ in range(3):
            ledger.store(b"key", charge(ledger), b"the answer")
    return path


def test_ten_tenths_fit_a_budget_of_one_and_a_refusal_costs_nothing(ledger):
    assert [charge(ledger) for _ in range(10)] == list(range(1, 11))
    with pytest.raises(BudgetExhausted, match="replayed free"):
        charge(ledger, cost("1e-30"))
    assert ledger.balance() == Balance(1, 1, 0, TOTAL.delta, 0, TOTAL.delta)
    assert len(ledger.history()) == 10


def test_delta_runs_out_on_its_own(ledger):
    charge(ledger, cost("0.1", "6e-7"))
    with pytest.raises(BudgetExhausted, match=r"costs δ = 6e-07, .* δ = 4e-07 left"):
        charge(ledger, cost("0.1", "6e-7"))
    charge(ledger, cost("0.1", "4e-7"))
    with pytest.raises(BudgetExhausted, match="declared values"):
        charge(ledger, cost("0.1", "1e-9"))
    assert charge(ledger) == 3


@given(epsilon=st.fractions("1e-6", 10**9, max_denominator=10**12), delta=st.integers(2, 10**20))
def test_the_suggested_amounts_fit(epsilon, delta):
    total = cost(epsilon, Fraction(1, delta))
    with closing(Ledger(":memory:", total)) as ledger:
        with pytest.raises(BudgetExhausted) as caught:
            charge(ledger, total + cost("1e-40", "1e-40"))
        advice = re.search(r"epsilon (\S+) or less and delta (\S+) or less", caught.value.hint)
        charge(ledger, cost(*advice.groups()))
        assert ledger.balance().remaining < epsilon / 10**5


def test_the_documented_refusal_is_the_real_one(ledger):
    charge(ledger, cost("0.7"))
    with pytest.raises(BudgetExhausted) as caught:
        charge(ledger, cost("0.5"))
    page = Path(__file__).parent.parent / "docs" / "budget.md"
    assert str(caught.value) in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("refund", [cost(-1), cost("0.1", "-1e-9")])
def test_a_negative_cost_is_rejected(ledger, refund):
    with pytest.raises(ValueError, match="negative"):
        charge(ledger, refund)
    assert ledger.history() == []


def test_a_cost_too_long_to_record_is_refused(ledger):
    with pytest.raises(QueryRefused, match="digits"):
        charge(ledger, cost(Fraction(1, 3**10000)))
    assert charge(ledger) == 1


@pytest.mark.parametrize(("total", "remaining"), [("2", "1.7"), ("0.2", "0")])
def test_changing_the_total_keeps_the_spending(used, total, remaining):
    with closing(Ledger(used, cost(total))) as ledger:
        balance = ledger.balance()
        assert (balance.spent, balance.remaining) == (Fraction("0.3"), Fraction(remaining))
        with pytest.raises(BudgetExhausted):
            charge(ledger, cost(remaining) + TENTH)


def test_history_gives_the_newest_entries_oldest_first(ledger):
    ledger.add_analyst("zoë")
    for analyst, sql in [(None, "a"), (None, "1"), ("zoë", "nul \0, surrogate \udcff")]:
        ledger.charge(cost("1/3", "1e-7"), sql=sql, analyst=analyst)
    first, second, third = ledger.history()
    assert first == Entry(1, first.time, None, "a", Fraction(1, 3), Fraction("1e-7"))
    assert first.time.tzinfo is UTC
    assert (third.analyst, third.sql) == ("zoë", "nul \0, surrogate \\udcff")
    assert ledger.history(2) == [second, third]
    assert ledger.history(0) == []
    assert ledger.history(10**30) == [first, second, third]


def test_the_latest_answer_is_recalled_after_reopening(used):
    answer = random.Random(0).randbytes(5_000_000)
    with closing(Ledger(used, TOTAL)) as ledger:
        assert (recalled(ledger), ledger.recall(b"other")) == (b"the answer", None)
        ledger.store(b"key", charge(ledger), answer)
    with closing(Ledger(used, TOTAL)) as ledger:
        assert recalled(ledger) == answer


def test_charges_are_synced_even_after_an_unsynced_store(ledger):
    levels = []
    for _ in range(2):
        entry = charge(ledger)
        levels += ledger._db.execute("PRAGMA synchronous").fetchone()
        ledger.store(b"key", entry, b"answer")
        levels += ledger._db.execute("PRAGMA synchronous").fetchone()
    assert levels == [2, 1, 2, 1]  # FULL and NORMAL
    assert ledger._db.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_the_oldest_answers_make_room_and_spending_stays(ledger, monkeypatch):
    monkeypatch.setattr(answers, "MAX_BYTES", 3500)
    keys = [bytes([n]) for n in range(5)]
    for key in keys:
        ledger.store(key, charge(ledger), bytes(1000))
    balance = ledger.balance()
    for _ in range(5):
        ledger.store(keys[4], 5, bytes(1000))  # in place of itself, so nothing else need go
    assert ledger.entries_of(keys) == [None, None, 3, 4, 5]
    ledger.store(keys[4], 5, bytes(3500))
    assert ledger.entries_of(keys) == [None, None, 3, 4, None]
    ledger.store(keys[0], 1, bytes(3000))
    assert ledger.entries_of(keys) == [1, None, None, None, None]
    assert (ledger.balance(), len(ledger.history())) == (balance, 5)


def test_relatives_are_the_newest_fifty_of_a_family_that_are_intact(ledger, path):
    entry = charge(ledger)
    for n in range(120):
        ledger.store(bytes([n]), entry, b"answer", family=bytes([n % 2]), about=b"%d" % n)
    newest = [(bytes([n]), b"%d" % n) for n in range(119, 19, -2)]
    assert (ledger.relatives(b"\1"), ledger.relatives(b"other")) == (newest, [])
    run_sql(path, "UPDATE answers SET about = x'00' WHERE key = x'77'")
    assert ledger.relatives(b"\1") == newest[1:]


def test_a_charge_takes_the_same_steps_however_long_the_history():
    def steps():
        counted = []
        ledger._db.set_progress_handler(lambda: counted.append(1), 1)
        charge(ledger)
        return len(counted)

    with closing(Ledger(":memory:", PLENTY)) as ledger:
        counts = [steps() for _ in range(300)]
    assert counts[-1] == counts[2] > 0


def test_opening_takes_the_same_steps_however_long_the_history():
    def steps():
        counted = []
        ledger._db.set_progress_handler(lambda: counted.append(1), 1)
        format.verify(ledger._db)
        ledger._db.set_progress_handler(None, 1)
        for _ in range(100):
            ledger.store(b"%d" % (entry := charge(ledger)), entry, b"answer")
        return len(counted)

    with closing(Ledger(":memory:", PLENTY)) as ledger:
        counts = [steps() for _ in range(4)]
    assert counts[-1] == counts[1] > 0


def test_closing_twice_is_harmless_and_leaves_one_file(ledger, path):
    charge(ledger)
    ledger.close()
    ledger.close()
    assert list(path.parent.iterdir()) == [path]
    with pytest.raises(DataError, match="closed"):
        ledger.balance()


def test_a_version_1_ledger_opens(path):
    run_sql(path, VERSION_1)
    with closing(Ledger(path, TOTAL, partition=[("t.x", [1, 2])], data_version="v")) as ledger:
        when = datetime(2025, 3, 1, 12, tzinfo=UTC)
        assert ledger.history() == [
            Entry(1, when, None, "SELECT 1", Fraction(1, 10), Fraction(0)),
            Entry(2, when, "zoë", "SELECT 2", Fraction(1, 3), Fraction("1e-7"), cells="t.x = 2"),
        ]
        assert ledger.recall(b"key") == Stored(b"answer", 2, when)
        assert ledger.relatives(b"f") == [(b"key", b"a")]
        assert [cell.balance.spent * 30 for cell in ledger.partitions()] == [3, 13, 3]
        assert ledger.analysts() == [Analyst("zoë", Fraction(1, 2), Fraction(1, 3), True, False)]
        assert charge(ledger) == 3
        assert ledger.balance().spent == Fraction(8, 15)


def test_a_backup_with_its_answers_deleted_keeps_the_spending(ledger, path, tmp_path):
    ledger.store(b"key", charge(ledger), b"answer")
    backup = tmp_path / "backup"
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(backup)) as target:
        source.backup(target)
    run_sql(backup, "DELETE FROM answers; VACUUM;")
    with closing(Ledger(backup, TOTAL)) as restored:
        assert (restored.balance(), recalled(restored)) == (ledger.balance(), None)


# Races, kills and interrupts


def spend_all(ledger):
    granted = []
    with suppress(BudgetExhausted):
        while True:
            granted.append(charge(ledger))
    return granted


@pytest.mark.parametrize("in_memory", [False, True])
def test_racing_threads_never_overspend(path, in_memory):
    ledger = Ledger(":memory:" if in_memory else path, cost(20))
    with closing(ledger), ThreadPoolExecutor(8) as pool:
        granted = [entry for some in pool.map(spend_all, [ledger] * 8) for entry in some]
    assert sorted(granted) == list(range(1, 201))


class CheckThenCharge(Ledger):
    """The faulty twin: it checks in one transaction and charges in another."""

    def __init__(self, path, total):
        super().__init__(path, PLENTY)
        self.limit = total

    def charge(self, cost, *, sql, analyst):
        if self.balance().spent + cost.epsilon > self.limit.epsilon:
            raise BudgetExhausted("spent")
        return super().charge(cost, sql=sql, analyst=analyst)


def racer(kind, paths, barrier, results):
    granted = []
    try:
        for path in paths:
            barrier.wait(PATIENCE)
            with closing(kind(path, TOTAL)) as ledger:
                barrier.wait(PATIENCE)
                granted.append(len(spend_all(ledger)))
    finally:
        results.put(granted)
        if len(granted) < len(paths):
            barrier.abort()


def race(kind, directory, rounds=30, racers=4):
    """Let processes race to create and drain a ledger. Return the charges granted each round."""
    paths = [directory / f"{number}.ledger" for number in range(rounds)]
    arguments = kind, paths, PROCESSES.Barrier(racers), (results := PROCESSES.Queue())
    processes = [PROCESSES.Process(target=racer, args=arguments) for _ in range(racers)]
    for process in processes:
        process.start()
    granted = [results.get(timeout=PATIENCE) for _ in processes]
    for process in processes:
        process.join()
        assert process.exitcode == 0
    return [sum(counts) for counts in zip(*granted, strict=True)]


def test_racing_processes_never_overspend(tmp_path):
    assert set(race(Ledger, tmp_path)) == {10}
    assert not list(tmp_path.glob("*.tmp"))


def test_the_race_catches_a_ledger_that_checks_and_charges_separately(tmp_path):
    assert max(race(CheckThenCharge, tmp_path)) > 10


def charge_until_killed(directory, acknowledgements):
    """Go round creating, charging, storing and closing, so that a kill can land in any of them."""
    acknowledgements.send(None)
    for number in range(10**6):
        path = directory / f"{number // 2}.ledger"
        with closing(Ledger(path, PLENTY)) as ledger:
            for _ in range(5):
                entry = charge(ledger)
                acknowledgements.send((path, entry))
                ledger.store(b"key", entry, bytes([entry]) * 100_000)


@pytest.mark.parametrize("seed", range(8))
def test_a_killed_process_has_paid_for_every_acknowledged_charge(tmp_path, seed):
    receiver, sender = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=charge_until_killed, args=(tmp_path, sender))
    process.start()
    sender.close()
    receiver.recv()
    acknowledged = dict([receiver.recv()])
    time.sleep(random.Random(seed).uniform(0, 0.05))
    process.kill()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    with receiver, suppress(EOFError):
        while True:
            acknowledged.update([receiver.recv()])
    for path in {*acknowledged, *tmp_path.glob("*.ledger")}:
        with closing(Ledger(path, PLENTY)) as ledger:
            paid = len(ledger.history())
            assert paid - acknowledged.get(path, 0) in (0, 1)
            assert ledger.balance().spent == paid * TENTH.epsilon
            assert recalled(ledger) in [None, *(bytes([n]) * 100_000 for n in range(paid + 1))]
            assert charge(ledger) == paid + 1


def die_while_creating(path):
    def initialise(db, terms):
        db.execute("CREATE TABLE terms (id)")
        os.kill(os.getpid(), signal.SIGKILL)

    format.initialise = initialise
    Ledger(path, TOTAL)


def test_a_kill_during_creation_leaves_no_partial_ledger(path):
    process = PROCESSES.Process(target=die_while_creating, args=(path,))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    with closing(Ledger(path, TOTAL)) as ledger:
        assert charge(ledger) == 1


def test_an_interrupt_at_any_call_leaves_the_ledger_usable(path, request):
    def interrupt(frame, event, argument):
        nonlocal countdown
        # Python looks for signals on entering a function and on coming back from one in C.
        if event in ("call", "c_return") and (countdown := countdown - 1) < 0:
            raise KeyboardInterrupt

    gc.disable()  # its callbacks would swallow an interrupt
    request.addfinalizer(gc.enable)
    held = []  # a shell keeps the traceback, so nothing can rely on garbage collection
    with closing(Ledger(path, PLENTY)) as ledger, closing(Ledger(path, PLENTY)) as other:
        while True:
            countdown = len(held)
            try:
                sys.setprofile(interrupt)
                charge(ledger)
                break
            except KeyboardInterrupt as error:
                held.append(error)
            finally:
                sys.setprofile(None)
            entries = charge(other)
            assert ledger.balance().spent == entries * TENTH.epsilon
    assert len(held) > 50


# Files that must be refused


def assert_refused_untouched(path, words):
    before = path.read_bytes()
    with pytest.raises(DataError, match=words):
        Ledger(path, TOTAL)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("UPDATE totals SET largest = '0 0 0'", "checksum"),
        ("UPDATE totals SET cells = x'ff'", "checksum"),
        ("DELETE FROM totals", "totals are missing"),
        ("DELETE FROM entries WHERE id = 3", "disagree"),
        ("UPDATE terms SET epoch = 0", "checksum"),
        ("DELETE FROM terms", "accounting is missing"),
        ("DROP TABLE entries", "damaged"),
        ("DROP TABLE answers", "damaged"),
        ("PRAGMA user_version = 0", "damaged"),
        ("PRAGMA user_version = 2; DROP TABLE totals", "Upgrade dpsql"),
        ("PRAGMA application_id = 0", "not a dpsql ledger"),
    ],
)
def test_an_edited_ledger_is_refused(used, script, words):
    run_sql(used, script)
    assert_refused_untouched(used, words)


@pytest.mark.parametrize("size", [0, 1, 50, 100, 4096, 10_000, -4096, -1])
def test_a_truncated_ledger_is_refused(used, size):
    used.write_bytes(used.read_bytes()[:size])
    assert_refused_untouched(used, "damaged|not a dpsql ledger")


def test_foreign_files_are_refused(tmp_path):
    (tmp_path / "text").write_text("age,income\n" * 100)
    run_sql(tmp_path / "sqlite", "CREATE TABLE notes (body)")
    assert_refused_untouched(tmp_path / "text", "not a dpsql ledger")
    assert_refused_untouched(tmp_path / "sqlite", "not a dpsql ledger")
    assert len(list(tmp_path.iterdir())) == 2


def test_refusing_a_crashed_ledger_leaves_its_log_alone(ledger, path, tmp_path):
    charge(ledger)
    run_sql(path, "PRAGMA user_version = 2")
    crashed = shutil.copy(path, tmp_path / "crashed")
    log = shutil.copy(f"{path}-wal", tmp_path / "crashed-wal")
    logged = log.read_bytes()
    assert_refused_untouched(crashed, "Upgrade")
    crashed.write_bytes(b"")
    assert_refused_untouched(crashed, "empty")
    crashed.unlink()
    with pytest.raises(DataError, match=r"log .* is still there"):
        Ledger(crashed, TOTAL)
    assert log.read_bytes() == logged


def test_a_flipped_bit_is_refused_or_harmless(used, tmp_path):
    def contents(path):
        with closing(Ledger(path, TOTAL)) as ledger:
            return ledger.balance(), ledger.history(), recalled(ledger) or b"the answer"

    intact, expected, refused = used.read_bytes(), contents(used), 0
    rng = random.Random(0)
    for offset in rng.sample([at for at, byte in enumerate(intact) if byte], 300):
        damaged = bytearray(intact)
        damaged[offset] ^= 1 << rng.randrange(8)
        (copy := tmp_path / str(offset)).write_bytes(damaged)
        try:
            assert contents(copy) == expected
        except DataError:
            refused += 1
        assert copy.read_bytes() == damaged
    assert refused > 100


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("UPDATE totals SET largest = '0 0 0'", "checksum"),
        ("DELETE FROM entries", "disagree"),
        ("PRAGMA user_version = 2", "Upgrade"),
    ],
)
def test_each_charge_notices_changes_made_while_open(ledger, path, script, words):
    charge(ledger)
    run_sql(path, script)
    with pytest.raises(DataError, match=words):
        charge(ledger)


def test_a_ledger_deleted_while_open_takes_no_more_charges(ledger, path):
    charge(ledger)
    path.unlink()
    with pytest.raises(DataError, match="deleted"):
        charge(ledger)


@pytest.mark.parametrize("change", ["answer = x'00'", "entry = 1"])
def test_a_damaged_answer_is_refused_until_it_is_replaced(used, change):
    run_sql(used, f"UPDATE answers SET {change}")
    with closing(Ledger(used, TOTAL)) as ledger:
        with pytest.raises(DataError, match="fresh"):
            recalled(ledger)
        ledger.store(b"key", charge(ledger), b"new")
        assert recalled(ledger) == b"new"


def test_a_missing_entry_is_noticed_in_the_history_and_refunds_nothing(used):
    run_sql(used, "DELETE FROM entries WHERE id = 2")
    with closing(Ledger(used, TOTAL)) as ledger:
        assert ledger.balance().spent == Fraction("0.3")
        with pytest.raises(DataError, match="entries are missing"):
            ledger.history()


@pytest.mark.parametrize(
    ("name", "words"),
    [("missing/a", "does not exist"), (".", "not a file"), ("x" * 300, "cannot be written")],
    ids=["missing directory", "directory", "long name"],
)
def test_an_unusable_path_is_explained(tmp_path, name, words):
    with pytest.raises(DataError, match=words):
        Ledger(tmp_path / name, TOTAL)


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_directory_is_explained(tmp_path):
    (directory := tmp_path / "read-only").mkdir(mode=0o500)
    with pytest.raises(DataError, match="cannot be written"):
        Ledger(directory / "a", TOTAL)


def test_a_full_disk_is_explained_and_charges_nothing(ledger):
    ledger._db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(DataError, match="full"):
        ledger.charge(TENTH, sql="x" * 100_000, analyst=None)
    assert ledger.balance().spent == 0


def test_a_lock_held_too_long_is_explained(used, monkeypatch):
    monkeypatch.setattr(file, "LOCK_WAIT_SECONDS", 0.01)
    with closing(Ledger(used, TOTAL)) as ledger, closing(sqlite3.connect(used)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        with pytest.raises(DataError, match="stayed locked"):
            charge(ledger)
        holder.rollback()
        assert charge(ledger) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")
def test_other_users_cannot_read_a_new_ledger_or_its_log(tmp_path):
    with closing(Ledger(tmp_path / "new", Cost(Fraction(1)))) as ledger:
        ledger.charge(Cost(Fraction(1)), sql="SELECT 1", analyst=None)
        assert [(tmp_path / name).stat().st_mode & 0o007 for name in ("new", "new-wal")] == [0, 0]
