"""`dpsql audit`: a query on neighbouring databases, for the owner."""

import sys
from importlib.util import find_spec
from pathlib import Path

import click

from dpsql.cli.options import database_alone, delta_option, epsilon_option, formats
from dpsql.cli.process import read_sql


@click.command()
@database_alone
@click.argument("sql")
@epsilon_option
@delta_option
@click.option(
    "--people",
    metavar="N",
    type=click.IntRange(min=1),
    help="Remove everyone if there are up to N people, and otherwise about N.",
)
@click.option("--statistical", is_flag=True, help="Also run the noise many times, to bound ε.")
@click.option(
    "--plot",
    metavar="FILE",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Draw those runs, as .png, .svg or .pdf. Implies --statistical.",
)
@formats("table", "json")
def audit(
    data: str,
    schema: str | None,
    ledger: str | None,
    sql: str,
    epsilon: str | None,
    delta: str | None,
    people: int | None,
    statistical: bool,
    plot: Path | None,
    form: str,
) -> None:
    """Measure how far one person moves a query, for the owner.

    Runs the rewritten SQL without each person in turn, and exits with 1 if anything moves further
    than declared. The figures are exact, so do not share them. The ledger is never opened.

    \b
    Example:
      dpsql audit shop/shop.duckdb "SELECT SUM(age) FROM customers" --statistical
    """
    from dpsql.data import Data
    from dpsql.display.messages import tell
    from dpsql.owner.audit import audit, report
    from dpsql.schema import load_schema

    if plot:
        _check_plot(plot)
    source = Data.of(data)
    found = audit(
        source,
        load_schema(source.schema_path(schema)),
        read_sql(sql),
        epsilon=epsilon,
        delta=delta,
        people=people,
        statistical=statistical or plot is not None,
    )
    click.echo(report.as_json(found) if form == "json" else report.as_text(found))
    if plot and found.worst_trial:
        from dpsql.owner.audit.plot import draw

        draw(found.worst_trial, plot)
        tell(f"Drew the two distributions in {plot}.")
    elif found.statistical and not found.worst_trial:
        tell("Nobody moves this query, so there is no pair to run or draw.")
    sys.exit(1 if found.violations else 0)


def _check_plot(plot: Path) -> None:
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.UsageError("The plot's name must end in .png, .svg or .pdf.")
    if not plot.parent.is_dir():
        raise click.UsageError(f"There is no folder {click.format_filename(plot.parent)}.")
    if not find_spec("matplotlib"):
        raise click.UsageError('--plot needs matplotlib. In dpsql\'s folder: pip install ".[plot]"')
