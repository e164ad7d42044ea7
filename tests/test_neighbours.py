"""Neighbouring databases differ by the declared sensitivity before noise, and in nothing else.

A `World` is a schema, a way to draw one person's rows in all its tables, and a way to draw queries.
"""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import BeforeNoise, Database, before_noise, build, measurements

import dpsql

Row = tuple[str, str]  # a table, and a row of it as SQL
Person = Sequence[Row]


@dataclass(frozen=True)
class World:
    create: str  # the tables, with the rows of those that are public
    tables: str  # what the schema file declares
    person: Callable[[int], st.SearchStrategy[Person]]  # from an id that nobody else has
    queries: st.SearchStrategy[str]  # whose keys are named k0, k1, …


def one_of(options: str) -> st.SearchStrategy[str]:
    return st.sampled_from([option.strip() for option in options.split(";")])


def row_of(table: str, columns: Mapping[str, str]) -> st.SearchStrategy[Row]:
    """Draw each column from its values, quoted so that the column's type reads them."""
    values = (
        st.sampled_from([*(f"'{v}'" for v in c.split(";")), "NULL"]) for c in columns.values()
    )
    return st.tuples(*values).map(lambda row: (table, f"({', '.join(row)})"))


@st.composite
def aggregations(draw, sources, conditions, keys, numbers) -> str:
    def aggregate() -> str:
        function = draw(one_of("SUM; AVG; VAR; COUNT; STDDEV_POP; COUNT(*); count_if"))
        argument = draw(conditions if function == "count_if" else numbers)
        call = function if function == "COUNT(*)" else f"{function}({argument})"
        return call + draw(st.just("") | conditions.map(" FILTER (WHERE {})".format))

    chosen = draw(st.lists(keys, max_size=2, unique=True))
    items = [f"{key} AS k{i}" for i, key in enumerate(chosen)]
    items += [aggregate() for _ in range(draw(st.integers(1, 3)))]
    where = draw(st.just("") | conditions.map(" WHERE {}".format))
    grouping = draw(one_of("{}; {}; ROLLUP ({})")).format(", ".join(chosen))
    group = f" GROUP BY {grouping}" if chosen else ""
    return f"SELECT {', '.join(items)} FROM {draw(sources)}{where}{group}"


HOSTILE = {
    "age INTEGER": "100;0;37;-1;101;2147483647;-2147483648",
    "x DOUBLE": "-0.0;0.0;nan;-nan;inf;-inf;0.1;-2;5;1e308;5e-324",
    "price DECIMAL(38,2)": f"500;0;19.99;-0.01;{'9' * 36}",
    "plan VARCHAR": "free;paid;PAID;secret;",
    "town VARCHAR COLLATE NOCASE": "Paris;PARIS;paris;Ely;12",
    "born DATE": "2020-01-01;2021-12-31;1900-02-28;infinity;-infinity;5000000-01-01",
    "smoker BOOLEAN": "true;false",
}
KEYS = """x; plan; town; smoker; age // 10; -x; x * 0; x::VARCHAR; floor(x); price; born;
    year(born); date_trunc('month', born); town || plan; coalesce(town, plan); x > 0;
    CASE WHEN age < 18 THEN 'child' ELSE 'adult' END; x::FLOAT"""
ONE_ROW_EACH = World(
    create=f"CREATE TABLE people ({', '.join(HOSTILE)})",
    tables="""
        people:
          privacy_unit: row
          columns:
            age: {type: integer, lower: 0, upper: 100, nullable: false}
            x: {type: float, lower: -2, upper: 5, nullable: false}
            price: {type: decimal, lower: 0, upper: 500}
            plan: {type: text, values: [free, paid], nullable: false}
            town: {type: text}
            born: {type: date, lower: 2020-01-01, upper: 2021-12-31}
            smoker: {type: boolean}
    """,
    person=lambda _: st.tuples(row_of("people", HOSTILE)),
    queries=aggregations(
        sources=one_of(
            """people; people; (SELECT * FROM people WHERE age IS DISTINCT FROM 37);
            (SELECT * REPLACE (-x AS x, age * 2 AS age) FROM people)"""
        ),
        conditions=one_of(
            """age > 50; age BETWEEN 20 AND 40; x >= 0; x <> 0.1; NOT x < 1; price > 10 OR smoker;
            plan IN ('paid', 'secret'); town = 'paris'; town = 12; born < DATE '2021-01-01';
            100 // age > 0; ln(x) < 1; x IS NOT NULL; rowid = 0"""
        ),
        keys=one_of(KEYS),
        numbers=one_of(
            """age; x; price; age - 50; age * x; price * (1 - x); x / (age + 1); age * age;
            x + 1000000; abs(x); smoker::INT; born - DATE '2020-06-01'; coalesce(x, 9);
            least(age, price); CASE WHEN smoker THEN -age END; x::INTEGER; 1 / x"""
        ),
    ),
)
WORLDS = {"one row each": ONE_ROW_EACH}


