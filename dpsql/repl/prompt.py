"""The line editor: multi-line input, highlighting, history and the toolbar."""

import os
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.enums import DEFAULT_BUFFER
from prompt_toolkit.filters import has_focus
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style
from pygments.lexers.sql import PostgresLexer
from rich.cells import cell_len

from dpsql.display.answer import remains
from dpsql.display.figures import figure
from dpsql.display.messages import tell
from dpsql.display.text import printable
from dpsql.repl.completion import SqlCompleter
from dpsql.repl.shell import Shell
from dpsql.repl.statements import is_ready

# The terminal's own palette reads well on its background, light or dark.
_STYLE = Style.from_dict(
    {
        "prompt": "bold",
        "pygments.keyword": "ansiblue bold",
        "pygments.name.builtin": "ansicyan",
        "pygments.literal.string": "ansigreen",
        "pygments.literal.number": "ansimagenta",
        "pygments.comment": "ansibrightblack italic",
    }
)
_GAUGE_WIDTH = 10


class Prompt:
    def __init__(self, shell: Shell, name: str) -> None:
        self._shell = shell
        name = printable(name)
        self._editor: PromptSession[str] = PromptSession(
            [("class:prompt", f"{name}=> ")],
            prompt_continuation=f"{' ' * cell_len(name)}-> ",
            multiline=True,
            key_bindings=_key_bindings(),
            lexer=PygmentsLexer(PostgresLexer),
            style=_STYLE,
            include_default_pygments_style=False,
            completer=SqlCompleter(shell),
            complete_while_typing=False,
            reserve_space_for_menu=6,
            history=_history(),
            enable_suspend=True,
            output=create_output(always_prefer_tty=True),  # so that answers alone are redirected
        )

    def read(self, unfinished: str) -> str:
        return self._editor.prompt(default=unfinished, bottom_toolbar=self._toolbar())

    def _toolbar(self) -> str:
        balance, cost = self._shell.session.budget(), self._shell.session.cost()
        if cost.rho:
            due, left, total = cost.rho, balance.rho_remaining, balance.rho_total
        else:
            due, left, total = cost.epsilon, balance.remaining, balance.total
        filled = round(_GAUGE_WIDTH * left / (total or 1))
        gauge = "■" * filled + "·" * (_GAUGE_WIDTH - filled)
        advice = "too little: lower \\epsilon" if due > left else "\\? for help"
        shown = remains(balance).removeprefix("ε = ")
        return f" ε = {figure(cost.nominal_epsilon)} per query │ {gauge} {shown} │ {advice}"


def _key_bindings() -> KeyBindings:
    bindings = KeyBindings()

    @bindings.add("enter", filter=has_focus(DEFAULT_BUFFER))
    def run_or_continue(event: KeyPressEvent) -> None:
        if is_ready(event.current_buffer.text):
            event.current_buffer.validate_and_handle()
        else:
            event.current_buffer.newline(copy_margin=False)

    return bindings


def _history() -> History:
    state = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"))
    path = state / "dpsql" / "history"
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Queries can name people, so only their author may read them.
        path.touch(mode=0o600)
        path.chmod(0o600)
    except OSError as error:
        tell(f"History will not be saved to {path}: {error.strerror}.")
        return InMemoryHistory()
    return FileHistory(path)
