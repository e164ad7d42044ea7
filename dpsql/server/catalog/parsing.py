"""Reading the SQL that PostgreSQL's clients send to its catalog."""

from collections.abc import Sequence
from typing import Any, ClassVar

from sqlglot import exp
from sqlglot.dialects.postgres import Postgres
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.parsers.postgres import PostgresParser
from sqlglot.tokenizer_core import Token, TokenType

from dpsql.errors import QueryRefused
from dpsql.server.catalog.functions import KEYWORDS
from dpsql.server.catalog.system import REFERENCES, RESERVED, VECTORS
from dpsql.syntax import AsWritten, special_forms

SYSTEM_SCHEMAS = ("pg_catalog", "information_schema")

_DIALECT = Postgres()
# The types that DuckDB lacks, and what each is taken for.
_TYPES = {
    **{name: name for name in (*REFERENCES, *VECTORS, "oid", "name", "timestamptz")},
    **dict.fromkeys(("regprocedure", "regoper", "regoperator"), "regproc"),
    **dict.fromkeys(("sql_identifier", "character_data", "yes_or_no", "bpchar"), "text"),
    **dict.fromkeys(("aclitem", "cstring", "pg_node_tree"), "text"),
    "cardinal_number": "int4",
    "xid": "oid",
}


class _Parser(AsWritten, PostgresParser):
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = special_forms(PostgresParser)
    NO_PAREN_FUNCTIONS: ClassVar[dict[Any, Any]] = {TokenType.CURRENT_DATE: exp.CurrentDate}

    def _parse_unnest(self, with_alias: bool = True) -> None:
        """Leave it to be read like any other function."""

    def _parse_types(self, *args: Any, **options: Any) -> exp.Expr | None:
        word = self._curr.text.lower() if self._curr else ""
        is_char = word == "char" and self._curr.token_type == TokenType.IDENTIFIER
        if not (options.get("allow_identifiers", True) and (is_char or word in _TYPES)):
            return super()._parse_types(*args, **options)
        self._advance()
        is_array = bool(self._match_pair(TokenType.L_BRACKET, TokenType.R_BRACKET))
        name = "_" * is_array + _TYPES.get(word, word)
        return exp.DataType(this=exp.DType.USERDEFINED, kind=name)


def parse(sql: str) -> exp.Expr:
    try:
        found = _Parser(dialect=_DIALECT).parse(_simplified(_DIALECT.tokenize(sql)), sql)
    except (SqlglotError, RecursionError):
        raise QueryRefused("The catalog cannot read this SQL.", hint="Check its syntax.") from None
    statements = [s for s in found if s and not isinstance(s, exp.Semicolon)]
    if len(statements) != 1 or not isinstance(statements[0], exp.Query | exp.Values):
        raise QueryRefused("The catalog answers only a single SELECT statement.")
    return normalize_identifiers(statements[0], dialect=_DIALECT)


def catalog_type(node: exp.Expr | None) -> str | None:
    """Return the name of the type that `node` casts to, if DuckDB does not have it."""
    kind = node.to.args.get("kind") if isinstance(node, exp.Cast) else None
    return kind if isinstance(kind, str) else None


def _simplified(tokens: Sequence[Token]) -> list[Token]:
    """Drop collations and the schemas of functions, types and operators; give keywords their ()."""
    kinds = [*(token.token_type for token in tokens), *[TokenType.SEMICOLON] * 4]
    kept: list[Token] = []
    i = 0
    while i < len(tokens):
        token, word = tokens[i], tokens[i].text.lower()
        before = kept[-1].token_type if kept else None
        is_text = kinds[i] in (TokenType.STRING, TokenType.IDENTIFIER)
        if kinds[i] == TokenType.COLLATE:
            i += 3 if kinds[i + 2] == TokenType.DOT else 1
        elif (
            word in SYSTEM_SCHEMAS
            and kinds[i + 1] == TokenType.DOT
            and (kinds[i + 3] == TokenType.L_PAREN or before in (TokenType.DCOLON, TokenType.ALIAS))
        ):
            i += 1
        elif kinds[i] == TokenType.OPERATOR and TokenType.R_PAREN in kinds[i + 3 : i + 8]:
            end = kinds.index(TokenType.R_PAREN, i + 3)
            kept += tokens[i + (4 if kinds[i + 3] == TokenType.DOT else 2) : end]
            i = end
        elif word in KEYWORDS and not is_text and before not in (TokenType.DOT, TokenType.ALIAS):
            kept.append(Token(TokenType.VAR, word))
            if kinds[i + 1] != TokenType.L_PAREN:
                kept += [Token(TokenType.L_PAREN, "("), Token(TokenType.R_PAREN, ")")]
        elif word in RESERVED and not is_text and _is_label(before, kinds[i + 1]):
            kept.append(Token(TokenType.IDENTIFIER, word))
        else:
            kept.append(token)
        i += 1
    return kept


def _is_label(before: TokenType | None, after: TokenType) -> bool:
    """Return whether a word is where PostgreSQL takes even a reserved one for a name."""
    ends = (TokenType.COMMA, TokenType.FROM, TokenType.R_PAREN, TokenType.SEMICOLON)
    return before == TokenType.DOT or (before == TokenType.ALIAS and after in ends)
