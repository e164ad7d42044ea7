"""A seed's two neighbouring databases, and plain DuckDB on the smaller one.

Both hold the linked tables of `crowds`, and a table `t` with every column of `expressions`. In the
smaller, people keep their caps and columns keep their bounds, so DuckDB is a strict reference. Its
unbounded columns are hostile all the same, and it has rows with no person. Everyone has a double,
so no group is rare enough to be withheld. The larger adds one person who keeps no rule (where
each row of `t` is a person, 25 such rows).
"""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from random import Random

import crowds
import duckdb
from expressions import BOUNDED, STORED, literals
from support import AMPLE, HUGE, Database, build

HOSTILE = {
    "era" if name == "born" else name: each for name, each in STORED.items() if name != "flag"
}
# Out of bounds in both databases, and only ever summed: the reference holds them clipped.
CLIPPED = {"wild_int": "i64", "wild_decimal": "d38_10", "wild_float": "f64"}
_LIKE = {
    "a": "i32",
    "b": "i64",
    "price": "d15_2",
    "rate": "d4_4",
    "x": "f64",
    "y": "f32",
    "word": "words",
}
_LIKE |= {"flag": "flag", "born": "born", "seen": "ts"}
_TYPES = {name: each[:2] for name, each in (BOUNDED | HOSTILE).items()}
_TYPES |= {n: (STORED[c][0], f"{STORED[c][1]}, lower: -3, upper: 10") for n, c in CLIPPED.items()}
# How dpsql reads the types that it does not have.
_READ_AS = {
    "u8": "SMALLINT",
    "u16": "INTEGER",
    "u32": "BIGINT",
    "u64": "HUGEINT",
    "mood": "TEXT",
    "id": "TEXT",
}
_READ_AS |= dict.fromkeys(("tz", "ts_s", "ts_ms", "ts_ns"), "TIMESTAMP")

_TAME = """UPDATE {} SET v = CASE WHEN v BETWEEN -5 AND 9 THEN v END, town = lower(town),
    x = CASE WHEN x BETWEEN -2 AND 5 THEN x END, plan = nullif(plan, 'secret')"""
_DROP_OWNERLESS = """DELETE FROM customers WHERE who IS NULL; DELETE FROM orders WHERE who IS NULL;
    DELETE FROM visits WHERE (who IN (SELECT who FROM customers)) IS NOT TRUE;
    DELETE FROM items WHERE (ord IN (SELECT ord FROM orders)) IS NOT TRUE;
    DELETE FROM notes WHERE (item IN (SELECT item FROM items)) IS NOT TRUE;
    DELETE FROM t WHERE who IS NULL"""
_DAYS = """CREATE TABLE days AS SELECT i::INT AS num, 'day ' || i % 3 AS name, i / 2 AS weight,
    DATE '2020-02-26' + i::INT AS day FROM range(7) r(i)"""
_DAYS_DECLARED = """days: {public: true, columns: {num: {type: integer, unique: true},
    name: {type: text}, weight: {type: float}, day: {type: date}}}"""
_MOST = 10**38 - 1  # a larger integer is read as NULL
_COPIES_BY_ROW = 8  # a join to `days` repeats a row 7 times, and the threshold grows with that
_GAUSSIAN = AMPLE.replace("{", "{accounting: zcdp, ")


@dataclass(frozen=True)
class Pair:
    smaller: Database
    larger: Database
    reference: duckdb.DuckDBPyConnection
    by_row: bool  # whether each row of `t` is a person, so that it joins no private table
    negligible: int  # an ε that leaves next to no noise


def pair(seed: int, folder: Path) -> Pair:
    random = Random(seed)
    capped, text, by_row = random.random() < 0.8, random.random() < 0.2, random.random() < 0.3
    world, rows = crowds.world(capped, text), 0 if seed % 20 == 19 else 14
    unit = "row" if by_row else "who" + ", max_rows: 2" * capped
    if by_row and random.random() < 0.5:
        unit += f", row_count: {rows * _COPIES_BY_ROW}"
    budget, negligible = (_GAUSSIAN, 10**6) if seed % 10 == 7 else (AMPLE, HUGE)
    stored = ", ".join(f"{name} {each[0]}" for name, each in _TYPES.items())
    declared = ", ".join(f"{name}: {{type: {each[1]}}}" for name, each in _TYPES.items())
    tables = f"""{world.tables}\n{_DAYS_DECLARED}\nt: {{privacy_unit: {unit}, columns: {{
        n: {{type: integer}}, who: {{type: {"text" if text else "integer"}}}, {declared}}}}}"""
    people = [row for i in range(0, rows, 2) for row in _doubled(random, i, text)]
    smaller = [
        f"SET TimeZone = 'UTC'; {world.create}; {_DAYS}",
        f"CREATE TABLE t (n INT, who {'TEXT' if text else 'INT'}, {stored})",
        # DuckDB would pass -0.0 to a correlated subquery in place of 0.0.
        *(sql.replace("-0.0", "0.0") for sql in _inserts([*people, *crowds.strays(random, 50)])),
        *map(_TAME.format, crowds.TABLES),
        "DELETE FROM orders WHERE ord IS NULL; DELETE FROM items WHERE item IS NULL",
        *_tame_rows(random, rows, by_row),
    ]
    intruder = max((crowds.person(random, 31, text) for _ in range(9)), key=len)
    larger = [*smaller, *_inserts(intruder), _hostile_rows(random, "ABCDE" if text else 31)]
    return Pair(
        build(folder, ";".join(["BEGIN", *smaller, "COMMIT"]), tables, budget, "smaller"),
        build(folder, ";".join(["BEGIN", *larger, "COMMIT"]), tables, budget, "larger"),
        _reference(";".join(smaller)),
        by_row,
        negligible,
    )


