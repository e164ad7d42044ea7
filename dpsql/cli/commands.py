"""The subcommands: options in, one call to the library, text out."""

import sys
from pathlib import Path

import click

from dpsql.cli.options import (
    analyst_option,
    connected,
    database,
    delta_option,
    epsilon_option,
    formats,
    version_option,
)
from dpsql.cli.process import is_terminal, read_sql, read_stdin


@click.command()
@click.option(
    "--keep",
    metavar="FOLDER",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also save shop.duckdb and shop.yaml here, with their budget unspent.",
)
def demo(keep: Path | None) -> None:
    """Tour a made-up shop, then try your own SQL.

    Each run works on a temporary copy with a budget of its own.

    \b
    Example:
      dpsql demo --keep shop
    """
    from dpsql.demo import run_demo

    run_demo(keep, interactive=is_terminal(sys.stdin) and is_terminal(sys.stdout))


@click.command()
@database
@click.argument("sql")
@epsilon_option
@delta_option
@analyst_option
@version_option
@click.option("--fresh", is_flag=True, help="Pay for new noise where a replay is possible.")
@formats("table", "csv", "json")
def query(
    data: str,
    schema: str | None,
    ledger: str | None,
    sql: str,
    epsilon: str | None,
    delta: str | None,
    analyst: str | None,
    data_version: str | None,
    fresh: bool,
    form: str,
) -> None:
    """Answer one query privately.

    DATA is a DuckDB, CSV, TSV or Parquet file, a folder of tables, or Spark's address. Give - as
    SQL to read it from standard input.

    \b
    Example:
      dpsql query shop/shop.duckdb "SELECT AVG(age) FROM customers" --epsilon 0.1
    """
    from dpsql.display.answer import run_query, tell_cost
    from dpsql.display.export import as_csv, as_json
    from dpsql.display.table import as_table

    sql = read_sql(sql)
    with connected(data, schema, ledger, analyst, data_version=data_version) as session:
        result = run_query(session, sql, epsilon=epsilon, delta=delta, fresh=fresh)
        click.echo({"table": as_table, "csv": as_csv, "json": as_json}[form](result))
        tell_cost(session, result)


@click.command()
@database
@epsilon_option
@delta_option
@analyst_option
@version_option
@click.option("--stop-on-error", is_flag=True, help="End a piped script at its first error.")
def repl(
    data: str,
    schema: str | None,
    ledger: str | None,
    epsilon: str | None,
    delta: str | None,
    analyst: str | None,
    data_version: str | None,
    stop_on_error: bool,
) -> None:
    """Open the interactive shell, or run a piped script.

    \b
    Example:
      dpsql repl shop/shop.duckdb --epsilon 0.1
    """
    from dpsql.data import Data
    from dpsql.repl import Shell, interact, run_script

    with connected(data, schema, ledger, analyst, data_version=data_version) as session:
        shell = Shell(session)
        shell.set_cost(epsilon, delta)
        if is_terminal(sys.stdin):
            interact(shell, Data.of(data).name)
        else:
            sys.exit(run_script(shell, read_stdin(), stop_on_error=stop_on_error))


@click.command()
@database
@analyst_option
@formats("table", "json")
def budget(
    data: str, schema: str | None, ledger: str | None, analyst: str | None, form: str
) -> None:
    """Show what was spent, by whom, on what, and what remains.

    \b
    Example:
      dpsql budget shop/shop.duckdb --format json
    """
    from dpsql.display.spending import describe_budget
    from dpsql.display.statement import budget_json

    with connected(data, schema, ledger, analyst, ledger_only=True) as session:
        click.echo(budget_json(session) if form == "json" else describe_budget(session))
