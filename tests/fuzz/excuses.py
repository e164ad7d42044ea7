"""The documented reasons why an answer with negligible noise is not DuckDB's."""

import copy
import re
from decimal import Decimal
from functools import partial

import duckdb
from expressions import Bench
from sqlglot import exp
from support import seeded

from dpsql import Result, Session
from dpsql.dialects.duckdb import sql as lowered_sql
from dpsql.frontend.constants import is_constant
from dpsql.frontend.statement import parse
from dpsql.plan import types
from dpsql.sandbox import Rows
from dpsql.syntax import to_sql, verbatim
from fuzz.comparison import RATIO, UNSIGNED, difference, exact
from fuzz.queries import Query

# In the relations of `crowds` rows may tie, and DuckDB's own answer is then one of many.
_TIES = re.compile(
    r"(?i)\b((first|last|any_value|arg_max|first_value|last_value|lag)\((v|x|town|plan)\b"
    r"|(ntile\(2\)|row_number\(\)) OVER \(PARTITION BY [^)]*(plan|v DESC|town|x)\)|b\.v LIMIT 1)"
)
_EXTREME = re.compile(r"\d{10}|\d{5}-|\(BC\)|inf|nan|e\+\d\d")
_FLOAT_SUM = re.compile(r"(?i)\b(sum|avg)\(((?:\w\.)?[xy])\)")
_RANK_OF_DATES = re.compile(
    r"(?i)(median|min|max|quantile\w*|percentile.*ORDER BY)\W+(DISTINCT )?born"
)
_MANY_GROUPS = 5000  # from here on, a year's days no longer get a bin each
_IDS = ("who", "ord", "item")


def excuse(
    query: Query, found: Result, bench: Bench, reference: duckdb.DuckDBPyConnection
) -> str | None:
    """Return the difference from DuckDB, of those that the docs list, that a query meets."""
    if _TIES.search(f"{query.sql} {to_sql(parse(query.sql).tree)}"):
        return "ties"
    if "~" in query.sql and UNSIGNED.search(query.sql):
        return "unsigned integers"
    if re.search("ROLLUP|CUBE|SETS", query.sql) and _has_one_key_twice(query.sql, reference):
        return "one key twice"
    if _has_an_unlisted_key(query.sql, found, reference):
        return "NaN or an infinity among public keys"
    if len(found.rows) > _MANY_GROUPS and _RANK_OF_DATES.search(query.sql):
        return "coarse bins"
    if _groups_by_a_null_id(query.sql, reference):
        return "a NULL id"
    if re.search("ROLLUP|CUBE|SETS", query.sql) and _repeats_a_constant_key(query.sql):
        return "a constant key in HAVING"
    if _agrees_on_decimals(query, found, reference):
        return "floats added as decimals"
    for node in parse(query.sql).tree.find_all(exp.Condition, exp.AtTimeZone):
        if not isinstance(node, exp.Column | exp.Paren) and _gives_up(node, bench, reference):
            return "extreme values"
    return None


def _has_one_key_twice(sql: str, reference: duckdb.DuckDBPyConnection) -> bool:
    for select in parse(sql).tree.find_all(exp.Select):
        if select.named_selects[:2] == ["k0", "k1"]:
            keys = exp.Select(expressions=[each.copy() for each in select.expressions[:2]])
            for clause in ("from_", "joins"):
                keys.set(clause, copy.deepcopy(select.args.get(clause)))
            rows = exact(reference, to_sql(keys))
            if rows and all(repr(first) == repr(second) for first, second in rows.values):
                return True
    return False


def _has_an_unlisted_key(sql: str, found: Result, reference: duckdb.DuckDBPyConnection) -> bool:
    if any("withheld" in note for note in found.notes) or not (wanted := exact(reference, sql)):
        return False
    keys = [i for i, name in enumerate(wanted.names) if name in ("k0", "k1")]

    def unlisted(rows: list) -> set[str]:
        return {repr(row[i]) for row in rows for i in keys} & {"nan", "inf", "-inf"}

    return bool(unlisted(wanted.values) - unlisted(found.rows))