@st.composite
def cases(draw, world: World) -> tuple[list[Person], list[Person], list[str]]:
    """Draw the people without and with one more, and some queries."""
    person, *others = (draw(world.person(i)) for i in range(draw(st.integers(1, 10))))
    # DuckDB spells a group as its first row does, so the front is the worst place.
    at = draw(st.just(0) | st.integers(0, len(others)))
    queries = draw(st.lists(world.queries, min_size=5, max_size=5, unique=True))
    return others, [*others[:at], person, *others[at:]], queries


def database_of(world: World, people: Sequence[Person], folder: Path, name: str) -> Database:
    inserts = (f"INSERT INTO {table} VALUES {row}" for table, row in chain(*people))
    sql = ";".join(["BEGIN", world.create, *inserts, "COMMIT"])
    return build(folder, sql, world.tables, name=name)


def observe(session: dpsql.Session, sql: str) -> tuple[object, list[BeforeNoise]]:
    """Return all that must not depend on the data, and the cells that may."""
    try:
        result = session.query(sql, fresh=True)
    except dpsql.QueryRefused as refusal:
        return (str(refusal), session.budget()), []
    cells = [before_noise(session, each) for each in measurements(session, sql)]
    keys = [i for i, name in enumerate(result.columns) if name.startswith("k")]
    listed = [[row[i] for i in keys] for row in result.rows if all(c.public_keys for c in cells)]
    # Whether a NULL group is shown is decided by its noisy count.
    public_keys = repr([key for key in listed if None not in key])
    described = replace(result, rows=[], intervals=[])
    return (described, public_keys, session.explain(sql), session.budget()), cells


def assert_within_sensitivity(without: BeforeNoise, with_person: BeforeNoise) -> None:
    assert replace(without, groups={}) == replace(with_person, groups={})
    assert without.sensitivity / without.scale <= without.epsilon
    shared = [key for key in with_person.groups if key in without.groups]
    assert shared == list(without.groups), "The person changed the spelling or order of keys"
    new = len(with_person.groups) - len(shared)
    assert new <= (0 if without.public_keys else without.most_new_groups)
    moved = sum(
        abs(after - before)
        for key, cells in with_person.groups.items()
        for after, before in zip(cells, without.groups.get(key, [0] * len(cells)), strict=True)
    )
    assert moved <= without.sensitivity, "The person moved the cells too far"


def assert_neighbours(world: World, case, tamper=lambda database: None) -> None:
    *populations, queries = case
    seen = []
    with tempfile.TemporaryDirectory() as folder:
        for name, people in zip(("without", "with_person"), populations, strict=True):
            database = database_of(world, people, Path(folder), name)
            tamper(database)
            with database.connect() as session:
                seen.append([observe(session, sql) for sql in queries])
    for sql, (public, cells), (other_public, other_cells) in zip(queries, *seen, strict=True):
        assert public == other_public, f"More than the cells differs for {sql}"
        for pair in zip(cells, other_cells, strict=True):
            assert_within_sensitivity(*pair)


@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
@settings(max_examples=20)
@given(data=st.data())
def test_a_person_changes_only_the_cells_and_only_by_the_sensitivity(world, data):
    assert_neighbours(world, data.draw(cases(world)))


def test_a_person_in_front_cannot_respell_the_keys_of_others():
    """A random search seldom draws two spellings of one value together with a key on it."""
    rest = "0, 'free', '{}', '2020-01-01', true)"
    person = [("people", f"(37, '-0.0', {rest.format('PARIS')}")]
    other = [("people", f"(37, 0, {rest.format('Paris')}")]
    queries = [f"SELECT {key} AS k0, COUNT(*) FROM people GROUP BY 1" for key in KEYS.split(";")]
    assert_neighbours(ONE_ROW_EACH, ([other], [person, other], queries))


def search(world: World, tamper) -> None:
    @settings(max_examples=25, phases=[Phase.generate], report_multiple_bugs=False)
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
