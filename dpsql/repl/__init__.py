"""The shell, with psql's habits: at a terminal, or over a piped script."""

from dpsql.display.messages import report, tell
from dpsql.errors import Error, QueryCancelled
from dpsql.privacy.cost import Cost
from dpsql.repl.commands import perform
from dpsql.repl.shell import Shell
from dpsql.repl.statements import split
from dpsql.session import Session

_ROWS_ON_SCREEN = 40


def interact(session: Session, cost: Cost, name: str) -> None:
    """Read and run input until `\\q` or Ctrl-D."""
    from dpsql.repl.prompt import Prompt  # scripts need not wait for prompt_toolkit

    shell = Shell(session, cost, row_limit=_ROWS_ON_SCREEN)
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


def run_script(session: Session, cost: Cost, script: str, *, stop_on_error: bool) -> int:
    """Run every step of the script, and return the exit code of the first that failed."""
    shell = Shell(session, cost)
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
