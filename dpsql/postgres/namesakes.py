"""Functions that DuckDB also has, but with another meaning or another type of result."""

import re
from collections.abc import Callable
from functools import partial

from dpsql.errors import QueryRefused
from dpsql.postgres import times
from dpsql.postgres.casts import alike, array, as_array, convert, implied
from dpsql.postgres.operators import add, operand
from dpsql.postgres.values import (
    INTEGERS,
    NULL,
    OTHER,
    UNTYPED,
    Value,
    call,
    common,
    number,
    string,
)

# DuckDB would answer these about itself.
SERVER_WORDS = (
    "user",
    "current_user",
    "session_user",
    "current_role",
    "current_catalog",
    "current_schema",
)
_ABOUT_THE_SERVER = re.compile(
    rf"{'|'.join(SERVER_WORDS)}|version|current_(database|schemas|setting|query)|format_type"
    r"|txid_current|pg_\w+|inet_(client|server)_\w+|has_\w+_privilege|(col|obj|shobj)_description"
)
_HINTS = {
    "regexp_matches": "Test for a match with ~, or take one with substring(text FROM pattern).",
    "regexp_split_to_array|regexp_split_to_table": "Use string_to_array or split_part.",
    "like_escape": "Use LIKE with ESCAPE.",
    "encode|decode|sha256|get_bit|set_bit": "There is no bytea or bit type. For a hash, use md5.",
    r"json(_\w+)?|(array_|row_)?to_json": "There is no JSON type. Select the values as columns.",
}


def check(name: str) -> None:
    """Refuse a function to which DuckDB would give an answer that is not PostgreSQL's."""
    if _ABOUT_THE_SERVER.fullmatch(name):
        raise QueryRefused(
            f"{name} is not supported in this query.",
            hint="The server answers it in a SELECT that reads none of the data's tables.",
        )
    for names, hint in _HINTS.items():
        if re.fullmatch(names, name):
            raise QueryRefused(f"{name} is not supported.", hint=hint)


def shown(value: Value) -> Value:
    """Return a value as it is printed, which for a boolean is not its cast to text."""
    text = value if value.type == OTHER else convert(value, "text")
    return call("left", "text", text, number(1)) if value.type == "boolean" else text


def _format(template: Value, *args: Value) -> Value:
    if template == NULL:
        return convert(NULL, "text")
    pieces, position = [string("")], 0
    for found in re.finditer(r"%(?:(\d{1,9})\$)?s|%.?|[^%]+", template.constant("The format")):
        if found[0] == "%%" or found[0][0] != "%":
            pieces.append(string(found[0].replace("%%", "%")))
            continue
        if not found[0].endswith("s"):
            raise QueryRefused(
                f"format does not support {found[0]}.",
                hint="Use %s, %1$s or %%, and lpad or rpad for a width.",
            )
        position = int(found[1]) if found[1] else position + 1
        if not 1 <= position <= len(args):
            raise QueryRefused(
                f"format has no argument {position}.", hint="Pass a value for each %s."
            )
        pieces.append(shown(args[position - 1]))
    return call("concat", "text", *pieces)


def _to_hex(value: Value) -> Value:
    value = convert(value, "integer") if value.type == UNTYPED else value
    if value.type not in (*INTEGERS, OTHER):
        raise QueryRefused("to_hex takes an integer.", hint="Cast the value to bigint.")
    digits = call("lower", "text", call("to_hex", "text", value))
    # DuckDB gives every negative number 64 bits.
    return digits if value.type in ("bigint", OTHER) else call("right", "text", digits, number(8))


def _of_divisors(name: str, left: Value, right: Value) -> Value:
    args = alike([left, right])
    if (of := common(args)) in INTEGERS:
        return convert(call(name, OTHER, *args), "bigint" if of == "bigint" else "integer")
    return call(name, of, *args, whole=True)


def _split_part(value: Value, mark: Value, position: Value) -> Value:
    position = implied(position, "integer")
    found = call("split_part", "text", value, mark, position)
    if mark.text or mark == NULL:
        return found
    # DuckDB would split into characters at an empty delimiter.
    whole = f"WHEN abs({position.sql}) = 1 THEN {value.sql}"
    whole += f" WHEN abs({position.sql}) > 1 THEN left({value.sql}, 0)"
    return Value(
        f"CASE WHEN {operand(mark)} = '' THEN CASE {whole} END ELSE {found.sql} END", "text"
    )


