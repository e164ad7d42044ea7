"""What is the same in every catalog: PostgreSQL's own relations, types and well-known OIDs."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files

NAMESPACES = {"pg_catalog": 11, "public": 2200, "information_schema": 13000, "dpsql": 16384}
OWNER, ANALYST, DATABASE = 10, 16385, 16386
FIRST_FREE_OID = 16400

# These hold an OID, and are shown as the name of what it stands for.
REFERENCES = frozenset({"regclass", "regtype", "regproc", "regnamespace", "regrole"})
VECTORS = frozenset({"int2vector", "oidvector"})

RESERVED = frozenset(
    """all analyse analyze and any array as asc asymmetric authorization binary both case cast
    check collate collation column concurrently constraint create cross current_catalog
    current_date current_role current_schema current_time current_timestamp current_user default
    deferrable desc distinct do else end except false fetch for foreign freeze from full grant
    group having ilike in initially inner intersect into is isnull join lateral leading left like
    limit localtime localtimestamp natural not notnull null offset on only or order outer overlaps
    placing primary references returning right select session_user similar some symmetric
    system_user table tablesample then to trailing true union unique user using variadic verbose
    when where window with""".split()  # noqa: SIM905
)

_STORED = {
    **dict.fromkeys(("text", "name", "char", "varchar", "bpchar"), "VARCHAR"),
    **dict.fromkeys(("oid", *REFERENCES), "UINTEGER"),
    "bool": "BOOLEAN",
    "bytea": "BLOB",
    "int2": "SMALLINT",
    "int4": "INTEGER",
    "int8": "BIGINT",
    "float4": "FLOAT",
    "float8": "DOUBLE",
    "numeric": "DECIMAL(18,3)",
    "interval": "INTERVAL",
    "timestamptz": "TIMESTAMP",  # in UTC; DuckDB needs pytz to return the other kind
    "int2vector": "SMALLINT[]",
    "oidvector": "UINTEGER[]",
}


@dataclass(frozen=True)
class SystemRelation:
    schema: str
    name: str
    oid: int
    kind: str
    columns: Mapping[str, str]  # each one's pg_type.typname

    @property
    def stored_as(self) -> str:
        """Return its name in DuckDB, whose own catalog views never start with an underscore."""
        return f"_{self.name}"


@dataclass(frozen=True)
class SystemType:
    name: str
    oid: int
    array_oid: int
    size: int
    category: str
    receive: str
    sql_name: str


def stored_type(name: str) -> str | None:
    """Return the DuckDB type that holds one of PostgreSQL's.

    >>> stored_type("_oid")
    'UINTEGER[]'
    """
    element = _STORED.get(name.removeprefix("_"))
    return element and element + "[]" * name.startswith("_")


def resource(name: str) -> str:
    return files("dpsql.server.catalog").joinpath(name).read_text("utf-8")


def _records(name: str) -> list[list[str]]:
    lines = resource(name).replace("\n  ", " ").splitlines()
    return [line.split() for line in lines if not line.startswith("#")]


def _relation(path: str, oid: str, kind: str, *columns: str) -> SystemRelation:
    schema, name = path.split(".")
    typed = {name: of or "text" for name, _, of in (c.partition(":") for c in columns)}
    return SystemRelation(schema, name, int(oid), kind, typed)


RELATIONS = {r.name: r for r in (_relation(*record) for record in _records("relations.txt"))}
TYPES = {
    name: SystemType(name, int(oid), int(array), int(size), category, receive, " ".join(words))
    for name, oid, array, size, category, receive, *words in _records("types.txt")
}
