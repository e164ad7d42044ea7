"""What was released before is not paid for again, and what is different is never taken for it."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from random import Random

import numpy as np
import pytest
from market import TABLES, Asking, market
from support import HUGE, assert_matches_duckdb, build

import dpsql
from dpsql.ledger import answers


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    return market(tmp_path_factory.mktemp("market"))


@pytest.fixture
def session(database):
    with database.connect() as session:
        yield session


def by_name(result: dpsql.Result) -> list[str]:
    return sorted(repr(sorted(zip(result.columns, row, strict=True))) for row in result.rows)


N = "SELECT count(*) AS n FROM"
ORDERS = "orders o JOIN customer c ON o.customer_id = c.id"
SPELLINGS = {
    "aliases": [
        "SELECT segment AS s, avg(age) AS a FROM customer GROUP BY segment",
        "select C.SEGMENT s, mean(c.age) a from customer c group by s /* again */",
        "WITH c(s, x) AS (SELECT segment, age FROM customer) SELECT s, avg(x) a FROM c GROUP BY 1",
    ],
    "order of keys that are chosen, and of joins under a chosen cap": [
        "SELECT page, town, count(*) n FROM visits JOIN customer ON customer_id = id GROUP BY 1, 2",
        "SELECT town, page, count(*) n FROM customer JOIN visits ON id = customer_id GROUP BY 1, 2",
    ],
    "FILTER": [
        "SELECT count(*) FILTER (age > 30 AND member) AS n FROM customer",
        "SELECT count_if(member AND 30 < age) AS n FROM customer",
    ],
    "order of keys and aggregates": [
        "SELECT tier, member, sum(age) s, avg(score) a, median(age) m FROM customer GROUP BY 1, 2",
        "SELECT median(age) m, avg(score) a, sum(age) s, member, tier FROM customer GROUP BY ALL",
    ],
    "order of undeclared keys": [
        "SELECT town, member, count(*) n FROM customer GROUP BY 1, 2",
        "SELECT member, town, count(*) n FROM customer GROUP BY 1, 2",
    ],
    "order of public keys": [
        "SELECT metal, family, count(*) n FROM customer JOIN tiers USING (tier) GROUP BY 1, 2",
        "SELECT family, metal, count(*) n FROM tiers JOIN customer USING (tier) GROUP BY 1, 2",
    ],
    "conjuncts": [
        f"{N} customer WHERE age > 30 AND (member OR tier = 1)",
        f"{N} customer WHERE (1 = tier OR member) AND 30 < age AND age > 30",
        f"{N} (FROM customer WHERE tier = 1 OR member) WHERE age > 30.0",
    ],
    "lists": [
        "SELECT town, count(*) n FROM customer WHERE town IN ('Ely', 'Rye') GROUP BY 1",
        "SELECT town, count(*) n FROM customer WHERE town IN ('Rye', 'Ely', 'Rye') GROUP BY 1",
    ],
    "between": [
        "SELECT avg(age) a FROM customer WHERE age BETWEEN 20 AND 30",
        "SELECT avg(age) a FROM customer WHERE 30 >= age AND age >= 10 + 10",
    ],
    "constants": [
        f"{N} orders WHERE total > 5.5 AND status = 'paid'",
        f"{N} orders WHERE total > 5.5000 AND status IN ('pa' || 'id')",
    ],
    "floats": [f"{N} customer WHERE score > {two}" for two in ("2", "2.0", "2e0", "2.00")],
    "joins": [
        f"{N} {ORDERS} WHERE age > 30 AND total < 50",
        f"{N} {ORDERS} AND total < 50 AND age > 30",
        f"{N} orders, customer WHERE customer.id = customer_id AND total < 50 AND age > 30",
        f"{N} customer c JOIN orders ON c.id = customer_id WHERE total < 50 AND age > 30",
    ],
    "three tables": [
        f"{N} {ORDERS} JOIN tiers USING (tier) WHERE family = 'base'",
        f"{N} tiers t, customer c, orders WHERE c.id = customer_id AND t.tier = c.tier "
        "AND family = 'base'",
    ],
    "a chosen cap": [f"{N} visits WHERE page <> 'open'", f"{N} visits v WHERE 'open' != v.page"],
}


@pytest.mark.parametrize("spellings", SPELLINGS.values(), ids=SPELLINGS)
def test_another_spelling_is_replayed(session, spellings):
    first, *others = (session.query(sql) for sql in spellings)
    for other in others:
        assert (other.replayed, by_name(other)) == (True, by_name(first))
    assert session.budget().spent == 1


def test_parameters_replay_their_literals_and_no_others(session):
    first = session.query(f"{N} customer WHERE age > 30 AND segment = 'trade'")
    sql = f"{N} customer WHERE age > ? AND segment = ?"
    assert session.query(sql, [30, "trade"]).rows == first.rows
    assert session.budget().spent == 1
    assert not session.query(sql, [31, "trade"]).replayed


SOURCES = {
    "customer": (
        "segment; tier; member; town; age // 20; age > 40",
        "age; score; age + 1000; tier",
        """segment = 'trade'; segment = ''; segment IN ('trade', NULL); segment <> 'trade';
        segment IN ('trade', 'online'); segment = 'secret'; tier = 1; tier IN (1, 2); tier = 1.5;
        tier >= 1; 1 > tier; member; NOT member; member IS NULL; age > 40; NOT age > 40; age >= 40;
        town = 'Ely'; tier = 1 OR member""",
    ),
    "orders": ("status; channel", "total; -total", "status = 'paid'; channel = 'web'; total > 50"),
    "customer c {} JOIN orders o ON c.id = customer_id {}": (
        "tier; status; member",
        "total; age",
        "tier = 1; status = 'paid'; NOT member",
    ),
    "customer {} JOIN tiers ON customer.tier = tiers.tier {}": (
        "metal; family; member",
        "age",
        "family = 'base'; metal = 'tin'; member",
    ),
}
AGGREGATES = "count(*); count(*); count({}); sum({}); avg({}); var_pop({}); count(DISTINCT {})"


def related(random: Random, source: str, size: int) -> list[str]:
    """Return a wide query, and then others on the same few keys, arguments and conditions."""
    keys, numbers, conditions = ([e.strip() for e in each.split(";")] for each in SOURCES[source])
    keys, numbers = random.sample(keys, 2), numbers[:1] + random.sample(numbers, 1)
    conditions = [c for c in conditions if any(key in c for key in keys)] + conditions[-1:]

    def query(kept: list[str], aggregates: list[str], filters: int) -> str:
        on = random.choice(["", "", f"AND {random.choice(conditions)}"])
        rows = source.format(random.choice(["", "LEFT"]), on)
        where = " AND ".join(f"({random.choice(conditions)})" for _ in range(filters)) or "true"
        return f"SELECT {', '.join([*kept, *aggregates])} FROM {rows} WHERE {where} GROUP BY ALL"

    found = [query(keys, ["count(*)", *(f"var_pop({n})" for n in numbers)], 0)]
    for _ in range(size):
        chosen = random.sample(AGGREGATES.split(";"), random.randint(1, 2))
        aggregates = [each.format(random.choice(numbers)) for each in chosen]
        kept = random.sample(keys, random.randint(0, 2))
        found.append(query(kept, aggregates, random.choice([0, 1, 1, 2])))
    return found


def shown(result: dpsql.Result) -> dict[str, list[float]]:
    noisy = {i for i, name in enumerate(result.columns) if name.startswith(("co", "su", "av", "v"))}
    return {
        repr([v for i, v in enumerate(row) if i not in noisy]): [
            np.nan if row[i] is None else float(row[i]) for i in sorted(noisy)
        ]
        for row in result.rows
    }


def assert_as_if_new(database, sequence: list[str]) -> int:
    """Hold each reused answer against a new one, with next to no noise; return how many were."""
    reused = 0
    with database.connect() as session, database.connect() as other:
        for i, sql in enumerate(sequence):
            # A falling ε, since only answers that were no worse are reused.
            result = session.query(sql, epsilon=max(HUGE // 10**i, 10**7))
            if result.origins:
                reused += 1
                found, new = shown(result), shown(other.query(sql, epsilon=HUGE, fresh=True))
                for key in found.keys() | new.keys():
                    # One person's group passes a threshold, or not, by the noise alone.
                    assert key in found or "withheld" in " ".join(result.notes), sql
                    assert key in new or "withheld" in " ".join(result.notes), sql
                    if key in found and key in new:
                        expected = pytest.approx(new[key], rel=1e-3, abs=0.05, nan_ok=True)
                        assert found[key] == expected, f"{key} in {sql}, after {sequence[:i]}"
    return reused


@pytest.mark.parametrize("source", SOURCES)
def test_reused_answers_in_a_generated_sequence_equal_new_ones(database, source):
    random = Random(source)
    assert sum(assert_as_if_new(database, related(random, source, 12)) for _ in range(2)) >= 1


def test_a_generated_sequence_in_one_ledger_matches_duckdb(database, session):
    # The first at a larger ε, so that the rest may be read from it.
    random, asking = Random(0), Asking(session, [HUGE, *[HUGE // 64] * 99])
    conditions = [each.strip() for each in SOURCES["customer"][2].split(";")]
    queries = ["SELECT tier, member, age > 40, count(*), avg(age) FROM customer GROUP BY ALL"]
    for _ in range(20):
        where = random.choice([" AND ", " AND ", " OR "]).join(random.sample(conditions, 2))
        keys = random.choice(["", "tier, ", "member, "])
        aggregate = random.choice(["count(*)", "avg(age)", "count(*), sum(age)", "count(tier)"])
        for condition in (where, random.choice(conditions)):
            queries.append(f"SELECT {keys}{aggregate} FROM customer WHERE {condition} GROUP BY ALL")
    results = [assert_matches_duckdb(asking, database, sql) for sql in queries]
    assert 5 < sum(result.replayed for result in results) < 30


@pytest.mark.parametrize(
    "sequence",
    [
        [f"SELECT {keys}, count(*) FROM orders GROUP BY ALL" for keys in ("status, channel", key)]
        for key in ("status", "channel")
    ]
    + [
        ["SELECT segment, count(*) FROM customer GROUP BY 1", f"{N} customer WHERE {condition}"]
        for condition in ("segment IN ('trade', NULL)", "segment = NULL", "segment = 'secret'")
    ],
)
def test_a_histogram_is_not_read_for_rows_that_it_does_not_tell_apart(database, sequence):
    assert_as_if_new(database, [sql.replace(" AS n", "") for sql in sequence])


def test_a_slice_is_not_clipped_by_rows_outside_it(tmp_path):
    database = market(tmp_path)
    database.declare(TABLES.replace("max_rows: 3", "max_rows: 2"))
    histogram = f"SELECT status, tier, count(*) FROM {ORDERS} GROUP BY 1, 2"
    count = f"SELECT count(*) FROM {ORDERS} WHERE "
    assert assert_as_if_new(database, [histogram, count + "status = 'paid'"]) == 0
    assert assert_as_if_new(database, [histogram, count + "tier = 1"]) == 1


def test_quantiles_are_not_read_from_coarser_bins(tmp_path):
    database = build(
        tmp_path,
        "CREATE TABLE t AS SELECT 0 AS k, 1233 AS x FROM range(500)",
        """t: {privacy_unit: row, columns: {k: {type: integer, lower: 0, upper: 549},
            x: {type: integer, lower: 0, upper: 7000}}}""",
    )
    with database.connect() as session:
        session.query("SELECT k, median(x) FROM t GROUP BY 1", epsilon=50)
        assert session.query("SELECT median(x) FROM t WHERE k = 0").rows == [(1233,)]


WIDE = "SELECT {0}, count(*) n, avg(age) a, sum(score) s FROM customer GROUP BY {0}"


@pytest.mark.parametrize("key", ["segment", "town"])
def test_some_of_the_same_statistics_are_free_at_no_larger_epsilon(session, key):
    wide = session.query(WIDE.format(key), epsilon=2)
    narrow = f"SELECT {key}, avg(age) FROM customer GROUP BY 1"
    for epsilon in (2, 0.5):
        found = session.query(narrow, epsilon=epsilon)
        assert (found.replayed, found.epsilon, found.delta) == (True, 0, 0)
        assert found.rows == [(row[0], row[2]) for row in wide.rows]
        assert found.intervals == [(row[0], row[2]) for row in wide.intervals]
    assert not session.query(narrow, epsilon=2.1).replayed


def test_groups_withheld_for_a_smaller_delta_are_not_taken_for_the_answer(session):
    sql = "SELECT town, count(*) FROM customer GROUP BY 1"
    assert session.query(sql, delta=1e-100).rows == []
    assert len(session.query(sql).rows) == 4


def test_the_most_accurate_earlier_answer_is_the_one_reused(session):
    sql = "SELECT avg(age) FROM customer"
    best = session.query(sql, epsilon=10)
    session.query(sql, epsilon=1, fresh=True)
    assert session.query(sql, epsilon=0.5).rows == best.rows


HISTOGRAM = "SELECT tier, member, count(*) FROM customer GROUP BY 1, 2"


def width(result: dpsql.Result) -> float:
    return max(high - low for *_, (low, high) in result.intervals)


@pytest.mark.parametrize(
    ("sql", "added"),
    [
        ("SELECT count(*) FROM customer WHERE tier = 2 AND member", 1),
        ("SELECT tier, count(*) FROM customer WHERE NOT member GROUP BY 1", 1),
        ("SELECT member, count(*) FROM customer WHERE tier IN (1, 2) GROUP BY 1", 2),
        ("SELECT tier, count(*) FROM customer GROUP BY 1", 3),
        ("SELECT count(*) FROM customer", 15),
    ],
)
def test_a_slice_or_roll_up_is_free_only_while_it_is_no_worse(session, sql, added):
    session.query(HISTOGRAM, epsilon=0.5)
    even = 0.5 / added**0.5
    reused = session.query(sql, epsilon=0.98 * even)
    assert reused.replayed
    assert not session.query(sql, epsilon=1.1 * even).replayed
    assert width(reused) <= width(session.query(sql, epsilon=0.98 * even, fresh=True)) + 1


@pytest.mark.parametrize("accounting", ["basic", "zcdp"])
def test_intervals_of_slices_and_roll_ups_cover(tmp_path, accounting):
    database = build(
        tmp_path,
        "CREATE TABLE t AS SELECT trial, i % 4 AS k, i % 11 AS x "
        "FROM range(2000) a(trial), range(100) b(i)",
        """t: {privacy_unit: row, columns: {trial: {type: integer, lower: 0, upper: 1999},
            k: {type: integer, lower: 0, upper: 3}, x: {type: integer, lower: 0, upper: 10}}}""",
        f"{{epsilon: 100, delta: 0.001, accounting: {accounting}}}",
    )
    with database.connect() as session:
        session.query("SELECT trial, k, avg(x) FROM t GROUP BY 1, 2", epsilon=1)
        for where in ("true", "k IN (1, 2)"):
            sql = (
                f"SELECT trial, count(*), sum(x), avg(x) FROM t WHERE {where} GROUP BY 1 ORDER BY 1"
            )
            found = session.query(sql, epsilon=0.1)
            truth = np.array(database.exact(sql).rows, dtype=float)[:, 1:]
            ends = np.array([row[1:] for row in found.intervals], dtype=float)
            covered = ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean(axis=0)
            assert found.replayed
            assert 0.93 < covered.min() < 0.99


def test_what_has_been_paid_for_is_measured_anew(session):
    """Choosing the cap pays for the whole query, so an older and noisier count is no saving."""
    sql = "SELECT count(*){} FROM visits"
    session.query(sql.format(", count(page), count(customer_id)"), epsilon=20)
    found = session.query(sql.format(""), epsilon=19)
    assert (found.epsilon, found.origins) == (19, [])


def test_only_the_new_part_of_a_query_is_charged(session):
    session.query(f"{N} customer", epsilon=0.5)
    both = session.query(f"SELECT ({N} orders), ({N} customer)", epsilon=1)
    assert (both.epsilon, both.replayed, len(both.origins)) == (0.5, False, 1)
    assert session.budget().spent == 1


def test_an_answer_says_which_charge_it_was_read_from_and_when(session):
    session.query(f"{N} orders")
    assert session.query(HISTOGRAM).origins == []
    for sql in (HISTOGRAM, HISTOGRAM, *[f"{N} customer WHERE tier = 1 AND member"] * 2):
        found, entry = session.query(sql), session.history()[-1]
        ((number, time),) = found.origins
        assert number == entry.id == 2
        assert entry.time.replace(microsecond=0) <= time
        assert found.notes[-1] == f"Read from the answer of {time:%F %T} UTC (charge 2)."


def test_another_session_reuses_answers_after_the_budget_is_gone(tmp_path):
    database = market(tmp_path, "{epsilon: 1, query_epsilon: 1}")
    with database.connect(ledger=None) as session:
        first = session.query(HISTOGRAM)
    with database.connect(ledger=None) as session:
        assert session.query(HISTOGRAM).rows == first.rows
        assert session.query(f"{N} customer", epsilon=0.1).replayed
        with pytest.raises(dpsql.BudgetExhausted):
            session.query(f"{N} customer")


def test_changed_data_is_measured_again(tmp_path):
    database = market(tmp_path)
    with database.connect(ledger=None) as session:
        session.query(HISTOGRAM, epsilon=HUGE)
    database.write("DELETE FROM customer WHERE id >= 100")
    with database.connect(ledger=None) as session:
        assert session.query(f"{N} customer", epsilon=1000).rows == [(100,)]


def test_a_fresh_answer_in_one_session_replaces_the_old_in_another(database, tmp_path):
    with database.connect(tmp_path / "l") as one, database.connect(tmp_path / "l") as other:
        old = one.query(HISTOGRAM)
        assert one.query(HISTOGRAM).rows == old.rows
        new = other.query(HISTOGRAM, fresh=True)
        assert one.query(HISTOGRAM).rows == new.rows != old.rows


def test_an_evicted_answer_is_paid_for_again_and_its_charge_stays(session, monkeypatch):
    monkeypatch.setattr(answers, "MAX_BYTES", 2000)
    part = f"{N} customer WHERE tier = 1 AND member"
    session.query(HISTOGRAM)
    assert session.query(part).replayed
    for total in range(8):
        session.query(f"{N} orders WHERE total > {total}")
    assert session.budget().spent == 9
    assert [session.query(sql).epsilon for sql in (part, HISTOGRAM)] == [1, 1]


# Several measurements, of which the later depend on the earlier.
STAGED = """SELECT page, count(*) FROM visits GROUP BY 1
    UNION ALL SELECT channel, count(*) FROM orders GROUP BY 1 ORDER BY ALL"""


def ask_together(database, ledger, barrier) -> dpsql.Result:
    with database.connect(ledger) as session:
        barrier.wait(60)
        return session.query(STAGED)


def assert_charged_once(database, ledger, results: list[dpsql.Result]) -> None:
    assert sum(result.epsilon for result in results) == 1
    assert all(result.rows == results[0].rows for result in results)
    with database.connect(ledger) as session:
        assert session.budget().spent == 1


def test_identical_queries_from_threads_are_charged_once(database, tmp_path):
    barrier = threading.Barrier(6)

    def ask(_: int) -> dpsql.Result:
        barrier.wait(60)
        return session.query(STAGED)

    with database.connect(tmp_path / "l") as session, ThreadPoolExecutor(6) as pool:
        assert_charged_once(database, tmp_path / "l", list(pool.map(ask, range(6))))


def test_a_query_that_arrives_halfway_through_its_twin_waits_for_it(database, tmp_path):
    with (
        database.connect(tmp_path / "l") as first,
        database.connect(tmp_path / "l") as late,
        ThreadPoolExecutor(1) as pool,
    ):
        store, turn, waiting, asked = first.ledger.store, late.ledger.turn, threading.Event(), []

        def store_and_let_in(*args, **options) -> None:
            store(*args, **options)
            if not asked:
                asked.append(pool.submit(late.query, STAGED))
                assert waiting.wait(60)

        first.ledger.store = store_and_let_in
        late.ledger.turn = lambda *args: waiting.set() or turn(*args)
        assert_charged_once(database, tmp_path / "l", [first.query(STAGED), asked[0].result()])


def test_identical_queries_from_processes_are_charged_once(database, tmp_path):
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(2, context) as pool:
        asked = database, tmp_path / "l", manager.Barrier(2)
        futures = [pool.submit(ask_together, *asked) for _ in range(2)]
        assert_charged_once(database, tmp_path / "l", [each.result() for each in futures])


def test_the_released_part_of_a_select_is_not_paid_for_again(session):
    session.query("SELECT median(age) FROM customer", epsilon=0.5)
    assert session.query("SELECT median(age), count(*) FROM customer", epsilon=1).epsilon == 0.5
    assert session.query("SELECT count(*) FROM customer", epsilon=1).replayed


def test_a_reused_answer_tells_the_threshold_that_it_passed(session):
    sql = "SELECT town, count(*) FROM customer GROUP BY 1"
    first, again = session.query(sql, epsilon=1), session.query(sql, epsilon=0.01)
    assert again.replayed
    assert again.notes[0] == first.notes[0]


def test_a_remembered_slice_gives_way_to_an_answer_of_its_own(session):
    session.query("SELECT tier, count(*) FROM customer GROUP BY 1", epsilon=0.01)
    sql = "SELECT count(*) FROM customer WHERE tier = {}"
    assert session.query(sql.format(1), epsilon=0.01).origins[0][0] == 1
    session.query(sql.format("1.0"), epsilon=0.01, fresh=True)
    assert session.query(sql.format(1), epsilon=0.01).origins[0][0] == 2
