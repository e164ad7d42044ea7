"""One SELECT statement, parsed within limits, with errors that point into its text."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlglot import Dialect, ParseError, TokenError, TokenType, exp
from sqlglot.parser import Parser as AnyParser
from sqlglot.tokenizer_core import Token

from dpsql.errors import QueryRefused, point_at
from dpsql.frontend.parameters import check_filled_in
from dpsql.frontend.precedence import mend, misread, with_literals_enclosed
from dpsql.syntax import DIALECT, Parser

MAX_LENGTH = 1_000_000
MAX_NESTING = 100

# sqlglot's parser takes some 30 Python frames for each level of nesting.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 50 * MAX_NESTING))

_OPENS = {TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE, TokenType.CASE}
_CLOSES = {TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE, TokenType.END}
_STARTS = {TokenType.SELECT, TokenType.WITH, TokenType.FROM, TokenType.VALUES, TokenType.L_PAREN}
TOO_DEEP = f"The SQL is nested more than {MAX_NESTING} levels deep."


@dataclass(frozen=True)
class Statement:
    text: str  # with its parameters filled in
    tree: exp.Expr

    def place(self, node: exp.Expr) -> str | None:
        """Return an excerpt that points at the first part of `node` whose position is known."""
        spans = [(n.meta["start"], n.meta["end"]) for n in node.walk() if "start" in n.meta]
        if not spans:
            return self.place(node.parent) if node.parent else None
        start, end = min(spans)
        return point_at(self.text, start, end - start + 1)

    def refusal(self, node: exp.Expr, message: str, hint: str) -> QueryRefused:
        return QueryRefused(message, hint=hint, place=self.place(node))

    @contextmanager
    def at(self, node: exp.Expr) -> Iterator[None]:
        """Point any refusal that has no place yet at `node`."""
        try:
            yield
        except QueryRefused as error:
            error.place = error.place or self.place(node)
            raise


def parse(sql: str) -> Statement:
    tokens = tokenize(sql)
    check_filled_in(sql, tokens)
    tree = parse_tokens(sql, tokens, Parser(dialect=DIALECT))
    if not isinstance(tree, exp.Query | exp.Values):
        raise _not_a_select(sql, tokens[0])
    statement = Statement(sql, tree)
    for node in reversed(list(tree.bfs())):
        if misread(node):
            raise statement.refusal(
                node, "The order of these operators is unclear.", "Add parentheses."
            )
        mend(node)
    return statement


def parse_tokens(sql: str, tokens: list[Token], parser: AnyParser) -> exp.Expr:
    """Return the tree of one statement, in whichever grammar `parser` reads."""
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise QueryRefused("The query is empty.", hint="Write a SELECT statement.")
    _check_shape(sql, tokens)
    try:
        (tree,) = parser.parse(with_literals_enclosed(tokens), sql)
    except ParseError as error:
        raise _syntax_error(sql, tokens, error) from None
    if tree is None:
        raise _not_a_select(sql, tokens[0])
    return tree


def tokenize(sql: str, dialect: Dialect = DIALECT) -> list[Token]:
    if len(sql) > MAX_LENGTH:
        raise QueryRefused(
            f"The SQL has {len(sql):,} characters, and the limit is {MAX_LENGTH:,}.",
            hint="Shorten it, or split it into several queries.",
        )
    if odd := re.search("[\0\ud800-\udfff]", sql):
        raise QueryRefused(
            "The SQL holds a NUL, or bytes that are not UTF-8.",
            hint="Save it as UTF-8 text.",
            place=point_at(sql, odd.start()),
        )
    try:
        return dialect.tokenize(sql)
    except TokenError:
        closed = re.match(r"""(?:[^'"/-]+|'[^']*'|"[^"]*"|--.*|/\*(?s:.*?)\*/|/(?!\*)|-)*+""", sql)
        if closed and closed.end() == len(sql):
            raise QueryRefused(
                "A literal is malformed.", hint="Check its quotes and escapes."
            ) from None
        raise QueryRefused(
            "A quote or a comment is not closed.",
            hint="Close it. A quote inside text is written twice, as in 'it''s'.",
            place=point_at(sql, closed.end() if closed else 0),
        ) from None


def _check_shape(sql: str, tokens: list[Token]) -> None:
    if tokens[0].token_type not in _STARTS:
        raise _not_a_select(sql, tokens[0])
    depth = 0
    for token in tokens:
        depth += (token.token_type in _OPENS) - (token.token_type in _CLOSES)
        if token.token_type == TokenType.SEMICOLON:
            message, hint = "This is more than one statement.", "Send one SELECT at a time."
        elif depth > MAX_NESTING:
            message, hint = TOO_DEEP, "Flatten it, or name its parts with WITH."
        else:
            continue
        raise QueryRefused(message, hint=hint, place=point_at(sql, token.start))


def _not_a_select(sql: str, first: Token) -> QueryRefused:
    return QueryRefused(
        "Only SELECT statements can be answered.",
        hint="Ask for aggregates, as in SELECT COUNT(*) FROM a table.",
        place=point_at(sql, first.start, len(first.text)),
    )


def _syntax_error(sql: str, tokens: list[Token], error: ParseError) -> QueryRefused:
    found = error.errors[0] if error.errors else {}
    where = (found.get("line"), found.get("col"))
    token = next((t for t in tokens if (t.line, t.col) == where), tokens[-1])
    expected = re.match(r"Expecting \S+|Expected [A-Z]+ after \w+", found.get("description") or "")
    return QueryRefused(
        f"The SQL has a syntax error at or near {token.text[:40]!r}.",
        hint=f"{expected[0]}." if expected else "Look for a missing comma, operand or keyword.",
        place=point_at(sql, token.start, token.end - token.start + 1),
    )
