"""A relation as the frontend sees it: the plan's relation, with names and what is known of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dpsql import schema
from dpsql.frontend.facts import Facts
from dpsql.plan.expr import TRUE, Column, Expr, conjuncts, substituted
from dpsql.plan.functions import call
from dpsql.plan.measurement import KeyValue
from dpsql.plan.relations import Filter, Relation, renamed, renaming

# Works out a column's public values when they are needed; None where it has none.
Lister = Callable[[], tuple[KeyValue, ...] | None]


@dataclass(frozen=True)
class Field:
    table: str  # the name or alias that qualifies it, in lower case
    name: str
    expr: Expr
    merged: bool = False  # by USING, after which only its qualified name reaches it
    filters: bool = False  # on the right of a semi or anti join, where only ON reaches it


@dataclass(frozen=True)
class Rows:
    relation: Relation
    fields: tuple[Field, ...]
    facts: Facts
    conditions: tuple[Expr, ...] = ()  # true of every row
    publics: tuple[Relation, ...] = ()  # the public relations that are joined in
    listers: Mapping[Column, Lister] = field(default_factory=dict)
    # Private columns that an outer join would have set to NULL beside unmatched public rows.
    # Those rows are left out, since they would show who is absent.
    padded: frozenset[Column] = frozenset()
    row_count: int | None = None  # where these are rows of one table, whose size is public

    @staticmethod
    def of(relation: Relation, table: schema.Table) -> "Rows":
        declared = dict(zip(relation.columns, table.columns.values(), strict=True))
        fields = tuple(Field(table.name.lower(), d.name, c) for c, d in declared.items())
        publics = () if relation.ownership.private else (relation,)
        return Rows(relation, fields, Facts(declared), publics=publics, row_count=table.row_count)

    @staticmethod
    def public(relation: Relation, names: Sequence[str]) -> "Rows":
        fields = tuple(Field("", n, c) for n, c in zip(names, relation.columns, strict=True))
        return Rows(relation, fields, Facts({}), publics=(relation,))

    @property
    def private(self) -> bool:
        return self.relation.ownership.private

    def where(self, conditions: Sequence[Expr]) -> "Rows":
        if not conditions:
            return self
        base, parts = self.relation, list(conditions)
        if isinstance(base, Filter):  # one spelling, so that a subquery replays its flat form
            parts = [*conjuncts(base.condition), *parts]
            base = base.input
        relation = Filter(base, all_of(parts))
        filtered = replace(self, relation=relation).knowing(conditions)
        return filtered if self.private else replace(filtered, publics=(relation,))

    def knowing(self, conditions: Sequence[Expr]) -> "Rows":
        facts = self.facts.given(all_of(conditions))
        return replace(self, facts=facts, conditions=(*self.conditions, *conditions))

    def named(self, table: str, columns: Sequence[str] = ()) -> "Rows":
        fields = [field for field in self.fields if not (field.merged or field.filters)]
        names = [*columns, *(field.name for field in fields[len(columns) :])]
        pairs = zip(names, fields, strict=False)
        return replace(self, fields=tuple(Field(table.lower(), n, f.expr) for n, f in pairs))

    def apart_from(self, taken: Sequence[Column]) -> "Rows":
        """Return the same rows with none of the columns' names in `taken`, as a self-join needs."""
        names = renaming(self.relation.columns, taken)
        if not names:
            return self
        declared = {names.get(c, c): d for c, d in self.facts.declared.items()}
        implied = {substituted(e, names): known for e, known in self.facts.implied.items()}
        relation = renamed(self.relation, names)
        return replace(
            self,
            relation=relation,
            fields=tuple(replace(f, expr=substituted(f.expr, names)) for f in self.fields),
            facts=Facts(declared, implied),
            conditions=tuple(substituted(condition, names) for condition in self.conditions),
            publics=tuple(renamed(each, names) for each in self.publics),
            listers={names.get(column, column): lister for column, lister in self.listers.items()},
            padded=frozenset(names.get(column, column) for column in self.padded),
        )


def all_of(conditions: Sequence[Expr]) -> Expr:
    return call("and", *conditions) if len(conditions) > 1 else next(iter(conditions), TRUE)
