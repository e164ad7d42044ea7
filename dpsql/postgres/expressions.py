"""Translate an expression from its leaves up, by allow-list."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from sqlglot import ErrorLevel, exp

from dpsql.dialects.duckdb_literals import identifier
from dpsql.errors import QueryRefused
from dpsql.frontend.statement import MAX_LENGTH, Statement
from dpsql.postgres import (
    aggregates,
    casts,
    functions,
    literals,
    namesakes,
    operators,
    patterns,
    times,
)
from dpsql.postgres.names import Columns, Scope, folded, output_name
from dpsql.postgres.operators import compare, connect, deny, operand, test
from dpsql.postgres.values import (
    NOW,
    NULL,
    NUMBERS,
    OTHER,
    UNTYPED,
    Level,
    Value,
    call,
    common,
    listed,
    number,
    string,
)

_COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
}
_BINARY: dict[type[exp.Expr], Callable[[Value, Value], Value]] = {
    exp.Add: operators.add,
    exp.Sub: operators.subtract,
    exp.Mul: operators.multiply,
    exp.Div: operators.divide,
    exp.Mod: operators.modulo,
    exp.DPipe: operators.concatenate,
    exp.BitwiseAnd: partial(operators.bits, "&"),
    exp.BitwiseOr: partial(operators.bits, "|"),
    exp.BitwiseLeftShift: partial(operators.bits, "<<"),
    exp.BitwiseRightShift: partial(operators.bits, ">>"),
    exp.BitwiseXor: lambda a, b: call("xor", common([a, b]), a, b),
    exp.RegexpLike: patterns.matches,
    exp.RegexpILike: partial(patterns.matches, flags=string("i")),
}
# Syntax that is a function by another spelling: its name, and where its arguments are.
_FUNCTIONS: dict[type[exp.Expr], tuple[str, ...]] = {
    exp.Pow: ("power", "this", "expression"),
    exp.Abs: ("abs", "this"),
    exp.Sqrt: ("sqrt", "this"),
    exp.Cbrt: ("cbrt", "this"),
    exp.StartsWith: ("starts_with", "this", "expression"),
    exp.StrPosition: ("strpos", "this", "substr"),
    exp.Substring: ("substring", "this", "start", "length"),
    exp.Overlay: ("overlay", "this", "expression", "from_", "for_"),
    exp.AtTimeZone: ("timezone", "zone", "this"),
    exp.CurrentTimestamp: ("now",),
}
_CODE_POINT = re.compile(r"\\(?:([0-9a-fA-F]{4})|\+(0[0-9a-fA-F]{5})|\\)")

Subquery = Callable[[exp.Expr, Scope], tuple[str, Columns | None]]


class Expressions:
    def __init__(self, statement: Statement, scope: Scope, subquery: Subquery) -> None:
        self._statement = statement
        self._scope = scope
        self._subquery = subquery

    def value(self, node: exp.Expr) -> Value:
        try:
            found = self._value(node)
            # Some rules repeat an argument, which nesting would multiply.
            if len(found.sql) > MAX_LENGTH:
                raise QueryRefused("This expression is too large.", hint="Simplify it.")
        except QueryRefused as error:
            error.place = error.place or self._statement.place(node)
            raise
        return found

    def values(self, nodes: Sequence[exp.Expr]) -> list[Value]:
        return [self.value(node) for node in nodes]

    def condition(self, node: exp.Expr) -> str:
        with self._statement.at(node):
            return casts.implied(self.value(node), "boolean").sql

    def ordering(self, node: exp.Expr, key: str | None = None) -> str:
        """Return a sort key. DuckDB would put NULL last in both directions."""
        direction = " DESC" if node.args.get("desc") else ""
        nulls = " NULLS FIRST" if node.args.get("nulls_first") else ""
        return f"{key or self.value(node.this).sql}{direction}{nulls}"

    def window(self, node: exp.Expr) -> str:
        parts = [identifier(folded(node.args["alias"]))] if node.args.get("alias") else []
        if keys := node.args.get("partition_by"):
            parts.append(f"PARTITION BY {listed(self.values(keys))}")
        if order := node.args.get("order"):
            parts.append(self._order(order))
        if frame := node.args.get("spec"):
            ends = self._frame_end(frame, "start"), self._frame_end(frame, "end")
            parts.append(f"{frame.text('kind').upper()} BETWEEN {ends[0]} AND {ends[1]}")
            if excluded := frame.text("exclude"):
                parts.append(f"EXCLUDE {excluded}")
        return " ".join(parts)

    def _frame_end(self, frame: exp.Expr, side: str) -> str:
        end = frame.args.get(side) or "CURRENT ROW"
        if isinstance(end, exp.Expr):
            kind = "interval" if frame.text("kind").upper() == "RANGE" else "bigint"
            end = casts.implied(self.value(end), kind).at(Level.ATOM)
        return f"{end} {frame.text(f'{side}_side').upper()}".strip()

    def _order(self, node: exp.Expr) -> str:
        return f"ORDER BY {', '.join(map(self.ordering, node.expressions))}"

    def _value(self, node: exp.Expr) -> Value:
        kind = type(node)
        if isinstance(node, exp.Column):
            return self._column(node)
        if isinstance(node, exp.Literal):
            if node.is_string:
                return string(node.name, UNTYPED)
            return number(node.name) if node.name.isdigit() else literals.numeric(node.name)
        if kind in _COMPARISONS:
            return self._comparison(_COMPARISONS[kind], node)
        if kind in _BINARY:
            return _BINARY[kind](self.value(node.this), self.value(node.expression))
        if kind in _FUNCTIONS:
            name, *keys = _FUNCTIONS[kind]
            return functions.apply(name, self.values([n for k in keys if (n := node.args.get(k))]))
        match node:
            case exp.Paren() | exp.Pos():
                return self.value(node.this)
            case exp.Anonymous() | exp.Filter() | exp.Window() | exp.WithinGroup() | exp.Dot():
                return self._call(node)
            case exp.And() | exp.Or():
                return connect(node.key.upper(), self.values(list(node.flatten(unnest=False))))
            case exp.Cast() if kind is exp.Cast:
                return self._cast(node)
            case exp.Null():
                return NULL
            case exp.Boolean():
                return Value("TRUE" if node.this else "FALSE", "boolean")
            case exp.Not():
                return deny(self.value(node.this))
            case exp.Neg():
                return operators.negate(casts.implied(self.value(node.this), "numeric"))
            case exp.BitwiseNot():
                return operators.subtract(number(-1), self.value(node.this))
            case exp.Is(expression=exp.Null() | exp.Boolean()):
                value, state = self.values([node.this, node.expression])
                return _negated(node, test(f"{operand(value)} IS {state.sql}"))
            case exp.In() if node.args.get("query"):
                return test(
                    f"{operand(self.value(node.this))} IN {self.value(node.args['query']).sql}"
                )
            case exp.In() if node.expressions:
                return operators.among(self.value(node.this), self.values(node.expressions))
            case exp.Between():
                return self._between(node)
            case exp.Case():
                return self._case(node)
            case exp.Like() | exp.ILike() | exp.SimilarTo():
                return self._like(node, None)
            case exp.Escape(this=exp.Like() | exp.ILike() | exp.SimilarTo()):
                return self._like(node.this, self.value(node.expression))
            case exp.Extract():
                return times.extract(string(node.this.name), self.value(node.expression))
            case exp.Trim():
                side = {"LEADING": "l", "TRAILING": "r"}.get(node.text("position").upper(), "")
                args = self.values([n for n in (node.this, node.expression) if n])
                return functions.apply(f"{side}trim", args)
            case exp.CurrentDate():
                return casts.convert(NOW, "date")
            case exp.Localtimestamp():
                return casts.convert(NOW, "timestamp")
            case exp.Collate() if node.expression.name in ("C", "POSIX", "default", "ucs_basic"):
                return self.value(node.this)
            case exp.Array():
                return casts.array(self.values(node.expressions))
            case exp.Tuple():
                items = self.values(node.expressions)
                return Value(f"({listed(items)})", "row", items=tuple(items))
            case exp.Bracket(expressions=[index]) if not isinstance(index, exp.Slice):
                members, position = self.values([node.this, index])
                of = members.type[:-2] if members.type.endswith("[]") else OTHER
                return Value(f"({members.sql})[{position.sql}]", of)
            case exp.Exists():
                return Value(f"EXISTS {self.value(node.this).sql}", "boolean")
            case exp.Query() | exp.Values():
                plain = isinstance(node, exp.Subquery) and node.is_wrapper
                sql, columns = self._subquery(node.this if plain else node, self._scope)
                return (columns[0][1] if columns else Value("")).named(f"({sql})")
        if (text := _text(node)) is not None:
            return string(text, UNTYPED)
        raise unsupported(node)

    def _column(self, node: exp.Column) -> Value:
        table, name = folded(node.args.get("table")), folded(node.this)
        prefix = f"{identifier(table)}." if table else ""
        if node.is_star:
            return Value(f"{prefix}*")
        if found := self._scope.find(table, name):
            return found[1].named(prefix + identifier(found[0]))
        if name in namesakes.SERVER_WORDS and not (table or node.this.args.get("quoted")):
            namesakes.check(name)
        # Left as it is written, for DuckDB to resolve or to refuse.
        plain = name.isidentifier() and not node.this.args.get("quoted")
        return Value(prefix + (name if plain else identifier(name)))

    def _cast(self, node: exp.Cast) -> Value:
        inner = node.this.unnest()
        if isinstance(inner, exp.DPipe) and casts.type_name(node.to) == "interval":
            # (n || ' days')::interval, which private rows cannot build as text
            count, unit = self.values([inner.this, inner.expression])
            if count.type in NUMBERS and (unit.text or "").strip().isalpha():
                return times.make_interval({unit.text or "": count})
        return casts.written(self.value(node.this), node.to)

    def _comparison(self, symbol: str, node: exp.Expr) -> Value:
        left = self.value(node.this)
        if not (quantifier := _quantifier(node.expression)):
            return compare(symbol, left, self.value(node.expression))
        word, members = quantifier
        if not isinstance(members.unnest(), exp.Query):
            return operators.quantified(symbol, word, left, self.value(members))
        link = {"= ANY": "IN", "<> ALL": "NOT IN"}.get(f"{symbol} {word}", f"{symbol} {word}")
        return test(f"{operand(left)} {link} {self.value(members).sql}")

    def _between(self, node: exp.Between) -> Value:
        value, low, high = self.values([node.this, node.args["low"], node.args["high"]])
        low, high = casts.implied(low, value.type), casts.implied(high, value.type)
        value = casts.implied(value, common([low, high]))
        ends = [(low, high), (high, low)] if node.args.get("symmetric") else [(low, high)]
        tests = [test(f"{operand(value)} BETWEEN {operand(a)} AND {operand(b)}") for a, b in ends]
        return connect("OR", tests) if tests[1:] else tests[0]

    def _case(self, node: exp.Case) -> Value:
        whens, default = node.args["ifs"], node.args.get("default")
        results = [*(when.args["true"] for when in whens), *([default] if default else [])]
        values = casts.alike(self.values(results))
        subject = self.value(node.this) if node.this else None
        parts = ["CASE", subject.sql] if subject else ["CASE"]
        for when, value in zip(whens, values, strict=False):
            tested = casts.implied(self.value(when.this), subject.type if subject else "boolean")
            parts.append(f"WHEN {tested.sql} THEN {value.sql}")
        parts.append(f"ELSE {values[-1].sql} END" if default else "END")
        of, whole = common(values), all(value.is_whole for value in values)
        return Value(" ".join(parts), "text" if of == UNTYPED else of, whole=whole)

    def _like(self, node: exp.Expr, escape: Value | None) -> Value:
        match = (
            patterns.similar
            if isinstance(node, exp.SimilarTo)
            else partial(patterns.like, node.key.upper())
        )
        value = self.value(node.this)
        if not (quantifier := _quantifier(node.expression)):
            return _negated(node, match(value, self.value(node.expression), escape))
        word, members = quantifier
        if (items := casts.as_array(self.value(members)).items) is None:
            raise unsupported(node)
        tests = [_negated(node, match(value, item, escape)) for item in items]
        return connect("OR" if word == "ANY" else "AND", tests)

    def _call(self, whole: exp.Expr) -> Value:
        node, clauses, sorted_by = whole, "", []
        while not isinstance(node, exp.Anonymous):
            match node:
                case exp.Dot() if folded(node.this) == "pg_catalog":
                    node = node.expression
                    continue
                case exp.Window():
                    over = self.window(node)
                    is_name = node.args.get("alias") and over == identifier(
                        folded(node.args["alias"])
                    )
                    clauses = f" OVER {over if is_name else f'({over})'}{clauses}"
                case exp.Filter():
                    clauses = f" FILTER (WHERE {self.condition(node.expression.this)}){clauses}"
                case exp.WithinGroup(expression=exp.Order()):
                    keys = node.expression.expressions
                    sorted_by = self.values([key.this for key in keys])
                    if output_name(node) == "percentile_cont" and sorted_by[0].type in NUMBERS:
                        sorted_by = [casts.convert(sorted_by[0], "double")]
                    way = " DESC" if keys[0].args.get("desc") else ""
                    clauses = f" WITHIN GROUP (ORDER BY {listed(sorted_by)}{way}){clauses}"
                case _:
                    raise unsupported(whole)
            node = node.this
        name, nodes = folded(node.this), list(node.expressions)
        if not name.isidentifier():
            raise unsupported(node)
        if name == "make_interval":
            return times.make_interval(self._named_arguments(nodes, times.INTERVAL_FIELDS))
        if name in ("dp_low", "dp_high"):
            return call(name, "ratio", *self.values(nodes))
        if name == "array" and len(nodes) == 1:
            return Value(f"ARRAY{self.value(nodes[0]).sql}")
        marked = any(isinstance(n, exp.Distinct | exp.Order | exp.Star) for n in nodes)
        if not (clauses or marked or name in aggregates.NAMES):
            return functions.apply(name, self.values(nodes))
        order = distinct = ""
        if nodes and isinstance(nodes[-1], exp.Order) and nodes[-1].this:
            order, nodes[-1] = f" {self._order(nodes[-1])}", nodes[-1].this
        if nodes and isinstance(nodes[0], exp.Distinct):
            distinct, nodes[:1] = "DISTINCT ", nodes[0].expressions
        args = [Value("*") if isinstance(n, exp.Star) else self.value(n) for n in nodes]
        name = aggregates.SYNONYMS.get(name, name)
        sql = f"{name}({distinct}{listed(args)}{order}){clauses}"
        return aggregates.result(name, sorted_by or args, sql)

    def _named_arguments(self, nodes: list[exp.Expr], names: Sequence[str]) -> dict[str, Value]:
        found = {}
        for position, node in enumerate(nodes):
            is_named = isinstance(node, exp.Kwarg)
            name = folded(node.this) if is_named else "".join(names[position : position + 1])
            if name not in names:
                raise unsupported(node)
            found[name] = self.value(node.expression if is_named else node)
        return found


def _negated(node: exp.Expr, value: Value) -> Value:
    return deny(value) if node.args.get("negate") else value


def _quantifier(node: exp.Expr) -> tuple[str, exp.Expr] | None:
    if isinstance(node, exp.Any | exp.All):
        return node.key.upper(), node.this
    if isinstance(node, exp.Anonymous) and len(node.expressions) == 1:
        word = {"all": "ALL", "any": "ANY", "some": "ANY"}.get(folded(node.this))
        return (word, node.expressions[0]) if word else None
    return None


def _text(node: exp.Expr) -> str | None:
    """Return the value of E'…', $$…$$, N'…', U&'…', or text that goes on in a second line."""
    if isinstance(node, exp.ByteString | exp.RawString | exp.National):
        return node.name
    if isinstance(node, exp.UnicodeString) and not node.args.get("escape"):
        return _CODE_POINT.sub(lambda m: chr(int(m[1] or m[2] or "5c", 16)), node.name)
    if isinstance(node, exp.Concat):
        return "".join(part.name for part in node.expressions)
    return None


def unsupported(node: exp.Expr) -> QueryRefused:
    if isinstance(node, exp.Parameter | exp.Placeholder):
        return QueryRefused(
            "No value was given for a parameter.", hint="Pass one for each of $1, $2 and so on."
        )
    written = node.sql("postgres", unsupported_level=ErrorLevel.IGNORE)
    return QueryRefused(
        f"{written[:60] or 'This'} is not supported.",
        hint="The page on PostgreSQL's dialect lists what is.",
    )
