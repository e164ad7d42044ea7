"""Parallel composition, held against a model that follows each person."""

import itertools
import random
from collections import defaultdict
from contextlib import ExitStack, closing, suppress
from fractions import Fraction

import pytest
from test_ledger import TENTH, TOTAL, cost

from dpsql import BudgetExhausted
from dpsql.ledger import Ledger, books
from dpsql.ledger.partition import Partition
from dpsql.ledger.spending import Spending
from dpsql.privacy.cost import Cost

KIND, PAID = ("t.kind", ("a", "b")), ("t.paid", (False, True))


@pytest.fixture
def connect(tmp_path):
    with ExitStack() as stack:

        def connect(*partition, version="1"):
            ledger = Ledger(tmp_path / "ledger", TOTAL, partition=partition, data_version=version)
            return stack.enter_context(closing(ledger))

        yield connect


def spend(ledger, cells, amount=TENTH):
    return ledger.charge(amount, sql="", analyst=None, cells=cells)


def tenths(ledger):
    return [cell.balance.spent * 10 for cell in ledger.partitions()]


def test_disjoint_cells_share_a_budget_and_overlapping_ones_add(connect):
    ledger = connect(KIND)
    spend(ledger, [0, 0])
    spend(ledger, [1], cost("0.05", "1e-7"))
    assert (ledger.balance().spent, ledger.balance().delta_spent) == (
        TENTH.epsilon,
        TOTAL.delta / 10,
    )
    spend(ledger, [0, 2])
    assert tenths(ledger) == [2, 0.5, 1]


def test_no_cells_cost_nothing_even_of_an_exhausted_budget(connect):
    ledger = connect(KIND)
    spend(ledger, None, TOTAL)
    assert spend(ledger, [], cost(5)) == 2
    assert (ledger.balance().spent, tenths(ledger)) == (1, [10, 10, 10])


@pytest.mark.parametrize("cell", [-1, 3])
def test_an_unknown_cell_is_rejected(connect, cell):
    with pytest.raises(ValueError, match="from 0 to 2"):
        spend(connect(KIND), [cell])


def test_a_refusal_says_when_other_partitions_could_pay(connect):
    ledger = connect(KIND)
    spend(ledger, [1], cost("0.95"))
    with pytest.raises(BudgetExhausted, match=r"0.05 left where t.kind = 'b'.\nHint: Other"):
        spend(ledger, None)
    spend(ledger, [0, 2], cost(1))
    with pytest.raises(BudgetExhausted, match=r"0.05 left.\nHint: Ask again"):
        spend(ledger, [1])


@pytest.mark.parametrize(
    ("cells", "described"),
    [
        (None, "all"),
        ([], "none"),
        ([1, 4, 7], "t.paid = true"),
        ([0, 6], "t.kind in ('a', other) and t.paid = false"),
        ([0, 4], "t.kind = 'a' and t.paid = false; t.kind = 'b' and t.paid = true"),
    ],
)
def test_an_entry_names_its_cells(connect, cells, described):
    spend(ledger := connect(KIND, PAID), cells)
    assert ledger.history()[0].cells == described


def test_the_largest_partition_is_kept_and_described_briefly(connect):
    spend(connect(("t.n", range(9999))), range(1, 9000))
    ledger = connect(("t.n", range(9999)))
    assert tenths(ledger) == [0, *[1] * 8999, *[0] * 1000]
    assert ledger.history()[0].cells == "t.n in (1, 2, 3, 4, 5, 6, 7, 8, and 8,991 more)"


@pytest.mark.parametrize("other", [("t.kind", ("b", "a")), ("t.sort", ("a", "b")), PAID])
def test_another_partition_raises_all_cells_once_it_charges(connect, other):
    first, second = connect(KIND), connect(other)
    spend(first, [0])
    with pytest.raises(BudgetExhausted):
        spend(second, [1], TOTAL)
    assert (tenths(second), tenths(first)) == ([1, 1, 1], [1, 0, 0])
    spend(second, [1])
    assert (tenths(second), tenths(first)) == ([1, 2, 1], [2, 2, 2])


