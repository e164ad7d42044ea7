"""Cutting typed text into SQL statements and backslash commands.

sqlglot's tokenizer will not do: it fails on half-typed quotes, and knows no backslash commands.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

# "open" is a quote or comment that the text leaves unclosed.
_TOKEN = re.compile(
    r"""
      (?P<blank>   \s+ | --[^\n]* )
    | (?P<comment> /\* )
    | (?P<quoted>  [eE]'(?:[^'\\]|\\.|'')*+' | '[^']*' | "[^"]*"
                 | (?P<tag>\$(?:[^\W\d]\w*)?\$) .*? (?P=tag) )
    | (?P<open>    (?:[eE]?' | " | \$(?:[^\W\d]\w*)?\$) .* )
    | (?P<command> \\[^\n]* )
    | (?P<end>     ; )
    | (?P<code>    \w[\w$]* | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
# psql takes these words too, since newcomers try them first.
_WORD = re.compile(r"(quit|exit|help)[ \t;]*(?=\r?\n|\Z)", re.IGNORECASE)
_WORD_COMMANDS = {"quit": "\\q", "exit": "\\q", "help": "\\?"}


@dataclass(frozen=True)
class Command:
    name: str  # with its backslash
    argument: str = ""


Step = str | Command


def tokens(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield each token's kind, start and end."""
    position = 0
    while token := _TOKEN.match(text, position):
        kind, position = str(token.lastgroup), token.end()
        if kind == "comment":
            end = _end_of_comment(text, token.start())
            kind, position = ("blank", end) if end else ("open", len(text))
        yield kind, token.start(), position


def _end_of_comment(text: str, start: int) -> int | None:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if depth == 0:
            return edge.end()
    return None


def split(text: str) -> tuple[list[Step], str]:
    r"""Return the finished steps, and the statement that still lacks its semicolon.

    A command takes the rest of its line, and leaves a statement around it whole. But `\explain`
    and `\margin` take the statement before them, so that one of many lines can be explained.

    >>> split("SELECT ';'; \\d t\nSELECT 2 -- ;")
    (["SELECT ';'", Command(name='\\d', argument='t')], 'SELECT 2 -- ;')
    """
    steps: list[Step] = []
    statement: list[str] = []
    for kind, start, end in tokens(text):
        token = text[start:end]
        if kind == "command":
            name, *rest = token.rstrip("; \t\r").split(maxsplit=1)
            if name in ("\\explain", "\\margin"):
                rest, statement = [*rest, " ", *statement], []
            steps.append(Command(name, "".join(rest).strip()))
        elif kind == "end":
            if statement:
                steps.append("".join(statement))
            statement = []
        elif not statement and (word := _WORD.match(text, start)):
            steps.append(Command(_WORD_COMMANDS[word[1].lower()]))
        elif statement or kind != "blank":
            statement.append(token)
    return steps, "".join(statement)


def is_ready(text: str) -> bool:
    r"""Return whether Enter should run the text rather than start a new line.

    >>> is_ready("SELECT 1"), is_ready("SELECT 1; -- done"), is_ready("SELECT 1\n\\q")
    (False, True, True)
    """
    ends_in_command = any(kind == "command" and end == len(text) for kind, _, end in tokens(text))
    return ends_in_command or not split(text)[1]
