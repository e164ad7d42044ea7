"""strftime and strptime as Spark SQL, field by field. Spark's own patterns raise on some rows."""

import re

from dpsql.dialects.spark_dates import PARTS, bounded, stamp
from dpsql.dialects.spark_literals import Spelling, quote, unsupported
from dpsql.dialects.spark_patterns import escaped
from dpsql.plan.expr import Call
from dpsql.plan.functions.signature import text_of

_CODE = re.compile(r"%(-?)(.)|(.)", re.DOTALL)
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
_NAMES = {
    code: f"elt({place}, {', '.join(quote(name[:length]) for name in names.split())})"
    for codes, place, names in (("aA", PARTS["isodow"], _DAYS), ("bB", PARTS["month"], _MONTHS))
    for code, length in zip(codes, (3, None), strict=True)
} | {"p": "if(hour({0}) < 12, 'AM', 'PM')", "%": "'%'"}
# Each number, and the digits that it is padded to.
_NUMBERS = {
    "Y": (PARTS["year"], 4),
    "y": ("abs(year({0})) % 100", 2),
    "G": (PARTS["isoyear"], 4),
    "g": (f"abs({PARTS['isoyear']}) % 100", 2),
    "m": (PARTS["month"], 2),
    "d": (PARTS["day"], 2),
    "j": (PARTS["doy"], 3),
    "H": (PARTS["hour"], 2),
    "I": ("(hour({0}) + 11) % 12 + 1", 2),
    "M": (PARTS["minute"], 2),
    "S": (PARTS["second"], 2),
    "f": ("pmod(unix_micros({0}), 1000000)", 6),
    "u": (PARTS["isodow"], 1),
    "w": (PARTS["dow"], 1),
    "V": (PARTS["week"], 2),
    "U": ("(dayofyear({0}) + 7 - dayofweek({0})) div 7", 2),
    "W": ("(dayofyear({0}) + 6 - weekday({0})) div 7", 2),
}
# What strptime reads, in the order of make_timestamp, with the value of a field that is absent.
_FIELDS = {"Y": "1900", "m": "1", "d": "1", "H": "0", "M": "0", "S": "0"}


def _written(expr: Call, x: str, _: str) -> str:
    time, pieces = stamp(x, expr.args[0].type), []
    for bare, code, plain in _CODE.findall(text_of(expr.args[1])):
        if code in _NUMBERS:
            value, width = _NUMBERS[code]
            piece = f"CAST({value.format(time)} AS STRING)"
            padded = f"lpad({piece}, {width}, '0')"
            if code == "Y":  # which is as long as it is outside the years 0 to 9999
                padded = f"if(year({time}) >= 0 AND year({time}) < 1000, {padded}, {piece})"
            pieces.append(piece if bare else padded)
        else:
            pieces.append(_NAMES[code].format(time) if code else quote(plain))
    return f"CASE WHEN {time} IS NOT NULL THEN concat({', '.join(pieces)}) END"


def _read(expr: Call, x: str, _: str) -> str:
    pattern, codes = r"\A\s*+", []
    for _, code, plain in _CODE.findall(text_of(expr.args[1]).strip()):
        if code and (code not in "YymdHMS" or code in codes):
            raise unsupported(
                f"strptime with %{code} there", "Use each of %Y, %y, %m, %d, %H, %M and %S once."
            )
        codes += [code] * bool(code)
        digits = rf"(\d{{1,{_NUMBERS[code][1]}}}+)" if code else ""
        pattern += digits or (r"\s*+" if plain.isspace() else escaped(plain))
    whole = quote(pattern + r"\s*+\z")
    found = {
        code: f"TRY_CAST(regexp_extract({x}, {whole}, {group}) AS INTEGER)"
        for group, code in enumerate(codes, start=1)
    }
    if "y" in found:
        found["Y"] = f"({found['y']} + 31) % 100 + 1969"
    *day, second = [found.get(c, v) for c, v in _FIELDS.items()]
    made = f"try_make_timestamp({', '.join(day)}, {second})"
    return f"CASE WHEN {x} RLIKE {whole} AND {second} < 60 THEN {made} END"


SPELLINGS: dict[str, Spelling] = {
    "strftime": _written,
    "strptime": _read,
    "dayname": lambda expr, x: _NAMES["A"].format(bounded(x, expr.args[0].type)),
    "monthname": lambda expr, x: _NAMES["B"].format(bounded(x, expr.args[0].type)),
}
