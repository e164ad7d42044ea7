"""Enough of PostgreSQL's lexical rules to find statements, keywords and parameters.

sqlglot's tokenizer takes longer than a replay, and reads all of a SHOW or FETCH as one string.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dpsql.server.failures import Failure

MAX_PARAMETERS = 65_535

_TOKEN = re.compile(
    r"""\s*+ (?:
      (?P<string>    [eE]'(?:[^'\\]|\\.|'')*+' | '(?:[^']|'')*+'
                   | (?P<tag>\$(?:[^\W\d]\w*+)?\$) .*? (?P=tag) )
    | (?P<name>      "(?:[^"]|"")*+" )
    | (?P<unclosed>  [eE]?' | " | \$(?:[^\W\d]\w*+)?\$ )
    | (?P<word>      [^\W\d][\w$]*+ )
    | (?P<number>    (?:[0-9]++\.?[0-9]*+ | \.[0-9]++) (?:[eE][+-]?[0-9]++)? )
    | (?P<parameter> \$[0-9]++ )
    | (?P<remark>    --[^\r\n]*+ )
    | (?P<comment>   /\* )
    | (?P<sign>      . )
    )""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"(/\*)|\*/")
_ESCAPES = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int

    @property
    def value(self) -> str:
        """Return the text without its quotes, or in lower case if it has none."""
        if self.kind not in ("string", "name"):
            return self.text.lower()
        mark = self.text[0]
        if mark == "$":
            tag = self.text.index("$", 1) + 1
            return self.text[tag:-tag]
        if mark in "eE":
            return re.sub(r"(?s)[\\'](.)", lambda m: _ESCAPES.get(m[1], m[1]), self.text[2:-1])
        return self.text[1:-1].replace(mark * 2, mark)


def tokens(text: str) -> Iterator[Token]:
    at = 0
    while found := _TOKEN.match(text, at):
        kind = str(found.lastgroup)
        start, at = found.span(kind)
        if kind == "unclosed":
            raise Failure("42601", "A quote is never closed.", position=start + 1)
        if kind == "comment":
            at = _after_comment(text, start)
        elif kind != "remark":
            yield Token(kind, found[kind], start, at)


def _after_comment(text: str, start: int) -> int:
    nesting = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        if not (nesting := nesting + (1 if mark[1] else -1)):
            return mark.end()
    raise Failure("42601", "A comment is never closed.", position=start + 1)


def statements(text: str) -> Iterator[list[Token]]:
    statement: list[Token] = []
    for token in tokens(text):
        if token.text != ";":
            statement.append(token)
        elif statement:
            yield statement
            statement = []
    if statement:
        yield statement


def number_of(parameter: Token) -> int:
    if len(parameter.text) > 6 or not 0 < int(parameter.text[1:]) <= MAX_PARAMETERS:
        raise Failure("42P02", "There is no such parameter.", position=parameter.start + 1)
    return int(parameter.text[1:])


def substitute(sql: str, written: Callable[[int], str]) -> Iterator[str]:
    """Yield the pieces of `sql`, with what `written` gives for the number of each parameter.

    >>> "".join(substitute("SELECT $1, '$1'", lambda number: f"({number})"))
    "SELECT (1), '$1'"
    """
    done = 0
    for token in tokens(sql):
        if token.kind == "parameter":
            yield sql[done : token.start] + written(number_of(token))
            done = token.end
    yield sql[done:]
