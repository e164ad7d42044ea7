"""Mend a syntax tree where sqlglot reads SQL differently from DuckDB."""

from sqlglot import TokenType, exp
from sqlglot.tokenizer_core import Token

from dpsql.syntax import Parser

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Pow)
_BITS = (exp.BitwiseAnd, exp.BitwiseOr, exp.BitwiseLeftShift, exp.BitwiseRightShift)
_NAMED = (exp.Anonymous, exp.PropertyEQ)
_HOLD_NO_COLUMN = (exp.Table, exp.Lambda, exp.DataType)


def with_literals_enclosed(tokens: list[Token]) -> list[Token]:
    """Put parentheses in DATE '…'::TEXT, whose cast sqlglot would apply to the text alone."""
    enclosed: list[Token] = []
    for token in tokens:
        if token.token_type == TokenType.DCOLON and len(enclosed) > 1:
            name, text = enclosed[-2:]
            if text.token_type == TokenType.STRING and name.token_type in Parser.TYPE_TOKENS:
                enclosed[-2:] = (
                    Token(TokenType.L_PAREN, "("),
                    name,
                    text,
                    Token(TokenType.R_PAREN, ")"),
                )
        enclosed.append(token)
    return enclosed


def misread(node: exp.Expr) -> bool:
    """Return whether DuckDB might group an operator with its neighbour in another way."""
    parent = node.parent
    while isinstance(parent, exp.Neg):
        parent = parent.parent
    if isinstance(node, exp.BitwiseNot):
        return isinstance(parent, _ARITHMETIC)  # there, ~a + b is ~(a + b)
    if isinstance(node, exp.DPipe):
        prefix = isinstance(parent, exp.StartsWith) and node.arg_key == "expression"
        return prefix or isinstance(parent, _BITS)
    return isinstance(node, exp.Is) and isinstance(node.expression, exp.Binary)


def mend(node: exp.Expr) -> None:
    if (
        isinstance(node, exp.Not)
        and node.arg_key == "this"
        and isinstance(node.parent, exp.Predicate)
    ):
        # It is `x NOT IN (…)`, which would be written back as `NOT x IN (…)`.
        node.replace(paren := exp.Paren())
        paren.set("this", node)
    elif isinstance(node, exp.NEQ) and isinstance(every := node.expression, exp.All):
        if isinstance(every.this, exp.Query):
            among = exp.In(this=node.this, query=exp.Subquery(this=every.this.unnest()))
            node.replace(exp.Paren(this=exp.Not(this=among)))
    elif isinstance(node, exp.Select) and node.args.get("from_"):
        # Where FROM comes first, the joins are hung on its first table.
        if joins := node.args["from_"].this.args.pop("joins", None):
            node.set("joins", [*joins, *(node.args.get("joins") or ())])
    elif isinstance(node, exp.Dot) and isinstance(call := node.expression, exp.Anonymous):
        # x.f(y) is f(x, y), unless x names a schema.
        first = node.this
        if not (isinstance(first, exp.Identifier) and first.name.lower() in ("main", "pg_catalog")):
            call.set("expressions", [_as_column(first), *call.expressions])
        node.replace(call)


def _as_column(node: exp.Expr) -> exp.Expr:
    """Give back its columns to the x of x.f(y), all of which sqlglot has turned into bare names."""
    if isinstance(node, exp.Identifier):
        return exp.Column(this=node)
    if isinstance(node, exp.Dot) and isinstance(node.this, exp.Identifier):
        return exp.Column(this=node.expression, table=node.this)
    if isinstance(node, exp.Column | exp.Dot):
        return node
    for inner in list(node.iter_expressions()):
        key, index = inner.arg_key or "", inner.index
        is_name = key in ("alias", "using") or (key == "this" and isinstance(node, _NAMED))
        if not (is_name or isinstance(inner, _HOLD_NO_COLUMN)):
            node.set(key, _as_column(inner), index)
    return node
