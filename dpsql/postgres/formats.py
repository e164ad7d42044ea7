"""The templates of to_char, to_date and to_timestamp."""

import re
from collections.abc import Callable, Iterator
from functools import reduce

from dpsql.errors import QueryRefused
from dpsql.postgres.casts import convert, implied
from dpsql.postgres.operators import add, concatenate, divide, modulo, subtract
from dpsql.postgres.times import part
from dpsql.postgres.values import NUMBERS, Level, Value, call, number, string

_CODES = {
    **{"YYYY": "%Y", "YY": "%y", "IYYY": "%G", "MM": "%m", "DDD": "%j", "DD": "%d", "ID": "%u"},
    **{"IW": "%V", "HH24": "%H", "HH12": "%I", "HH": "%I", "MI": "%M", "SS": "%S", "MS": "%g"},
    **{"US": "%f", "FF3": "%g", "FF6": "%f", "AM": "%p", "PM": "%p"},
}
_WORDS = {"MONTH": "%B", "MON": "%b", "DAY": "%A", "DY": "%a"}
_EPOCH = Value("DATE '1970-01-01'", "date")
_ZONES = {"TZH": "+00", "TZM": "00", "TZ": "UTC", "OF": "+00"}


def _ordinal(name: str, size: int) -> Callable[[Value], Value]:
    return lambda t: add(divide(subtract(part(name, t), number(1)), number(size)), number(1))


# What strftime has no code for, and its width.
_COUNTS: dict[str, tuple[Callable[[Value], Value], int]] = {
    "Q": (lambda t: part("quarter", t), 1),
    "D": (lambda t: add(part("dow", t), number(1)), 1),
    "WW": (_ordinal("doy", 7), 2),
    "W": (_ordinal("day", 7), 1),
    "CC": (lambda t: part("century", t), 2),
    "YYY": (lambda t: modulo(part("year", t), number(1000)), 3),
    "Y": (lambda t: modulo(part("year", t), number(10)), 1),
    "IY": (lambda t: modulo(part("isoyear", t), number(100)), 2),
    "J": (lambda t: add(subtract(convert(t, "date"), _EPOCH), number(2440588)), 1),
}
_UNSUPPORTED = ("SSSS", "IDDD", "IYY", "I", "RM", "Y,YYY", "BC", "AD", "A.M.", "P.M.", "FF")
_KEYS = sorted([*_CODES, *_WORDS, *_ZONES, *_COUNTS, *_UNSUPPORTED], key=len, reverse=True)
_SPELLINGS = (s for k in _KEYS for s in (k, k.lower(), *([k.title()] if k in _WORDS else ())))
_FIELD = re.compile(
    rf"((?i:FM|TM|FX)*)({'|'.join(map(re.escape, _SPELLINGS))})(TH|th)?"
    r'|"((?:\\.|[^"])*)"?|\\?(")|(.)',
    re.DOTALL,
)


def _fields(template: Value) -> Iterator[tuple[str, str, bool, str]]:
    """Yield each field as its key, its spelling, whether it is padded, and its suffix.

    Plain text has no key.
    """
    text = template.constant("The format")
    if len(text) > 200:
        raise _unsupported(text)
    for prefix, key, suffix, quoted, quote, plain in _FIELD.findall(text):
        if key.upper() in _UNSUPPORTED:
            raise _unsupported(key)
        spelled = key or re.sub(r"\\(.)", r"\1", quoted) or quote or plain
        yield key.upper(), spelled, "M" not in prefix.upper(), suffix


def _unsupported(written: str) -> QueryRefused:
    return QueryRefused(
        f"The format {written[:60]} is not supported.",
        hint="Use fields such as YYYY, MM, DD, HH24, MI, SS, Mon and Q, or digits as in FM990.00.",
    )


def to_char(value: Value, template: Value) -> Value:
    if value.type in NUMBERS:
        return _digits(value, template.constant("The format"))
    if value.type in ("interval", "time"):
        value = add(convert(_EPOCH, "timestamp"), value)
    time = implied(value, "timestamptz")
    pieces: list[str | Value] = [""]
    for field in _fields(template):
        piece = _piece(time, *field)
        if isinstance(piece, str) and isinstance(pieces[-1], str):
            pieces[-1] += piece
        else:
            pieces.append(piece)
    values = [_formatted(time, p) if isinstance(p, str) else p for p in pieces if p]
    return reduce(concatenate, values) if values else string("")


def _formatted(time: Value, codes: str) -> Value:
    return call("strftime", "text", time, string(codes))


