"""What names suggest: which columns are ids, what they refer to, and which tables are people."""

import re
from functools import cache

from dpsql.owner.drafting.draft import Column, Draft, Key, Table

_PEOPLE = frozenset(
    """account applicant borrower buyer citizen client cust customer donor employee guest
    individual member participant passenger patient people person player resident respondent
    student subject subscriber user visitor voter""".split()  # noqa: SIM905
)
_PERSONAL = frozenset(("pid", "uid", "ssn", "mrn", "email", "username"))
_ENDINGS = ("id", "uuid", "guid", "key", "sk", "no", "nr", "num", "number", "code")


@cache
def _words(name: str) -> list[str]:
    """
    >>> _words("CustomerID"), _words("o_custkey"), _words("Order No.")
    (['customer', 'id'], ['o', 'custkey'], ['order', 'no'])
    """
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _nouns(table: Table) -> set[str]:
    """Return what one row may be called: dim_categories holds a category."""
    words = _words(table.name)
    plurals = {"".join(words), "".join(words[1:] if words[:1] in (["dim"], ["tbl"]) else words)}
    endings = ("$", ""), ("s$", ""), ("es$", ""), ("ies$", "y"), ("people$", "person")
    return {re.sub(old, new, plural) for plural in plurals for old, new in endings} - {""}


def _identified(column: Column) -> str | None:
    """Return the thing that a column's name says it is an id of, which is "" for a bare id.

    >>> [_identified(Column(n, "text")) for n in ("user_id", "ps_partkey", "id", "paid", "age")]
    ['user', 'part', '', None, None]
    """
    words = _words(column.name)
    if len(words) > 1 and len(words[0]) <= 2 and words[1] not in _ENDINGS:
        words = words[1:]  # the table's initials
    if words and words[-1] in _ENDINGS:
        return "".join(words[:-1])
    joined = re.fullmatch(r"(.{4,})(?:id|key)", "".join(words))
    return joined[1] if joined else None


def is_id(column: Column) -> bool:
    """Return whether a column surely identifies something, as a zip_code need not."""
    last = "".join(_words(column.name)[-1:])
    return last in ("id", "uuid", "guid", "key") or (last.endswith("key") and "_" in column.name)


def _own_key(table: Table) -> Column | None:
    things = {c: _identified(c) for c in table.columns if c.can_identify}
    nouns = _nouns(table)
    named = [column for column, thing in things.items() if thing in ("", *nouns)]
    if not named and len(_words(table.name)) == 1:
        # suppkey is supplier's key. partsupp has two such columns, and neither is its key.
        short = [c for c, thing in things.items() if thing and thing in table.name.lower()]
        named = [] if short[1:] else short
    found = [column for column in things if column.unique or column in named]
    return min(found, key=lambda c: (not c.unique, c not in named, not is_id(c)), default=None)


def names_a_person(key: Key) -> bool:
    if _identified(key.column) in _PEOPLE or "".join(_words(key.column.name)) in _PERSONAL:
        return True
    return key.column is key.table.key and bool(_nouns(key.table) & _PEOPLE)


def same_name(a: Column, b: Column) -> bool:
    """Return whether two columns are called ids of the same thing."""
    if _identified(a) == "" or a.type != b.type:
        return False
    return _words(a.name) == _words(b.name) or (
        is_id(a) and is_id(b) and _identified(a) == _identified(b)
    )


def link_by_name(draft: Draft) -> None:
    """Point customer_id at customers.id, and o_custkey at c_custkey, where no foreign key does."""
    owners: dict[str, list[Key]] = {}
    for table in draft.tables:
        table.key = column = _own_key(table)
        if column and not table.view:
            for thing in (_nouns(table) | {_identified(column) or ""}) - {""}:
                owners.setdefault(thing, []).append(Key(table, column))
    for key in draft.keys:
        column = key.column
        thing = _identified(column) or ""
        found = [
            to
            for to in owners.get(thing, [])
            if to.table is not key.table
            and to.column.type == column.type
            and ((is_id(column) and is_id(to.column)) or _ending(column) == _ending(to.column))
        ]
        # Where two tables share a key, it belongs to the one that it is named after.
        found = [to for to in found if thing in _nouns(to.table)] or found
        if len(found) == 1 and not column.target and thing not in _nouns(key.table):
            column.target, column.by_name = found[0], True


def _ending(column: Column) -> str:
    name = "".join(_words(column.name))
    return next((ending for ending in _ENDINGS if name.endswith(ending)), "")
