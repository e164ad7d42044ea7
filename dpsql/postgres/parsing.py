"""One SELECT in PostgreSQL's grammar, parsed within the limits that hold for DuckDB's."""

from typing import Any, ClassVar

from sqlglot import TokenError, TokenType, exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.parsers.postgres import PostgresParser

from dpsql.errors import QueryRefused
from dpsql.frontend.statement import Statement, parse_tokens, tokenize

DIALECT = Postgres()
DIALECT.INDEX_OFFSET = 0  # keeps the 1 in x[1] as it is written

_FIELDS = ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")


class _Parser(PostgresParser):
    """Keeps each function under the name and arguments that it was written with."""

    FUNCTIONS: ClassVar[dict[str, Any]] = {}
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {
        name: PostgresParser.FUNCTION_PARSERS[name]
        for name in ("CAST", "EXTRACT", "OVERLAY", "POSITION", "SUBSTRING", "TRIM")
    }

    def _parse_interval(self, *_: Any, **__: Any) -> Any:
        """Read INTERVAL '…' as a cast, since sqlglot takes the words after it for more parts."""
        if not self._match_pair(TokenType.INTERVAL, TokenType.STRING):
            return None
        token = self._prev
        fields = [self._prev.text] if self._match_texts(_FIELDS) else []
        if fields and self._match_text_seq("TO") and self._match_texts(_FIELDS):
            fields.append(self._prev.text)
        text = token.text
        if fields and text.strip().lstrip("+-").replace(".", "").isdigit():
            text = f"{text if fields[-1].upper() == 'SECOND' else text.split('.')[0]} {fields[-1]}"
        literal = self.expression(exp.Literal.string(text), token)
        return exp.Cast(this=literal, to=exp.DataType(this=exp.DType.INTERVAL))

    def _parse_cube_or_rollup(self, with_prefix: bool = False) -> exp.Cube | exp.Rollup | None:
        """Accept conditions as keys, as in ROLLUP (age > 30)."""
        found = super()._parse_cube_or_rollup(with_prefix=True)
        if found and not with_prefix:
            found.set("expressions", self._parse_wrapped_csv(self._parse_disjunction))
        return found


def parse(sql: str) -> Statement:
    tokenize(sql)  # checks the length, the characters and the quotes
    try:
        tokens = DIALECT.tokenize(sql)
    except TokenError:
        raise QueryRefused(
            "A literal is malformed.", hint="Check its quotes and escapes."
        ) from None
    return Statement(sql, parse_tokens(sql, tokens, _Parser(dialect=DIALECT)))
