"""Intervals for expressions over noisy cells, as SQL that runs beside the expression itself.

Functions that keep order are applied to both ends, and arithmetic takes the worst case. Sums of
independent cells add their margins in quadrature. Anything else has no interval.
"""

from collections.abc import Callable
from typing import NamedTuple

from sqlglot import exp

from dpsql.syntax import AGGREGATES, function_name, own_nodes, to_sql, verbatim

MAX_SQL_LENGTH = 20_000

_INCREASING = {"round", "floor", "ceil", "ceiling", "trunc", "cbrt", "exp", "nullif"}
_OF_POSITIVES = {"sqrt", "ln", "log10", "log2"}
_CHOICES = {"coalesce", "ifnull", "least", "greatest"}
_PICKS = {"lag", "lead", "first_value", "last_value", "nth_value", "first", "last", "any_value"}
_PICKS |= {"arg_max", "arg_min", "max_by", "min_by", "median", "quantile_cont", "quantile_disc"}
_NUMERIC = exp.DataType.NUMERIC_TYPES


class Ends(NamedTuple):
    low: str
    high: str
    independent: bool = False  # whether each row has its own noise
    raw: str | None = None  # the value before it was raised to 0


class NoInterval(Exception):
    """The expression is noisy in a way that is not followed."""


class Margins:
    def __init__(self, find: Callable[[exp.Expr], Ends | None], grouped: bool) -> None:
        """`find` gives the ends of a column or a scalar subquery, or None if it is exact."""
        self._find = find
        self._grouped = grouped

    def ends(self, node: exp.Expr) -> Ends | None:
        """Return None for an exact expression."""
        found = self._ends(node)
        if found and len(found.low) > MAX_SQL_LENGTH:
            raise NoInterval
        return found

    def total(self, call: exp.Expr) -> str | None:
        """Return SQL for a SUM of clamped cells that reads them unclamped, if `call` is one."""
        if function_name(_function(call)) != "sum" or not _is_whole_call(call):
            return None
        argument = _function(call).expressions[0].unnest()
        found = self._within(call).ends(argument) if isinstance(argument, exp.Column) else None
        if not found or not found.raw:
            return None
        total = _with(call, found.raw)
        return f"CASE WHEN {total} < 0 THEN 0 ELSE {total} END"

    def _within(self, call: exp.Expr) -> "Margins":
        return self if isinstance(call, exp.Window) else Margins(self._find, grouped=False)

    def _ends(self, node: exp.Expr) -> Ends | None:
        name = function_name(node)
        match node:
            case exp.Paren() | exp.Alias() | exp.IgnoreNulls():
                return self.ends(node.this)
            case exp.Column() | exp.Subquery():
                found = self._find(node)
                if found and self._grouped and isinstance(node, exp.Column):
                    return Ends(f"min({found.low})", f"max({found.high})")
                return found
            case exp.Add() | exp.Sub() | exp.Mul() | exp.Div() | exp.IntDiv() | exp.Pow():
                return self._arithmetic(node)
            case exp.Neg():
                found = self.ends(node.this)
                return found and Ends(f"(-{found.high})", f"(-{found.low})", found.independent)
            case exp.Cast() if node.to.this in _NUMERIC:
                whole = node.to.this in exp.DataType.INTEGER_TYPES
                return self._mapped(node.this, lambda end: f"round({end})" if whole else end)
            case exp.Case() | exp.If():
                return self._case(node)
            case exp.Anonymous() if name in _INCREASING | _OF_POSITIVES:
                floor = "greatest({}, 0)" if name in _OF_POSITIVES else "{}"
                return self._mapped(
                    node.expressions[0],
                    lambda end: end if name == "nullif" else _with(node, floor.format(end)),
                )
            case exp.Anonymous() if name in _CHOICES:
                return self._either(node.expressions, lambda ends: f"{name}({', '.join(ends)})")
            case exp.Anonymous() if name == "abs" and (found := self.ends(node.expressions[0])):
                low, high = found[:2]
                return Ends(f"greatest({low}, -{high}, 0)", f"greatest(-{low}, {high})")
            case exp.Window() | exp.Filter() | exp.Anonymous() if _function(node).expressions and (
                function_name(_function(node)) in AGGREGATES | _PICKS
            ):
                return self._across_rows(node)
        parts = (part for part in own_nodes(node) if isinstance(part, exp.Column | exp.Subquery))
        if any(map(self._find, parts)):
            raise NoInterval
        return None

    def _mapped(self, node: exp.Expr, function: Callable[[str], str]) -> Ends | None:
        found = self.ends(node)
        return found and Ends(function(found.low), function(found.high), found.independent)

    def _either(self, nodes: list[exp.Expr], build: Callable[[list[str]], str]) -> Ends | None:
        """Apply something that keeps order in each of `nodes`, some of which may be exact."""
        found = [self.ends(node) for node in nodes]
        if not any(found):
            return None
        lows, highs, *_ = zip(
            *(f or _exact(n) for f, n in zip(found, nodes, strict=True)), strict=True
        )
        return Ends(build(list(lows)), build(list(highs)), all(f.independent for f in found if f))

    def _case(self, node: exp.Expr) -> Ends | None:
        whens = node.args.get("ifs") or [node]
        otherwise = node.args.get("default") or node.args.get("false") or exp.Null()
        subject = to_sql(node.this) if isinstance(node, exp.Case) and node.this else ""

        def build(ends: list[str]) -> str:
            pairs = (f"WHEN {to_sql(w.this)} THEN {e}" for w, e in zip(whens, ends, strict=False))
            return f"CASE {subject} {' '.join(pairs)} ELSE {ends[-1]} END"

        results = [*(when.args["true"] for when in whens), otherwise]
        found = self._either(results, build)
        if not found or sum(not isinstance(result, exp.Null) for result in results) < 2:
            return found
        # Where noise may have chosen the branch, the true value may be another branch's.
        tests = [
            exp.EQ(this=node.this.copy(), expression=when.this.copy()) if subject else when.this
            for when in whens
        ]
        if not (doubt := " OR ".join(filter(None, map(self._doubt, tests)))):
            return found
        low = f"CASE WHEN {doubt} THEN '-inf'::DOUBLE ELSE {found.low} END"
        return Ends(low, f"CASE WHEN {doubt} THEN 'inf'::DOUBLE ELSE {found.high} END")

    def _doubt(self, test: exp.Expr) -> str | None:
        """Return SQL for whether noise may have decided a test, or None if it is exact."""
        if isinstance(test, exp.Paren | exp.Not | exp.And | exp.Or):
            return " OR ".join(filter(None, map(self._doubt, test.iter_expressions()))) or None
        if isinstance(test, exp.Is):
            return None
        if not isinstance(test, exp.EQ | exp.NEQ | exp.LT | exp.LTE | exp.GT | exp.GTE):
            return self.ends(test) and "true"
        found = self.ends(test.this), self.ends(test.expression)
        if not any(found):
            return None
        a, b = found[0] or _exact(test.this), found[1] or _exact(test.expression)
        uncertain = f"{a.low} < {a.high} OR {b.low} < {b.high}"
        return f"({a.low} <= {b.high} AND {b.low} <= {a.high} AND ({uncertain}))"

    def _arithmetic(self, node: exp.Expr) -> Ends | None:
        found = self.ends(node.this), self.ends(node.expression)
        if not any(found):
            return None
        a, b = found[0] or _exact(node.this), found[1] or _exact(node.expression)
        independent = a.independent and b.independent
        if isinstance(node, exp.Add):
            return Ends(f"({a.low} + {b.low})", f"({a.high} + {b.high})", independent)
        if isinstance(node, exp.Sub):
            return Ends(f"({a.low} - {b.high})", f"({a.high} - {b.low})", independent)
        operator = "*" if isinstance(node, exp.Mul) else "**" if isinstance(node, exp.Pow) else "/"
        corners = ", ".join({f"{x} {operator} {y}": None for x in a[:2] for y in b[:2]})
        low, high = f"least({corners})", f"greatest({corners})"
        if operator == "/" and found[1]:
            # A divisor that may be 0 leaves the quotient unbounded, but for its sign.
            apart, positive = f"{b.low} > 0 OR {b.high} < 0", f"{a.low} >= 0 AND {b.low} >= 0"
            floor = f"WHEN {positive} THEN {a.low} / {b.high} ELSE '-inf'::DOUBLE"
            low = f"CASE WHEN {apart} THEN {low} {floor} END"
            high = f"CASE WHEN {apart} THEN {high} ELSE 'inf'::DOUBLE END"
        elif operator == "**":
            low = f"CASE WHEN {a.low} >= 0 THEN {low} END"
        if isinstance(node, exp.IntDiv):
            low = f"floor({low})"
        return Ends(low, high, independent)

    def _across_rows(self, call: exp.Expr) -> Ends | None:
        name, argument = function_name(_function(call)), _function(call).expressions[0]
        found = None if name == "count" else self._within(call).ends(argument)
        if found is None:
            return None
        if name in _PICKS:
            return Ends(_with(call, found.low), _with(call, found.high))
        value = f"TRY_CAST({found.raw or to_sql(argument)} AS DOUBLE)"
        margin = f"greatest({found.high} - {value}, {value} - {found.low})"
        rows = _with(call, value, "count")
        if name in ("min", "max"):
            # Among many groups some draw is far out, so each margin allows for their number.
            wider = f"{_with(call, margin, 'max')} * ln({rows}) / ln(20)"
            low, high = _with(call, found.low), _with(call, found.high)
            return (
                Ends(f"({low} - {wider})", high)
                if name == "max"
                else Ends(low, f"({high} + {wider})")
            )
        if name not in ("sum", "avg", "mean"):
            raise NoInterval
        total, spread = _with(call, value, "sum"), _with(call, margin, "sum")
        if found.independent:
            spread = f"sqrt({_with(call, f'{margin} ** 2', 'sum')})"
        low, high = f"({total} - {spread})", f"({total} + {spread})"
        if found.raw:
            low, high = f"greatest({low}, 0)", f"(greatest({total}, 0) + {spread})"
        if name != "sum":
            low, high = f"({low} / {rows})", f"({high} / {rows})"
        return Ends(low, high, found.independent and not isinstance(call, exp.Window))


def _exact(node: exp.Expr) -> Ends:
    value = f"TRY_CAST({to_sql(node)} AS DOUBLE)"
    return Ends(value, value, independent=True)


def _function(call: exp.Expr) -> exp.Expr:
    while isinstance(call, exp.Window | exp.Filter):
        call = call.this
    return call


def _is_whole_call(node: exp.Expr) -> bool:
    return not (node.arg_key == "this" and isinstance(node.parent, exp.Window | exp.Filter))


def _with(call: exp.Expr, argument: str, name: str | None = None) -> str:
    """Return a call, with its FILTER and OVER, on another first argument."""
    function = _function(call := call.copy())
    first = function.expressions[0]
    (first.this if isinstance(first, exp.IgnoreNulls) else first).replace(verbatim(argument))
    if name:
        function.set("this", name)
    return to_sql(call)
