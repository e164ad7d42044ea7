"""Translate queries clause by clause, and follow their columns' types from one to the next."""

from collections.abc import Mapping

from sqlglot import exp

from dpsql.dialects.duckdb_literals import identifier
from dpsql.frontend.statement import Statement
from dpsql.postgres import functions
from dpsql.postgres.casts import alike, implied
from dpsql.postgres.expressions import Expressions, unsupported
from dpsql.postgres.names import Columns, Scope, folded, output_name
from dpsql.postgres.values import Value, common, listed, stored

Translated = tuple[str, Columns | None]

_ENDINGS = {"with_", "order", "limit", "offset"}
_CLAUSES = {"expressions", "distinct", "from_", "joins", "where", "group", "having", "windows"}
_GROUPINGS = {
    exp.Rollup: "ROLLUP ",
    exp.Cube: "CUBE ",
    exp.GroupingSets: "GROUPING SETS ",
    exp.Tuple: "",
}


class Queries:
    def __init__(self, statement: Statement, tables: Mapping[str, Mapping[str, str]]) -> None:
        self._statement = statement
        self._tables = {name.lower(): columns for name, columns in tables.items()}

    def whole(self) -> Translated:
        return self._query(self._statement.tree, Scope())

    def _only(self, node: exp.Expr, *known: str) -> None:
        """Refuse any part of `node` that would otherwise be dropped."""
        for key, part in node.args.items():
            if part and key not in known:
                part = part[0] if isinstance(part, list) else part
                with self._statement.at(node):
                    raise unsupported(part if isinstance(part, exp.Expr) else node)

    def _query(self, node: exp.Expr, outer: Scope) -> Translated:
        scope = Scope(outer)
        within = Expressions(self._statement, scope, self._query)
        start = self._with(node.args["with_"], scope) if node.args.get("with_") else ""
        match node:
            case exp.Select():
                self._only(node, *_ENDINGS, *_CLAUSES)
                sql, columns = self._select(node, scope, within)
            case exp.SetOperation():
                self._only(node, *_ENDINGS, "this", "expression", "distinct")
                (sql, left), (other, right) = (
                    self._query(n, scope) for n in (node.this, node.expression)
                )
                sql += f" {node.key.upper()}{'' if node.args.get('distinct') else ' ALL'} {other}"
                columns = _merged(left, right)
            case exp.Subquery():
                self._only(node, *_ENDINGS, "this", "alias", "joins")
                sql, columns = self._query(node.this, scope)
                sql = f"({sql})"
            case exp.Values():
                self._only(node, *_ENDINGS, "expressions", "alias", "joins")
                sql, columns = self._values(node, within)
            case _:
                with self._statement.at(node):
                    raise unsupported(node)
        return start + sql + self._ending(node, columns, within), columns

    def _with(self, node: exp.Expr, scope: Scope) -> str:
        self._only(node, "expressions", "recursive")
        recursive, parts = node.args.get("recursive"), []
        for cte in node.expressions:
            name, alias = folded(cte.args["alias"].this), cte.args["alias"]
            if recursive and isinstance(cte.this, exp.Union):
                scope.ctes[name] = _renamed(self._query(cte.this.this, scope)[1], alias)
            sql, columns = self._query(cte.this, scope)
            scope.ctes[name] = _renamed(columns, alias)
            parts.append(f"{identifier(name)}{_column_list(alias)} AS ({sql})")
        return f"WITH {'RECURSIVE ' if recursive else ''}{', '.join(parts)} "

    def _values(self, node: exp.Expr, within: Expressions) -> Translated:
        rows = [within.values(row.expressions) for row in node.expressions]
        if len({len(row) for row in rows}) != 1 or not rows[0]:
            raise self._statement.refusal(
                node, "The rows of VALUES differ in length.", "Give each the same columns."
            )
        with self._statement.at(node):
            typed = [alike(column) for column in zip(*rows, strict=True)]
        columns = [(f"column{i}", Value("", common(c))) for i, c in enumerate(typed, start=1)]
        sql = f"VALUES {', '.join(f'({listed(row)})' for row in zip(*typed, strict=True))}"
        if isinstance(node.parent, exp.From | exp.Join):
            return sql, columns
        return f"SELECT * FROM ({sql}) AS _values({', '.join(n for n, _ in columns)})", columns

    def _select(self, node: exp.Select, scope: Scope, within: Expressions) -> Translated:
        clauses, star = [], None
        if source := node.args.get("from_"):
            sql, star = self._joined(source.this, node, scope, within)
            clauses.append(f"FROM {sql}")
        if where := node.args.get("where"):
            clauses.append(f"WHERE {within.condition(where.this)}")
        if group := node.args.get("group"):
            self._only(group, "expressions")
            clauses.append(f"GROUP BY {self._keys(group, within)}")
        if having := node.args.get("having"):
            clauses.append(f"HAVING {within.condition(having.this)}")
        if windows := node.args.get("windows"):
            named = (f"{identifier(folded(w.this))} AS ({within.window(w)})" for w in windows)
            clauses.append(f"WINDOW {', '.join(named)}")
        outputs = [self._output(each, node, star, scope, within) for each in node.expressions]
        columns = _together(*(found for _, found in outputs))
        start = "SELECT"
        if distinct := node.args.get("distinct"):
            on = distinct.args.get("on")
            keys = (
                (_position(k, columns) or within.value(k).sql for k in on.expressions) if on else ()
            )
            start += f" DISTINCT ON ({', '.join(keys)})" if on else " DISTINCT"
        return " ".join([start, ", ".join(sql for sql, _ in outputs), *clauses]), columns

    def _output(
        self,
        node: exp.Expr,
        select: exp.Select,
        star: Columns | None,
        scope: Scope,
        within: Expressions,
    ) -> Translated:
        if isinstance(node, exp.Star):
            self._only(node)
            # PostgreSQL puts the columns of USING first, and DuckDB leaves them in place.
            joins = select.args.get("joins") or ()
            if star and any(join.args.get("using") or join.method for join in joins):
                return listed(value for _, value in star), star
            return "*", star
        if isinstance(node, exp.Column) and node.is_star:
            return within.value(node).sql, scope.relations.get(folded(node.args.get("table")))
        name, value = output_name(node), within.value(node.unalias())
        is_named = isinstance(node, exp.Column)
        return value.sql if is_named else f"{value.sql} AS {identifier(name)}", [(name, value)]

    def _keys(self, node: exp.Expr, within: Expressions) -> str:
        return ", ".join(
            f"{_GROUPINGS[type(key)]}({self._keys(key, within)})"
            if type(key) in _GROUPINGS
            else within.value(key).sql
            for key in node.expressions
        )

    def _ending(self, node: exp.Expr, columns: Columns | None, within: Expressions) -> str:
        sql = ""
        if order := node.args.get("order"):
            keys = (within.ordering(k, _position(k.this, columns)) for k in order.expressions)
            sql += f" ORDER BY {', '.join(keys)}"
        for word in ("limit", "offset"):
            if not (clause := node.args.get(word)):
                continue
            count = clause.expression
            if isinstance(clause, exp.Fetch):
                count = clause.args.get("count") or exp.Literal.number(1)
                options = clause.args.get("limit_options")
                if options and (options.args.get("with_ties") or options.args.get("percent")):
                    raise self._statement.refusal(
                        clause, "FETCH takes only a number of rows.", "For ties, filter on rank()."
                    )
            else:
                self._only(clause, "expression")
            if not isinstance(count, exp.Var):  # LIMIT ALL
                with self._statement.at(count):
                    value = implied(within.value(count), "bigint")
                sql += f" {word.upper()} {value.sql if value.integer is None else value.integer}"
        return sql

    def _joined(
        self, first: exp.Expr, holder: exp.Expr, scope: Scope, within: Expressions
    ) -> Translated:
        """Return a relation with the joins that `holder` lists, and the columns of its star."""
        sql, star = self._relation(first, scope, within)
        for join in holder.args.get("joins") or ():
            self._only(join, "this", "on", "using", "side", "kind", "method")
            joined = join.this.args.get("joins")
            other, added = (
                self._joined(join.this, join.this, scope, within)
                if joined
                else self._relation(join.this, scope, within)
            )
            shared = [folded(name) for name in join.args.get("using") or ()]
            condition = f" USING ({', '.join(map(identifier, shared))})" if shared else ""
            if on := join.args.get("on"):
                condition = f" ON {within.condition(on)}"
            words = " ".join(word for word in (join.method, join.side, join.kind) if word)
            link = f" {words} JOIN " if words else " JOIN " if condition else ", "
            sql += link + other + condition
            if join.method:
                shared = [name for name, _ in star or () if name in dict(added or ())]
            if (star := _together(star, added)) is not None:
                merged = [(n, v.named(identifier(n))) for n in shared if (v := dict(star).get(n))]
                star = merged + [column for column in star if column[0] not in shared]
        return sql, star

    def _relation(self, node: exp.Expr, scope: Scope, within: Expressions) -> Translated:
        alias = node.args.get("alias")
        name = folded(alias.this) if alias else ""
        names = _column_list(alias)
        source = node.this if isinstance(node, exp.Table | exp.Lateral) else node
        if isinstance(source, exp.Subquery) and isinstance(source.this, exp.Table):
            self._only(node, "this")
            sql, columns = self._joined(source.this, source.this, scope, within)
            return f"({sql})", columns
        if isinstance(source, exp.Identifier):
            sql, columns = self._table(node, scope)
            name = name or folded(source)
        elif isinstance(source, exp.Anonymous | exp.Unnest):
            self._only(node, "this", "expressions", "alias", "joins", "db")
            function = "unnest" if isinstance(source, exp.Unnest) else folded(source.this)
            sql, value = self._table_function(function, source, within)
            name = name or function
            columns, names, alias = [(name, value)], names or f"({identifier(name)})", alias or node
        else:
            sql, columns = self._query(source, scope)
            if isinstance(source, exp.Values):
                sql = f"({sql})"
                every = _renamed(columns, alias) or ()
                names = f"({', '.join(identifier(column) for column, _ in every)})"
                name, alias = name or "_values", alias or node
        columns = _renamed(columns, alias)
        scope.relations[name or f" {len(scope.relations)}"] = columns
        sql = f"LATERAL {sql}" if isinstance(node, exp.Lateral) else sql
        prefix = f"{identifier(name)}." if name else ""
        star = columns and [(n, v.named(prefix + identifier(n))) for n, v in columns]
        return f"{sql} AS {identifier(name)}{names}" if alias else sql, star

    def _table(self, node: exp.Expr, scope: Scope) -> Translated:
        self._only(node, "this", "db", "catalog", "alias", "joins", "only")
        name, schema = folded(node.this), folded(node.args.get("db"))
        if schema == "dpsql" and name.isidentifier():
            return f"dpsql.{name}", self._stored(f"dpsql.{name}")
        if schema not in ("", "public"):
            raise self._statement.refusal(
                node, f"There is no table {schema}.{name} in the schema.", "Tables are in public."
            )
        if holder := scope.with_cte(name):
            return (
                (f"main.{identifier(name)}", self._stored(name))
                if schema
                else (identifier(name), holder.ctes[name])
            )
        return identifier(name), self._stored(name)

    def _stored(self, name: str) -> Columns | None:
        if (declared := self._tables.get(name.lower())) is None:
            return None
        return [(column, Value("", stored(of))) for column, of in declared.items()]

    def _table_function(self, name: str, node: exp.Expr, within: Expressions) -> tuple[str, Value]:
        if name not in ("generate_series", "unnest"):
            raise self._statement.refusal(
                node, f"The table function {name} is not available.", "Read a declared table."
            )
        with self._statement.at(node):
            value = functions.apply(name, within.values(node.expressions))
        return value.sql, value


def _position(node: exp.Expr, columns: Columns | None) -> str | None:
    """Return the number of the output that a bare name means, which DuckDB might miss by case."""
    if isinstance(node, exp.Column) and not node.table:
        names = [name for name, _ in columns or ()]
        if (name := folded(node.this)) in names:
            return str(names.index(name) + 1)
    return None


def _together(*parts: Columns | None) -> Columns | None:
    return None if None in parts else [column for part in parts for column in part or ()]


def _merged(left: Columns | None, right: Columns | None) -> Columns | None:
    if left is None or right is None:
        return left
    return [
        (name, Value("", common([a, b]), whole=a.is_whole and b.is_whole))
        for (name, a), (_, b) in zip(left, right, strict=False)
    ]


def _new_names(alias: exp.Expr | None) -> list[str]:
    return [folded(name) for name in alias.args.get("columns") or ()] if alias else []


def _column_list(alias: exp.Expr | None) -> str:
    return f"({', '.join(map(identifier, names))})" if (names := _new_names(alias)) else ""


def _renamed(columns: Columns | None, alias: exp.Expr | None) -> Columns | None:
    names = _new_names(alias)
    return columns and [
        (names[i] if i < len(names) else name, value) for i, (name, value) in enumerate(columns)
    ]
