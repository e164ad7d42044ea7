"""The schema's tables as the relations and keys that a PostgreSQL client is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from dpsql.dialects.duckdb_literals import identifier
from dpsql.schema import Column, Link, Table
from dpsql.server.catalog.system import FIRST_FREE_OID, RELATIONS
from dpsql.server.types import pg_type
from dpsql.session import Session

_VIEWS = {
    "budget": "What has been spent of the privacy budget, and what remains.",
    "history": "Your own queries, with their costs and notes.",
}
_LISTED_VALUES = 50


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str  # as in pg_type.typname
    modifier: int = -1
    nullable: bool = True
    description: str | None = None


@dataclass(frozen=True)
class Relation:
    oid: int
    schema: str
    name: str
    kind: str
    attributes: Sequence[Attribute]
    row_count: int | None = None
    description: str | None = None


@dataclass(frozen=True)
class Key:
    """A constraint on one column. A unique one has an index, whose OID is the next."""

    oid: int
    kind: str  # p, u or f, as in pg_constraint.contype
    relation: Relation
    position: int
    target: "Key | None" = None

    @property
    def attribute(self) -> Attribute:
        return self.relation.attributes[self.position - 1]

    @property
    def index(self) -> Relation:
        return Relation(self.oid + 1, "public", self.name, "i", [self.attribute])

    @property
    def name(self) -> str:
        column = self.attribute.name
        suffix = {"p": "pkey", "u": f"{column}_key", "f": f"{column}_fkey"}[self.kind]
        return f"{self.relation.name}_{suffix}"


def objects(session: Session) -> tuple[list[Relation], list[Key]]:
    oids = count(FIRST_FREE_OID, 2)
    tables = session.schema.tables
    declared = {key: _table(session, table, next(oids)) for key, table in tables.items()}
    views = [_view(session, name, next(oids)) for name in _VIEWS]
    system = [
        Relation(r.oid, r.schema, r.name, r.kind, [Attribute(*c) for c in r.columns.items()])
        for r in RELATIONS.values()
    ]
    unique = {
        (key, name): Key(next(oids), kind, declared[key], position)
        for key, table in tables.items()
        for position, name, kind in _unique_columns(table)
    }
    foreign = [
        Key(
            next(oids),
            "f",
            declared[key],
            [*table.columns].index(link.via.lower()) + 1,
            unique[link.table.lower(), link.column.lower()],
        )
        for key, table in tables.items()
        if isinstance(link := table.privacy_unit, Link)
    ]
    return [*declared.values(), *views, *system], [*unique.values(), *foreign]


def _unique_columns(table: Table) -> Iterator[tuple[int, str, str]]:
    primary = next((c for c in table.columns.values() if c.unique and not c.nullable), None)
    for position, (name, column) in enumerate(table.columns.items(), 1):
        if column.unique:
            yield position, name, "p" if column is primary else "u"


def _table(session: Session, table: Table, oid: int) -> Relation:
    sql = f"SELECT * FROM {identifier(table.name)}"
    types = map(pg_type, session.describe(sql).types if table.columns else [])
    attributes = [
        Attribute(column.name, of.name, of.modifier, column.nullable, _description(column))
        for column, of in zip(table.columns.values(), types, strict=True)
    ]
    return Relation(oid, "public", table.name, "r", attributes, table.row_count, table.description)


def _view(session: Session, name: str, oid: int) -> Relation:
    shape = session.describe(f"SELECT * FROM dpsql.{name}")
    typed = zip(shape.columns, map(pg_type, shape.types), strict=True)
    attributes = [Attribute(column, of.name, of.modifier) for column, of in typed]
    return Relation(oid, "dpsql", name, "v", attributes, description=_VIEWS[name])


def _description(column: Column) -> str | None:
    """Return the owner's words, then what is declared of the column's values.

    >>> _description(Column("age", "integer", 18, 90, description="In years"))
    'In years. From 18 to 90.'
    """
    if column.values is not None:
        more = len(column.values) - _LISTED_VALUES
        listed = ", ".join(map(str, column.values[:_LISTED_VALUES]))
        domain = f"Values: {listed}" + f" and {more:,} more" * (more > 0)
    elif column.lower is not None:
        domain = f"From {column.lower}" + f" to {column.upper}" * (column.upper is not None)
    elif column.upper is not None:
        domain = f"Up to {column.upper}"
    else:
        return column.description
    said = (column.description or "").strip().removesuffix(".")
    return f"{said}. {domain}." if said else f"{domain}."
