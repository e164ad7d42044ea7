"""Carry each noisy cell's interval through the outer SQL, in extra columns after its own."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import count, takewhile
from typing import NamedTuple

from sqlglot import exp

from dpsql.dialects.duckdb_literals import identifier
from dpsql.postprocess.margins import Ends, Margins, NoInterval
from dpsql.syntax import function_name, is_aggregate, is_grouped, own_nodes, to_sql, verbatim


class Carried(NamedTuple):
    """A visible column, and the names of the extra columns that go with it."""

    name: str
    ends: Ends | None = None
    lost: bool = False  # noisy, but with no interval


Columns = list[Carried]
Ctes = Mapping[str, exp.CTE]


class Carrier:
    """Methods return rewritten copies, and raise NoInterval for shapes that they do not follow."""

    def __init__(self, released: Mapping[str, Columns]) -> None:
        self._released = released
        self._numbers = count()
        self._twins: dict[int, tuple[exp.CTE, str, Columns] | None] = {}

    def query(self, node: exp.Expr, ctes: Ctes) -> tuple[exp.Expr, Columns]:
        node = node.copy()
        if defined := node.args.get("with_"):
            ctes = {**ctes, **{cte.alias.lower(): cte for cte in defined.expressions}}
        if isinstance(node, exp.Select):
            return node, self._select(node, ctes)
        if isinstance(node, exp.Union) and not node.args.get("by_name"):
            return self._union(node, ctes)
        if isinstance(node, exp.Subquery) and not (
            node.args.get("joins") or node.args.get("pivots")
        ):
            inner, columns = self.query(node.this, ctes)
            node.set("this", inner)
            return node, _renamed(columns, node.alias_column_names)
        raise NoInterval

    def _fresh(self) -> str:
        return f"_dp_extra{next(self._numbers)}"

    def _source(self, node: exp.Expr, ctes: Ctes) -> Columns | None:
        """Give a FROM item its extra columns. Return None where its columns are not known."""
        with suppress(NoInterval):
            if isinstance(node, exp.Subquery):
                rewritten, columns = self.query(node, ctes)
                node.replace(rewritten)
                return columns
            plain = isinstance(node, exp.Table) and not (
                node.args.get("pivots") or node.args.get("joins")
            )
            if plain and node.name in self._released:
                return self._released[node.name]
            if plain and (twin := self._twin(node.name.lower(), ctes)):
                node.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this))
                node.set("this", exp.to_identifier(twin[1]))
                return _renamed(twin[2], node.alias_column_names)
        return None

    def _twin(self, name: str, ctes: Ctes) -> tuple[exp.CTE, str, Columns] | None:
        """Define a second CTE with the extra columns, since others may need the first as it is."""
        if (cte := ctes.get(name)) and id(cte) not in self._twins and cte.parent:
            self._twins[id(cte)] = None  # a CTE that reads itself is not followed
            body, columns = self.query(cte.this, ctes)
            alias = cte.args["alias"].copy()
            alias.set("this", exp.to_identifier(self._fresh()))
            if cte.parent.args.get("recursive") and isinstance(cte.this, exp.Union):
                return None
            siblings = list(cte.parent.expressions)
            siblings.insert((cte.index or 0) + 1, exp.CTE(this=body, alias=alias))
            cte.parent.set("expressions", siblings)
            self._twins[id(cte)] = cte, alias.name, _renamed(columns, cte.alias_column_names)
        return self._twins.get(id(cte))

    def _select(self, select: exp.Select, ctes: Ctes) -> Columns:
        joins = select.args.get("joins") or []
        clauses = [clause for clause in (select.args.get("from_"), *joins) if clause]
        if any(function_name(node) == "columns" for node in own_nodes(select)) or (
            any(join.method for join in joins) or select.find(exp.PositionalColumn)
        ):
            raise NoInterval
        sources = [(c.this.alias_or_name.lower(), self._source(c.this, ctes)) for c in clauses]
        named = {c.name.lower() for _, columns in sources for c in columns or ()}
        rows = {alias for alias, columns in sources if columns} - named
        if any(not c.table and c.name.lower() in rows for c in select.find_all(exp.Column)):
            raise NoInterval  # a whole row, read as a struct, would show the extra columns
        items = [each for item in select.expressions for each in _expanded(item, sources, joins)]
        select.set("expressions", items)
        aliases: dict[str, Carried] = {}
        repeats = bool(joins) or any(map(_repeats_rows, own_nodes(select)))

        def find(node: exp.Expr) -> Ends | None:
            if isinstance(node, exp.Subquery):
                return self._scalar(node, ctes)
            table, name = node.text("table").lower(), node.name.lower()
            known = (c for alias, cs in sources if table in ("", alias) for c in cs or ())
            column = next((c for c in known if c.name.lower() == name), aliases.get(name))
            if column and column.lost:
                raise NoInterval
            if not column or not column.ends:
                return None
            prefix = f"{identifier(table)}." if table else ""
            low, high, independent, raw = column.ends
            # A row that is repeated brings the same noise each time.
            return Ends(
                prefix + low, prefix + high, independent and not repeats, raw and prefix + raw
            )

        _guard_divisors(select, Margins(find, grouped=False))
        _write_ends(select, find)
        items = list(select.expressions)
        margins, columns = Margins(find, is_grouped(select)), []
        extra: list[exp.Expr] = []
        for item in items:
            name = item.alias or (item.name if isinstance(item, exp.Column) else "")
            try:
                ends = margins.ends(item)
            except NoInterval:
                columns.append(Carried(name, lost=True))
            else:
                columns.append(Carried(name, ends and self._name(ends, extra)))
            aliases.setdefault(
                item.alias.lower(), columns[-1]._replace(ends=None, lost=bool(columns[-1].ends))
            )
        for node in list(own_nodes(select)):
            with suppress(NoInterval):
                if total := margins.total(node):
                    node.replace(verbatim(total))
        if (distinct := select.args.get("distinct")) and not distinct.args.get("on"):
            distinct.set("on", _positions(len(items)))
        select.set("expressions", [*select.expressions, *extra])
        return columns

    def _name(self, ends: Ends, extra: list[exp.Expr]) -> Ends:
        def add(sql: str) -> str:
            extra.append(verbatim(f"{sql} AS {(name := self._fresh())}"))
            return name

        return Ends(add(ends.low), add(ends.high), ends.independent, ends.raw and add(ends.raw))

    def _scalar(self, node: exp.Subquery, ctes: Ctes) -> Ends | None:
        rewritten, columns = self.query(node, ctes)
        if columns[0].lost:
            raise NoInterval
        ends, source = columns[0].ends, to_sql(rewritten)
        return ends and Ends(
            f"(SELECT {ends.low} FROM {source})", f"(SELECT {ends.high} FROM {source})"
        )

    def _union(self, union: exp.Union, ctes: Ctes) -> tuple[exp.Expr, Columns]:
        sides = [self.query(side, ctes) for side in (union.this, union.expression)]
        columns = [
            Carried(
                a.name,
                Ends(self._fresh(), self._fresh()) if a.ends or b.ends else None,
                a.lost or b.lost,
            )
            for a, b in zip(sides[0][1], sides[1][1], strict=True)
        ]
        for key, (side, own) in zip(("this", "expression"), sides, strict=True):
            items = [f"#{i} AS {identifier(c.name or self._fresh())}" for i, c in enumerate(own, 1)]
            for mine, shared in zip(own, columns, strict=True):
                ends = mine.ends or Ends("NULL", "NULL")
                items += [f"{ends[i]} AS {shared.ends[i]}" for i in (0, 1) if shared.ends]
            union.set(key, verbatim(f"SELECT {', '.join(items)} FROM ({to_sql(side)})"))
        if not union.args.get("distinct"):
            return union, columns
        # Rows are duplicates by their visible columns alone.
        outer = exp.Select(
            expressions=[exp.Star()], distinct=exp.Distinct(on=_positions(len(columns)))
        )
        for clause in ("with_", "order", "limit", "offset"):
            outer.set(clause, union.args.pop(clause, None))
        outer.set("from_", exp.From(this=exp.Subquery(this=union)))
        return outer, columns


def _guard_divisors(select: exp.Select, margins: Margins) -> None:
    """Divide by a noisy 0 as by NULL. An empty group would give NaN, which sorts first."""
    for node in list(own_nodes(select)):
        if isinstance(node, exp.Div | exp.IntDiv | exp.Mod):
            with suppress(NoInterval):
                if not margins.ends(node.expression):
                    continue
            guarded = exp.Anonymous(
                this="nullif", expressions=[node.expression, exp.Literal.number(0)]
            )
            node.set("expression", guarded)


def _write_ends(select: exp.Select, find: Callable[[exp.Expr], Ends | None]) -> None:
    """Replace dp_low(x) and dp_high(x) with the ends of x's interval."""
    for node in list(own_nodes(select)):
        if function_name(node) in ("dp_low", "dp_high"):
            above = takewhile(lambda each: each is not select, _ancestors(node))
            margins = Margins(find, is_grouped(select) and not any(map(is_aggregate, above)))
            with suppress(NoInterval):
                value, ends = to_sql(node.expressions[0]), margins.ends(node.expressions[0])
                end = (
                    value
                    if not ends
                    else ends.low
                    if function_name(node) == "dp_low"
                    else ends.high
                )
                node.replace(verbatim(f"CAST({end} AS DOUBLE)"))


