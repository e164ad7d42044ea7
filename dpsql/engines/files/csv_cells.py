"""SQL that reads a CSV cell as its declared type, from that cell's own text and nothing else.

DuckDB's casts would round 2.5 to 3, read 0x10 as 16 and 24-01-02 as the year 24, and drop a
time's offset. So text is cast only once it has a form that the cast reads exactly.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from dpsql.dialects.duckdb import quote
from dpsql.engines.files.csv_layout import Layout
from dpsql.schema import Column, CsvOptions

MISSING_TEXT = ("", "NULL", "\\N", "#N/A")
MISSING = (*MISSING_TEXT, "NA", "N/A", "n/a", "null", "NaN", "nan", "None", "<NA>", "NaT", ".")

_SPACES = " \t\u00a0\u202f"
_TRUE, _FALSE = ("true", "t", "yes", "y", "1", "1.0"), ("false", "f", "no", "n", "0", "0.0")
# Day and month may not be told apart by their order, except with dots, where the day leads.
_DAYS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%Y", "%d%b%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
_TIMES = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")
_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
_ZONE = r" ?(Z|UTC|[-+]\d\d(:?\d\d)?)"


@dataclass(frozen=True)
class Reading:
    type: str
    usual: str  # quickly, the value of a cell in its commonest form; else NULL
    missing: str  # whether the cell stands for NULL
    value: str  # NULL if the cell cannot be read
    hint: str  # what to do then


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
        found = "BOOLEAN", "NULL", value, "Write true or false, yes or no, or 1 or 0."
    elif column.type in ("date", "timestamp"):
        found = _moment(cell, text, column.type, options)
    else:
        found = _number(cell, text, column.type, layout)
    name, usual, value, hint = found
    if options.nulls:  # such as -999, which has a usual form
        usual = f"CASE WHEN NOT {_among(cell, options.nulls)} THEN {usual} END"
    return Reading(name, usual, missing, value, f"{hint} If it is missing, list it under nulls.")


def _text(cell: str, column: Column, layout: Layout) -> Reading:
    listed = [str(value) for value in column.values or ()]
    text = f"coalesce({cell}, 'NA')"
    trimmed = f"trim({text}, {quote(_SPACES)})"
    if listed:
        text = (
            f"CASE WHEN {_among(text, listed)} THEN {text} "
            f"WHEN {layout.padded} OR {_among(trimmed, [*listed, ''])} THEN {trimmed} "
            f"ELSE {text} END"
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


def _number(cell: str, text: str, kind: str, layout: Layout) -> tuple[str, str, str, str]:
    options = layout.options
    group = options.thousands_separator
    point = options.decimal_separator or {".": ",", ",": "."}.get(group or "")
    # Semicolons go with decimal commas, though not always.
    points = point or (".," if layout.delimiter == ";" else ".")
    places = options.decimal_places if kind == "decimal" else 0
    name = {"integer": "BIGINT", "float": "DOUBLE"}.get(kind) or (
        f"DECIMAL({18 if places <= 6 else 38},{places})"
    )
    plain, whole = f"replace({text}, '\u2212', '-')", r"\d+"
    if group:
        marks = {" ": " \u00a0\u202f", "'": "'\u2019"}.get(group, group)
        whole = rf"(\d+|[1-9]\d{{0,2}}([{marks}]\d{{2,3}})*[{marks}]\d{{3}})"
    form = _is(plain, rf"[-+]?({whole}([{points}]\d*)?|[{points}]\d+)([eE][-+]?\d{{1,3}})?")
    # 1.000 is one or a thousand.
    if doubtful := "" if point else points if kind == "integer" else "." * (points != "."):
        form += " AND NOT " + _is(plain, rf"[-+]?[1-9]\d{{0,2}}[{doubtful}]\d{{3}}")
    if group:
        plain = f"translate({plain}, {quote(marks)}, '')"
    plain = f"replace({plain}, ',', '.')"
    separators = 'Set decimal_separator or thousands_separator under csv if it has "," or "."'
    if kind == "float":
        infinite = _is(text, "(?i)[-+]?inf(inity)?")
        value = f"CASE WHEN {form} OR {infinite} THEN TRY_CAST({plain} AS DOUBLE) END"
        usual, hint = r"-?\d+(\.\d+)?", f"{separators} otherwise than expected."
    else:
        fraction = rf"length(rtrim(regexp_extract({plain}, '\.(\d*)', 1), '0'))"
        exponent = f"coalesce(TRY_CAST(regexp_extract({plain}, '[eE](.*)', 1) AS INTEGER), 0)"
        exact = f"TRY_CAST(TRY_CAST({plain} AS DECIMAL(38,{places})) AS {name})"
        value = f"CASE WHEN {form} AND {fraction} - {exponent} <= {places} THEN {exact} END"
        usual = rf"-?\d+(\.\d{{1,{places}}})?" if places else r"-?\d+"
        hint = f"{separators} otherwise than expected. " + (
            f"Raise decimal_places if it does not fit {name}."
            if kind == "decimal"
            else "Declare it as float if it has fractions, or as text if it is a code."
        )
    if points != ".":
        usual = r"-?\d+"
    return name, f"CASE WHEN {_is(cell, usual)} THEN TRY_CAST({cell} AS {name}) END", value, hint


def _moment(cell: str, text: str, kind: str, options: CsvOptions) -> tuple[str, str, str, str]:
    days = [options.date_format] if options.date_format else _DAYS
    formats = [day + time for time in _TIMES for day in days if not time or "%M" not in day]
    if own := options.timestamp_format if kind == "timestamp" else None:
        formats = [own]
    parsed = ", ".join(
        f"try_strptime({text}, [{', '.join(map(quote, chosen))}])::TIMESTAMP"
        for zoned in (False, True)
        if (chosen := [each for each in formats if ("%z" in each) == zoned])
    )
    # %Y would take 24 for a year.
    moment = f"CASE WHEN year(coalesce({parsed})) >= 1000 THEN coalesce({parsed}) END"
    # A format of the owner's comes first, as it might put the day before the month.
    given = own or options.date_format
    zoned = f"regexp_replace({text}, {quote(f'{_ZONE}$')}, '\\1')"
    seconds = rf"regexp_replace(replace({zoned}, 'UTC', 'Z'), '^(.{{16}})([-+Z])', '\1:00\2')"
    date = _is(text, r"\d{4}-\d\d-\d\d")
    standard = (
        f"CASE WHEN {date} OR {_is(text, _ISO)} THEN TRY_CAST({text} AS TIMESTAMP) "
        f"WHEN {_is(text, _ISO + _ZONE)} THEN TRY_CAST({seconds} AS TIMESTAMPTZ)::TIMESTAMP "
        f"WHEN {_is(text, '(19|20)[0-9]{6}')} THEN try_strptime({text}, '%Y%m%d') END"
    )
    value = f"coalesce({moment}, {standard})" if given else f"coalesce({standard}, {moment})"
    name, form = kind.upper(), r"\d{4}-\d\d-\d\d" if kind == "date" else _ISO
    hint = f'Set {kind}_format under csv, like "%d/%m/%Y{" %H:%M" * (kind != "date")}".'
    if kind == "date":
        value = f"CASE WHEN {value} = {value}::DATE THEN {value}::DATE END"
        hint += " Declare it as timestamp if it has a time of day."
    usual = f"CASE WHEN {_is(cell, form)} THEN TRY_CAST({cell} AS {name}) END"
    return name, "NULL" if given and re.match("%Y.*%d.*%m", given) else usual, value, hint


def _is(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {quote(pattern)})"


def _among(text: str, words: Iterable[str]) -> str:
    listed = ", ".join(map(quote, words))
    return f"({text} IN ({listed}))" if listed else "false"
