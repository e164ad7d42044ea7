"""GROUP BY: its keys, its grouping sets, and which measurement serves each set."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, product

from sqlglot import exp

from dpsql.errors import QueryRefused
from dpsql.frontend.casts import decimal_type
from dpsql.frontend.constants import is_constant
from dpsql.frontend.scalars import Scalars
from dpsql.plan import types
from dpsql.plan.expr import Call, Constant, Expr
from dpsql.syntax import function_name, is_aggregate, is_grouped, own_nodes

MAX_KEYS = 30
MAX_SETS = 256

Sets = list[frozenset[int]]


def grouping_sets(
    select: exp.Select,
    scalars: Scalars,
    aliases: Mapping[str, exp.Expr],
    keys: dict[Expr, exp.Expr],
) -> Sets:
    """Return the grouping sets as positions in `keys`, which this fills, with where each stood."""
    items = [item.unalias() for item in select.expressions]

    def sets_of(node: exp.Expr) -> Sets:
        if isinstance(node, exp.Tuple | exp.Group):
            return _crossed([sets_of(part) for part in node.expressions])
        if isinstance(node, exp.GroupingSets):
            return [kept for part in node.expressions for kept in sets_of(part)]
        if isinstance(node, exp.Rollup | exp.Cube):
            parts = [sets_of(part)[0] for part in node.expressions]
            _check_count(len(parts) if isinstance(node, exp.Rollup) else 2 ** len(parts))
            return [
                frozenset[int]().union(*chosen)
                for size in range(len(parts), -1, -1)
                for chosen in (
                    [parts[:size]] if isinstance(node, exp.Rollup) else combinations(parts, size)
                )
            ]
        if (bare := node.unnest()).is_int and 0 < int(bare.to_py()) <= len(items):
            node = items[int(bare.to_py()) - 1]
        keys.setdefault(lowered := scalars.lower(node), node)
        _check_count(1, len(keys))
        return [frozenset([list(keys).index(lowered)])]

    group = select.args.get("group")
    if group and not group.args.get("all"):
        return sets_of(group)
    if group or not is_grouped(select):  # GROUP BY ALL, or DISTINCT
        plain = [item for item in items if not (is_constant(item) or _aggregates(item, aliases))]
        return _crossed([sets_of(item) for item in plain])
    return [frozenset()]


def _aggregates(node: exp.Expr, aliases: Mapping[str, exp.Expr]) -> bool:
    """Return whether an expression is computed after grouping."""
    for part in own_nodes(node):
        if is_aggregate(part) or function_name(part) == "grouping" or isinstance(part, exp.Query):
            return True
        name = part.name.lower() if isinstance(part, exp.Column) and not part.table else ""
        if name in aliases:
            others = {alias: value for alias, value in aliases.items() if alias != name}
            if aliases[name] is not node and _aggregates(aliases[name], others):
                return True
    return False


def _crossed(parts: Sequence[Sets]) -> Sets:
    sets: Sets = [frozenset()]
    for part in parts:
        _check_count(len(sets) * len(part))
        sets = [a | b for a, b in product(sets, part)]
    return sets


def _check_count(sets: int, keys: int = 0) -> None:
    if sets > MAX_SETS or keys > MAX_KEYS:
        raise QueryRefused(
            f"A GROUP BY may have up to {MAX_KEYS} keys and {MAX_SETS} grouping sets.",
            hint="Group by fewer keys.",
        )


def parts_for(
    sets: Sets, adds_up: Callable[[tuple[int, ...]], bool]
) -> list[tuple[tuple[int, ...], tuple[frozenset[int], ...]]]:
    """Return the keys of each part, with the sets that it serves.

    A set is added up from a finer one where `adds_up` allows. A total over withheld groups would
    be short, and one of distinct counts too large, so those are measured on their own.
    """
    parts: dict[tuple[int, ...], list[frozenset[int]]] = {}
    for kept in sorted(sets, key=len, reverse=True):
        finer = (at for at in parts if kept <= set(at) and adds_up(at))
        parts.setdefault(next(finer, tuple(sorted(kept))), []).append(kept)
    return [(at, tuple(served)) for at, served in parts.items()]


def key_type(expr: Expr) -> str:
    """Return the type that DuckDB gives a key. Our own integer arithmetic is wider."""
    if expr.type.kind == "decimal":
        return decimal_type(expr).name
    if expr.type.kind != "integer":
        return expr.type.name
    return max(_integer_types(expr), key=list(types.INTEGERS).index, default="INTEGER")


def _integer_types(expr: Expr) -> list[str]:
    if isinstance(expr, Constant):
        return [] if abs(int(expr.text or 0)) < 2**31 else [expr.type.name]
    if isinstance(expr, Call):
        integers = [arg for arg in expr.args if arg.type.kind == "integer"]
        declared = expr.name == "cast" and expr.type == types.INTEGERS[expr.type.name]
        if integers and not declared:
            return [name for arg in integers for name in _integer_types(arg)]
    return [expr.type.name]
