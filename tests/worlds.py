"""Generated databases and queries.

A `World` is a schema, a way to draw one person's rows in all its tables, and a way to draw queries.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from hypothesis import strategies as st
from support import Database, build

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
