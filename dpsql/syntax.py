"""Reading and writing the analyst's SQL with sqlglot, changing as little as possible."""

from collections.abc import Iterator
from typing import Any, ClassVar

from sqlglot import ErrorLevel, TokenType, exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.generators.duckdb import DuckDBGenerator
from sqlglot.parser import Parser as AnyParser
from sqlglot.parsers.duckdb import DuckDBParser

DIALECT = DuckDB()
DIALECT.INDEX_OFFSET = 0  # keeps the 1 in x[1] as it is written

# DuckDB's aggregates, as far as people use them. Any other is refused as an unknown function.
AGGREGATES = frozenset(
    """count count_star count_if countif sum fsum avg mean favg var variance var_samp var_pop
    stddev stddev_samp stddev_pop min max median quantile quantile_cont quantile_disc
    percentile_cont percentile_disc approx_quantile approx_count_distinct mode mad corr covar_pop
    covar_samp regr_slope regr_intercept regr_r2 regr_count regr_avgx regr_avgy first last
    any_value arbitrary arg_max arg_min argmax argmin max_by min_by list array_agg string_agg
    group_concat listagg histogram product geomean bool_and bool_or bit_and bit_or bit_xor entropy
    kurtosis skewness sem weighted_avg""".split()  # noqa: SIM905
)


def special_forms(parser: type[AnyParser], *more: str) -> dict[str, Any]:
    """Return the parsers of the functions that have keywords among their arguments."""
    names = ("CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM", *more)
    return {name: parser.FUNCTION_PARSERS[name] for name in names}


class AsWritten(AnyParser):
    """Keeps each function under the name and arguments that it was written with.

    sqlglot otherwise translates them to its own, which do not always mean the same.
    """

    FUNCTIONS: ClassVar[dict[str, Any]] = {}

    def _parse_cube_or_rollup(self, with_prefix: bool = False) -> exp.Cube | exp.Rollup | None:
        """Accept conditions as keys, as in ROLLUP (age > 30)."""
        found = super()._parse_cube_or_rollup(with_prefix=True)
        if found and not with_prefix:
            found.set("expressions", self._parse_wrapped_csv(self._parse_disjunction))
        return found


class Parser(AsWritten, DuckDBParser):
    FUNCTION_PARSERS: ClassVar[dict[str, Any]] = special_forms(DuckDBParser, "TRY_CAST")

    def _parse_in(self, this: exp.Expr | None, alias: bool = False) -> exp.In:
        """Keep the list in x IN […], which treats NULL otherwise than x IN (…) does."""
        if self._match(TokenType.L_BRACKET, advance=False):
            return self.expression(exp.In(this=this, field=self._parse_column()))
        return super()._parse_in(this, alias)


# Where parentheses hold a list, which may have one item.
_LISTS = (exp.Values, exp.Distinct, exp.Group, exp.GroupingSets, exp.Cube, exp.Rollup)


class _Generator(DuckDBGenerator):
    def ignorenulls_sql(self, expression: exp.IgnoreNulls) -> str:
        return f"{self.sql(expression, 'this')} IGNORE NULLS"

    def respectnulls_sql(self, expression: exp.RespectNulls) -> str:
        return self.sql(expression, "this")

    def tuple_sql(self, expression: exp.Tuple) -> str:
        """Keep the comma of (x,), without which it is no row."""
        if len(expression.expressions) != 1 or isinstance(expression.parent, _LISTS):
            return super().tuple_sql(expression)
        return f"({self.sql(expression.expressions[0])},)"

    def withingroup_sql(self, expression: exp.WithinGroup) -> str:
        order = self.sql(expression, "expression").strip()
        return f"{self.sql(expression, 'this')} WITHIN GROUP ({order})"


def to_sql(node: exp.Expr) -> str:
    generator = _Generator(dialect=DIALECT, unsupported_level=ErrorLevel.RAISE, comments=False)
    return generator.generate(node)


def verbatim(sql: str) -> exp.Expr:
    """Return a node that is written out as `sql`."""
    return exp.Var(this=sql)


def function_name(node: exp.Expr) -> str:
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def is_aggregate(node: exp.Expr) -> bool:
    """Return whether `node` is a whole aggregate call, with its FILTER, and not a window's."""
    wrappers = (exp.Filter, exp.WithinGroup, exp.Window)
    if node.arg_key == "this" and isinstance(node.parent, wrappers):
        return False
    while isinstance(node, exp.Filter | exp.WithinGroup):
        node = node.this
    return function_name(node) in AGGREGATES


def own_nodes(node: exp.Expr) -> Iterator[exp.Expr]:
    """Yield `node` and what lies under it, stopping at (and including) each query nested in it."""
    return node.dfs(prune=lambda inner: inner is not node and isinstance(inner, exp.Query))


def is_grouped(select: exp.Select) -> bool:
    clauses = select.args.get("group") or select.args.get("having")
    return bool(clauses) or any(map(is_aggregate, own_nodes(select)))
