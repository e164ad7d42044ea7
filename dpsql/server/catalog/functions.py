"""The functions that a catalog query may call."""

import re

from dpsql.server.catalog.system import REFERENCES, resource

DEFINITIONS = resource("functions.sql")
MACROS = frozenset(re.findall(r"^CREATE MACRO _(\w+)", DEFINITIONS, re.MULTILINE))

# DuckDB's own, which mean what PostgreSQL's do and read nothing but their arguments.
BUILT_IN = frozenset(
    """abs array_agg array_append array_cat array_position array_prepend ascii avg bool_and bool_or
    ceil chr coalesce concat concat_ws count count_star date_part date_trunc dense_rank first_value
    floor greatest lag last_value lead least left length char_length lower ltrim max md5 min mod
    nullif position power rank replace reverse right round row_number rtrim sign split_part
    starts_with string_agg string_to_array strpos substr substring sum translate trim trunc upper
    json_object json_group_array json_group_object json_array to_json row_to_json
    """.split()  # noqa: SIM905
)
SYNONYMS = {
    **dict.fromkeys(("user", "session_user", "current_role"), "current_user"),
    **dict.fromkeys(("current_timestamp", "localtimestamp", "clock_timestamp"), "now"),
    "current_catalog": "current_database",
    "every": "bool_and",
    **dict.fromkeys(("json_build_object", "jsonb_build_object"), "json_object"),
    **dict.fromkeys(("json_build_array", "jsonb_build_array"), "json_array"),
    **dict.fromkeys(("json_agg", "jsonb_agg"), "json_group_array"),
    **dict.fromkeys(("json_object_agg", "jsonb_object_agg"), "json_group_object"),
}
# Written without parentheses.
KEYWORDS = frozenset(
    """user current_user session_user current_role current_catalog current_schema
    current_timestamp localtimestamp""".split()  # noqa: SIM905
)

RECORD_SETS = frozenset(
    {
        "_pg_expandarray",
        "pg_get_keywords",
        "pg_options_to_table",
        "aclexplode",
        "pg_available_extensions",
    }
)
SETS = RECORD_SETS | {
    "unnest",
    "generate_series",
    "generate_subscripts",
    "regexp_split_to_table",
    "pg_partition_ancestors",
}

# What the others return whatever their arguments, since their objects or statistics do not exist.
_CONSTANTS = {
    r"pg_(?!table_)\w+_is_visible": "true",
    r"pg_(is_in_recovery|is_other_temp_schema|relation_is_publishable)": "false",
    r"pg_(index|index_column|indexam)_has_property|row_security_active": "false",
    r"pg_(relation|column)_is_updatable": "0",
    r"pg_(table|indexes|relation|total_relation|database|tablespace)_size": "NULL::BIGINT",
    r"pg_stat_get_\w+|txid_current": "NULL::BIGINT",
    r"pg_get_(expr|ruledef|triggerdef|partkeydef|partition_constraintdef)": "NULL::VARCHAR",
    r"pg_get_(serial_sequence|function\w+|statisticsobjdef\w*)": "NULL::VARCHAR",
    r"shobj_description|pg_relation_filepath|oidvectortypes": "NULL::VARCHAR",
    r"inet_(server|client)_addr": "NULL::VARCHAR",
    r"inet_(server|client)_port|_pg_char_octet_length": "NULL::INTEGER",
    r"pg_postmaster_start_time": "NULL::TIMESTAMP",
    r"acldefault": "[]::VARCHAR[]",
}


def constant(name: str) -> str | None:
    return next((sql for names, sql in _CONSTANTS.items() if re.fullmatch(names, name)), None)


def asks_privilege(name: str) -> bool:
    return bool(re.fullmatch(r"has_\w+_privilege|pg_has_role", name))


def looked_up(name: str) -> str | None:
    """Return the type that a function such as to_regclass returns."""
    return name[3:] if name.startswith("to_") and name[3:] in REFERENCES else None


def is_about_the_catalog(name: str) -> bool:
    """Return whether only the catalog can answer a call."""
    name = SYNONYMS.get(name, name)
    own = name in MACROS and re.match(r"_?pg_|current_|quote_|format_|\w+_description", name)
    known = name in ("version", "set_config", "getdatabaseencoding")
    return bool(own or known or constant(name) or asks_privilege(name) or looked_up(name))
