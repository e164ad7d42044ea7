"""Tab completion, from the schema and never from the data."""

import re
from collections.abc import Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from dpsql.display.text import printable
from dpsql.repl.commands import COMMANDS
from dpsql.repl.shell import Shell
from dpsql.repl.statements import tokens
from dpsql.schema.model import Column

_KEYWORDS = """
    ALL AND AS ASC BETWEEN BY CASE CAST CUBE DATE DESC DISTINCT ELSE END FALSE FILTER FROM GROUP
    HAVING ILIKE IN INTERVAL IS JOIN LIKE LIMIT NOT NULL OFFSET ON OR ORDER OVER PARTITION QUALIFY
    ROLLUP SELECT THEN TRUE UNION WHEN WHERE WITH
"""
_WORD = re.compile(r"(?<!\w)\w*\Z")
_BEFORE_TABLE = re.compile(r"(\bfrom|\bjoin|\\d[t+]?)\s+\Z", re.IGNORECASE)
_BEFORE_VALUE = re.compile(r"(\w+)\s*(=|<>|!=|(\snot)?\sin\s*\([^()]*)\s*\Z", re.IGNORECASE)
_LOOK_BACK = 200

Candidates = dict[str, str]  # what to insert, and a word about it


class SqlCompleter(Completer):
    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        typed, candidates = self._candidates(document)
        for text, about in candidates.items():
            if text.lower().lstrip('"').startswith(typed.lower().lstrip('"')):
                yield Completion(text, -len(typed), display_meta=printable(about))

    def _candidates(self, document: Document) -> tuple[str, Candidates]:
        """Return what is typed of the word at the cursor, and what could stand there."""
        before = document.text_before_cursor
        kind, start, _ = [("blank", 0, 0), *tokens(before)][-1]
        token = before[start:]
        typed = token if kind == "open" else _WORD.findall(before[-_LOOK_BACK:])[0]
        context = before[: len(before) - len(typed)][-_LOOK_BACK:]

        if kind == "command" and " " not in token:
            return token, {name: command.summary for name, command in COMMANDS.items()}
        if kind == "command" and token.startswith("\\plot "):
            names = self._shell.last_result.columns if self._shell.last_result else []
            return typed, dict.fromkeys(map(_quote, names), "column")
        if _BEFORE_TABLE.search(context):
            tables = self._shell.session.schema.tables.values()
            return typed, {_quote(table.name): "table" for table in tables}
        columns = self._columns(document.text)
        if typed.startswith("'"):
            return typed, _values(context, columns)
        candidates: Candidates = {_quote(column.name): column.type for column in columns}
        if not context.endswith(".") and kind != "open":
            words = dict.fromkeys(self._shell.session.functions, "function")
            words |= dict.fromkeys(_KEYWORDS.split(), "keyword")
            for word, about in words.items():
                candidates.setdefault(word.lower() if typed.islower() else word.upper(), about)
        return typed, candidates

    def _columns(self, text: str) -> list[Column]:
        """Return the columns of the tables that the text names, or else of all."""
        tables = self._shell.session.schema.tables
        named = [table for name, table in tables.items() if name in text.lower()]
        return [column for table in named or tables.values() for column in table.columns.values()]


def _values(context: str, columns: list[Column]) -> Candidates:
    compared = _BEFORE_VALUE.search(context)
    return {
        "'" + str(value).replace("'", "''") + "'": column.name
        for column in columns
        if compared and column.name.lower() == compared[1].lower()
        for value in column.values or ()
    }


def _quote(name: str) -> str:
    if name.isidentifier() and name.upper() not in _KEYWORDS.split():
        return name
    return '"' + name.replace('"', '""') + '"'
