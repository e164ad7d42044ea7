"""Whatever is computed from a noisy answer is as private as the answer, so it is free."""

from pathlib import Path
from tempfile import TemporaryDirectory

import dpsql
from dpsql.demo import create_shop

BY_YEAR = "SELECT year(joined) AS year, COUNT(*) AS n FROM customers GROUP BY 1"
QUESTIONS = {
    "New customers": "SELECT year, n FROM by_year ORDER BY year",
    "The best year": "SELECT year FROM by_year ORDER BY n DESC LIMIT 1",
    "Running total": "SELECT year, SUM(n) OVER (ORDER BY year) FROM by_year ORDER BY year",
    "Growth in percent": """
        SELECT year, round(100 * (n / lag(n) OVER (ORDER BY year) - 1)) AS growth
        FROM by_year QUALIFY growth IS NOT NULL ORDER BY year
    """,
}

with TemporaryDirectory() as folder, dpsql.connect(create_shop(Path(folder))) as session:
    for question, sql in QUESTIONS.items():
        result = session.query(f"WITH by_year AS ({BY_YEAR}) {sql}", epsilon=0.5)
        print(f"{question} (cost ε = {result.epsilon:g})\n  {result.rows}")
    print(f"Spent in all: ε = {float(session.budget().spent)}")