def _doubled(random: Random, i: int, text: bool) -> list[tuple[str, str]]:
    """Return two people with the same values, who keep the caps."""
    while True:
        seed = random.random()
        first, second = (crowds.person(Random(seed), each, text) for each in (i, i + 1))
        sizes = Counter(table for table, _ in first)
        if len(first) > 2 and all(n <= crowds.TABLES[table][2] for table, n in sizes.items()):
            return [*first, *second]


def _inserts(rows) -> list[str]:
    tables = {table: [row for each, row in rows if each == table] for table, _ in rows}
    return [f"INSERT INTO {table} VALUES {', '.join(own)}" for table, own in tables.items()]


def _drawn(random: Random, column: str, rows: int, different: int) -> list[str]:
    stored, _, values = STORED[column]
    return random.choices(random.choices(literals(stored, values), k=different), k=rows)


def _tame_rows(random: Random, rows: int, by_row: bool) -> list[str]:
    if not rows:
        return []
    # A few values in each hostile column leave DuckDB able to answer more often than all would.
    hostile = [*(name for name in STORED if name != "flag"), *CLIPPED.values()]
    columns = [map(str, range(rows)), map(str, random.sample(range(4000), rows))]
    columns += [_drawn(random, name, rows, 4) for name in hostile]
    values = ", ".join(f"({', '.join(row)})" for row in zip(*columns, strict=True))
    bounded = ", ".join(
        f"CASE WHEN {name == 'b'} OR hash(n, '{name}') % 8 > 0 THEN {value} END"
        for name, (*_, value) in BOUNDED.items()
    )
    copies = _COPIES_BY_ROW if by_row else 2
    who = f"CASE WHEN {by_row} OR i > 0 THEN i // 2 * 2 + copy END"
    return [
        f"""INSERT INTO t SELECT {copies} * i + copy, {who}, {bounded}, v.* EXCLUDE (i, n)
        FROM (VALUES {values}) v(i, n), range({copies}) r(copy)"""
    ]


def _hostile_rows(random: Random, who: object, rows: int = 25) -> str:
    sources = [*_LIKE.values(), *(name for name in STORED if name != "flag"), *CLIPPED.values()]
    columns = [[str(1000 + i) for i in range(rows)], [repr(who)] * rows]
    columns += [
        [
            f"TRY_CAST({each} AS {to.split(' COLLATE')[0]})"
            for each in _drawn(random, name, rows, 99)
        ]
        for name, (to, _) in zip(sources, _TYPES.values(), strict=True)
    ]
    values = ", ".join(f"({', '.join(row)})" for row in zip(*columns, strict=True))
    return f"INSERT INTO t VALUES {values}"


def _reference(sql: str) -> duckdb.DuckDBPyConnection:
    """Return DuckDB on the rows as the docs say that dpsql reads them."""
    connection = duckdb.connect(config={"threads": 1, "memory_limit": "500MB"})
    connection.execute(re.sub("(who VARCHAR) COLLATE NOCASE| COLLATE de", r"\1", sql))
    connection.execute(f"{_DROP_OWNERLESS}; CREATE MACRO var(x) AS var_samp(x)")
    connection.execute("UPDATE t SET tz = NULL WHERE isinf(tz)")
    connection.execute(f"UPDATE t SET i128 = NULL WHERE i128 NOT BETWEEN -{_MOST} AND {_MOST}")
    for name, to in _READ_AS.items():
        connection.execute(f"ALTER TABLE t ALTER {name} TYPE {to}")
    for name in CLIPPED:
        clipped = f"CASE WHEN NOT isnan({name}) THEN least(greatest({name}, -3), 10) END"
        connection.execute(f"UPDATE t SET {name} = {clipped}")
    connection.execute("SET enable_external_access = false")
    return connection
