"""The declared tables as relations, and the links that lead from a row to its person."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from dpsql.errors import SchemaError
from dpsql.plan.expr import Column
from dpsql.plan.functions import call
from dpsql.plan.ownership import PERSON, JoinKind, Label, Ownership
from dpsql.plan.relations import Join, Relation, Scan, renamed, renaming
from dpsql.plan.types import Type
from dpsql.schema import Link, Schema, Table


class Catalog:
    def __init__(self, schema: Schema, types: Mapping[str, Sequence[Type]]) -> None:
        """Take the stored type of each declared column, by the table's key in the schema."""
        self.tables = schema.tables
        self._columns = {
            key: {
                name: Column(f"{table.name}.{table.columns[name].name}", stored)
                for name, stored in zip(table.columns, types[key], strict=True)
            }
            for key, table in self.tables.items()
        }
        self.scans = {key: self._scan(key) for key in self.tables}
        self._check_id_types()

    def relation(self, key: str) -> Relation:
        """Return a table's rows."""
        scan, link = self.scans[key], self.tables[key].privacy_unit
        if isinstance(link, Link) and self._inherits(link):
            # Its label skips the parent, so a broken link has to be left out here.
            return self._follow(scan, scan.ownership.anchors[0], link.table, link.column, "semi")
        return scan

    def with_person(self, relation: Relation, taken: Sequence[Column] = ()) -> Relation:
        """Return the same rows with a column for their person, less those whose link is broken.

        The columns that this adds avoid the names in `taken`.
        """
        while (ownership := relation.ownership).anchors and not ownership.person:
            anchor = min(ownership.anchors, key=lambda a: self._distance(ownership.labels[a]))
            label = ownership.labels[anchor]
            relation = self._follow(relation, anchor, label.table, label.key, "inner", taken)
        return relation

    def keys(self, scan: Scan) -> list[Column]:
        declared = self.tables[scan.table].columns.values()
        return [column for column, said in zip(scan.columns, declared, strict=True) if said.unique]

    def varying(self, stored: Collection[Column]) -> Iterator[tuple[Relation, Column, Column]]:
        """Yield the rows, person and column for each of `stored` that a person may have twice."""
        for table, scan in self.scans.items():
            for column in set(stored).intersection(scan.columns):
                rows = self.with_person(self.relation(table))
                if (person := rows.ownership.person) and not rows.ownership.one_row_each:
                    yield rows, person, column

    def _follow(
        self,
        rows: Relation,
        via: Column,
        table: str,
        key: str,
        kind: JoinKind,
        taken: Sequence[Column] = (),
    ) -> Join:
        parent, target = self.relation(table.lower()), self._columns[table.lower()][key.lower()]
        # Never a table's own names, which a later join may bring.
        own = (column for scan in self.scans.values() for column in scan.columns)
        names = renaming(parent.columns, [*rows.columns, *taken, *own], "link")
        return Join(
            rows, renamed(parent, names), call("=", via, names.get(target, target)), 1, kind
        )

    def _distance(self, label: Label) -> int:
        return 0 if label == PERSON else 1 + self._distance(self._anchor_label(label.table))

    def _inherits(self, link: Link) -> bool:
        return link.column.lower() == self.tables[link.table.lower()].anchor

    def _anchor_label(self, key: str) -> Label:
        link = self.tables[key].privacy_unit
        if not isinstance(link, Link):
            return PERSON
        if self._inherits(link):
            return self._anchor_label(link.table.lower())
        return self._key_label(link.table.lower(), link.column.lower())

    def _key_label(self, key: str, column: str) -> Label:
        return Label(key, column, self.tables[key].max_rows)

    def _scan(self, key: str) -> Scan:
        table, columns = self.tables[key], self._columns[key]
        unique = {name: columns[name] for name, column in table.columns.items() if column.unique}
        owned = Ownership(unique=tuple(frozenset([column]) for column in unique.values()))
        if table.privacy_unit == "row":
            owned = Ownership(private=True, cap=1, strict=True)
        elif anchor := table.anchor:
            labels = {c: self._key_label(key, n) for n, c in unique.items() if _is_id(c.type)}
            labels[columns[anchor]] = label = self._anchor_label(key)
            strict = label == PERSON and anchor in unique
            owned = replace(
                owned,
                private=True,
                labels=labels,
                anchors=(columns[anchor],),
                cap=1 if strict else table.max_rows,
                strict=strict,
                basis=frozenset(() if strict else [key]),
                single=frozenset(columns.values() if strict else ()),
            )
        return Scan(key, tuple(columns.values()), owned)

    def _check_id_types(self) -> None:
        first: dict[Label, Column] = {}
        for key, scan in self.scans.items():
            for column, label in scan.ownership.labels.items():
                other = first.setdefault(label, column)
                if not _is_id(column.type) or column.type.is_exact != other.type.is_exact:
                    raise SchemaError(
                        f"{column.name} ({column.type.name}) and {other.name} ({other.type.name}) "
                        "identify the same things, and must be both integers or both text."
                        if other != column
                        else f"{column.name} identifies people, so it must be integer or text.",
                        hint="Convert it in the database.",
                        place=self.tables[key].place,
                    )


def is_bytewise(table: Table, name: str) -> bool:
    """Return whether a column must be compared without its collation, as ids must."""
    return table.anchor is not None and (name == table.anchor or table.columns[name].unique)


def _is_id(of: Type) -> bool:
    return (of.kind == "text" and not of.collation) or (of.is_exact and of.scale == 0)
