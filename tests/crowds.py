"""Worlds in which people have many rows, over linked tables, and often more than their caps.

Every table and generated relation has the columns in `VALUES`, and one or more ids: `who` for the
person, `ord` for an order and `item` for an item. So any step can be put on top of any other.
"""

from functools import partial
from random import Random
from typing import NamedTuple

from hypothesis import strategies as st
from worlds import Person, World

VALUES = {
    "v INTEGER": "-5;9;9;0;1;1;100;-2147483648",
    "x DOUBLE": "0.0;-0.0;0.1;-2;5;5;nan;1e308",
    "town VARCHAR COLLATE NOCASE": "Paris;paris;Ely",
    "plan VARCHAR": "free;paid;secret",
}
COLUMNS = """v: {type: integer, lower: -5, upper: 9}, x: {type: float, lower: -2, upper: 5},
    town: {type: text}, plan: {type: text, values: [free, paid]}"""
# Each table's ids, privacy unit and cap.
TABLES = {
    "customers": (("who",), "who", 1),
    "orders": (("who", "ord"), "who", 2),
    "items": (("ord", "item"), "{via: ord, references: orders.ord}", 3),
    "notes": (("item",), "{via: item, references: items.item}", 2),
    "visits": (("who",), "{via: who, references: customers.who}", 2),
}
TAGS = """(1, 0.0, '0.0', 'free'), (1, '-0.0', 'paris', 'paid'), (1, 5, 'PARIS', 'paid'),
    (9, 'nan', 'Ely', NULL), (NULL, NULL, NULL, 'free')"""


def one(random: Random, options: str) -> str:
    return random.choice(options.split(";")).strip()


def row(random: Random, table: str, *ids: object) -> tuple[str, str]:
    values = [random.choice([*options.split(";"), None]) for options in VALUES.values()]
    return table, f"({', '.join('NULL' if v is None else repr(str(v)) for v in [*ids, *values])})"


def person(random: Random, i: int, text: bool) -> Person:
    # Under a collation, all these names are equal.
    who = "".join(c.upper() if i >> n & 1 else c for n, c in enumerate("abcde")) if text else i
    rows = [row(random, "customers", who)] * (random.random() < 0.8)

    def some() -> range:
        return range(random.choice([0, 1, 1, 2, 2, 5]))

    rows += [row(random, "visits", who) for _ in some()]
    for order in (1000 * i + 10 * j for j in some()):
        rows.append(row(random, "orders", who, order))
        for item in (order + j for j in some()):
            rows.append(row(random, "items", order, item if random.random() < 0.8 else None))
            rows += [row(random, "notes", item) for _ in some()]
    rows += [row(random, "orders", who, None)] * random.choice([0, 0, 2])
    return [*rows, *(strays(random, i) if random.random() < 0.1 else ())]


def strays(random: Random, i: int) -> Person:
    """Return rows that lead to nobody: by a NULL id, or by a link broken at some step."""
    order, missing = 1000 * i + 900, 1000 * i + 901
    ids = [("customers", None), ("orders", None, order), ("visits", None), ("visits", missing)]
    ids += [("items", order, order), ("items", missing, missing), ("items", None, None)]
    ids += [("notes", order), ("notes", missing), ("notes", missing + 1), ("notes", None)]
    return [row(random, *each) for each in ids]


class Relation(NamedTuple):
    sql: str
    ids: tuple[str, ...]


def condition(random: Random, a: str = "a") -> str:
    options = "{0}.v > 0; {0}.x >= 0; {0}.town = 'paris'; {0}.plan <> 'free'; {0}.v IS NULL; true"
    return one(random, options).format(a)


def relation(random: Random, depth: int, sharing: tuple[str, ...] = ()) -> Relation:
    """Return a relation that has one of the ids in `sharing`."""
    if not depth:
        fits = [t for t, (ids, *_) in TABLES.items() if not sharing or {*ids} & {*sharing}]
        return Relation(name := random.choice(fits), TABLES[name][0])
    while True:
        step = random.choice([joined, joined, matched, united, grouped, windowed])
        found = step(random, relation(random, depth - 1, sharing), depth)
        if not sharing or {*found.ids} & {*sharing}:
            return found


def other_side(random: Random, a: Relation, depth: int) -> tuple[Relation, str]:
    """Return private or public rows, and a condition that matches them, as b, to a."""
    more = one(random, "true; true; a.v < b.v; a.town = b.town; a.x = b.x; b.plan = 'paid'")
    if random.random() < 0.3:
        on = "a.v = b.v; a.x = b.x; a.v = b.x; a.town = b.town; a.x::VARCHAR = b.town; a.v <= b.v"
        return Relation("tags", ()), f"{one(random, on)} AND {more}"
    b = relation(random, random.randrange(depth), a.ids)
    link = random.choice([name for name in a.ids if name in b.ids])
    return b, f"a.{link} = b.{link} AND {more}"


def joined(random: Random, a: Relation, depth: int) -> Relation:
    b, on = other_side(random, a, depth)
    kind = one(random, "INNER; LEFT; ,; RIGHT; FULL" if b.ids else "INNER; LEFT; ,")
    ids = tuple(dict.fromkeys([*a.ids, *b.ids]))
    items = []
    for name in (*ids, "v", "x", "town", "plan"):
        sides = [f"{s}.{name}" for s, r in zip("ab", (a, b), strict=True) if name in r.ids]
        either = f"coalesce(a.{name}, b.{name})"
        options = sides if len(sides) == 1 else [f"a.{name}", f"b.{name}", either]
        items.append(f"{random.choice(options)} AS {name}")
    join = f", {b.sql} b WHERE {on}" if kind == "," else f"{kind} JOIN {b.sql} b ON {on}"
    return Relation(f"(SELECT {', '.join(items)} FROM {a.sql} a {join})", ids)


