import hashlib
import hmac
from base64 import b64decode
from contextlib import closing
from fractions import Fraction

import pytest
from test_ledger import TOTAL, cost, run_sql

from dpsql import BudgetExhausted, DataError, QueryRefused
from dpsql.ledger import Analyst, Ledger, scram

QUOTA = Fraction("0.3")


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(tmp_path / "ledger", TOTAL, partition=[("t.x", [1])], data_version="1")
    with closing(ledger):
        ledger.add_analyst("ada", quota=QUOTA, password="correct horse")
        yield ledger


def spend(ledger, analyst, epsilon, cells=None):
    return ledger.charge(cost(epsilon), sql="", analyst=analyst, cells=cells)


def test_a_quota_composes_in_parallel(ledger):
    spend(ledger, "ada", "0.3", [0])
    spend(ledger, "ada", "0.2", [1])
    with pytest.raises(BudgetExhausted, match=r"quota of ada has ε = 0.1 left.\n.*raise the quota"):
        spend(ledger, "ada", "0.2", [1])
    balance = ledger.balance("ada")
    assert (balance.total, balance.spent, balance.remaining) == (QUOTA, QUOTA, 0)
    assert ledger.balance().spent == QUOTA


def test_a_quota_lies_under_the_total(ledger):
    spend(ledger, None, "0.9")
    with pytest.raises(BudgetExhausted, match=r"the budget has ε = 0.1 left"):
        spend(ledger, "ada", "0.2")
    assert (ledger.balance("ada").spent, ledger.balance("ada").remaining) == (0, Fraction("0.1"))


def test_removing_and_adding_again_resets_nothing(ledger):
    spend(ledger, "ada", "0.2")
    ledger.remove_analyst("ada")
    assert ledger.analysts() == [Analyst("ada", QUOTA, Fraction("0.2"), False, False)]
    assert (ledger.balance("ada").remaining, ledger.verifier("ada")) == (0, None)
    with pytest.raises(QueryRefused, match="was removed"):
        spend(ledger, "ada", "0.1")
    with pytest.raises(DataError, match="no analyst"):
        ledger.remove_analyst("ada")
    ledger.add_analyst("ada", quota=QUOTA)
    assert ledger.balance("ada").remaining == Fraction("0.1")


def test_an_active_name_is_replaced_only_on_request(ledger):
    spend(ledger, "ada", "0.3")
    with pytest.raises(DataError, match="already"):
        ledger.add_analyst("ada")
    ledger.add_analyst("ada", replace=True)
    assert ledger.analysts() == [Analyst("ada", None, QUOTA, True, False)]
    assert spend(ledger, "ada", "0.7") == 2


@pytest.mark.parametrize("name", ["Ada", "", "\udcff", "ada\0"])
def test_an_unknown_name_cannot_spend_or_log_in(ledger, name):
    spend(ledger, None, "0.1")
    with pytest.raises(QueryRefused, match="dpsql analyst add"):
        spend(ledger, name, "0.1")
    assert (ledger.verifier(name), ledger.history(analyst=name)) == (None, [])


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        *[(name, {}, "63 bytes") for name in ("", " bo", "b\no", "é" * 32, "\udcff")],
        *[("bo", {"quota": Fraction(quota)}, "quota") for quota in ("-1", "2e15", "1e-5000")],
        *[("bo", {"password": password}, "password") for password in ("", "a\0")],
    ],
)
def test_an_unfit_analyst_is_refused(ledger, name, options, words):
    with pytest.raises(DataError, match=words):
        ledger.add_analyst(name, **options)
    assert len(ledger.analysts()) == 1


def test_an_analysts_history_holds_their_newest_entries(ledger):
    for analyst in ("ada", None, "ada", "ada", None):
        spend(ledger, analyst, "0.1")
    assert [entry.id for entry in ledger.history(analyst="ada")] == [1, 3, 4]
    assert [entry.id for entry in ledger.history(2, "ada")] == [3, 4]


@pytest.mark.parametrize(
    "script", ["UPDATE analysts SET quota = NULL", "DELETE FROM totals WHERE analyst = 'ada'"]
)
def test_damage_does_not_lift_a_quota(ledger, tmp_path, script):
    run_sql(tmp_path / "ledger", script)
    with pytest.raises(DataError, match="damaged"):
        spend(ledger, "ada", "0.1")


def test_only_a_verifier_of_the_password_is_kept(ledger, tmp_path):
    ledger.add_analyst("bo", password="correct horse")
    kept = ledger.verifier("ada")
    assert kept == scram.verifier("correct horse", kept.salt) != ledger.verifier("bo")
    ledger.close()
    assert b"horse" not in (tmp_path / "ledger").read_bytes()


def test_a_verifier_completes_the_exchange_in_rfc_7677():
    salt, client = "W22ZaJ0SNY7soEsUEjb6gQ==", "rOprNGfwEbeRWgbNEkqO"
    nonce = f"{client}%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
    message = f"n=user,r={client},r={nonce},s={salt},i=4096,c=biws,r={nonce}".encode()
    kept = scram.verifier("pencil", b64decode(salt))
    proof = b64decode("dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=")
    signature = hmac.digest(kept.stored_key, message, "sha256")
    client_key = bytes(a ^ b for a, b in zip(proof, signature, strict=True))
    assert hashlib.sha256(client_key).digest() == kept.stored_key
    answer = b64decode("6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=")
    assert hmac.digest(kept.server_key, message, "sha256") == answer


@pytest.mark.parametrize(
    ("password", "prepared"),
    [
        ("I\xadX", "IX"),
        ("\xaa\xa0\u2168", "a IX"),
        ("\u0627\xad\u0628", "\u0627\u0628"),
        *[(kept, kept) for kept in ("\xad", "\xaa\x07", "\u0627\xad1", "\xaa\U0001f600")],
    ],
    ids=ascii,
)
def test_saslprep_normalises_a_password_or_leaves_a_prohibited_one(password, prepared):
    assert scram.saslprep(password) == prepared
