"""Threads and processes that race for a cell, a quota or a turn."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext, suppress
from fractions import Fraction

import pytest
from test_ledger import PATIENCE, PROCESSES, TENTH, TOTAL, charge, race

from dpsql import BudgetExhausted
from dpsql.errors import QueryCancelled
from dpsql.ledger import Ledger


class InOneCell(Ledger):
    analyst = None

    def __init__(self, path, total):
        super().__init__(path, total, partition=[("t.x", [1, 2])], data_version="1")
        self.add_analyst("ada", quota=Fraction("0.7"), replace=True)

    def charge(self, cost, *, sql, analyst):
        with suppress(BudgetExhausted):
            super().charge(cost, sql=sql, analyst=self.analyst, cells=[0])
        return super().charge(cost, sql=sql, analyst=self.analyst, cells=[1])


class UnderAQuota(InOneCell):
    analyst = "ada"


class QuotaCheckedFirst(InOneCell):
    """The faulty twin: it checks the quota in one transaction and charges in another."""

    def charge(self, cost, *, sql, analyst):
        if self.partitions()[1].balance.spent + cost.epsilon > Fraction("0.7"):
            raise BudgetExhausted("spent")
        return super().charge(cost, sql=sql, analyst=analyst)


@pytest.mark.parametrize(("kind", "fitting"), [(InOneCell, 10), (UnderAQuota, 7)])
def test_racing_processes_never_overspend_a_cell_or_a_quota(tmp_path, kind, fitting):
    assert set(race(kind, tmp_path, rounds=6, racers=3)) == {fitting}


def test_the_race_catches_a_quota_that_is_checked_separately(tmp_path):
    assert max(race(QuotaCheckedFirst, tmp_path, rounds=12, racers=3)) > 7


def never():
    return False


def is_free(ledger, key):
    with suppress(QueryCancelled), ledger.turn(key, lambda: True):
        return True
    return False


class NoTurns(Ledger):
    def turn(self, key, cancelled):
        return nullcontext()


@pytest.mark.parametrize(("kind", "charges"), [(Ledger, 1), (NoTurns, 4)])
def test_identical_queries_in_several_sessions_are_charged_once(tmp_path, kind, charges):
    def ask(_):
        def waiting():
            arrive()
            return False

        def arrive():
            arrived.add(threading.get_ident())
            if len(arrived) == 4:
                everyone.set()

        with closing(kind(tmp_path / "ledger", TOTAL)) as ledger, ledger.turn(b"key", waiting):
            if ledger.recall(b"key") is None:
                arrive()
                assert everyone.wait(PATIENCE)
                ledger.store(b"key", charge(ledger), b"answer")
            return ledger.balance().spent

    arrived, everyone = set(), threading.Event()
    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(ask, range(4))) == charges * TENTH.epsilon


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_turn_holds_only_its_key_and_ends_with_an_error(tmp_path, in_memory):
    with closing(Ledger(":memory:" if in_memory else tmp_path / "ledger", TOTAL)) as ledger:
        with suppress(KeyError), ledger.turn(b"key", never):
            assert [is_free(ledger, key) for key in (b"key", b"other", b"key")] == [0, 1, 0]
            raise KeyError
        assert is_free(ledger, b"key")


def hold(path, pipe):
    """Hold a turn and SQLite's write lock, while other turns and sessions come and go."""
    ledger = Ledger(path, TOTAL)
    with ledger.turn(b"key", never):
        ledger._db.execute("BEGIN IMMEDIATE")
        with closing(Ledger(path, TOTAL)) as other:
            pipe.send(is_free(other, b"other"))
        pipe.recv()


def test_a_turn_excludes_other_processes_until_its_holder_dies(tmp_path):
    def kill():
        process.kill()
        return False

    ours, theirs = PROCESSES.Pipe()
    path = tmp_path / "ledger"
    process = PROCESSES.Process(target=hold, args=(path, theirs), daemon=True)
    with ours, closing(Ledger(path, TOTAL)) as ledger:
        with theirs:
            process.start()
        assert ours.recv()
        assert (is_free(ledger, b"key"), is_free(ledger, b"other")) == (False, True)
        db = sqlite3.connect(path, timeout=0)
        with closing(db), pytest.raises(sqlite3.OperationalError, match="locked"):
            db.execute("BEGIN IMMEDIATE")
        with ledger.turn(b"key", kill):
            process.join()
            assert charge(ledger) == 1
