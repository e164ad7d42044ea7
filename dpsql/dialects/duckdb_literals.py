"""Names and constants as DuckDB SQL."""

import math
import re
from decimal import Decimal

from dpsql.plan.expr import Constant
from dpsql.plan.types import INTEGERS, collate

_DIGITS = re.compile(r"-?[0-9]{1,38}(\.[0-9]{1,38})?")
_FLOAT = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def literal(constant: Constant) -> str:
    """Return a constant in exactly its type, or NULL if it is no value of that type."""
    text, to = constant.text, constant.type
    if text is None:
        return f"NULL::{to.name}"
    if to.kind == "text":
        return f"({quote(text)}{collate(to.collation)})" if to.collation else quote(text)
    if to.kind == "boolean" and text in ("true", "false"):
        return text
    if to.name == "DOUBLE" and _FLOAT.fullmatch(text):
        value = float(text)
        if math.isfinite(value) and (value or text[0] != "-"):  # -0.0 needs the cast
            return _signed(repr(value) if "e" in repr(value) else f"{value!r}e0")
    if digits := bare(constant):
        return digits if to.name == "INTEGER" else f"{digits}::{to.name}"
    return f"TRY_CAST({quote(text)} AS {to.name})"


def bare(constant: Constant) -> str | None:
    """Return a small exact number with no cast. Beside a value of its type, it takes that type."""
    text, to = constant.text or "", constant.type
    if not to.is_exact or (to.is_wide and to.kind == "decimal") or not _DIGITS.fullmatch(text):
        return None
    size = abs(Decimal(f"{text}e{to.scale}"))
    most = INTEGERS[to.name].limit - 1 if to.kind == "integer" else to.limit
    if size > min(most, 2**31 - 1) or size % 1 or to.scale > 16:
        return None
    return _signed(f"{Decimal(text):.{to.scale}f}")


def _signed(digits: str) -> str:
    return f"({digits})" if digits[0] == "-" else digits
