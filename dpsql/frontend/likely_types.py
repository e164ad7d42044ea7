"""The type that an expression seems to have, or that its place asks for, before any binding."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from sqlglot import exp

from dpsql.syntax import function_name, to_sql


def _by_function(table: dict[str, str]) -> dict[str, str]:
    return {name: entry for entry, names in table.items() for name in names.split()}


_RESULTS = _by_function(
    {
        "BIGINT": "count year month day row_number rank dense_rank",
        "INTEGER": "length char_length strpos position ascii ntile",
        "DOUBLE": "avg date_part extract stddev stddev_pop stddev_samp variance var_pop var_samp "
        "median percentile_cont corr percent_rank cume_dist sqrt exp ln log log10 power pow",
        "TIMESTAMP": "date_trunc date_bin now to_timestamp make_timestamp",
        "DATE": "to_date make_date",
        "INTERVAL": "age",
        "BOOLEAN": "bool_and bool_or every starts_with",
        "VARCHAR": "to_char concat concat_ws",
    }
)
# The last type stands for any further arguments. "=" is the type that all so marked share.
_ARGUMENTS = _by_function(
    {
        "=": "coalesce nullif greatest least mod div generate_series",
        "= INTEGER =": "lag lead nth_value",
        "= = = INTEGER": "width_bucket",
        "INTEGER": "make_date ntile chr",
        "INTEGER INTEGER INTEGER INTEGER INTEGER DOUBLE": "make_timestamp",
        "DOUBLE": "abs sign floor ceil ceiling sqrt cbrt exp ln log log10 power pow sin cos tan "
        "percentile_cont percentile_disc quantile quantile_cont quantile_disc",
        "DOUBLE INTEGER": "round trunc",
        "VARCHAR INTEGER": "left right repeat substr substring",
        "VARCHAR INTEGER VARCHAR": "lpad rpad",
        "VARCHAR VARCHAR INTEGER": "split_part",
        "VARCHAR TIMESTAMP VARCHAR": "date_trunc date_part extract",
        "INTERVAL TIMESTAMP": "date_bin",
        "TIMESTAMP": "age",
    }
)
_WIDTHS = ("SMALLINT", "INT", "INTEGER", "BIGINT", "HUGEINT", "DECIMAL", "FLOAT", "DOUBLE")
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod)
_WRAPPERS = (exp.Paren, exp.Neg, exp.Alias, exp.Filter, exp.Window, exp.Ordered)


def _name(node: exp.Expr) -> str:
    if isinstance(node, exp.Substring | exp.Extract):
        return node.key
    return "position" if isinstance(node, exp.StrPosition) else function_name(node)


def argument_of(node: exp.Expr, call: exp.Expr) -> tuple[str, int]:
    """Return the function that `node` is given to, and in which position."""
    if isinstance(call, exp.AtTimeZone):
        return "timezone", int(node.arg_key != "zone")
    return _name(call), int(node.arg_key != "this") if node.index is None else node.index


def _marks(name: str, count: int) -> list[str]:
    marks = _ARGUMENTS.get(name, "VARCHAR").split()
    return marks + marks[-1:] * (count - len(marks))


def _is_time(name: str | None) -> bool:
    return (name or "").startswith(("DATE", "TIME"))


def _widest(names: Iterable[str | None]) -> str | None:
    def width(name: str) -> int:
        base = name.partition("(")[0]
        return _WIDTHS.index(base) if base in _WIDTHS else -1

    return max(filter(None, names), key=width, default=None)


def _branches(query: exp.Expr) -> Iterator[exp.Expr]:
    """Yield the SELECTs or rows of VALUES that a query is made of."""
    if isinstance(query, exp.Subquery | exp.CTE | exp.Lateral):
        yield from _branches(query.this)
    elif isinstance(query, exp.SetOperation):
        yield from _branches(query.this)
        yield from _branches(query.expression)
    elif isinstance(query, exp.Values):
        yield from query.expressions
    elif isinstance(query, exp.Select | exp.Tuple):
        yield query


def _ancestors(node: exp.Expr) -> Iterator[exp.Expr]:
    while node.parent:
        node = node.parent
        yield node


def _defined(source: exp.Expr) -> exp.Expr:
    """Return the CTE that a table's name stands for, or else the source itself."""
    if isinstance(source, exp.Table):
        for query in _ancestors(source):
            for cte in query.ctes if isinstance(query, exp.Query) else ():
                if cte.alias.lower() == source.name.lower():
                    return cte
    return source


