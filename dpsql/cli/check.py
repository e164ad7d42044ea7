"""`dpsql check`: the schema against the data, for the owner."""

import sys

import click

from dpsql.cli.options import database_alone, formats


@click.command()
@database_alone
@click.option("--strict", is_flag=True, help="Exit with 1 on warnings too.")
@formats("table", "json")
def check(data: str, schema: str | None, ledger: str | None, strict: bool, form: str) -> None:
    """Hold the schema against the data, for the owner.

    The figures are exact, so do not share them. The ledger is never opened. Exits with 1 on an
    error, such as a repeated key, but not on a warning, such as a few clipped values.

    \b
    Example:
      dpsql check shop/shop.duckdb
    """
    from dpsql.data import Data
    from dpsql.owner import check, findings
    from dpsql.schema import load_schema

    source = Data.of(data)
    found = check.check(source, load_schema(source.schema_path(schema)))
    passed = all(each.level == "ok" or (each.level == "warning" and not strict) for each in found)
    click.echo(findings.as_json(found, passed) if form == "json" else findings.as_text(found))
    sys.exit(0 if passed else 1)
