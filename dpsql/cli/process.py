"""The edges of the process: its streams, and an exit code in place of every traceback."""

import atexit
import errno
import gc
import os
import sys
from io import TextIOWrapper
from typing import Any, TextIO, cast

import click

from dpsql import progress

_PIPE_CLOSED = 141  # as shells report SIGPIPE


class Program(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        # Searching the imported modules for garbage, on the way in and on the way out, would be
        # a seventh of a small query's time.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        # NumPy's idle threads would spin on the cores that DuckDB needs.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        # ε and ± have to be printable whatever the locale. A closed stream is None.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            cast(TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="backslashreplace")
        return super().main(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        progress.shown.set(is_terminal(sys.stderr))
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except BrokenPipeError:
            _discard_output()
            sys.exit(_PIPE_CLOSED)
        except (Exception, KeyboardInterrupt) as error:
            from dpsql.display.messages import report

            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                _discard_output()
            # click turns Ctrl-C at a prompt into Abort.
            sys.exit(report(KeyboardInterrupt() if isinstance(error, click.Abort) else error))


def _discard_output() -> None:
    """Keep Python's last flush from failing in the same way, and saying so."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def read_stdin() -> str:
    if sys.stdin is None:
        raise click.UsageError("Standard input is closed.")
    return decode(sys.stdin.buffer.read(), "Standard input")


def read_sql(argument: str) -> str:
    if argument == "-":
        return read_stdin()
    return decode(argument.encode(errors="surrogateescape"), "The SQL")


def decode(data: bytes, source: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.UsageError(f"{source} is not UTF-8 (see byte {error.start + 1}).") from None


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()
