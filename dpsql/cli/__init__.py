"""The `dpsql` command. Each subcommand imports the library itself, so that help is instant."""

import click

from dpsql.cli.analysts import analyst
from dpsql.cli.audit import audit
from dpsql.cli.check import check
from dpsql.cli.commands import budget, demo, query, repl
from dpsql.cli.explain import explain
from dpsql.cli.init import init
from dpsql.cli.process import Program
from dpsql.cli.serve import serve


@click.group(
    cls=Program,
    commands=[analyst, audit, budget, check, demo, explain, init, query, repl, serve],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="dpsql", prog_name="dpsql")
def main() -> None:
    """Ordinary SQL in, differentially private answers out.

    \b
    Example:
      dpsql demo --keep shop
      dpsql query shop/shop.duckdb "SELECT COUNT(*) FROM customers"
    """
