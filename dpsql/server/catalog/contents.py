"""The rows of pg_catalog's base tables. A column that a row leaves out is 0, false or NULL."""

from collections.abc import Iterator, Sequence
from typing import Any

from dpsql.server.catalog.names import quoted, shown
from dpsql.server.catalog.objects import Key, Relation
from dpsql.server.catalog.system import ANALYST, DATABASE, NAMESPACES, OWNER, TYPES, SystemType

Rows = Iterator[tuple[str, dict[str, Any]]]

_SYSTEM = NAMESPACES["pg_catalog"]
_HEAP, _BTREE, _COLLATION, _TABLESPACE, _OPCLASS, _LANGUAGE = 2, 403, 100, 1663, 10000, 12
_PG_CLASS, _UTF8 = 1259, 6
_IO = {"typinput": "in", "typoutput": "out", "typreceive": "recv", "typsend": "send"}
# Drivers tell arrays from other types by the names of these functions.
_FUNCTIONS = {
    prefix + suffix: 8000 + 4 * i + j
    for i, prefix in enumerate(["array_", *(t.receive[:-4] for t in TYPES.values())])
    for j, suffix in enumerate(_IO.values())
}


def contents(relations: Sequence[Relation], keys: Sequence[Key]) -> Rows:
    """Yield each row with its table's name."""
    yield from _fixtures()
    for of in TYPES.values():
        yield from _type(of)
    for relation in [*relations, *(key.index for key in keys if not key.target)]:
        yield from _relation(relation, [key for key in keys if key.relation is relation])
    for key in keys:
        yield from _key(key)


def _row(table: str, **values: Any) -> tuple[str, dict[str, Any]]:
    return table, values


def _fixtures() -> Rows:
    for name, oid in NAMESPACES.items():
        yield _row("pg_namespace", oid=oid, nspname=name, nspowner=OWNER)
    for name, oid in _FUNCTIONS.items():
        yield _row(
            "pg_proc",
            oid=oid,
            proname=name,
            pronamespace=_SYSTEM,
            proowner=OWNER,
            prolang=_LANGUAGE,
            prokind="f",
        )
    yield _row("pg_language", oid=_LANGUAGE, lanname="internal", lanowner=OWNER)
    yield _row("pg_roles", oid=OWNER, rolname="dpsql", rolinherit=True, rolconnlimit=-1)
    yield _row("pg_roles", oid=ANALYST, rolinherit=True, rolcanlogin=True, rolconnlimit=-1)
    yield _row("pg_am", oid=_HEAP, amname="heap", amtype="t")
    yield _row("pg_am", oid=_BTREE, amname="btree", amtype="i")
    yield _row("pg_opclass", oid=_OPCLASS, opcmethod=_BTREE, opcname="default", opcdefault=True)
    yield _row("pg_tablespace", oid=_TABLESPACE, spcname="pg_default", spcowner=OWNER)
    yield _row("pg_timezone_names", name="UTC", abbrev="UTC", utc_offset="0 seconds")
    yield _row(
        "pg_collation", oid=_COLLATION, collname="default", collnamespace=_SYSTEM, collencoding=-1
    )
    yield _row(
        "pg_database",
        oid=DATABASE,
        datdba=OWNER,
        encoding=_UTF8,
        datlocprovider="c",
        datallowconn=True,
        datconnlimit=-1,
        dattablespace=_TABLESPACE,
        datcollate="C",
        datctype="C",
    )


def _type(of: SystemType) -> Rows:
    shared = {
        "typnamespace": _SYSTEM,
        "typowner": OWNER,
        "typtype": "b",
        "typisdefined": True,
        "typdelim": ",",
        "typalign": "i",
        "typtypmod": -1,
        "typcollation": _COLLATION * (of.category == "S"),
    }
    yield _row(
        "pg_type",
        oid=of.oid,
        typname=of.name,
        typlen=of.size,
        typbyval=0 < of.size <= 8,
        typcategory=of.category,
        typstorage="x" if of.size < 0 else "p",
        typelem=TYPES[of.name.removesuffix("vector")].oid * (of.category == "A"),
        typarray=of.array_oid,
        **{column: _FUNCTIONS[of.receive[:-4] + suffix] for column, suffix in _IO.items()},
        **shared,
    )
    yield _row(
        "pg_type",
        oid=of.array_oid,
        typname=f"_{of.name}",
        typlen=-1,
        typcategory="A",
        typstorage="x",
        typelem=of.oid,
        **{column: _FUNCTIONS[f"array_{suffix}"] for column, suffix in _IO.items()},
        **shared,
    )


