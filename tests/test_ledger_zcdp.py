import re
from contextlib import closing, suppress
from fractions import Fraction

import pytest
from test_ledger import TENTH, TOTAL, charge, cost

from dpsql import BudgetExhausted, DataError
from dpsql.ledger import Ledger
from dpsql.privacy.cost import Cost
from dpsql.privacy.zcdp import epsilon_for, rho_for

HALF = TOTAL.delta / 2


def asked(epsilon, delta=0):
    return Cost(delta=Fraction(delta), rho=Fraction(epsilon) ** 2 / 2)


def drain(ledger, amount, analyst=None):
    with suppress(BudgetExhausted):
        while True:
            ledger.charge(amount, sql="", analyst=analyst)
    return len(ledger.history(analyst=analyst))


@pytest.fixture
def ledger(tmp_path):
    with closing(Ledger(tmp_path / "ledger", TOTAL, "zcdp")) as ledger:
        yield ledger


def test_zcdp_answers_over_twice_as_many_small_queries(ledger):
    with closing(Ledger(":memory:", TOTAL)) as basic:
        assert (drain(basic, cost("0.02")), drain(ledger, asked("0.02"))) == (50, 114)
    balance = ledger.balance()
    assert (balance.accounting, balance.rho_spent) == ("zcdp", 114 * asked("0.02").rho)
    assert balance.spent == epsilon_for(balance.rho_spent, HALF) == 1 - balance.remaining
    assert (balance.rho_total, balance.delta_total) == (rho_for(Fraction(1), HALF), HALF)
    assert ledger.history(1)[0].cost.nominal_epsilon == 0.02


@pytest.mark.parametrize("epsilon", ["1e-3", "1", "1e15"])
def test_the_suggested_epsilon_fits_and_the_last_rho_spends_the_total(epsilon):
    with closing(Ledger(":memory:", total := cost(epsilon, "1e-6"), "zcdp")) as ledger:
        with pytest.raises(BudgetExhausted, match=r"costs ε = 1e\+09,") as caught:
            charge(ledger, asked("1e9"))
        charge(ledger, asked(re.search(r"epsilon (\S+) or less", caught.value.hint)[1]))
        rest = ledger.balance().rho_remaining
        assert rest < ledger.balance().rho_total / 10**4
        charge(ledger, Cost(rho=rest))
        assert ledger.balance().remaining == 0
        assert 1 - 1e-12 < ledger.balance().spent / total.epsilon <= 1


def test_a_quota_is_converted_like_the_total(ledger):
    ledger.add_analyst("ada", quota=Fraction("0.5"))
    assert (
        drain(ledger, asked("0.02"), "ada") == rho_for(Fraction("0.5"), HALF) // asked("0.02").rho
    )
    assert 0.49 < ledger.analysts()[0].spent <= 0.5


@pytest.mark.parametrize(
    ("delta", "for_thresholds"),
    [("2e-6", "1.5e-6"), ("8e-7", "3e-7"), ("6e-7", "1e-7"), ("3e-7", "0")],
)
def test_editing_delta_keeps_the_guarantee(ledger, tmp_path, delta, for_thresholds):
    charge(ledger, asked("0.02", "2e-7"))
    with closing(Ledger(tmp_path / "ledger", cost(1, delta), "zcdp")) as edited:
        drain(edited, asked("0.02", "1e-7"))
        drain(edited, asked("0.02"))
        balance = edited.balance()
    assert balance.delta_total == Fraction(for_thresholds)
    assert 0.99 < epsilon_for(balance.rho_spent, Fraction(delta) - balance.delta_spent) <= 1


def test_a_delta_lowered_to_what_thresholds_spent_leaves_nothing(ledger, tmp_path):
    charge(ledger, asked("0.02", "2e-7"))
    with closing(Ledger(tmp_path / "ledger", cost(1, "2e-7"), "zcdp")) as edited:
        assert (drain(edited, asked("1e-6")), edited.balance().remaining) == (1, 0)


def test_the_accounting_changes_only_while_nothing_is_spent(ledger, tmp_path):
    with closing(Ledger(tmp_path / "ledger", TOTAL)) as basic:
        charge(basic)
        assert basic.balance().delta_total == TOTAL.delta
    with pytest.raises(DataError, match="basic accounting, not zcdp"):
        charge(ledger, asked("0.02"))
    with pytest.raises(DataError, match="basic accounting, not zcdp"):
        Ledger(tmp_path / "ledger", TOTAL, "zcdp")


@pytest.mark.parametrize(("accounting", "amount"), [("zcdp", TENTH), ("basic", asked(1))])
def test_a_cost_in_the_other_accounting_is_rejected(accounting, amount):
    ledger = Ledger(":memory:", TOTAL, accounting)
    with closing(ledger), pytest.raises(ValueError, match=f"not in {accounting}"):
        charge(ledger, amount)
