"""Lower the analyst's scalar expressions on private rows to allow-listed row expressions."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from dpsql.dialects.duckdb import sql
from dpsql.errors import QueryRefused
from dpsql.frontend import casts, functions
from dpsql.frontend.constants import Constants, is_constant
from dpsql.frontend.patterns import foldings, glob, like
from dpsql.frontend.statement import Statement
from dpsql.plan import types
from dpsql.plan.expr import FALSE, NULL, Constant, Expr, number, string
from dpsql.plan.functions import call, cast
from dpsql.plan.functions.dates import Span
from dpsql.syntax import function_name, to_sql

_COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "is not distinct from",
}
# Syntax that is a function by another spelling: its name, and where its arguments are.
_FUNCTIONS: dict[type[exp.Expr], tuple[str, ...]] = {
    exp.Not: ("not", "this"),
    exp.Neg: ("negate", "this"),
    exp.Abs: ("abs", "this"),
    exp.DayOfWeek: ("dayofweek", "this"),
    exp.DayOfWeekIso: ("isodow", "this"),
    exp.Mul: ("*", "this", "expression"),
    exp.Div: ("/", "this", "expression"),
    exp.IntDiv: ("//", "this", "expression"),
    exp.Mod: ("%", "this", "expression"),
    exp.Pow: ("pow", "this", "expression"),
    exp.DPipe: ("||", "this", "expression"),
    exp.StartsWith: ("starts_with", "this", "expression"),
    exp.RegexpLike: ("regexp_matches", "this", "expression"),
    exp.RegexpFullMatch: ("regexp_full_match", "this", "expression"),
    exp.StrPosition: ("strpos", "this", "substr"),
    exp.Substring: ("substring", "this", "start", "length"),
    exp.RegexpILike: ("~*", "this", "expression"),
    exp.SimilarTo: ("regexp_full_match", "this", "expression"),
    exp.BitwiseAnd: ("&", "this", "expression"),
    exp.BitwiseOr: ("|", "this", "expression"),
    exp.BitwiseNot: ("~", "this"),
    exp.BitwiseLeftShift: ("<<", "this", "expression"),
    exp.BitwiseRightShift: (">>", "this", "expression"),
    exp.If: ("if", "this", "true", "false"),
}
_SPLITS = ("string_split", "str_split", "string_to_array", "split")
_CONTAINS = ("list_contains", "array_contains", "list_has", "contains")


class Scalars:
    """Lowers expressions. `resolve` gives the meaning of a column, and of anything else that
    depends on the query around it; it returns None for the rest."""

    def __init__(
        self, statement: Statement, constants: Constants, resolve: Callable[[exp.Expr], Expr | None]
    ) -> None:
        self._statement = statement
        self._constants = constants
        self._resolve = resolve
        # By identity; the node is kept so that its id is not reused.
        self._lowered: dict[int, tuple[exp.Expr, Expr]] = {}

    def lower(self, node: exp.Expr) -> Expr:
        if id(node) not in self._lowered:
            with self._statement.at(node):
                self._lowered[id(node)] = node, self._lower(node)
        return self._lowered[id(node)][1]

    def condition(self, node: exp.Expr) -> Expr:
        with self._statement.at(node):
            return cast(self.lower(node), types.BOOLEAN)

    def _lower(self, node: exp.Expr) -> Expr:
        if isinstance(node, exp.Paren | exp.Alias):
            return self.lower(node.this)
        if resolved := self._resolve(node):
            return resolved
        if is_constant(node):
            value = self._constants.of(node)
            # Text would lose its collation on the way to the rows.
            if value.type.kind == "text" and (collated := node.find(exp.Collate)):
                raise _unsupported(collated)
            return value
        if type(node) in _COMPARISONS:
            return self._compare(_COMPARISONS[type(node)], node.this, node.expression)
        if type(node) in _FUNCTIONS:
            name, *keys = _FUNCTIONS[type(node)]
            return self._apply(name, [node.args[key] for key in keys if node.args.get(key)])
        match node:
            case exp.Anonymous(expressions=[time, added]) if function_name(node) == "date_add":
                return self._sum(time, added, sign=1)
            case exp.Anonymous(expressions=[zone, time]) if function_name(node) == "timezone":
                return casts.at_time_zone(time, self.lower(time), self.lower(zone))
            case exp.Anonymous(expressions=[listed, value]) if function_name(
                node
            ) in _CONTAINS and isinstance(listed.unnest(), exp.Array):
                return self._contains(listed.unnest(), value)
            case exp.Anonymous():
                return self._apply(function_name(node), node.expressions)
            case exp.Add() | exp.Sub():
                return self._sum(node.this, node.expression, 1 if isinstance(node, exp.Add) else -1)
            case exp.And() | exp.Or():
                return call(node.key, *map(self.lower, node.flatten()))
            case exp.NullSafeNEQ():
                return call(
                    "not", self._compare("is not distinct from", node.this, node.expression)
                )
            case exp.Between() if not node.args.get("symmetric"):
                return self._between(node.this, node.args["low"], node.args["high"])
            case exp.In() if not node.args.get("query"):
                return self._in(node)
            case exp.Is():
                return _negated(node, self._is(node))
            case exp.Case():
                return self._case(node)
            case exp.Cast():
                return casts.written(self.lower(node.this), to_sql(node.to))
            case exp.AtTimeZone():
                zone = self.lower(node.args["zone"])
                return casts.at_time_zone(node.this, self.lower(node.this), zone)
            case exp.Bracket(expressions=[index]):
                return self._subscript(node.this, index)
            case exp.Glob():
                text, pattern = self.lower(node.this), self._text(node.expression)
                return glob(text, self._folded(pattern, foldings(text)))
            case exp.Like() | exp.ILike():
                return self._like(node, "")
            case exp.Escape(this=exp.Like() | exp.ILike()):
                return self._like(node.this, self._text(node.expression))
            case exp.Extract():
                return functions.date_part(string(node.this.name), self.lower(node.expression))
            case exp.Trim():
                side = {"LEADING": "l", "TRAILING": "r"}.get(node.text("position").upper(), "")
                return self._apply(f"{side}trim", [n for n in (node.this, node.expression) if n])
        raise _unsupported(node)

    def _apply(self, name: str, nodes: Sequence[exp.Expr]) -> Expr:
        if name in functions.SAME_TYPED:
            return functions.apply(name, self._alike(nodes))
        if name in functions.INTERVALS or name in _SPLITS:
            raise QueryRefused(
                f"{name} has only one use on private rows.",
                hint=f"Take one part, as in {name}(x, ',')[1]."
                if name in _SPLITS
                else f"Add it to a time, as in day + {name}(n).",
            )
        if name == "if":
            return call("case", self.lower(nodes[0]), *self._alike(nodes[1:]))
        args = [self.lower(node) for node in nodes]
        for i in functions.TIME_ARGUMENTS.get(name, ()):
            if i < len(args) and nodes[i].unnest().is_string:
                like_others = next((a.type for a in args if a.type.is_time), types.TIMESTAMP)
                args[i] = self._constants.parsed(nodes[i].unnest().name, like_others)
        if name == "age" and len(args) == 1:
            args.insert(0, self._constants.evaluate("current_date"))
        if name == "time_bucket" and nodes[0].is_string:
            args[0] = self._constants.parsed(nodes[0].name, types.INTERVAL)
        return functions.apply(name, args)

    def _alike(self, nodes: Sequence[exp.Expr]) -> list[Expr]:
        """Lower values that meet, converting text to the type of the others as DuckDB does."""
        args = [self.lower(node) for node in nodes]
        others = [arg.type for arg in args if arg.type.kind not in ("text", "null")]
        if not others:
            return args
        to = types.common(others)
        to = types.named(to.name) or to
        for i, arg in enumerate(args):
            if arg.type.kind == "text":
                constant = isinstance(arg, Constant) and arg.text
                args[i] = self._constants.parsed(constant, to) if constant else cast(arg, to)
        return args

    def _compare(self, name: str, left: exp.Expr, right: exp.Expr) -> Expr:
        if name == "=" and isinstance(right, exp.Any) and is_constant(right):
            return self._any(left, right.this)
        if name == "<>" and function_name(right) == "all" and is_constant(right):
            return call("not", self._any(left, right.expressions[0]))
        return call(name, *casts.as_dates(self._alike([left, right])))

    def _between(self, value: exp.Expr, low: exp.Expr, high: exp.Expr) -> Expr:
        args = [self.lower(node) for node in (value, low, high)]
        kinds = [arg.type for arg in args]
        floats = {of for of in kinds if of.kind == "float"}
        if all(of.is_number for of in kinds) and floats - {kinds[0]}:
            # All three meet in one type. Two at a time, they would be rounded otherwise.
            x, first, last = (cast(arg, types.common(kinds)) for arg in args)
            return call("and", call(">=", x, first), call("<=", x, last))
        return call("and", self._compare(">=", value, low), self._compare("<=", value, high))

    def _any(self, value: exp.Expr, listed: exp.Expr) -> Expr:
        if not isinstance(listed := listed.unnest(), exp.Array):
            raise _unsupported(listed)
        return self._among(value, listed.expressions)

    def _contains(self, listed: exp.Expr, value: exp.Expr) -> Expr:
        """A list, unlike the values of IN (…) or ANY, is searched without regard to its NULLs."""
        known = [n for n in listed.expressions if not (is_constant(n) and self._is_null(n))]
        if known or not listed.expressions:
            return self._among(value, known)
        return call("case", call("is null", self.lower(value)), NULL, FALSE)

    def _is_null(self, node: exp.Expr) -> bool:
        return isinstance(lowered := self.lower(node), Constant) and lowered.text is None

    def _in(self, node: exp.In) -> Expr:
        if isinstance(field := node.args.get("field"), exp.Array):
            return self._contains(field, node.this)
        if not node.expressions:
            raise _unsupported(node)
        if len(node.expressions) == 1 and isinstance(node.expressions[0].unnest(), exp.Array):
            return self._contains(node.expressions[0].unnest(), node.this)
        return self._among(node.this, node.expressions)

    def _among(self, value: exp.Expr, listed: Sequence[exp.Expr]) -> Expr:
        if not listed:
            return FALSE
        if not isinstance(value, exp.Tuple):
            return call("in", *self._alike([value, *listed]))
        if odd := [row for row in listed if not isinstance(row, exp.Tuple)]:
            raise _unsupported(odd[0])
        pairs = (zip(value.expressions, row.expressions, strict=True) for row in listed)
        return call("or", *(call("and", *(self._same(*p) for p in row)) for row in pairs))

    def _same(self, left: exp.Expr, right: exp.Expr) -> Expr:
        """Compare the fields of two rows, where NULL is a value like any other."""
        both = [self.lower(left), self.lower(right)]
        texts = [each for each in both if each.type.kind == "text"]
        if len(texts) == 1 and not isinstance(texts[0], Constant) and not self._is_null(right):
            # Unlike outside a row, DuckDB turns the other side into text.
            return call("is not distinct from", *(casts.written(each, "TEXT") for each in both))
        if not is_constant(right) or self._is_null(right):
            return self._compare("is not distinct from", left, right)
        present = call("not", call("is null", self.lower(left)))
        return call("and", self._compare("=", left, right), present)  # = narrows the range

    def _is(self, node: exp.Is) -> Expr:
        if isinstance(node.expression, exp.Null):
            return call("is null", self.lower(node.this))
        if not isinstance(node.expression, exp.Boolean):
            raise _unsupported(node)
        return call("is not distinct from", self.condition(node.this), self.lower(node.expression))

    def _case(self, node: exp.Case) -> Expr:
        whens = node.args["ifs"]
        otherwise = node.args.get("default") or exp.Null()
        *results, last = self._alike([*(when.args["true"] for when in whens), otherwise])
        args: list[Expr] = []
        for when, result in zip(whens, results, strict=True):
            test = self._compare("=", node.this, when.this) if node.this else self.lower(when.this)
            args += [test, result]
        return call("case", *args, last)

    def _subscript(self, node: exp.Expr, index: exp.Expr) -> Expr:
        if not isinstance(index, exp.Slice):
            if function_name(node) in _SPLITS:
                return self._apply("nth part", [*node.expressions, index])
            return self._apply("array_extract", [node, index])
        if index.args.get("step"):
            raise _unsupported(index)
        first = self.lower(index.this) if index.this else number(1)
        last = self.lower(index.expression) if index.expression else number(-1)
        return call("array_slice", self.lower(node), first, last)

    def _text(self, node: exp.Expr) -> str:
        value = self.lower(node)
        if not isinstance(value, Constant) or value.text is None:
            raise QueryRefused(
                "A pattern must be a constant on private rows.",
                hint="Write it as a literal, or use contains, starts_with or ends_with.",
            )
        return value.text

    def _folded(self, text: str, functions: Sequence[str]) -> str:
        for function in functions:
            text = self._constants.evaluate(f"{function}({sql(string(text))})").text or ""
        return text

    def _like(self, node: exp.Expr, escape: str) -> Expr:
        value, pattern = self.lower(node.this), self._text(node.expression)
        functions = foldings(value)
        if isinstance(node, exp.ILike):
            value, functions = call("lower", value), [*functions, "lower"]
        pattern, escape = (
            self._folded(pattern, functions),
            escape and self._folded(escape, functions),
        )
        return _negated(node, like(value, pattern, escape))

    def _sum(self, left: exp.Expr, right: exp.Expr, sign: int) -> Expr:
        if sign > 0 and self._interval(left):
            left, right = right, left
        if scaled := self._interval(right):
            span, times = scaled
            signed = Span(*(sign * part for part in span)).constant()
            return call("add interval", self.lower(left), signed, times)
        a, b = self.lower(left), self.lower(right)
        if not (a.type.is_time or b.type.is_time):
            return call("+" if sign > 0 else "-", *self._alike([left, right]))
        if a.type.is_number or b.type.is_number:
            day, days = (b, a) if a.type.is_number else (a, b)
            return call("add days", day, days if sign > 0 else call("negate", days))
        a, b = self._alike([left, right])
        return call("days between" if a.type == b.type == types.DATE else "time between", a, b)

    def _interval(self, node: exp.Expr) -> tuple[Span, Expr] | None:
        """Return an interval as a constant and a whole number of times it, if it is that."""
        node = node.unnest()
        if is_constant(node):
            value = self._constants.of(node)
            is_interval = value.type.kind == "interval" and value.text
            return (Span.of(value), number(1)) if is_interval else None
        if isinstance(node, exp.Interval) and node.unit:
            one, times = (
                self._constants.evaluate(f"INTERVAL 1 {to_sql(node.unit)}"),
                self.lower(node.this),
            )
            # DuckDB drops a fraction of the longer units.
            if times.type.kind in ("decimal", "float") and Span.of(one).microseconds not in (
                10**3,
                10**6,
            ):
                times = cast(call("trunc", times), types.INTEGERS["BIGINT"])
            return Span.of(one), times
        if unit := functions.INTERVALS.get(function_name(node)):
            one = self._constants.evaluate(f"INTERVAL 1 {unit}")
            return Span.of(one), self.lower(node.expressions[0])
        if isinstance(node, exp.Mul):
            for each, times in ((node.this, node.expression), (node.expression, node.this)):
                if is_constant(each) and (found := self._interval(each)):
                    return found[0], self.lower(times)
        return None


def _negated(node: exp.Expr, test: Expr) -> Expr:
    return call("not", test) if node.args.get("negate") else test


def _unsupported(node: exp.Expr) -> QueryRefused:
    if isinstance(node, exp.Window):
        return QueryRefused(
            "A window over private rows would mix different people's values without noise.",
            hint="Aggregate first, and put the window on the result, as in SUM(COUNT(*)) OVER ().",
        )
    if isinstance(node, exp.Collate):
        return QueryRefused(
            "COLLATE is not allowed on private rows.",
            hint="Compare lower(x) or strip_accents(x) instead, or use ILIKE.",
        )
    if node.find(exp.Query):
        return QueryRefused(
            "This form of subquery cannot be used on private rows.",
            hint="Use EXISTS, IN, or a comparison with a subquery's MIN or MAX.",
        )
    return QueryRefused(
        f"{to_sql(node)[:60]} is not allowed on private rows.",
        hint="The SQL reference lists what is.",
    )