def matched(random: Random, a: Relation, depth: int) -> Relation:
    b, on = other_side(random, a, depth)
    rows = f"FROM {b.sql} b WHERE {on}"
    value = one(random, "count(*); sum(b.v); avg(b.x); max(b.v); count(DISTINCT b.town)")
    if random.random() < 0.3:
        first = f"(SELECT b.plan {rows} ORDER BY b.v LIMIT 1) AS plan"
        looked_up = f"least((SELECT {value} {rows}), 9) AS v, {first}"
        return Relation(f"(SELECT a.* REPLACE ({looked_up}) FROM {a.sql} a)", a.ids)
    test = one(
        random,
        f"""SEMI JOIN {b.sql} b ON {on}; ANTI JOIN {b.sql} b ON {on}; WHERE EXISTS ({rows});
        WHERE a.v = 9 OR NOT EXISTS ({rows}); WHERE a.v IN (SELECT b.v {rows});
        WHERE a.x NOT IN (SELECT b.x {rows}); WHERE a.v < (SELECT {value} {rows})""",
    )
    return Relation(f"(SELECT a.* FROM {a.sql} a {test})", a.ids)


def united(random: Random, a: Relation, depth: int) -> Relation:
    b = relation(random, random.randrange(depth), a.ids)
    ids = tuple(name for name in a.ids if name in b.ids)
    select = f"SELECT {', '.join(ids)}, v, x, town, plan FROM"
    union = one(random, "UNION ALL; UNION ALL; UNION")
    return Relation(f"({select} {a.sql} a {union} {select} {b.sql} b)", ids)


def grouped(random: Random, a: Relation, _: int) -> Relation:
    key = random.choice(a.ids)
    items = [
        one(random, "v; sum(v); count(*); min(v); arg_max(v, x); first(v ORDER BY plan)") + " AS v",
        one(random, "x; sum(x); avg(x); max(x); stddev(x); median(x); any_value(x)") + " AS x",
        one(random, "town; min(town); first(town)") + " AS town",
        one(random, "plan; max(plan); last(plan ORDER BY v)") + " AS plan",
    ]
    if random.random() < 0.2:
        return Relation(f"(SELECT DISTINCT {key}, v, x, town, plan FROM {a.sql} a)", (key,))
    return Relation(f"(SELECT {key}, {', '.join(items)} FROM {a.sql} a GROUP BY ALL)", (key,))


def windowed(random: Random, a: Relation, _: int) -> Relation:
    partition = random.choice(a.ids) + one(random, ";; , town; , x")
    over = f"OVER (PARTITION BY {partition} ORDER BY {one(random, 'plan; v DESC; town; x')})"
    if random.random() < 0.5:
        kept = one(random, "row_number() {} = 1; row_number() {} <= 2; rank() {} = 1").format(over)
        return Relation(f"(FROM {a.sql} a QUALIFY {kept})", a.ids)
    value = one(random, "lag(v); sum(v); first_value(v); last_value(v); ntile(2); row_number()")
    return Relation(f"(SELECT * REPLACE ({value} {over} AS v) FROM {a.sql} a)", a.ids)


def query(random: Random) -> str:
    rows = relation(random, random.choice([0, 1, 1, 2, 2, 3]))
    v, x = "least(greatest(v, -5), 9)", "least(greatest(x, -2), 5)"
    aggregates = f"""count(*); count(*); count(x); sum({v}); sum({x}); avg({v}); var({x});
        sum(v); avg(x); covar_pop({v}, {x}); median({v}); max({v}); count(DISTINCT town);
        count(DISTINCT x); count(DISTINCT {random.choice(rows.ids)})"""
    keys = random.sample(["plan", "town", "v > 0", "x", "x::VARCHAR"], random.choice([0, 1, 1, 2]))
    items = [f"{key} AS k{i}" for i, key in enumerate(keys)]
    items += [one(random, aggregates) for _ in range(random.choice([1, 1, 2]))]
    released = """v > (SELECT avg(v) FROM orders);
        plan IN (SELECT plan FROM items GROUP BY 1 ORDER BY count(*) DESC LIMIT 1)"""
    where = one(random, released) if random.random() < 0.15 else condition(random)
    return f"SELECT {', '.join(items)} FROM {rows.sql} a WHERE {where} GROUP BY ALL"


def world(capped: bool, text: bool) -> World:
    create = [f"CREATE TABLE tags ({', '.join(VALUES)}); INSERT INTO tags VALUES {TAGS}"]
    tables = [f"tags: {{public: true, columns: {{{COLUMNS}}}}}"]
    for table, (ids, unit, cap) in TABLES.items():
        named = {name: text and name == "who" for name in ids}
        stored = [f"{n} {'VARCHAR COLLATE NOCASE' if t else 'INTEGER'}" for n, t in named.items()]
        declared = "".join(
            f"{n}: {{type: {'text' if t else 'integer'}}}, " for n, t in named.items()
        )
        most = f"max_rows: {cap}, " * (capped or cap == 1)
        create.append(f"CREATE TABLE {table} ({', '.join([*stored, *VALUES])})")
        tables.append(f"{table}: {{privacy_unit: {unit}, {most}columns: {{{declared}{COLUMNS}}}}}")
    randoms = st.randoms(use_true_random=True)
    return World(
        ";".join(create),
        "\n".join(tables),
        lambda i: randoms.map(partial(person, i=i, text=text)),
        randoms.map(query),
    )


CAPPED = world(capped=True, text=False)
WORLDS = {
    "declared caps": CAPPED,
    "text ids under a collation": world(capped=True, text=True),
    "no max_rows": world(capped=False, text=False),
}
