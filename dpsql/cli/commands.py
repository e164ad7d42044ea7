"""The subcommands: options in, one call to the library, text out."""

import sys
from collections.abc import Callable
from pathlib import Path

import click

import dpsql
from dpsql.cli.process import is_terminal, read_sql, read_stdin

_epsilon = click.option(
    "--epsilon", "-e", metavar="E", help="What a query costs. Default: the schema's query_epsilon."
)
_delta = click.option(
    "--delta", metavar="D", help="Spent on undeclared keys. Default: the schema's query_delta."
)


def _database(command: Callable[..., None]) -> Callable[..., None]:
    """Add the parameters of `dpsql.connect`, which checks the paths itself."""
    ledger = click.option(
        "--ledger", metavar="FILE", help="Where spending is recorded. Default: DATA plus .ledger."
    )
    schema = click.option(
        "--schema", metavar="FILE", help="The schema. Default: DATA with the suffix .yaml."
    )
    return click.argument("data")(schema(ledger(command)))


def _format(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--format", "form", type=click.Choice(names), default=names[0], show_default=True
    )


@click.command()
@click.option(
    "--keep",
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also save shop.duckdb and shop.yaml here, with their budget unspent.",
)
def demo(keep: Path | None) -> None:
    """Tour a made-up shop's customers, then try your own SQL.

    Each run works on a temporary copy with a budget of its own.

    \b
    Example:
      dpsql demo --keep shop
    """
    from dpsql.demo import run_demo

    run_demo(keep, interactive=is_terminal(sys.stdin) and is_terminal(sys.stdout))


@click.command()
@_database
@click.argument("sql")
@_epsilon
@_delta
@click.option("--fresh", is_flag=True, help="Pay for new noise where a replay is possible.")
@_format("table", "csv", "json")
def query(
    data: str,
    schema: str | None,
    ledger: str | None,
    sql: str,
    epsilon: str | None,
    delta: str | None,
    fresh: bool,
    form: str,
) -> None:
    """Answer one query privately.

    DATA is a DuckDB file. Give - as SQL to read it from standard input.

    \b
    Example:
      dpsql query shop/shop.duckdb "SELECT AVG(age) FROM customers" --epsilon 0.1
    """
    from dpsql.display.answer import run_query, tell_cost
    from dpsql.display.export import as_csv, as_json
    from dpsql.display.table import as_table

    sql = read_sql(sql)
    with dpsql.connect(data, schema, ledger=ledger) as session:
        result = run_query(session, sql, epsilon=epsilon, delta=delta, fresh=fresh)
        click.echo({"table": as_table, "csv": as_csv, "json": as_json}[form](result))
        tell_cost(session, result)


@click.command()
@_database
@_epsilon
@_delta
@click.option("--stop-on-error", is_flag=True, help="End a piped script at its first error.")
def repl(
    data: str,
    schema: str | None,
    ledger: str | None,
    epsilon: str | None,
    delta: str | None,
    stop_on_error: bool,
) -> None:
    """Open the interactive shell, or run a piped script.

    \b
    Example:
      dpsql repl shop/shop.duckdb --epsilon 0.1
    """
    from dpsql.repl import interact, run_script

    with dpsql.connect(data, schema, ledger=ledger) as session:
        cost = session.cost(epsilon, delta)
        if is_terminal(sys.stdin):
            interact(session, cost, Path(data).stem)
        else:
            sys.exit(run_script(session, cost, read_stdin(), stop_on_error=stop_on_error))


@click.command()
@_database
@click.argument("sql")
@click.option("--epsilon", "-e", metavar="E,E,...", help="The costs to compare.")
@_delta
def explain(
    data: str,
    schema: str | None,
    ledger: str | None,
    sql: str,
    epsilon: str | None,
    delta: str | None,
) -> None:
    """Forecast a query's cost and error, for free.

    Shows the rewritten SQL and the sensitivity too. No row is read. Give - as SQL to read it
    from standard input.

    \b
    Example:
      dpsql explain shop/shop.duckdb "SELECT AVG(age) FROM customers" -e 0.1,1
    """
    from dpsql.display.forecast import describe_explanation

    sql = read_sql(sql)
    epsilons = None if epsilon is None else [part.strip() for part in epsilon.split(",")]
    with dpsql.connect(data, schema, ledger=ledger) as session:
        click.echo(describe_explanation(session.explain(sql, epsilon=epsilons, delta=delta)))


@click.command()
@_database
@_format("table", "json")
def budget(data: str, schema: str | None, ledger: str | None, form: str) -> None:
    """Show what was spent, on what, and what remains.

    \b
    Example:
      dpsql budget shop/shop.duckdb --format json
    """
    from dpsql.display.spending import budget_json, describe_budget

    with dpsql.connect(data, schema, ledger=ledger) as session:
        click.echo(budget_json(session) if form == "json" else describe_budget(session))
