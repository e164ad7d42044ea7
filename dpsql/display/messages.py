"""What goes to standard error: costs, notes and errors."""

import click

from dpsql.display.text import printable
from dpsql.errors import BudgetExhausted, Error, QueryCancelled, QueryRefused

INTERRUPTED = 130  # as shells report SIGINT


class UsageError(Error):
    """A command was given something that it cannot take."""


_KINDS: dict[type[BaseException], tuple[str, int]] = {
    UsageError: ("Error", 2),
    QueryRefused: ("Refused", 3),
    BudgetExhausted: ("Budget exhausted", 4),
    QueryCancelled: ("Cancelled", INTERRUPTED),
}


def tell(message: str) -> None:
    click.secho(printable(message, keep="\n"), err=True, dim=True)


def report(error: BaseException) -> int:
    """Print what went wrong, and return the exit code for it."""
    if isinstance(error, KeyboardInterrupt):
        tell("Interrupted.")
        return INTERRUPTED
    if isinstance(error, Error):
        text = str(error)
    elif isinstance(error, OSError):
        text = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    else:
        # Only dpsql's own errors are known to hold nothing from the private rows.
        text = f"dpsql failed with {type(error).__name__}, which is a bug."
    label, code = next((v for kind, v in _KINDS.items() if isinstance(error, kind)), ("Error", 1))
    click.echo(click.style(f"{label}: ", bold=True) + printable(text, keep="\n"), err=True)
    return code
