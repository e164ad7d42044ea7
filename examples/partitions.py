"""Queries about different people share a cost. The shop's schema has `partition_by` its regions."""

from pathlib import Path
from tempfile import TemporaryDirectory

import dpsql
from dpsql.demo import create_shop

SQL = "SELECT AVG(spent) FROM customers WHERE {}"
FILTERS = [
    "region = 'north'",
    "region = 'south' AND age < 30",
    "region IN ('east', 'west')",
    "region <> 'north' AND newsletter",  # overlaps the two before
    "age >= 60",  # could be anyone
]

with TemporaryDirectory() as folder, dpsql.connect(create_shop(Path(folder))) as session:
    queries = [SQL.format(condition) for condition in FILTERS]
    batch = session.explain_batch(queries, epsilon=0.1)
    print(f"Forecast: ε = {batch.epsilon:g} for queries that add up to {batch.plain_sum:g}")
    for condition, sql in zip(FILTERS, queries, strict=True):
        [(mean,)] = session.query(sql, epsilon=0.1).rows
        print(f"{condition:<34}{mean:>5.0f}   spent so far: ε = {float(session.budget().spent)}")
