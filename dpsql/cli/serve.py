"""`dpsql serve`: its options, and starting the server."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import dpsql
from dpsql.cli.options import database, version_option

_COUNT, _SECONDS = click.IntRange(min=1), click.FloatRange(0, 1e9, min_open=True)
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_LIMITS = {
    "--max-connections": (100, "Connections that are logged in."),
    "--max-failed-logins": (10, "In a minute, for one name from one address."),
    "--login-timeout": (10, "For logging in."),
    "--idle-timeout": (3600, "For a client that sends or reads nothing."),
    "--query-timeout": (300, "For one query."),
    "--max-message-bytes": (1_000_000, "The SQL or the parameters in one message."),
    "--max-result-rows": (1_000_000, "Rows in one result."),
    "--max-result-bytes": (64_000_000, "One result, or all of a connection's cursors."),
    "--max-prepared": (1000, "Prepared statements in one connection."),
    "--max-cursors": (100, "Cursors and portals in one connection."),
}


def _limits(command: Callable[..., None]) -> Callable[..., None]:
    for name, (default, text) in reversed(_LIMITS.items()):
        kind, metavar = (_SECONDS, "SECONDS") if name.endswith("timeout") else (_COUNT, "N")
        option = click.option(name, type=kind, metavar=metavar, default=default, help=text)
        command = option(command)
    return command


@click.command(context_settings={"show_default": True})
@database
@click.option("--host", default="127.0.0.1", help="Any address but loopback needs TLS.")
@click.option("--port", default=5433, type=click.IntRange(0, 65535), help="0 takes a free one.")
@click.option("--tls-cert", type=_FILE, help="A certificate in PEM. Plaintext is then refused.")
@click.option("--tls-key", type=_FILE, help="The certificate's key.")
@click.option(
    "--previews",
    type=click.Choice(["refuse", "empty"]),
    default="refuse",
    help="What a query for private rows gets: a refusal, or no rows.",
)
@click.option(
    "--now-step",
    type=_COUNT,
    metavar="SECONDS",
    default=3600,
    help="now() is rounded down to this, so that a refreshed chart is replayed.",
)
@click.option("--memory-limit", metavar="SIZE", default="2GB", help="Shared by running queries.")
@version_option
@_limits
def serve(
    data: str,
    schema: str | None,
    ledger: str | None,
    host: str,
    port: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    previews: Any,
    now_step: int,
    memory_limit: str,
    data_version: str | None,
    **limits: Any,
) -> None:
    """Serve analysts over PostgreSQL's protocol.

    Analysts log in with the name and password from `dpsql analyst add`. Any database name
    connects. The log goes to standard error.

    \b
    Example:
      dpsql serve shop/shop.duckdb --port 5433
    """
    import asyncio
    import shlex

    from dpsql.data import Data
    from dpsql.server.limits import Limits
    from dpsql.server.listener import Server
    from dpsql.server.scram import load_secret
    from dpsql.server.tls import is_loopback, load_tls

    if bool(tls_cert) != bool(tls_key):
        raise click.UsageError("Give --tls-cert and --tls-key together.")
    if not tls_cert and not is_loopback(host):
        raise click.UsageError(f"Listening on '{host}' needs TLS. Give --tls-cert and --tls-key.")
    if ledger == ":memory:":
        raise click.UsageError("The server needs a ledger file, which holds the analysts.")
    tls = load_tls(tls_cert, tls_key) if tls_cert and tls_key else None
    with dpsql.connect(
        data,
        schema,
        ledger=ledger,
        data_version=data_version,
        previews=previews,
        now_step=now_step,
        memory_limit=memory_limit,
    ) as session:
        if not any(a.active and a.has_password for a in session.ledger.analysts()):
            paths = [f"--{k}={v}" for k, v in {"schema": schema, "ledger": ledger}.items() if v]
            command = shlex.join(["dpsql", "analyst", "add", data, "NAME", *paths])
            click.echo(f"Nobody can log in yet. Add an analyst with: {command}", err=True)

        def announce(bound: int) -> None:
            click.echo(f"Listening on {host} port {bound}{' with TLS' * bool(tls)}.", err=True)

        secret = load_secret(Path(f"{Data.of(data).ledger_path(ledger)}-login"))
        asyncio.run(Server(session, Limits(**limits), secret, tls).serve(host, port, announce))
