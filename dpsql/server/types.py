"""The PostgreSQL type that stands for each of DuckDB's."""

import re
from functools import lru_cache
from typing import NamedTuple


class PgType(NamedTuple):
    oid: int
    name: str  # as in pg_type.typname, where an array's is its element's after an underscore
    size: int  # -1 if it varies
    modifier: int = -1


class Column(NamedTuple):
    name: str
    kind: PgType


# Each name's OID, its array's OID and its size.
SCALARS = {
    "bool": (16, 1000, 1),
    "bytea": (17, 1001, -1),
    "char": (18, 1002, 1),
    "name": (19, 1003, 64),
    "int8": (20, 1016, 8),
    "int2": (21, 1005, 2),
    "int2vector": (22, 1006, -1),
    "int4": (23, 1007, 4),
    "text": (25, 1009, -1),
    "oid": (26, 1028, 4),
    "oidvector": (30, 1013, -1),
    "json": (114, 199, -1),
    "float4": (700, 1021, 4),
    "float8": (701, 1022, 8),
    "bpchar": (1042, 1014, -1),
    "varchar": (1043, 1015, -1),
    "date": (1082, 1182, 4),
    "time": (1083, 1183, 8),
    "timestamp": (1114, 1115, 8),
    "timestamptz": (1184, 1185, 8),
    "interval": (1186, 1187, 16),
    "numeric": (1700, 1231, -1),
    "uuid": (2950, 2951, 16),
}
BY_NAME = {
    **{name: PgType(oid, name, size) for name, (oid, _, size) in SCALARS.items()},
    **{f"_{name}": PgType(oid, f"_{name}", -1) for name, (_, oid, _) in SCALARS.items()},
}
BY_OID = {kind.oid: kind for kind in BY_NAME.values()}
TEXT = BY_NAME["text"]

_FROM_DUCKDB = {
    "BOOLEAN": "bool",
    "BLOB": "bytea",
    **dict.fromkeys(("TINYINT", "UTINYINT", "SMALLINT"), "int2"),
    **dict.fromkeys(("USMALLINT", "INTEGER"), "int4"),
    **dict.fromkeys(("UINTEGER", "BIGINT"), "int8"),
    **dict.fromkeys(("UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM", "DECIMAL"), "numeric"),
    "FLOAT": "float4",
    "DOUBLE": "float8",
    "DATE": "date",
    "TIME": "time",
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "timestamp"),
    **dict.fromkeys(("TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE"), "timestamptz"),
    "INTERVAL": "interval",
    "UUID": "uuid",
    **dict.fromkeys(("JSON", "STRUCT", "MAP"), "json"),
}


@lru_cache(maxsize=1024)
def pg_type(name: str) -> PgType:
    """Return the type for a name of DuckDB's or, in lower case, of PostgreSQL's; or else text.

    >>> pg_type("DECIMAL(9,2)")
    PgType(oid=1700, name='numeric', size=-1, modifier=589830)
    >>> pg_type("INTEGER[]").name, pg_type("oid").oid, pg_type("ENUM('a')").name
    ('_int4', 26, 'text')
    """
    if listed := re.fullmatch(r"(.*)\[\d*\]", name, re.DOTALL):
        # PostgreSQL's arrays are rectangular, and DuckDB's lists of lists need not be.
        return BY_NAME.get(f"_{pg_type(listed[1]).name}", BY_NAME["json"])
    if digits := re.fullmatch(r"DECIMAL\((\d+), ?(\d+)\)", name):
        return BY_NAME["numeric"]._replace(modifier=(int(digits[1]) << 16 | int(digits[2])) + 4)
    return BY_NAME.get(_FROM_DUCKDB.get(name.partition("(")[0], name), TEXT)