class Types:
    """Works out types from the SQL and the schema alone."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        self._columns = columns
        self._known: dict[int, str | None] = {}
        self._outputs: dict[tuple[int, str | int], str | None] = {}

    def wanted(self, node: exp.Expr) -> str | None:
        """Return the type that the place of `node` calls for."""
        parent, key = node.parent, node.arg_key
        match parent:
            case None | exp.DPipe():
                return None
            case exp.Cast():
                return to_sql(parent.to)
            case exp.Limit() | exp.Offset() | exp.Fetch() | exp.WindowSpec():
                return "BIGINT"
            case exp.Connector() | exp.Not() | exp.Where() | exp.Having() | exp.Join():
                return "BOOLEAN"
            case exp.Paren() | exp.Neg() | exp.Alias():
                return self.wanted(parent)
            case exp.Any() | exp.All():
                return f"{found}[]" if (found := self.wanted(parent)) else None
            case exp.Array():
                whole = self.of(parent) or self.wanted(parent)
                return whole and whole.removesuffix("[]")
            case exp.If() if key == "this":
                case = parent.parent
                return self.of(case.this) if isinstance(case, exp.Case) and case.this else "BOOLEAN"
            case exp.If():
                whole_case = parent.parent if isinstance(parent.parent, exp.Case) else parent
                return self.of(whole_case) or self.wanted(whole_case)
            case exp.Case() if key == "this":
                return _widest(self.of(branch.this) for branch in parent.args["ifs"])
            case exp.Case():
                return self.of(parent) or self.wanted(parent)
            case exp.Tuple() | exp.Select() if node.index is not None:
                return self._in_row(parent, node.index)
            case exp.Binary() | exp.In() | exp.Between():
                return self._operand(node, parent)
        return self._given_to(node, parent)

    def of(self, node: exp.Expr) -> str | None:
        if id(node) not in self._known:
            self._known[id(node)] = None  # a recursive CTE leads back here
            self._known[id(node)] = self._of(node)
        return self._known[id(node)]

    def _operand(self, node: exp.Expr, parent: exp.Expr) -> str | None:
        if isinstance(parent, exp.Pow):
            return "DOUBLE"
        others = (self.of(other) for other in parent.iter_expressions() if other is not node)
        found = next(filter(None, others), None)
        if not isinstance(parent, _ARITHMETIC):
            return found
        if found == "INTERVAL":
            return "DOUBLE" if isinstance(parent, exp.Mul | exp.Div) else self.wanted(parent)
        if _is_time(found) and (isinstance(parent, exp.Add) or _is_time(self.wanted(parent))):
            subtracted_from = isinstance(parent, exp.Sub) and node.arg_key == "this"
            return found if subtracted_from else "INTEGER" if found == "DATE" else "INTERVAL"
        return found or self.wanted(parent)

    def _given_to(self, node: exp.Expr, call: exp.Expr) -> str | None:
        name, position = argument_of(node, call)
        if name not in _ARGUMENTS:
            return self.wanted(call) if name in ("sum", "min", "max") else None
        if name == "substring" and len([*call.iter_expressions()]) == 2:
            return "VARCHAR"  # a pattern, as in PostgreSQL
        mark = _marks(name, position + 1)[position]
        if name == "generate_series" and position == 2 and _is_time(self.of(call)):
            return "INTERVAL"
        if mark != "=":
            return mark
        return self._shared(call) or self.wanted(call)

    def _shared(self, call: exp.Expr) -> str | None:
        if (id(call), "=") not in self._outputs:
            marked = zip(call.expressions, _marks(_name(call), len(call.expressions)), strict=False)
            self._outputs[id(call), "="] = _widest(self.of(a) for a, mark in marked if mark == "=")
        return self._outputs[id(call), "="]

    def _in_row(self, row: exp.Expr, position: int) -> str | None:
        whole = row
        while isinstance(whole.parent, exp.SetOperation | exp.Values):
            whole = whole.parent
        if whole is row and isinstance(row.parent, exp.Predicate):
            whole = row.parent.expression if row is row.parent.this else row.parent.this
        return self._output(whole, position) if whole else None

    def _of(self, node: exp.Expr) -> str | None:
        match node:
            case exp.Column():
                return self._column(node)
            case exp.Cast():
                return to_sql(node.to)
            case exp.Literal() if node.is_number:
                return (
                    "DOUBLE" if not node.is_int else "INTEGER" if len(node.name) < 10 else "BIGINT"
                )
            case exp.Interval():
                return "INTERVAL"
            case exp.CurrentDate():
                return "DATE"
            case exp.CurrentTimestamp():
                return "TIMESTAMP"
            case exp.Any() | exp.All():
                return (found := self.of(node.this)) and found.removesuffix("[]")
            case exp.Boolean() | exp.Predicate() | exp.Connector() | exp.Not():
                return "BOOLEAN"
            case exp.DPipe():
                return "VARCHAR"
            case exp.Array():
                return (found := _widest(map(self.of, node.expressions))) and f"{found}[]"
            case exp.Query():
                return self._output(node, 0)
            case exp.Case() | exp.If():
                results = [node.args.get(key) for key in ("true", "false", "default")]
                return _widest(map(self.of, filter(None, [*node.args.get("ifs", ()), *results])))
            case exp.WithinGroup():
                return _RESULTS.get(_name(node.this)) or self.of(node.expression.expressions[0])
            case exp.Binary():
                return self._combined(node)
        if isinstance(node, _WRAPPERS):
            return self.of(node.this)
        name = _name(node)
        if name in _RESULTS or _ARGUMENTS.get(name) == "=":
            return _RESULTS.get(name) or self._shared(node)
        first = next(node.iter_expressions(), None)
        found = self.of(first) if first else None
        return _widest([found, "BIGINT"]) if name == "sum" and found in _WIDTHS else found

    def _combined(self, node: exp.Binary) -> str | None:
        sides = self.of(node.left), self.of(node.right)
        times = list(filter(_is_time, sides))
        if len(times) == 2:
            return "INTEGER" if sides == ("DATE", "DATE") else "INTERVAL"
        if "INTERVAL" in sides:
            return "TIMESTAMP" if times else "INTERVAL"
        return times[0] if times else _widest(sides)

    def _column(self, column: exp.Column) -> str | None:
        name, table = column.name.lower(), column.table.lower()
        for select in _ancestors(column):
            if isinstance(select, exp.Select) and (found := self._from(select, name, table)):
                return found
        select_of = column.parent_select
        aliased = (e for e in (select_of.selects if select_of else ()) if e.alias.lower() == name)
        return self._columns.get(name) or _widest(map(self.of, aliased))

    def _from(self, select: exp.Expr, name: str, table: str = "") -> str | None:
        for clause in filter(None, [select.args.get("from_"), *(select.args.get("joins") or ())]):
            source = clause.this
            if table in ("", source.alias_or_name.lower()) and (found := self._in(source, name)):
                return found
        return None

    def _in(self, source: exp.Expr, name: str) -> str | None:
        query = _defined(source)
        renamed = [each.lower() for each in source.alias_column_names or query.alias_column_names]
        if not isinstance(query, exp.Table):
            return self._output(query, renamed.index(name) if name in renamed else name)
        if isinstance(query.this, exp.Func):
            return self.of(query.this) if name in (renamed or [query.alias.lower()]) else None
        return self._columns.get(name)

    def _output(self, query: exp.Expr, which: str | int) -> str | None:
        """Return the type of a query's column, by its name or position."""
        key = id(query), which
        if key not in self._outputs:
            self._outputs[key] = None  # a recursive CTE leads back here
            self._outputs[key] = self._selected(list(_branches(query)), which)
        return self._outputs[key]

    def _selected(self, rows: Sequence[exp.Expr], which: str | int) -> str | None:
        if isinstance(which, str):
            names = [each.alias_or_name.lower() for row in rows[:1] for each in row.expressions]
            if which not in names:
                return self._from(rows[0], which) if "*" in names else None
            if "*" in names:  # so positions are unknown
                rows = rows[:1]
            which = names.index(which)
        return _widest(self.of(each) for row in rows for each in row.expressions[which : which + 1])