def _ancestors(node: exp.Expr) -> Iterator[exp.Expr]:
    while node.parent:
        yield (node := node.parent)


def _repeats_rows(node: exp.Expr) -> bool:
    return isinstance(node, exp.Rollup | exp.Cube | exp.GroupingSets | exp.Unnest) or (
        function_name(node) in ("unnest", "unlist", "generate_subscripts", "regexp_split_to_table")
    )


def _positions(size: int) -> exp.Expr:
    return exp.Tuple(expressions=[exp.Literal.number(i + 1) for i in range(size)])


def _renamed(columns: Columns, names: list[str]) -> Columns:
    return [c._replace(name=names[i]) if i < len(names) else c for i, c in enumerate(columns)]


def _expanded(
    item: exp.Expr, sources: list[tuple[str, Columns | None]], joins: list[exp.Join]
) -> list[exp.Expr]:
    """Return a select item, with a star written out so that it skips the extra columns."""
    star = item.this if isinstance(item, exp.Column) else item
    if not isinstance(star, exp.Star):
        return [item]
    table, items = item.text("table").lower(), []
    shared = {name.name.lower() for join in joins for name in join.args.get("using") or ()}
    for (alias, columns), join in zip(sources, [None, *joins], strict=True):
        if table not in ("", alias) or (join and join.kind in ("SEMI", "ANTI")):
            continue
        names = [column.name.lower() for column in columns or ()]
        if not names or "" in names or len(set(names)) < len(names) or any(star.args.values()):
            raise NoInterval
        merged = {name.name.lower() for name in (join and join.args.get("using")) or ()}
        items += [
            exp.column(c.name, alias if table or name not in shared else None, quoted=True)
            for c, name in zip(columns or (), names, strict=True)
            if table or name not in merged
        ]
    return list(items)
