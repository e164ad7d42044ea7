"""`dpsql analyst`: who may spend, and how much."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from dpsql.cli.options import connected, database, formats
from dpsql.cli.process import is_terminal, read_stdin

if TYPE_CHECKING:
    from fractions import Fraction


@click.group()
def analyst() -> None:
    """Add, list and remove analysts.

    \b
    Example:
      dpsql analyst add shop/shop.duckdb marketing --epsilon 2
    """


@analyst.command()
@database
@click.argument("name")
@click.option("--epsilon", "-e", metavar="QUOTA", help="The most they may spend. Default: all.")
@click.option("--password-stdin", is_flag=True, help="Read a password from standard input.")
@click.option("--replace", is_flag=True, help="Set an analyst's quota and password anew.")
def add(
    data: str,
    schema: str | None,
    ledger: str | None,
    name: str,
    epsilon: str | None,
    password_stdin: bool,
    replace: bool,
) -> None:
    """Let NAME spend. What that name spent before still counts.

    On a terminal it asks for a password, which may be left empty.

    \b
    Example:
      dpsql analyst add shop/shop.duckdb marketing --epsilon 2
    """
    from dpsql.display.answer import remains
    from dpsql.display.figures import figure
    from dpsql.display.messages import tell

    quota = None if epsilon is None else _quota(epsilon)
    with connected(data, schema, ledger, ledger_only=True) as session:
        password = _password(password_stdin)
        session.ledger.add_analyst(name, quota=quota, password=password, replace=replace)
        limit = "no quota" if quota is None else f"a quota of ε = {figure(quota)}"
        left = remains(session.ledger.balance(name))
        tell(f"{name} has {limit} and {'a' if password else 'no'} password; {left}.")


@analyst.command("list")
@database
@formats("table", "json")
def list_(data: str, schema: str | None, ledger: str | None, form: str) -> None:
    """Show everyone who was added, with their quota and spending.

    \b
    Example:
      dpsql analyst list shop/shop.duckdb
    """
    from dpsql.display.spending import describe_analysts
    from dpsql.display.statement import analysts_json

    with connected(data, schema, ledger, ledger_only=True) as session:
        analysts = session.ledger.analysts()
        if form == "json":
            click.echo(analysts_json(analysts))
        elif analysts:
            click.echo(describe_analysts(analysts, session.schema.budget.accounting == "zcdp"))
        else:
            click.echo("No analyst has been added yet.")


@analyst.command()
@database
@click.argument("name")
def remove(data: str, schema: str | None, ledger: str | None, name: str) -> None:
    """Stop NAME from spending, and forget their password.

    \b
    Example:
      dpsql analyst remove shop/shop.duckdb marketing
    """
    from dpsql.display.messages import tell

    with connected(data, schema, ledger, ledger_only=True) as session:
        session.ledger.remove_analyst(name)
    tell(f"Removed {name}. Their spending stays on record.")


def _quota(text: str) -> "Fraction":
    from decimal import Decimal
    from fractions import Fraction

    from dpsql.display.messages import UsageError

    # A huge exponent would take minutes to turn into a fraction.
    with suppress(ArithmeticError, ValueError):
        if abs(Decimal(text).adjusted()) < 100:
            return Fraction(text)
    raise UsageError(f"A quota must be a number from 0 to 1e15, and {text} is not.")


def _password(from_stdin: bool) -> str | None:
    if from_stdin:
        return read_stdin().removesuffix("\n").removesuffix("\r")
    if not is_terminal(sys.stdin):
        return None
    typed: str = click.prompt(
        "Password (Enter for none)",
        default="",
        show_default=False,
        hide_input=True,
        confirmation_prompt=True,
        err=True,
    )
    return typed or None
