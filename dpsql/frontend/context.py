"""What all the parts of one query share while it is planned."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from sqlglot import exp

from dpsql.dialects.duckdb_collations import collation_probe, collations_in
from dpsql.errors import QueryRefused
from dpsql.frontend.canonical import canonical
from dpsql.frontend.constants import READ_AS, Constants
from dpsql.frontend.rows import Rows
from dpsql.frontend.statement import Statement
from dpsql.plan import types
from dpsql.plan.catalog import Catalog
from dpsql.plan.expr import Column
from dpsql.plan.relations import Frozen
from dpsql.postprocess.outer import describe_on, run_on
from dpsql.postprocess.outputs import Released
from dpsql.postprocess.stages import Supplier
from dpsql.postprocess.tables import released_table
from dpsql.privacy.cost import Cost
from dpsql.release import PublicData
from dpsql.sandbox import Rejected, Sandbox
from dpsql.syntax import to_sql

MAX_FROZEN_ROWS = 1_000_000


@dataclass
class Named:
    """A CTE. It is compiled when first read, so that an unused one costs nothing."""

    number: int  # in the order of definition
    node: exp.CTE
    written: exp.CTE  # as it was before that
    scope: "Scope"
    compiled: bool = False
    rows: Rows | None = None  # where it is private


Scope = Mapping[str, Named]


@dataclass
class Context:
    statement: Statement
    catalog: Catalog
    public: PublicData
    sandbox: Sandbox
    constants: Constants
    cost: Cost
    supplier: Supplier  # for released results that later steps read
    price: Callable[[int, Released], Released]
    released: list[Released] = field(default_factory=list)
    # How many of those were planned before any result was read. The rest may depend on one.
    independent: int | None = None

    def release(self, build: Callable[[str], Released]) -> str:
        """Add a released table, and return its name."""
        index = len(self.released)
        self.released.append(
            self.price(index, _from_the_schema(canonical(build(f"_dp_released{index}"))))
        )
        return self.released[index].name

    def is_correlated(self, query: exp.Expr, scope: Scope) -> bool:
        try:
            self.sandbox.describe(_with_ctes(query, scope, written=True)[0])
        except Rejected:
            return True
        return False

    def freeze(
        self, query: exp.Expr, scope: Scope, distinct: bool = False
    ) -> tuple[list[str], Frozen]:
        """Run a compiled public query, and return its columns' names and its rows."""
        sql, tables = _with_ctes(query, scope, written=False)
        read = [table for table in self.released if table.name in tables]
        if read and self.independent is None:
            self.independent = len(self.released)
        self.sandbox.fill(tables)
        header = describe_on(sql, read, self.sandbox)
        usable = {i: found for i, name in enumerate(header.types) if (found := _read_as(name))}
        items = ", ".join(f"#{i + 1}::{of.name}::VARCHAR" for i, of in usable.items())
        listing = f"SELECT {'DISTINCT ' * distinct}{items or 'NULL'} FROM ({sql}) ORDER BY ALL"
        listing += f" LIMIT {MAX_FROZEN_ROWS + 1}"
        given = [released_table(table, self.supplier) for table in read]
        run = partial(run_on, released=read, tables=given, sandbox=self.sandbox)
        rows = run(listing).values
        if len(rows) > MAX_FROZEN_ROWS or not usable:
            raise QueryRefused(
                f"A subquery that meets private rows may have up to {MAX_FROZEN_ROWS:,} rows, of "
                "numbers, text, booleans and times.",
                hint="Filter it, or join the public table itself.",
            )
        values = tuple(zip(*rows, strict=True)) or ((),) * len(usable)
        stored = (column for scan in self.catalog.scans.values() for column in scan.columns)
        collated = "COLLATE" in sql.upper() or any(column.type.collation for column in stored)
        texts = [i for i in usable if collated and header.types[i] == "VARCHAR"]
        probe = collation_probe(f"({sql})", [f"#{i + 2}" for i in texts])
        under = dict(zip(texts, collations_in(run(probe).values[0] if texts else ()), strict=True))
        columns = tuple(
            Column(f"public {i}", replace(_fitted(of, each), collation=under.get(i, frozenset())))
            for (i, of), each in zip(usable.items(), values, strict=True)
        )
        return [header.names[i] for i in usable], Frozen(columns, values)


def unusable(column: str) -> QueryRefused:
    return QueryRefused(
        f"{column} is of a type that cannot meet private rows.",
        hint="Cast it to a number, text, a boolean, a date or a timestamp.",
    )


def _from_the_schema(table: Released) -> Released:
    """A list of public keys, with no aggregate beside it, is known without a measurement."""
    if table.outputs or any(part.thresholded for part in table.parts):
        return table
    parts = (replace(p, measures=(), listed=p.measurements[-1].domains) for p in table.parts)
    return replace(table, parts=tuple(parts))


def _with_ctes(query: exp.Expr, scope: Scope, written: bool) -> tuple[str, set[str]]:
    """Return a query that stands alone, with the CTEs that it reads, and all its tables' names."""
    needed: dict[int, tuple[Named, exp.CTE]] = {}
    tables: set[str] = set()

    def visit(node: exp.Expr, visible: Scope) -> None:
        for table in node.find_all(exp.Table):
            tables.add(name := table.name.lower())
            named = None if table.db else visible.get(name)
            if (
                named
                and named.number not in needed
                and (written or (named.compiled and not named.rows))
            ):
                needed[named.number] = named, named.written if written else named.node
                visit(needed[named.number][1].this, named.scope)

    visit(query, scope)
    sql = to_sql(query)
    # One WITH for each, the latest innermost, so that a name that is defined twice still works.
    for _, (named, cte) in sorted(needed.items(), reverse=True):
        recursive = named.scope.get(cte.alias.lower()) is named
        sql = f"WITH {'RECURSIVE ' * recursive}{to_sql(cte)} FROM ({sql})"
    return sql, tables


def _read_as(name: str) -> types.Type | None:
    found = types.named("VARCHAR" if name.startswith("ENUM(") else READ_AS.get(name, name))
    return found if found and found.kind != "interval" else None


def _fitted(of: types.Type, texts: tuple[str | None, ...]) -> types.Type:
    longest = max((len(text) for text in texts if text), default=0) if of.kind == "text" else 0
    return types.text(longest) if longest > of.limit else of
