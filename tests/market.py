"""A small database for the tests of spending, with the awkward values that sharing must survive."""

from collections.abc import Iterable
from pathlib import Path

from support import AMPLE, Database, build

import dpsql

SEGMENTS = ["retail", "trade", "public", "online", ""]

# Every fiftieth customer is alone in a town, and some have a NULL or an undeclared segment.
CREATE = f"""
    CREATE TABLE customer AS SELECT i::INTEGER AS id,
        {[*SEGMENTS, "secret"]}[i % 7 + 1] AS segment,
        nullif(i % 5, 4)::INTEGER AS tier,
        nullif(i % 3, 2) = 1 AS member,
        (18 + i * 7 % 61)::INTEGER AS age,
        (i * 13 % 200 - 50) / 4 AS score,
        CASE WHEN i % 50 = 0 THEN 'hamlet ' || i ELSE ['Ely', 'Rye', 'Wells'][i % 4 + 1] END AS town
    FROM range(840) r(i);
    CREATE TABLE orders AS SELECT i::INTEGER AS id, (i * 11 % 800)::INTEGER AS customer_id,
        ['open', 'paid', 'lost'][i % 13 % 4 + 1] AS status,
        (i * 17 % 400 / 4)::DECIMAL(8, 2) AS total,
        CASE WHEN i % 20 = 0 THEN 'stall ' || i ELSE ['web', 'shop'][i % 3 + 1] END AS channel
    FROM range(2400) r(i);
    CREATE TABLE visits AS SELECT customer_id, status AS page FROM orders;
    CREATE TABLE tiers AS FROM (VALUES (0, 'tin', 'base'), (1, 'iron', 'base'),
        (2, 'silver', 'noble'), (3, 'gold', 'noble')) t(tier, metal, family);
"""
TABLES = f"""
customer:
  privacy_unit: id
  max_rows: 1
  columns:
    id: {{type: integer}}
    segment: {{type: text, values: {SEGMENTS}}}
    tier: {{type: integer, lower: 0, upper: 3}}
    member: {{type: boolean}}
    age: {{type: integer, lower: 18, upper: 80}}
    score: {{type: float, lower: -20, upper: 40}}
    town: {{type: text}}
orders:
  privacy_unit: customer_id
  max_rows: 3
  columns:
    id: {{type: integer, unique: true}}
    customer_id: {{type: integer}}
    status: {{type: text, values: [open, paid, lost]}}
    total: {{type: decimal, lower: 0, upper: 100}}
    channel: {{type: text}}
visits:
  privacy_unit: customer_id
  columns:
    customer_id: {{type: integer}}
    page: {{type: text, values: [open, paid, lost]}}
tiers:
  public: true
  columns:
    tier: {{type: integer, unique: true}}
    metal: {{type: text}}
    family: {{type: text}}
"""


def market(folder: Path, budget: str = AMPLE) -> Database:
    return build(folder, CREATE, TABLES, budget)


class Asking:
    """Passes a comparison's queries to a session, each at the next of some other values of ε."""

    def __init__(self, session: dpsql.Session, epsilons: Iterable[int]) -> None:
        self._session, self._epsilons = session, iter(epsilons)

    def query(self, sql: str, parameters: None, epsilon: int) -> dpsql.Result:
        return self._session.query(sql, parameters, epsilon=next(self._epsilons))


def ample(more: str) -> str:
    """Return an ample budget with more settings."""
    return f"{AMPLE[:-1]}, {more}}}"
