"""Decide whom each table's rows belong to. What cannot be decided is left out, never public."""

from collections.abc import Sequence
from typing import Literal

from dpsql.display.messages import UsageError
from dpsql.errors import suggest
from dpsql.owner.drafting.draft import Column, Draft, Key, Table, find
from dpsql.owner.drafting.names import is_id, names_a_person, same_name
from dpsql.schema import Link

Person = Key | Literal["row"]


def candidates(draft: Draft) -> list[Key]:
    """Return the columns that could name the person, the likeliest first."""
    tables, targets = _tables(draft), {key.column.target for key in draft.keys}
    found: list[Key] = []
    for key in draft.keys:
        likely = key in targets or is_id(key.column) or names_a_person(key)
        if likely and key.table in tables and _root(key) == key:
            found += [] if any(_alike(key, other) for other in found) else [key]
    return sorted(found, key=lambda key: (not names_a_person(key), key not in targets))


def assumed(draft: Draft) -> Person | None:
    """Return the person, if the names leave one reading."""
    found = candidates(draft)
    people = [key for key in found if names_a_person(key)]
    if len({key.table for key in people}) == 1 and people[1:]:
        # An id and an email in a table of people are one person. A buyer and a client are two.
        own = [key for key in people if key.column is key.table.key]
        people = own or [key for key in people if is_id(key.column)] or people
    if people:
        return None if people[1:] else people[0]
    if len(tables := _tables(draft)) != 1:
        return None
    if not found:
        return "row"
    return found[0] if not found[1:] and found[0].column is tables[0].key else None


def person_named(draft: Draft, text: str) -> Person:
    if text.lower() == "row":
        return "row"
    keys = [Key(table, column) for table in draft.tables for column in table.columns]
    found = [key for key in keys if str(key).lower() == text.lower()] or [
        key for key in keys if key.column.name.lower() == text.lower()
    ]
    if not found or not all(_alike(_root(key), _root(found[0])) for key in found):
        raise UsageError(
            f"{text} is a column of several tables." if found else f"There is no column {text}.",
            hint=suggest(text, map(str, found or keys)) or "Write table.column, or row.",
        )
    if not found[0].column.can_identify or found[0].column.name == "row":
        raise UsageError(
            f"{found[0]} cannot name the person.",
            hint="Choose an integer or text column that is not called row.",
        )
    return found[0]


def make_public(draft: Draft, names: str) -> None:
    """Declare the tables public that a comma-separated list names."""
    listed = [names] if find(names, draft.tables) else [name.strip() for name in names.split(",")]
    tables = []
    for name in filter(None, listed):
        if not (table := find(name, draft.tables)) or table.unit:
            raise UsageError(
                f"{name} holds people's rows." if table else f"There is no table {name}.",
                hint=(not table and suggest(name, (t.name for t in draft.tables)))
                or "List the tables that hold nothing private, with commas between.",
            )
        tables.append(table)
    for table in tables:
        table.public = True


def protect(draft: Draft, people: Sequence[Person]) -> None:
    """Give a privacy unit to every table from which links lead to the person."""
    keys = [person for person in people if isinstance(person, Key)]
    if "row" in people:
        if keys:
            raise UsageError("The person is either a row or a column.", hint="Give one kind.")
        for table in (tables := _tables(draft)):
            table.unit = "row"
        if tables[1:]:
            draft.notes.append("Someone with rows in several tables counts as several people.")
        return
    for key in keys:
        if key.table.public or key.column.type != keys[0].column.type:
            raise UsageError(
                f"{key} cannot name the person.",
                hint="The person's columns are in private tables, and have one type.",
            )
    roots = [_root(key) for key in keys]
    named = [*keys, *(root for root in roots if not root.table.public)]
    tables = _tables(draft)
    # Stored foreign keys come first, so that a name never overrules one.
    for key in sorted(draft.keys, key=lambda key: key.column.by_name or not key.column.target):
        if key.table in tables and any(_alike(_root(key), root) for root in roots):
            named.append(key)
    targets = {key.column.target for key in draft.keys}
    for key in named:
        _name_person(key, key.column.unique or key in targets)
    while linked := [(t, c) for t in tables if not t.unit and (c := _link(t))]:
        for table, column in linked:
            assert column.target is not None
            table.unit = Link(column.name, column.target.table.name, column.target.column.name)


def _name_person(key: Key, unique: bool) -> None:
    table, column = key.table, key.column
    if table.unit and table.unit != column.name:
        note = f"{column.name} names someone too, but a row protects only its {table.unit}."
        table.notes += [] if note in table.notes else [note]
    elif column.name != "row":
        set_person(table, column)
        if unique:
            table.max_rows = 1


def set_person(table: Table, column: Column) -> None:
    # An enum of people must not be listed.
    table.unit, column.values, column.note = column.name, (), ""


def _link(table: Table) -> Column | None:
    """Return the surest of a table's links to a table whose rows have an owner."""
    found = [c for c in table.columns if c.target and c.target.table.unit not in (None, "row")]
    return min(found, key=lambda column: (column.by_name, column.nullable), default=None)


def _tables(draft: Draft) -> list[Table]:
    """Return the private tables. A view may mix people's rows, so it counts only if alone."""
    stored = [table for table in draft.tables if not table.view] or draft.tables
    return [table for table in stored if not table.public]


def _root(key: Key) -> Key:
    seen = {key}
    while (to := key.column.target) and to not in seen:
        seen.add(key := to)
    return key


def _alike(a: Key, b: Key) -> bool:
    return a == b or (a.table is not b.table and same_name(a.column, b.column))
