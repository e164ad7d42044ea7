"""One SELECT in PostgreSQL's grammar, parsed within the limits that hold for DuckDB's."""

from typing import Any, ClassVar

from sqlglot import TokenType, exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.parsers.postgres import PostgresParser

from dpsql.frontend.statement import Statement, parse_tokens, tokenize
from dpsql.syntax import AsWritten, special_forms

DIALECT = Postgres()
DIALECT.INDEX_OFFSET = 0  # keeps the 1 in x[1] as it is written

_FIELDS = ("YEAR", "MONTH", "DAY", "HOUR", "MINUTE", "SECOND")


class _Parser(AsWritten, PostgresParser):
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = special_forms(PostgresParser, "OVERLAY")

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


def parse(sql: str) -> Statement:
    return Statement(sql, parse_tokens(sql, tokenize(sql, DIALECT), _Parser(dialect=DIALECT)))
