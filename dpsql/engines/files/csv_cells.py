"""SQL that reads a CSV cell as its declared type, from that cell's own text and nothing else.

DuckDB's casts would round 2.5 to 3, read 0x10 as 16 and 24-01-02 as the year 24, and drop a
time's offset. So text is cast only once it has a form that the cast reads exactly.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dpsql.dialects.duckdb_literals import quote
from dpsql.engines.files.csv_layout import Layout
from dpsql.schema import Column, CsvOptions

MISSING_TEXT = ("", "NULL", "\\N", "#N/A")
MISSING = (
    *MISSING_TEXT,
    *("NA", "N/A", "n/a", "null", "NaN", "nan", "None", "<NA>", "NaT", "."),
    *("#NV", "#N/B", "#N/D"),  # Excel's #N/A in other languages
)

_SPACES = " \t\u00a0\u202f"
# Excel writes TRUE and FALSE in its user's language.
_TRUE = (
    *("true", "t", "yes", "y", "1", "1.0"),
    *("wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "sant", "sann", "sand", "prawda"),
)
_FALSE = (
    *("false", "f", "no", "n", "0", "0.0"),
    *("falsch", "faux", "falso", "onwaar", "falskt", "usann", "falsk", "fałsz"),
)
# Day and month may not be told apart by their order, except with dots, where the day leads.
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%Y", "%d%b%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_TIMES = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")
_DATE, _TIME = r"\d{4}-\d\d-\d\d", r"[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r" ?(Z|UTC|[-+]\d\d(:?\d\d)?)"


@dataclass(frozen=True)
class Reading:
    type: str
    usual: str  # the value of a cell in its commonest form, found with no regex; else NULL
    missing: str  # whether the cell stands for NULL
    value: str  # NULL if the cell cannot be read
    hint: str  # what to do then


class _Rule(NamedTuple):
    type: str
    usual: str
    value: str
    hint: str


def reading(cell: str, column: Column, layout: Layout) -> Reading:
    options = layout.options
    if column.type == "text":
        return _text(cell, column, layout)
    text = f"trim(coalesce({cell}, 'NA'), {quote(_SPACES)})"
    missing = _among(text, MISSING if options.nulls is None else ("", *options.nulls))
    if column.type == "boolean":
        word = f"lower({text})"
        value = (
            f"CASE WHEN {_among(word, _TRUE)} THEN true WHEN {_among(word, _FALSE)} THEN false END"
        )
        usual = f"CASE {cell} WHEN 'true' THEN true WHEN 'false' THEN false END"
        found = _Rule("BOOLEAN", usual, value, "Write true or false, yes or no, or 1 or 0.")
    elif column.type in ("date", "timestamp"):
        found = _moment(cell, text, column.type, options)
    else:
        found = _number(cell, text, column.type, layout)
    name, usual, value, hint = found
    if options.nulls:  # such as -999, which has a usual form
        usual = f"CASE WHEN NOT {_among(cell, options.nulls)} THEN {usual} END"
    return Reading(name, usual, missing, value, f"{hint} List a missing value under nulls.")


def _text(cell: str, column: Column, layout: Layout) -> Reading:
    listed = [str(value) for value in column.values or ()]
    text = f"coalesce({cell}, 'NA')"
    trimmed = f"trim({text}, {quote(_SPACES)})"
    if listed:
        composed = f"nfc_normalize({trimmed})"  # an accent can be a character of its own
        text = (
            f"CASE WHEN {_among(text, listed)} THEN {text} "
            f"WHEN {_among(trimmed, [*listed, ''])} THEN {trimmed} "
            f"WHEN {_among(composed, listed)} THEN {composed} "
            f"ELSE {trimmed if layout.padded else text} END"
        )
    elif layout.padded:
        text = trimmed
    if layout.options.nulls is not None:
        words = ("", *layout.options.nulls)
    else:
        words = MISSING if listed else MISSING_TEXT if column.nullable else ("",)
    missing = _among(text, [word for word in words if word not in listed])
    if words is MISSING_TEXT:  # R puts the text NA in quotes, and a missing value in none
        missing = f"({cell} IS NULL OR {missing} OR {cell} = ' NA')"
    usual = f"CASE WHEN {_among(cell, listed)} THEN {cell} END" if listed else "NULL"
    return Reading("VARCHAR", usual, missing, text, "")


def _number(cell: str, text: str, kind: str, layout: Layout) -> _Rule:
    options = layout.options
    group = options.thousands_separator
    point = options.decimal_separator or {".": ",", ",": "."}.get(group or "")
    # Semicolons go with decimal commas, though not always.
    points = point or (".," if layout.delimiter == ";" else ".")
    # Spaces and apostrophes between digits cannot be mistaken for anything else.
    marks = group if group in (",", ".") else " \u00a0\u202f'\u2019"
    whole = rf"(\d+|[1-9]\d{{0,2}}([{marks}]\d{{2,3}})*[{marks}]\d{{3}})"
    signed = f"replace({text}, '\u2212', '-')"
    form = _is(signed, rf"[-+]?({whole}([{points}]\d*)?|[{points}]\d+)([eE][-+]?\d{{1,3}})?")
    # 1.000 is one or a thousand.
    if not point and (kind == "integer" or "," in points):
        doubtful = points if kind == "integer" else "."
        form += " AND NOT " + _is(signed, rf"[-+]?[1-9]\d{{0,2}}[{doubtful}]\d{{3}}")
    plain = f"replace(translate({signed}, {quote(marks)}, ''), ',', '.')"
    dotted = (
        cell if points == "." else f"if(contains({cell}, '.'), NULL, replace({cell}, ',', '.'))"
    )
    hint = "Write a plain number, or set decimal_separator and thousands_separator under csv."
    if kind == "float":
        cast, infinite = f"TRY_CAST({dotted} AS DOUBLE)", _is(text, "(?i)[-+]?inf(inity)?")
        usual = f"if({_lacks(cell, '_nN')}, {cast}, NULL)"
        value = f"if({form} OR {infinite}, TRY_CAST({plain} AS DOUBLE), NULL)"
        return _Rule("DOUBLE", usual, value, hint)
    if kind == "integer":
        name, places, cast = "BIGINT", 0, f"TRY_CAST({cell} AS BIGINT)"
        usual = f"if({cast}::VARCHAR = {cell}, {cast}, NULL)"
        hint += " Declare it as float if it has fractions, or as text if it is a code."
    else:
        places = options.decimal_places
        name, at = (
            f"DECIMAL({18 if places <= 6 else 38},{places})",
            f"instr({cell}, '{points[-1]}')",
        )
        short = f"({at} = 0 OR length({cell}) - {at} <= {places}) AND {_lacks(cell, '_eE')}"
        usual = f"if({short}, TRY_CAST({dotted} AS {name}), NULL)"
        hint += f" If it does not fit {name}, raise decimal_places or declare it as float."
    fraction = rf"length(rtrim(regexp_extract({plain}, '\.(\d*)', 1), '0'))"
    exponent = f"coalesce(TRY_CAST(regexp_extract({plain}, '[eE](.*)', 1) AS INTEGER), 0)"
    exact = f"TRY_CAST(TRY_CAST({plain} AS DECIMAL(38,{places})) AS {name})"
    value = f"if({form} AND {fraction} - {exponent} <= {places}, {exact}, NULL)"
    return _Rule(name, usual, value, hint)


def _moment(cell: str, text: str, kind: str, options: CsvOptions) -> _Rule:
    given = (options.timestamp_format if kind == "timestamp" else None) or options.date_format
    formats = [
        day + time
        for time in _TIMES
        for day in ([given] if given else _DAYS)
        if not time or "%M" not in day
    ]
    parsed = f"try_strptime({text}, [{', '.join(map(quote, formats))}])::TIMESTAMP"
    zoned = f"replace(regexp_replace({text}, {quote(f'{_ZONE}$')}, '\\1'), 'UTC', 'Z')"
    with_seconds = rf"regexp_replace({zoned}, '^(.{{16}})([-+Z])', '\1:00\2')"
    standard = (
        f"CASE WHEN {_is(text, f'{_DATE}({_TIME})?')} THEN TRY_CAST({text} AS TIMESTAMP) "
        f"WHEN {_is(text, _DATE + _TIME + _ZONE)} "
        f"THEN TRY_CAST({with_seconds} AS TIMESTAMPTZ)::TIMESTAMP "
        f"WHEN {_is(text, '(19|20)[0-9]{6}')} THEN try_strptime({text}, '%Y%m%d') END"
    )
    # %Y would take 24 for a year, and any format takes the word epoch.
    spelled = _if_it(parsed, f"year(it) >= 1000 AND lower({text}) <> 'epoch'")
    # The owner's format comes first, as it might put the day before the month.
    value = f"coalesce({spelled}, {standard})" if given else f"coalesce({standard}, {spelled})"
    name, cast = kind.upper(), f"TRY_CAST({cell} AS {kind})"
    if kind == "date":
        shaped, value = f"{cell} LIKE '____-__-__'", _if_it(value, "it = it::DATE") + "::DATE"
        hint = 'Set date_format under csv, like "%d/%m/%Y", or declare it as timestamp.'
    else:
        shaped = f"({cell} LIKE '____-__-__ __:__:__' OR {cell} LIKE '____-__-__T__:__:__')"
        hint = 'Set timestamp_format under csv, like "%d/%m/%Y %H:%M".'
    usual = f"if({shaped} AND {cell} >= '1', {cast}, NULL)"
    return _Rule(name, "NULL" if re.match("%Y.*%-?d.*%-?m", given or "") else usual, value, hint)


def _if_it(value: str, condition: str) -> str:
    """Return a value if it meets a condition. Naming it twice would double the time to plan."""
    return f"list_filter([{value}], lambda it: {condition})[1]"


def _lacks(text: str, characters: str) -> str:
    return " AND ".join(f"NOT contains({text}, '{each}')" for each in characters)


def _is(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {quote(pattern)})"


def _among(text: str, words: Sequence[str]) -> str:
    return f"({text} IN ({', '.join(map(quote, words))}))" if words else "false"
