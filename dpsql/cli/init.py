"""`dpsql init`: a first schema file for some data."""

import sys

import click

from dpsql.cli.process import is_terminal


@click.command()
@click.argument("data")
@click.option(
    "--output", "-o", metavar="FILE", help="Default: DATA with the suffix .yaml. - prints it."
)
@click.option(
    "--person",
    metavar="TABLE.COLUMN",
    multiple=True,
    help="The column that names the person, or row if each row is a different one.",
)
@click.option(
    "--public", metavar="TABLES", multiple=True, help="Tables with nothing private, with commas."
)
@click.option(
    "--estimate", metavar="EPSILON", help="Spend this much to propose bounds, values and max_rows."
)
@click.option(
    "--ledger", metavar="FILE", help="Where the estimate is charged. Default: DATA plus .ledger."
)
@click.option(
    "--from-smartnoise",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False),
    help="Convert SmartNoise SQL metadata.",
)
@click.option(
    "--encoding",
    metavar="NAME",
    default="utf-8",
    help="Of CSV files, such as windows-1252. Default: utf-8.",
)
def init(
    data: str,
    output: str | None,
    person: tuple[str, ...],
    public: tuple[str, ...],
    estimate: str | None,
    ledger: str | None,
    from_smartnoise: str | None,
    encoding: str,
) -> None:
    """Draft a schema file from the data's names, types and keys.

    No value in the data is copied into it, and no file is replaced. On a terminal it asks who the
    person is.

    \b
    Example:
      dpsql init survey.csv --person row --estimate 1
    """
    from dpsql.data import Data
    from dpsql.owner.drafting import steps

    source = Data.of(data)
    target = steps.destination(source, output)
    ask = is_terminal(sys.stdin) and is_terminal(sys.stderr)
    draft = steps.drafted(source, person, public, from_smartnoise, encoding, ask)
    if estimate is None:
        steps.write(draft, target)
    else:
        steps.write_estimated(draft, target, source, source.ledger_path(ledger), estimate)
    steps.sum_up(draft, target, source, data, ledger)
