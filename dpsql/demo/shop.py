"""A made-up shop. The seed shapes only this data; noise is never seeded."""

import csv
import math
import shutil
from collections.abc import Iterator
from datetime import date, timedelta
from itertools import cycle, product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import duckdb

CUSTOMERS = 20_000
DATABASE, SCHEMA = "shop.duckdb", "shop.yaml"

_TABLE = """
    CREATE TABLE customers (
        id INTEGER, email TEXT, joined DATE, age INTEGER, region TEXT, town TEXT, plan TEXT,
        newsletter BOOLEAN, visits INTEGER, spent DECIMAL(10, 2), rating INTEGER, churned BOOLEAN
    )
"""
# Drawn in SQL, from hashes, since Python would take seconds over this many rows.
_PURCHASES = """
    CREATE TEMP MACRO draw(a, b) AS hash(a || '/' || b) % 10000 / 10000;
    CREATE TABLE products (name TEXT, category TEXT, price DECIMAL(6, 2));
    INSERT INTO products VALUES
        ('tea', 'pantry', 6.5), ('coffee', 'pantry', 12), ('honey', 'pantry', 9),
        ('mug', 'kitchen', 14), ('seeds', 'garden', 4), ('notebook', 'stationery', 11),
        ('teapot', 'kitchen', 38), ('pen', 'stationery', 24), ('trowel', 'garden', 19),
        ('kettle', 'kitchen', 65), ('planter', 'garden', 48), ('lamp', 'stationery', 80);
    CREATE TABLE orders AS
    SELECT
        row_number() OVER (ORDER BY customer_id, n)::INTEGER AS id,
        customer_id,
        since + floor(sqrt(draw(customer_id, n)) * (DATE '2026-01-01' - since))::INTEGER AS placed,
        ['web', 'app', 'phone'][1 + floor(3 * draw(n, -customer_id) ** 1.8)::INTEGER] AS channel
    FROM (
        SELECT id AS customer_id, greatest(joined, DATE '2025-01-01') AS since,
            unnest(range(visits // 3)) AS n
        FROM customers
    );
    CREATE TABLE items AS
    SELECT order_id, name AS product, 1 + floor(3 * draw(n, -order_id) ** 2)::INTEGER AS quantity
    FROM (
        SELECT id AS order_id, unnest(range(1 + floor(3 * draw(id, 'n'))::INTEGER)) AS n FROM orders
    )
    JOIN products ON products.rowid = floor(12 * draw(order_id, n) ** 1.5)
    ORDER BY order_id, n
"""
_OPENED, _TODAY = date(2021, 1, 1), date(2025, 12, 31)
_WEALTH = {"north": -0.25, "east": 0.0, "south": 0.3, "west": 0.05}
_VISITS = {"free": 5, "plus": 11, "premium": 19}
_TOWN_PARTS = (
    ["", "Upper ", "Lower ", "Old ", "Little ", "Great "],
    ["Ash", "Birch", "Cold", "Elm", "Fern", "Hazel", "Mill", "Oak", "Stone", "Thorn", "Wren"],
    ["bridge", "combe", "dale", "field", "ford", "haven", "mere", "stead", "wick", "worth"],
)


def create_shop(folder: Path) -> Path:
    """Write the database and its schema into an empty folder, and return the database's path."""
    database = folder / DATABASE
    with TemporaryDirectory() as scratch, duckdb.connect(database) as connection:
        # DuckDB loads a file hundreds of times faster than it takes rows from Python.
        rows = Path(scratch, "customers.csv")
        with rows.open("w", newline="") as file:
            csv.writer(file).writerows(_customers(Random(2021)))
        connection.execute(_TABLE)
        connection.execute("INSERT INTO customers FROM read_csv(?, header = false)", [str(rows)])
        connection.execute(_PURCHASES)
    shutil.copyfile(_schema_file(), folder / SCHEMA)
    return database


def _schema_file() -> Path:
    """A wheel carries the schema beside this module. A checkout has it in schemas/."""
    packaged = Path(__file__).with_name(SCHEMA)
    return packaged if packaged.exists() else Path(__file__).parents[2] / "schemas" / SCHEMA


def _customers(random: Random) -> Iterator[tuple[object, ...]]:
    names = ["".join(parts) for parts in product(*_TOWN_PARTS)]
    names.sort(key=lambda name: (" " in name, random.random()))  # villages have the long names
    regions = dict(zip(names, cycle(_WEALTH)))
    # Zipf's law: a few cities, and hundreds of villages with a customer or two.
    sizes = [rank**-1.2 for rank in range(1, len(names) + 1)]
    for number, town in enumerate(random.choices(names, sizes, k=CUSTOMERS), 1):
        yield (number, f"customer{number}@example.com", *_customer(random, town, regions[town]))


def _customer(random: Random, town: str, region: str) -> tuple[object, ...]:
    """Draw a person whose means and liking for the shop show in several columns."""
    age = min(95, 18 + round(random.gammavariate(3, 8)))
    means = _WEALTH[region] + 0.4 - ((age - 50) / 25) ** 2 + random.gauss(0, 0.8)
    liking = random.gauss(0, 1)
    keenness = 0.6 * means + 0.6 * liking + random.gauss(0, 0.6)
    plan = "premium" if keenness > 1.2 else "plus" if keenness > 0.3 else "free"
    # The shop has grown, so recent dates are the likelier.
    joined = _OPENED + timedelta(round((_TODAY - _OPENED).days * random.random() ** 0.65))
    newsletter = random.random() < _chance(0.7 * liking - 0.4)
    churned = random.random() < _chance(-1.9 - keenness - 0.4 * newsletter)
    visits = int(random.gammavariate(2, _VISITS[plan] / 2) * (0.4 if churned else 1))
    spent = visits * random.lognormvariate(3.3 + 0.25 * means, 0.4)
    rating = min(5, max(1, round(3.9 + 0.7 * liking + random.gauss(0, 0.6))))
    return (
        joined,
        age if random.random() < 0.93 else None,
        region,
        town if random.random() < 0.99 else None,
        plan,
        newsletter,
        visits,
        f"{spent:.2f}",
        rating if random.random() < 0.6 else None,
        churned,
    )


def _chance(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds))
