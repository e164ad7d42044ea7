"""The backslash commands. One table serves dispatch, help and completion."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass

import click

from dpsql.display.catalog import describe_table, describe_tables
from dpsql.display.figures import cost, figure
from dpsql.display.forecast import describe_explanation
from dpsql.display.messages import UsageError, tell
from dpsql.display.planning import describe_needs
from dpsql.display.plot import as_plot
from dpsql.display.spending import describe_budget
from dpsql.display.table import as_table
from dpsql.display.text import pad
from dpsql.errors import suggest
from dpsql.repl.shell import Shell
from dpsql.repl.statements import Step
from dpsql.result import Result

# No statement starts with a digit or a point, so those start a list of ε.
_EPSILONS = re.compile(r"[\d.][^\s,]*(\s*,\s*[^\s,]+)*\s*")
_MARGIN = re.compile(r"±?\s*([-+\d.]\S*)((?:\s+(?:rows|typical)\s*=\s*\S+)*)\s*")


def perform(shell: Shell, step: Step) -> None:
    if isinstance(step, str):
        shell.answer(step)
        return
    command = COMMANDS.get(_ALIASES.get(step.name, step.name))
    if command is None:
        hint = suggest(step.name, COMMANDS) or "\\? lists the commands."
        raise UsageError(f"There is no command {step.name}.", hint=hint)
    if step.argument and not command.arguments:
        raise UsageError(f"{step.name} takes no argument.")
    command.run(shell, step.argument)


def _describe(shell: Shell, name: str) -> None:
    schema = shell.session.schema
    if not name:
        click.echo(describe_tables(schema))
    elif table := schema.tables.get(_unquote(name).lower()):
        click.echo(describe_table(table))
    else:
        hint = suggest(name, (table.name for table in schema.tables.values()))
        raise UsageError(f"There is no table {name}.", hint=hint or "\\d lists the tables.")


def _budget(shell: Shell, _: str) -> None:
    click.echo(describe_budget(shell.session, limit=10))


def _epsilon(shell: Shell, epsilon: str) -> None:
    shell.set_cost(epsilon=epsilon or None)
    each, accounting = shell.session.cost(), shell.session.schema.budget.accounting
    tell(f"Each query costs {cost(each.nominal_epsilon, 0, accounting)}.")


def _delta(shell: Shell, delta: str) -> None:
    shell.set_cost(delta=delta or None)
    each = shell.session.cost()
    tell(f"A query that groups by undeclared keys also costs δ = {figure(each.delta)}.")


def _explain(shell: Shell, argument: str) -> None:
    listed = _EPSILONS.match(argument)
    epsilons = [part.strip() for part in listed[0].split(",")] if listed else None
    sql = argument[listed.end() if listed else 0 :] or _last_sql(shell)
    explanation = shell.session.explain(sql, epsilon=epsilons)
    shell.last_sql = sql
    click.echo(describe_explanation(explanation))


def _margin(shell: Shell, argument: str) -> None:
    if not (asked := _MARGIN.match(argument)):
        raise UsageError("\\margin takes a margin first.", hint="Try \\margin 1% rows=5000.")
    given = dict(re.findall(r"(\w+)\s*=\s*(\S+)", asked[2]))
    sql = argument[asked.end() :] or _last_sql(shell)
    needs = shell.session.epsilon_for(sql, margin=asked[1], **given)
    shell.last_sql = sql
    click.echo(describe_needs(needs))


def _fresh(shell: Shell, _: str) -> None:
    shell.answer(_last_sql(shell), fresh=True)


def _plot(shell: Shell, column: str) -> None:
    result = _last_result(shell)
    width = shutil.get_terminal_size().columns
    click.echo(as_plot(result, _unquote(column) or None, width, shell.row_limit))
    shell.tell_if_cut(result)


def _page(shell: Shell, _: str) -> None:
    os.environ.setdefault("LESS", "-FRSX")  # scroll wide rows sideways
    click.echo_via_pager(as_table(_last_result(shell)))


def _timing(shell: Shell, setting: str) -> None:
    choices = {"": not shell.timing, "on": True, "off": False}
    if setting.lower() not in choices:
        raise UsageError(f"\\timing takes on or off, not {setting}.")
    shell.timing = choices[setting.lower()]
    tell(f"Timing is {'on' if shell.timing else 'off'}.")


def _help(shell: Shell, _: str) -> None:
    usages = pad([f"{name} {command.arguments}" for name, command in COMMANDS.items()])
    for usage, command in zip(usages, COMMANDS.values(), strict=True):
        click.echo(f"  {usage}  {command.summary}")
    click.echo("\nSQL runs at its semicolon. Ctrl-C clears the input or cancels the query.")


def _quit(shell: Shell, _: str) -> None:
    shell.finished = True


def _last_sql(shell: Shell) -> str:
    if shell.last_sql is None:
        raise UsageError("There is no query yet.", hint="Type one first.")
    return shell.last_sql


def _last_result(shell: Shell) -> Result:
    if shell.last_result is None:
        raise UsageError("There is no result yet.", hint="Run a query first.")
    return shell.last_result


def _unquote(name: str) -> str:
    return name[1:-1].replace('""', '"') if re.fullmatch('".+"', name) else name


@dataclass(frozen=True)
class Definition:
    run: Callable[[Shell, str], None]
    arguments: str
    summary: str


COMMANDS = {
    "\\d": Definition(_describe, "[TABLE]", "list the tables, or one table's columns"),
    "\\budget": Definition(_budget, "", "show what was spent and what remains"),
    "\\epsilon": Definition(_epsilon, "[E]", "show or set what each query costs"),
    "\\delta": Definition(_delta, "[D]", "show or set the δ for undeclared keys"),
    "\\explain": Definition(_explain, "[E,E,...] [SQL]", "forecast SQL or the last query, free"),
    "\\margin": Definition(
        _margin, "M [rows=N] [SQL]", "find the ε for a margin of 10 or 1%, free"
    ),
    "\\fresh": Definition(_fresh, "", "run the last query with new noise, and pay for it"),
    "\\plot": Definition(_plot, "[COLUMN]", "draw the last result as bars with error bars"),
    "\\page": Definition(_page, "", "open the whole last result in the pager"),
    "\\timing": Definition(_timing, "[on|off]", "show how long each query takes"),
    "\\?": Definition(_help, "", "show this help"),
    "\\q": Definition(_quit, "", "quit"),
}
_ALIASES = {"\\dt": "\\d", "\\d+": "\\d", "\\h": "\\?", "\\help": "\\?", "\\quit": "\\q"}
