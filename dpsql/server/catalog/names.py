"""Between OIDs and the names that regclass and its kin are written with."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from dpsql.dialects.duckdb_literals import identifier
from dpsql.errors import QueryRefused
from dpsql.server.catalog.objects import Relation
from dpsql.server.catalog.system import NAMESPACES, RESERVED, TYPES

_ON_THE_PATH = ("pg_catalog", "public")
_NOUNS = {"regclass": "relation", "regproc": "function", "regnamespace": "schema"}
_TYPE_ALIASES = {"int": "int4", "decimal": "numeric", "float": "float8"}


def quoted(name: str) -> str:
    """Return a name as quote_ident does.

    >>> print(quoted("age"), quoted("order"), quoted("Age"))
    age "order" "Age"
    """
    plain = re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in RESERVED
    return name if plain else identifier(name)


def shown(relation: Relation) -> str:
    return f"{relation.schema}." * (relation.schema not in _ON_THE_PATH) + quoted(relation.name)


class Names:
    def __init__(self, rows: Mapping[str, Iterable[Mapping[str, Any]]]) -> None:
        self._names: dict[str, dict[int, str]] = defaultdict(dict)
        self._oids: dict[str, dict[str, int]] = defaultdict(dict)
        schemas = {oid: name for name, oid in NAMESPACES.items()}
        for row in rows["pg_class"]:
            self._add("regclass", row["oid"], schemas[row["relnamespace"]], quoted(row["relname"]))
        for row in rows["pg_proc"]:
            self._add("regproc", row["oid"], "pg_catalog", row["proname"])
        for oid, name in schemas.items():
            self._add("regnamespace", oid, "pg_catalog", name)
        for row in rows["pg_roles"]:
            if "rolname" in row:
                self._add("regrole", row["oid"], "pg_catalog", row["rolname"])
        spellings = [(t.sql_name, t.name) for t in TYPES.values()]
        for spelling, name in [*spellings, *zip(TYPES, TYPES, strict=True), *_TYPE_ALIASES.items()]:
            self._add("regtype", TYPES[name].oid, "pg_catalog", spelling)
            self._add("regtype", TYPES[name].array_oid, "pg_catalog", f"{spelling}[]")

    def _add(self, kind: str, oid: int, schema: str, name: str) -> None:
        """Add a way to write an object. The first to be added is the one that is shown."""
        spellings = [name] * (schema in _ON_THE_PATH) + [f"{schema}.{name}"]
        self._names[kind].setdefault(oid, spellings[0])
        for spelling in spellings:
            self._oids[kind].setdefault(_folded(spelling), oid)

    def oid(self, kind: str, text: str) -> int:
        if re.fullmatch(r"[0-9]{1,10}", text):
            return int(text)
        if (found := self._oids[kind].get(_folded(text))) is None:
            noun = _NOUNS.get(kind, kind.removeprefix("reg"))
            raise QueryRefused(f"The {noun} {text} does not exist.")
        return found

    def name(self, kind: str, oid: int) -> str:
        return self._names[kind].get(oid, str(oid) if oid else "-")

    def facts(self) -> Iterator[dict[str, str]]:
        """Yield the same for SQL to look up."""
        for kind, names in self._names.items():
            for oid, name in names.items():
                yield {"_kind": kind, "_key": str(oid), "_value": name}
            for name, oid in self._oids[kind].items():
                yield {"_kind": f"to {kind}", "_key": name, "_value": str(oid)}


def _folded(name: str) -> str:
    return name.replace('"', "").strip().lower()
