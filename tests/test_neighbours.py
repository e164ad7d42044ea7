"""Neighbouring databases differ by the declared sensitivity before noise, and in nothing else."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from random import Random

import crowds
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import BeforeNoise, Database, before_noise, reads_released, recorded
from worlds import KEYS, ONE_ROW_EACH, World, cases, database_of

import dpsql
from dpsql.plan import ownership
from dpsql.plan.measurement import Measurement
from dpsql.privacy.cells import Kind

WORLDS = {"one row each": ONE_ROW_EACH, **crowds.WORLDS}


def observe(session: dpsql.Session, sql: str) -> tuple[object, list[Measurement]]:
    """Return all that must not depend on the data, and the measurements that were run."""
    # At the larger ε, undeclared keys are released and each person may choose several.
    epsilon = Random(sql).choice([1, 60])
    try:
        result, ran = recorded(session, sql, epsilon=epsilon)
    except dpsql.QueryRefused as refusal:
        return (str(refusal), session.budget()), []
    assert sum(each.cost.epsilon for each in ran) <= epsilon
    described = replace(result, rows=[], intervals=[])
    if reads_released(session, sql) or any(each.shape is None for each in ran):
        shown = None  # the groups were chosen from noisy results
    else:
        keys = [i for i, name in enumerate(result.columns) if name.startswith("k")]
        # Whether a NULL group is shown is decided by its noisy count.
        shown = repr([key for row in result.rows if None not in (key := [row[i] for i in keys])])
    from_noise = ("chosen privately", "No group was large", "A NULL key")
    notes = [note for note in result.notes if not any(each in note for each in from_noise)]
    return (replace(described, notes=notes), shown, session.explain(sql), session.budget()), ran


def change(without: BeforeNoise, with_person: BeforeNoise) -> dict:
    return {
        key: np.array(cells, object) - np.array(without.groups.get(key, 0), object)
        for key, cells in with_person.groups.items()
    }


def assert_within_sensitivity(without: BeforeNoise, with_person: BeforeNoise) -> None:
    assert replace(without, groups={}) == replace(with_person, groups={})
    assert without.sensitivity / without.scale <= without.epsilon
    shared = [key for key in with_person.groups if key in without.groups]
    assert shared == list(without.groups), "The person changed the spelling or order of keys"
    new = len(with_person.groups) - len(shared)
    assert new <= (0 if without.public_keys else without.most_new_groups)
    moved = sum(abs(cells).sum() for cells in change(without, with_person).values())
    assert moved <= without.sensitivity, "The person moved the cells too far"


def assert_adds_only_their_own(measurement: Measurement, *cells: BeforeNoise) -> None:
    """A large cap leaves room to move a few others' rows unseen. This leaves only rounding."""
    without, with_person, alone = cells
    mechanism = measurement.mechanism
    for own in () if alone.public_keys else alone.groups.values():
        count = sum(np.array(own, object)[mechanism.counted])
        assert count <= mechanism.most_in_a_group * mechanism.one_row
    if measurement.statistics[0].cells.kind is not Kind.DISTINCT:
        for key, moved in change(without, with_person).items():
            beyond = abs(moved - np.array(alone.groups.get(key, 0), object))
            assert beyond.max() <= 1, "The person changed what others add"


def assert_neighbours(world: World, case, tamper=lambda database: None) -> None:
    others, everyone, queries = case
    alone = [person for person in everyone if not any(person is other for other in others)]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        sessions = []
        for i, people in enumerate([others, everyone, alone]):
            database = database_of(world, people, Path(folder), f"people{i}")
            tamper(database)
            sessions.append(stack.enter_context(database.connect()))
        for sql in queries:
            (public, ran), (other_public, other_ran) = (observe(s, sql) for s in sessions[:2])
            assert public == other_public, f"More than the cells differs for {sql}"
            # One that was planned on noisy results could have been run on either database.
            for measurement in dict.fromkeys([*ran, *other_ran]):
                cells = [before_noise(session, measurement) for session in sessions]
                try:
                    assert_within_sensitivity(*cells[:2])
                    assert_adds_only_their_own(measurement, *cells)
                except AssertionError as error:
                    error.add_note(sql)
                    raise


@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
def test_a_person_changes_only_the_cells_and_only_by_the_sensitivity(world):
    search(world, examples=20 if world is ONE_ROW_EACH else 6)