@pytest.mark.parametrize("versions", [("1", "2"), ("1", None), (None, None)])
def test_new_data_raises_cells_to_those_that_lacked_a_value(connect, versions):
    ledger = connect(KIND, PAID, version=versions[0])
    for cell, amount in [(0, "0.4"), (5, "0.3"), (7, "0.2"), (8, "0.1")]:
        spend(ledger, [cell], cost(amount))
    spend(ledger := connect(KIND, PAID, version=versions[1]), [])
    assert tenths(ledger) == [4, 2, 1, 3, 3, 3, 1, 2, 1]


def test_a_session_left_on_older_data_raises_all_cells(connect):
    old = connect(KIND)
    spend(connect(KIND, version="2"), [0])
    spend(old, [2])  # which may hold someone who has since gained the value 'a'
    assert old.balance().spent == 2 * TENTH.epsilon


# The model

BOTH = ("x", (0, 1)), ("y", (0, 1))
PARTITIONS = [*[BOTH] * 6, BOTH[::-1], (("x", (1, 0)),), (("x", (0,)), ("y", (0, 1))), ()]
LIMIT, QUOTA = cost(60, "0.05"), Fraction(25)
SEEDS = range(12)


def cell_of(person, partition):
    axes = [(*values, None) for _, values in partition]
    own = tuple(person[name] if person[name] in values else None for name, values in partition)
    return list(itertools.product(*axes)).index(own)


def undercounts(directory, seed):
    """Play sessions on changing data and partitions. Say whether anyone lost more than recorded."""

    def connect(version):
        partition = rng.choice(PARTITIONS)
        ledger = Ledger(
            directory / f"{seed}", LIMIT, partition=partition, data_version=f"{version}"
        )
        return stack.enter_context(closing(ledger)), partition, snapshots[version]

    def gain(person):
        return {k: rng.choice([0, 1, None]) if v is None else v for k, v in person.items()}

    rng, losses, recorded = random.Random(seed), defaultdict(Cost), 0
    snapshots = [[{"x": x, "y": y} for x in (0, 1, None, None) for y in (0, 1, None, None)] * 2]
    with ExitStack() as stack:
        sessions = [connect(0)]
        sessions[0][0].add_analyst("ada", quota=QUOTA)
        for _ in range(50):
            if (event := rng.random()) < 0.1:
                snapshots.append([gain(person) for person in snapshots[-1]])
                sessions.append(connect(len(snapshots) - 1))
            elif event < 0.15:
                sessions.append(connect(rng.randrange(len(snapshots))))
            ledger, partition, people = rng.choice(sessions if event > 0.9 else sessions[-1:])
            homes = [cell_of(person, partition) for person in people]
            cells = rng.sample(homes, rng.randrange(5))
            amount = cost(rng.randint(1, 9), Fraction(rng.randrange(9), 1000))
            analyst = rng.choice([None, "ada"])
            with suppress(BudgetExhausted):
                ledger.charge(amount, sql="", analyst=analyst, cells=cells)
                for person, payer in itertools.product(range(len(people)), {None, analyst}):
                    losses[person, payer] += amount if homes[person] in cells else Cost()
            before, recorded, own = recorded, ledger.balance().spent, ledger.balance("ada").spent
            assert before <= recorded <= LIMIT.epsilon
            assert own <= QUOTA
            spent = [cost(c.balance.spent, c.balance.delta_spent) for c in ledger.partitions()]
            for person, home in enumerate(homes):
                if (
                    not losses[person, None].fits(spent[home])
                    or losses[person, "ada"].epsilon > own
                ):
                    return True
    return False


@pytest.mark.parametrize("seed", SEEDS)
def test_nobody_loses_more_than_their_cell_records(tmp_path, seed):
    assert not undercounts(tmp_path, seed)


def shape(partition):
    return str([len(values) for _, values in partition])


@pytest.mark.parametrize(
    ("owner", "name", "twin"),
    [
        (Spending, "after_gains", lambda spending, partition: spending),
        (Partition, "gains", lambda partition: [(partition.size - 1, range(partition.size))]),
        (books.Books, "_data_is_newer", lambda self, terms: True),
        (books, "_digest", lambda value: value if isinstance(value, str) else shape(value)),
    ],
    ids=["no gains", "gains from the last cell alone", "older data", "reordered attributes"],
)
def test_the_model_catches_a_faulty_twin(tmp_path, monkeypatch, owner, name, twin):
    monkeypatch.setattr(owner, name, twin)
    assert any(undercounts(tmp_path, seed) for seed in range(100))
