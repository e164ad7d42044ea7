"""Parameters that several commands take, and the session that they name."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import click

import dpsql

epsilon_option = click.option(
    "--epsilon", "-e", metavar="E", help="What a query costs. Default: the schema's query_epsilon."
)
delta_option = click.option(
    "--delta", metavar="D", help="Spent on undeclared keys. Default: the schema's query_delta."
)
analyst_option = click.option(
    "--analyst", metavar="NAME", help="Act as this analyst, within their quota."
)
version_option = click.option(
    "--data-version",
    metavar="TAG",
    help="Replay answers for as long as this stays the same. Default: while the files do.",
)


def _with_paths(about_ledger: str, command: Callable[..., None]) -> Callable[..., None]:
    """Add the parameters of `dpsql.connect`, which checks the paths itself."""
    ledger = click.option("--ledger", metavar="FILE", help=about_ledger)
    schema = click.option(
        "--schema", metavar="FILE", help="The schema. Default: DATA with the suffix .yaml."
    )
    return click.argument("data")(schema(ledger(command)))


database = partial(_with_paths, "Where spending is recorded. Default: DATA plus .ledger.")
database_alone = partial(_with_paths, "Ignored, since nothing is charged.")


@contextmanager
def connected(
    data: str,
    schema: str | None,
    ledger: str | None,
    analyst: str | None = None,
    *,
    data_version: str | None = None,
    ledger_only: bool = False,
) -> Iterator["dpsql.Session"]:
    from dpsql.session import connect_to_ledger

    connect = (
        connect_to_ledger if ledger_only else partial(dpsql.connect, data_version=data_version)
    )
    with connect(data, schema, ledger=ledger, analyst=analyst) as session:
        if analyst is not None:
            session.budget()  # refuses an unknown name now, rather than after a free answer
        yield session


def formats(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(
        "--format", "form", type=click.Choice(names), default=names[0], show_default=True
    )
