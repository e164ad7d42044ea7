"""LIKE, SIMILAR TO and regular expressions."""

import re

from dpsql.errors import QueryRefused
from dpsql.postgres.operators import operand, test
from dpsql.postgres.values import NULL, Value, call, number, string

_ESCAPES = {r"\y": r"\b", r"\m": r"\b", r"\M": r"\b", r"\Y": r"\B", r"\Z": r"\z", r"\b": r"\x08"}
_CLASS = r"\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*+\]"


def like(word: str, value: Value, pattern: Value, escape: Value | None) -> Value:
    if escape is None and (pattern.text is None or "\\" in pattern.text) and pattern != NULL:
        escape = string("\\")
    clause = f" ESCAPE {escape.sql}" if escape and escape.text != "" else ""
    return test(f"{operand(value)} {word} {operand(pattern)}{clause}")


def similar(value: Value, pattern: Value, escape: Value | None) -> Value:
    mark = escape.constant("The escape character") if escape else "\\"
    escaped = f"{re.escape(mark)}." if mark else "(?!)"

    def rewrite(found: re.Match[str]) -> str:
        if found[1]:
            return "\\" + found[1][-1]
        return {"%": ".*", "_": "."}.get(found[0], found[0] if found[2] else "\\" + found[0])

    text = pattern.constant("The pattern of SIMILAR TO")
    text = re.sub(rf"({escaped})|({_CLASS})|[%_.^$\\]", rewrite, text)
    return call("regexp_full_match", "boolean", value, _regex(string(text)))


def _regex(pattern: Value, flags: str = "") -> Value:
    """Return a pattern for RE2, in which a dot matches a newline only when it is told to."""
    if unknown := set(flags) - set("gicns"):
        raise QueryRefused(f"The flag {min(unknown)} is not supported.", hint="Use g, i or n.")
    options = "i" * ("i" in flags) + ("m" if "n" in flags else "s")
    if pattern.text is None:
        return pattern if pattern == NULL else Value(f"('(?{options})' || {operand(pattern)})")
    text = re.sub(r"\\.", lambda found: _ESCAPES.get(found[0], found[0]), pattern.text)
    return string(text if options == "s" and "." not in text else f"(?{options}){text}")


def _flags(flags: Value | None) -> str:
    return flags.constant("The flags") if flags else ""


def matches(value: Value, pattern: Value, flags: Value | None = None) -> Value:
    return call("regexp_matches", "boolean", value, _regex(pattern, _flags(flags)))


def replaced(value: Value, pattern: Value, new: Value, flags: Value | None = None) -> Value:
    if new.text is not None:
        new = string(re.sub(r"\\.", lambda m: r"\0" if m[0] == r"\&" else m[0], new.text))
    every = [string("g")] if "g" in _flags(flags) else []
    return call("regexp_replace", "text", value, _regex(pattern, _flags(flags)), new, *every)


def extracted(value: Value, pattern: Value) -> Value:
    """Return the first group of the first match, or the whole match if there is no group."""
    plain = re.sub(rf"\\.|{_CLASS}", "", pattern.constant("The pattern"))
    group = number(int(bool(re.search(r"\((?!\?)", plain))))
    found = call("regexp_extract", "text", value, _regex(pattern), group)
    return Value(f"CASE WHEN {matches(value, pattern).sql} THEN {found.sql} END", "text")
