"""`dpsql audit` on 5,000 people, as a whole process. No two have the same rows."""

import duckdb

from benchmarks.data import SCRIPTS
from benchmarks.setting import Setting
from benchmarks.table import Table, against
from benchmarks.timing import process_seconds

PEOPLE = 5000
TARGET = 10

_SCHEMA = """
version: 1
budget: {epsilon: 10, delta: 1.0e-5}
tables:
  survey:
    privacy_unit: row
    columns:
      income: {type: decimal, lower: 0, upper: 90000}
      town: {type: text}
  orders:
    privacy_unit: buyer
    max_rows: 8
    columns:
      id: {type: integer}
      buyer: {type: integer}
      shop: {type: integer, values: [0, 1, 2]}
      total: {type: decimal, lower: 0, upper: 900}
  items:
    privacy_unit: {via: order_id, references: orders.id}
    columns:
      order_id: {type: integer}
      quantity: {type: integer, lower: 0, upper: 9}
"""
# The rows that each reads for one person, the query, and the command's options.
_AUDITS = [
    (1, "SELECT AVG(income) FROM survey", []),
    (1, "SELECT town, AVG(income) FROM survey GROUP BY town", ["--statistical"]),
    (1, "SELECT MEDIAN(income) FROM survey", []),
    (5, "SELECT shop, SUM(total) FROM orders GROUP BY shop", []),
    (15, "SELECT SUM(quantity) FROM items", []),
]


def measure(setting: Setting) -> Table:
    database = setting.scratch / "audit.duckdb"
    database.with_suffix(".yaml").write_text(_SCHEMA, "utf-8")
    with duckdb.connect(database) as connection:
        connection.execute(f"""
            CREATE OR REPLACE TABLE survey AS SELECT (hash(i) % 10000000 / 100)::DECIMAL(9, 2)
                AS income, 'town ' || hash(i, 1) % (1 + i // 10) AS town FROM range({PEOPLE}) t(i);
            CREATE OR REPLACE TABLE orders AS SELECT i AS id,
                if(i < {PEOPLE}, i, (hash(i) % {PEOPLE})::BIGINT) AS buyer, i % 3 AS shop,
                (hash(i, 1) % 100000 / 100)::DECIMAL(9, 2) AS total FROM range({5 * PEOPLE}) t(i);
            CREATE OR REPLACE TABLE items AS SELECT i // 2 AS order_id,
                (hash(i) % 10)::INTEGER AS quantity FROM range({10 * PEOPLE}) t(i)
        """)
    table = Table([])
    for rows, sql, options in _AUDITS:
        seconds = process_seconds(
            setting.repeats, [SCRIPTS / "dpsql", "audit", database, sql, *options]
        )
        name = ", ".join(f"`{each}`" for each in (sql, *options))
        table.rows.append(
            {"query": name, "rows a person": str(rows), **against(TARGET, seconds, " s")}
        )
    return table
