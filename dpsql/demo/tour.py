"""The queries that the demo shows."""

import shutil
from textwrap import dedent, indent

import click

from dpsql.demo.shop import CUSTOMERS
from dpsql.display.answer import run_query, tell_cost
from dpsql.display.messages import report
from dpsql.display.plot import as_plot
from dpsql.display.table import as_table
from dpsql.errors import QueryRefused
from dpsql.result import Result
from dpsql.session import Session

_PLANS = """
    SELECT plan, COUNT(*) AS customers, AVG(spent) AS avg_spent
    FROM customers GROUP BY plan ORDER BY avg_spent
"""
_PLANS_AGAIN = """
    SELECT plan, COUNT(*) AS customers, AVG(spent) AS avg_spent
    FROM customers GROUP BY plan ORDER BY avg_spent DESC LIMIT 1
"""
_CHURN = """
    SELECT rating, 100 * AVG(churned::INT) AS percent_lost
    FROM customers WHERE rating IS NOT NULL GROUP BY rating ORDER BY rating
"""
_TOWNS = """
    SELECT town, COUNT(*) AS customers
    FROM customers GROUP BY town ORDER BY customers DESC LIMIT 3
"""
_SOLD = """
    SELECT category, SUM(quantity) AS sold
    FROM items JOIN products ON name = product GROUP BY category ORDER BY sold DESC
"""
_REGION = """
    SELECT COUNT(*) AS orders
    FROM orders JOIN customers ON customers.id = customer_id WHERE region = '{}'
"""
_PEOPLE = "SELECT town, age, spent FROM customers WHERE spent > 2900"


def show_tour(session: Session) -> None:
    click.echo(f"A made-up shop has {CUSTOMERS:,} customers. Every answer carries enough noise")
    click.echo("to hide any one of them; ± is its 95% margin. Each costs part of a budget, ε.")

    _show(session, "What does each plan bring in? All the groups share one cost.", _PLANS)
    _show(session, "Asking again replays the same noise for free.", _PLANS_AGAIN)

    result = _ask(session, "Do unhappy customers leave? Small groups have wide margins.", _CHURN)
    click.echo(as_plot(result, None, min(80, shutil.get_terminal_size().columns)))
    tell_cost(session, result)

    _show(session, "Where do they live? A rare town could point at one person.", _TOWNS)

    _show(session, "What sells? All of a customer's orders and items are hidden together.", _SOLD)

    _show(session, "How many orders come from the north?", _REGION.format("north"))
    question = "And the south? Those are other people, so as much remains as before."
    _show(session, question, _REGION.format("south"))

    try:
        _ask(session, "Who are the big spenders? Rows of single people are refused.", _PEOPLE)
    except QueryRefused as refusal:
        report(refusal)
    click.echo()


def _ask(session: Session, question: str, sql: str) -> Result:
    click.secho(f"\n{question}", bold=True)
    click.echo(indent(dedent(sql).strip(), "  ") + ";\n")
    return run_query(session, dedent(sql).strip())


def _show(session: Session, question: str, sql: str) -> None:
    result = _ask(session, question, sql)
    click.echo(as_table(result))
    tell_cost(session, result)