def _string_to_array(value: Value, mark: Value) -> Value:
    value, mark = convert(value, "text"), convert(mark, "text")
    cases = f"WHEN {operand(value)} = '' THEN []"
    cases += f" WHEN {operand(value)} <> '' AND {operand(mark)} = '' THEN [{value.sql}]"
    split = f"string_split({value.sql}, coalesce({mark.sql}, ''))"
    return Value(f"CASE {cases} ELSE {split} END", "text[]")


def _flat(name: str, members: Value) -> Value:
    if members.type.endswith("[][]"):
        raise QueryRefused(
            f"{name} is not supported on an array of arrays.", hint="Use one dimension."
        )
    return as_array(members)


def _member_type(members: Value) -> str:
    return members.type[:-2] if members.type.endswith("[]") else OTHER


def _cardinality(members: Value) -> Value:
    return convert(call("len", "bigint", _flat("cardinality", members)), "integer")


def _array_length(members: Value, dimension: Value) -> Value:
    dimension = implied(dimension, "integer")
    members = as_array(members) if dimension.integer == 1 else _flat("array_length", members)
    size = call("nullif", "integer", _cardinality(members.typed(OTHER)), number(0))
    if dimension.integer == 1:
        return size
    return Value(f"CASE WHEN {operand(dimension)} = 1 THEN {size.sql} END", "integer")


def _with_member(name: str, members: Value, member: Value) -> tuple[Value, Value]:
    members = _retyped(_flat(name, members), member.type)
    return members, implied(member, _member_type(members))


def _retyped(members: Value, of: str) -> Value:
    """Give the members of a quoted array the type of what they meet."""
    if members.type != f"{UNTYPED}[]" or members.items is None:
        return members
    return array([implied(item, of) for item in members.items], of)


def _array_position(members: Value, member: Value) -> Value:
    return call("array_position", "integer", *_with_member("array_position", members, member))


def _array_append(members: Value, member: Value) -> Value:
    members, member = _with_member("array_append", members, member)
    of = common([Value("", _member_type(members)), member])
    return call("array_append", f"{of}[]", members, member)


def _array_prepend(member: Value, members: Value) -> Value:
    members, member = _with_member("array_prepend", members, member)
    of = common([Value("", _member_type(members)), member])
    return call("array_prepend", f"{of}[]", member, members)


def _array_cat(left: Value, right: Value) -> Value:
    left, right = as_array(left), as_array(right)
    left, right = _retyped(left, _member_type(right)), _retyped(right, _member_type(left))
    of = common(Value("", _member_type(each)) for each in (left, right) if each != NULL)
    # DuckDB would make an empty array of two NULLs.
    known = f"{operand(left)} IS NOT NULL OR {operand(right)} IS NOT NULL"
    return Value(f"CASE WHEN {known} THEN array_cat({left.sql}, {right.sql}) END", f"{of}[]")


def _array_to_string(members: Value, mark: Value, null: Value = NULL) -> Value:
    members = _flat("array_to_string", members)
    each = f"coalesce(CAST({shown(Value('_m', _member_type(members))).sql} AS TEXT), {null.sql})"
    texts = f"list_transform({members.sql}, LAMBDA _m : {each})"
    # DuckDB would give NULL where every member is NULL.
    present = f"list_filter({texts}, LAMBDA _m : _m IS NOT NULL)"
    return Value(f"array_to_string({present}, {mark.sql})", "text")


def _reordered(name: str, members: Value) -> Value:
    members = as_array(members)
    return call(name, members.type, members)


def _make_timestamptz(
    year: Value, month: Value, day: Value, hour: Value, minute: Value, second: Value
) -> Value:
    return times.make_timestamp(year, month, day, hour, minute, second).typed("timestamptz")


RULES: dict[str, Callable[..., Value]] = {
    **{name: partial(_of_divisors, name) for name in ("gcd", "lcm")},
    **{name: partial(_reordered, name) for name in ("array_sort", "array_reverse")},
    "format": _format,
    "to_hex": _to_hex,
    "factorial": lambda n: call("factorial", "numeric", convert(n, "integer"), whole=True),
    "split_part": _split_part,
    "string_to_array": _string_to_array,
    "cardinality": _cardinality,
    "array_length": _array_length,
    "array_position": _array_position,
    "array_append": _array_append,
    "array_prepend": _array_prepend,
    "array_cat": _array_cat,
    "array_to_string": _array_to_string,
    "date_add": lambda time, span: add(convert(time, "timestamptz"), implied(span, "interval")),
    "make_timestamptz": _make_timestamptz,
}
