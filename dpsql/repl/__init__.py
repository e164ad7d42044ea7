"""The shell, with psql's habits: at a terminal, or over a piped script."""

from dpsql.display.messages import report, tell
from dpsql.errors import Error, QueryCancelled
from dpsql.repl.commands import perform
from dpsql.repl.shell import Shell
from dpsql.repl.statements import split

__all__ = ["Shell", "interact", "run_script"]

_ROWS_ON_SCREEN = 40


def interact(shell: Shell, name: str) -> None:
    """Read and run input until `\\q` or Ctrl-D."""
    from dpsql.repl.prompt import Prompt  # scripts need not wait for prompt_toolkit

    shell.row_limit = _ROWS_ON_SCREEN
    prompt = Prompt(shell, name)
    tell("End SQL with a semicolon. Tab completes, \\d lists tables, \\? is help, \\q quits.")
    unfinished = ""
    while not shell.finished:
        try:
            text = prompt.read(unfinished)
        except KeyboardInterrupt:
            text = ""
        except EOFError:
            return
        steps, unfinished = split(text)
        try:
            for step in steps:
                if not shell.finished:
                    perform(shell, step)
        except (Exception, KeyboardInterrupt) as error:
            # What follows on the line is dropped: it may count on what failed, and costs ε.
            report(error)


def run_script(shell: Shell, script: str, *, stop_on_error: bool) -> int:
    """Run every step of the script, and return the exit code of the first that failed."""
    steps, unfinished = split(script)
    first_failure = 0
    for step in [*steps, unfinished] if unfinished else steps:
        try:
            perform(shell, step)
        except QueryCancelled:
            raise
        except Error as error:
            code = report(error)
            first_failure = first_failure or code
        if shell.finished or (first_failure and stop_on_error):
            break
    return first_failure