def _relation(relation: Relation, keys: Sequence[Key]) -> Rows:
    yield _row(
        "pg_class",
        oid=relation.oid,
        relname=relation.name,
        relnamespace=NAMESPACES[relation.schema],
        relowner=OWNER,
        relam={"r": _HEAP, "i": _BTREE}.get(relation.kind, 0),
        reltuples=-1 if relation.row_count is None else relation.row_count,  # -1 is "unknown"
        relhasindex=any(not key.target for key in keys),
        relhastriggers=bool(keys),  # psql looks for foreign keys only where this is set
        relpersistence="p",
        relkind=relation.kind,
        relnatts=len(relation.attributes),
        relispopulated=True,
        relreplident="d" if relation.kind == "r" else "n",
        relacl=None if relation.kind == "i" else ["=r/dpsql"],
    )
    for position, attribute in enumerate(relation.attributes, 1):
        of = TYPES[attribute.type.removeprefix("_")]
        is_array = attribute.type != of.name
        size = -1 if is_array else of.size
        yield _row(
            "pg_attribute",
            attrelid=relation.oid,
            attname=attribute.name,
            atttypid=of.array_oid if is_array else of.oid,
            attlen=size,
            attnum=position,
            atttypmod=attribute.modifier,
            attndims=int(is_array),
            attbyval=0 < size <= 8,
            attalign="i",
            attstorage="x" if size < 0 else "p",
            attnotnull=not attribute.nullable,
            attislocal=True,
            attcollation=_COLLATION * (of.category == "S"),
            attstattarget=-1,
        )
    descriptions = [relation.description, *(each.description for each in relation.attributes)]
    for position, text in enumerate(descriptions):
        if text and relation.kind != "i":
            yield _row(
                "pg_description",
                objoid=relation.oid,
                classoid=_PG_CLASS,
                objsubid=position,
                description=text,
            )


def _key(key: Key) -> Rows:
    target, column = key.target, quoted(key.attribute.name)
    yield _row(
        "pg_constraint",
        oid=key.oid,
        conname=key.name,
        connamespace=NAMESPACES["public"],
        contype=key.kind,
        conenforced=True,
        convalidated=True,
        conrelid=key.relation.oid,
        conindid=(target or key).index.oid,
        conislocal=True,
        conkey=[key.position],
        confrelid=target and target.relation.oid,
        confkey=target and [target.position],
        confupdtype="a" if target else " ",
        confdeltype="a" if target else " ",
        confmatchtype="s" if target else " ",
    )
    if target:
        parent = f"{shown(target.relation)}({quoted(target.attribute.name)})"
        yield _fact("constraint", key.oid, f"FOREIGN KEY ({column}) REFERENCES {parent}")
        return
    yield _row(
        "pg_index",
        indexrelid=key.index.oid,
        indrelid=key.relation.oid,
        indnatts=1,
        indnkeyatts=1,
        indisunique=True,
        indisprimary=key.kind == "p",
        indimmediate=True,
        indisvalid=True,
        indisready=True,
        indislive=True,
        indkey=[key.position],
        indcollation=[0],
        indclass=[_OPCLASS],
        indoption=[0],
    )
    on = f"public.{quoted(key.relation.name)} USING btree ({column})"
    kind = "PRIMARY KEY" if key.kind == "p" else "UNIQUE"
    yield _fact("constraint", key.oid, f"{kind} ({column})")
    yield _fact("index", key.index.oid, f"CREATE UNIQUE INDEX {quoted(key.name)} ON {on}")
    yield _fact("index column", key.index.oid, column)


def _fact(kind: str, key: int, value: str) -> tuple[str, dict[str, Any]]:
    return _row("facts", _kind=kind, _key=str(key), _value=value)