def test_a_person_in_front_cannot_respell_the_keys_of_others():
    """A random search seldom draws two spellings of one value together with a key on it."""
    rest = "0, 'free', '{}', '2020-01-01', true)"
    person = [("people", f"(37, '-0.0', {rest.format('PARIS')}")]
    other = [("people", f"(37, 0, {rest.format('Paris')}")]
    queries = [f"SELECT {key} AS k0, COUNT(*) FROM people GROUP BY 1" for key in KEYS.split(";")]
    assert_neighbours(ONE_ROW_EACH, ([other], [person, other], queries))


def search(world: World, tamper=lambda database: None, examples: int = 25) -> None:
    @settings(max_examples=examples, phases=[Phase.generate], report_multiple_bugs=False)
    @given(cases(world))
    def check(case):
        assert_neighbours(world, case, tamper)

    check()


def test_search_catches_a_person_who_counts_twice():
    with pytest.raises(AssertionError, match="moved the cells too far"):
        search(ONE_ROW_EACH, lambda database: database.write("INSERT INTO people FROM people"))


def test_search_catches_bounds_taken_from_the_data():
    def tamper(database: Database) -> None:
        ((oldest,),) = database.exact("SELECT greatest(max(age), 1) FROM people").rows
        database.declare(ONE_ROW_EACH.tables.replace("upper: 100", f"upper: {oldest}"))

    sums = st.integers(1, 9).map("SELECT SUM(age * {}) FROM people".format)
    with pytest.raises(AssertionError, match="More than the cells differs"):
        search(replace(ONE_ROW_EACH, queries=sums), tamper)


def test_a_key_spelled_as_the_first_row_is_caught():
    without = BeforeNoise({"0.0": [5]}, False, 1, 1, 1, 1)
    with pytest.raises(AssertionError, match="spelling"):
        assert_within_sensitivity(without, replace(without, groups={"-0.0": [6]}))


@pytest.mark.parametrize(
    "subquery",
    [
        "(SELECT count(*) FROM tags t WHERE t.town = a.x::VARCHAR) > 0",
        "a.v > 9 OR EXISTS (FROM tags t WHERE t.v < 1 / a.x OR t.v < atan2(a.x, -1))",
        "(SELECT count(*) FROM tags t WHERE ascii(a.town) + t.v > 100) > 0",
        "(SELECT max(t.v) FROM tags t WHERE t.plan < a.town AND md5(a.town) > '8') > 0",
    ],
)
def test_a_person_in_front_cannot_respell_what_others_pass_to_a_subquery(subquery):
    def person(i: int, x: str, town: str) -> list:
        return [("orders", f"({i}, {i}, 1, '{x}', '{town}', 'free')")]

    others = [person(0, "1", "Ely"), *(person(i, "0.0", "Paris") for i in range(1, 9))]
    queries = [f"SELECT count(*) FROM orders a WHERE {subquery}"]
    assert_neighbours(crowds.CAPPED, (others, [person(9, "-0.0", "paris"), *others], queries))


@settings(max_examples=4)
@given(cases(crowds.CAPPED), st.randoms(use_true_random=True))
def test_rows_without_an_owner_change_no_cell(case, random):
    people, _, queries = case
    with tempfile.TemporaryDirectory() as folder:
        strays = [crowds.strays(random, i) for i in range(20, 24)]
        a, b = (
            database_of(crowds.CAPPED, each, Path(folder), f"people{len(each)}")
            for each in (people, [*strays, *people])
        )
        with a.connect() as without, b.connect() as with_strays:
            for measurement in (m for sql in queries for m in observe(without, sql)[1]):
                assert before_noise(without, measurement) == before_noise(with_strays, measurement)


def test_search_catches_people_who_are_not_weighted(monkeypatch):
    monkeypatch.setattr(Measurement, "weighted", False)
    with pytest.raises(AssertionError, match="moved the cells too far"):
        search(crowds.CAPPED)


def test_search_catches_a_cap_that_forgets_a_public_joins_fan_out(monkeypatch):
    monkeypatch.setattr(ownership, "joined_to_public", lambda kind, left, *_: left)
    counts = st.integers(1, 9).map("SELECT count(*) FROM customers, tags, range({})".format)
    with pytest.raises(AssertionError, match="moved the cells too far"):
        search(replace(crowds.CAPPED, queries=counts))


def test_search_catches_a_join_between_different_people(monkeypatch):
    monkeypatch.setattr(ownership.Ownership, "label", lambda *_: ownership.PERSON)
    join = "SELECT count(*) FROM orders a SEMI JOIN orders b ON a.plan = b.plan AND a.v < b.v + {}"
    with pytest.raises(AssertionError, match=r"what others add|too far"):
        search(replace(crowds.CAPPED, queries=st.integers(-4, 4).map(join.format)))