def _groups_by_a_null_id(sql: str, reference: duckdb.DuckDBPyConnection) -> bool:
    for node in parse(sql).tree.find_all(exp.Subquery):
        inner = node.this
        merges = inner.args.get("distinct") or inner.args.get("group") or inner.find(exp.Window)
        if merges and (rows := exact(reference, to_sql(inner))):
            ids = [i for i, name in enumerate(rows.names) if name in _IDS]
            if any(row[i] is None for row in rows.values for i in ids):
                return True
    return False


def _repeats_a_constant_key(sql: str) -> bool:
    return any(
        item.alias in ("k0", "k1")
        and is_constant(item.this)
        and item.this.unnest() in having.walk()
        for having in parse(sql).tree.find_all(exp.Having)
        for item in having.parent.expressions
    )


def _agrees_on_decimals(query: Query, found: Result, reference: duckdb.DuckDBPyConnection) -> bool:
    """Sums of floats that differ in the last digit are different keys."""
    sql, sums = _FLOAT_SUM.subn(r"\1(\2::DECIMAL(28,12))", query.sql)
    if not sums or not (wanted := exact(reference, sql)):
        return False
    rows = [tuple(float(v) if isinstance(v, Decimal) else v for v in row) for row in wanted.values]
    return not difference(query, found, Rows(found.columns, found.types, rows))


def is_lost_in_noise(query: Query, found: Result, session: Session, epsilon: float) -> bool:
    """A correlation or a regression has no interval to say how much noise is left. So draw it
    again, and look at the variances that it divides by."""
    if not RATIO.search(query.sql):
        return False
    ask = partial(session.query, epsilon=epsilon, fresh=True)
    with seeded("again"):
        if difference(query, ask(query.sql), Rows(found.columns, found.types, found.rows)):
            return True
        for side in (0, 1):
            tree = parse(query.sql).tree
            for node in list(tree.find_all(exp.Anonymous)):
                if RATIO.match(node.name):
                    own, other = (to_sql(node.expressions[i]) for i in (side, 1 - side))
                    node.set("this", "var_pop")
                    node.set("expressions", [verbatim(f"if(({other}) IS NULL, NULL, {own})")])
            variances = ask(to_sql(tree))
            asked = [i for i, name in enumerate(variances.columns) if "IS NULL" in name]
            ends = [row[i] for row in variances.intervals for i in asked if row[i]]
            if any(low < 100 * (high - low) for low, high in ends):
                return True
    return False


def _gives_up(node: exp.Expr, bench: Bench, reference: duckdb.DuckDBPyConnection) -> bool:
    """Return whether an operation is NULL where DuckDB's is not, on extreme values alone, or keeps
    digits that DuckDB has no room for."""
    if not node.find(exp.Column) or not (lowered := bench.lower(text := to_sql(node))):
        return False
    nearest = node.dfs(prune=lambda part: part is not node and isinstance(part, exp.Condition))
    parts = [part for part in nearest if isinstance(part, exp.Condition)]
    values = ", ".join(f"TRY(({to_sql(part)})::TEXT)" for part in parts)
    try:
        if lowered.type.kind == "decimal" and lowered.type.is_wide:
            to = types.named(str(reference.sql(f"SELECT {text} FROM t").types[0]))
            widest = to and to.name.startswith(("DECIMAL(38,", "DOUBLE"))
            if widest and to.scale < lowered.type.scale:
                return True
        theirs = reference.execute(f"SELECT n, {values} FROM t WHERE TRY({text}) IS NOT NULL")
    except duckdb.Error:
        return False
    nulls = {n for (n,) in bench.select("n", f"({lowered_sql(lowered)}) IS NULL")}
    lost = [row for n, *row in theirs.fetchall() if n in nulls]
    return bool(lost) and all(_EXTREME.search(repr(row)) for row in lost)
