"""Ten times the ε gives a tenth of the error, and `explain` says so before anything is spent."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

import dpsql
from dpsql.demo import create_shop

SQL = "SELECT SUM(visits) FROM customers WHERE visits <= 50"
EPSILONS = [0.001, 0.01, 0.1]
TRIALS = 50

with TemporaryDirectory() as folder:
    database = create_shop(Path(folder))
    # Only the data's owner could do this.
    with duckdb.connect(database, read_only=True) as owner:
        [(truth,)] = owner.sql(SQL).fetchall()

    with dpsql.connect(database) as session:
        forecast = session.explain(SQL, epsilon=EPSILONS).measurements[0].aggregates[0]
        print(f"{SQL} is {truth}.")
        print(f"{'ε':>6}{'forecast error':>17}{'measured error':>17}")
        for epsilon, expected in zip(EPSILONS, forecast.standard_errors, strict=True):
            # Without fresh=True, every trial would replay the first one's noise.
            trials = [session.query(SQL, epsilon=epsilon, fresh=True) for _ in range(TRIALS)]
            measured = math.sqrt(sum((t.rows[0][0] - truth) ** 2 for t in trials) / TRIALS)
            print(f"{epsilon:>6}{expected:>17.0f}{measured:>17.0f}")
        print(f"The trials cost ε = {float(session.budget().spent)}.")