def _piece(time: Value, key: str, spelled: str, padded: bool, suffix: str) -> str | Value:
    """Return strftime's codes for a field, or else its value."""
    if not key:
        return spelled.replace("%", "%%")
    if key in _ZONES:
        zone = _ZONES[key] if key != "TZ" or time.type != "timestamp" else ""
        return zone.lower() if spelled.islower() else zone
    if key in _WORDS or key in ("AM", "PM"):
        code = _WORDS.get(key, "%p")
        wide = padded and key in ("MONTH", "DAY")
        if (spelled.istitle() or spelled in ("AM", "PM")) and not wide:
            return code
        word = _formatted(time, code)
        if not spelled.istitle():
            word = call("upper" if spelled.isupper() else "lower", "text", word)
        return call("rpad", "text", word, number(9), string(" ")) if wide else word
    if key in _COUNTS:
        count, width = _COUNTS[key]
        text = convert(count(time), "text")
        if padded and width > 1:
            text = call("lpad", "text", text, number(width), string("0"))
    else:
        code = _CODES[key]
        code = f"%-{code[1]}" if not padded and code[1] in "dHmMSy" else code
        text = _formatted(time, code)
        if not padded and code[1] in "jVI":
            text = call("ltrim", "text", text, string("0"))
        elif not suffix:
            return code
    return _with_suffix(text, suffix.isupper()) if suffix else text


def _with_suffix(digits: Value, upper: bool) -> Value:
    case = str.upper if upper else str.lower
    whens = (
        f"WHEN regexp_matches({digits.sql}, '(^|[^1]){last}$') THEN '{case(ending)}'"
        for last, ending in enumerate(("st", "nd", "rd"), start=1)
    )
    return concatenate(digits, Value(f"CASE {' '.join(whens)} ELSE '{case('th')}' END", "text"))


def _digits(value: Value, template: str) -> Value:
    found = re.fullmatch(
        r"(?i)(FM)?(\$?)([90][90,G]{0,40})(?:[.D](0{0,18})(9{0,18}))?(%?)", template
    )
    if not found:
        raise _unsupported(template)
    fill, before, whole, zeros, nines, after = found.groups("")
    places, pattern = len(zeros + nines), whole.upper().replace("G", ",")
    size, grouped = len(pattern.replace(",", "")), "," in pattern
    if grouped and not re.fullmatch(r"\d{1,3}(,\d{3})+", pattern):
        raise _unsupported(template)
    least = len(pattern[pattern.index("0") :]) if "0" in pattern else 0
    rounded = f"CAST({value.sql} AS DECIMAL(38, {places}))"
    text = f"CAST(trunc(abs({rounded})) AS TEXT)"
    if grouped:
        text = rf"reverse(regexp_replace(reverse({text}), '(\d\d\d)\B', '\1,', 'g'))"
    if least > 1:
        mask = pattern[-least:].replace("9", "0")
        text = f"left('{mask}', greatest({least} - length({text}), 0)) || {text}"
    elif places and not least:
        text = f"ltrim({text}, '0')"
    if places:
        fraction = f"right(CAST({rounded} AS TEXT), {places})"
        if fill and nines:
            fraction = f"regexp_replace({fraction}, '0{{0,{len(nines)}}}$', '')"
        text += f" || '.' || {fraction}"
    hashes = re.sub(r"\d", "#", pattern) + ("." + "#" * places if places else "")
    text = f"CASE WHEN abs({rounded}) >= 1e{size} THEN '{hashes}' ELSE {text} END"
    text = f"CASE WHEN {rounded} < 0 THEN '-' ELSE '' END || {text}"
    text = text if fill else f"lpad({text}, {len(hashes) + 1}, ' ')"
    return Value(f"'{before}' || {text} || '{after}'", "text", Level.CONCAT)


def _parsed(text: Value, template: Value) -> Value:
    codes = ""
    for key, spelled, *_ in _fields(template):
        if key and key not in (*_CODES, *_WORDS, "TZH", "TZM", "OF"):
            raise _unsupported(spelled)
        codes += (_CODES | _WORDS).get(key) or ("%z" if key else spelled.replace("%", "%%"))
    codes = re.sub("%z:?%z", "%z", codes)
    if text.text is not None and re.fullmatch(r"%Y-%m-%d( %H:%M:%S(\.%f)?)?", codes):
        # PostgreSQL lets the text stop short of the format, or run past it.
        return string(text.text[: 10 if len(codes) == 8 else 26 if "%f" in codes else 19])
    found = call("strptime", "timestamp", text, string(codes))
    return convert(found.typed("timestamptz"), "timestamp") if "%z" in codes else found


def to_date(text: Value, template: Value) -> Value:
    return convert(_parsed(text, template), "date")


def to_timestamp(value: Value, template: Value | None = None) -> Value:
    if template:
        return convert(_parsed(value, template), "timestamp").typed("timestamptz")
    return Value(f"CAST(to_timestamp({implied(value, 'double').sql}) AS TIMESTAMP)", "timestamptz")
