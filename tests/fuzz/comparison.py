"""Whether an answer with negligible noise is DuckDB's."""

import math
import re
import unicodedata
from datetime import datetime
from decimal import Decimal

import duckdb

from dpsql import Result
from dpsql.plan import types
from dpsql.postprocess.widths import fits
from dpsql.sandbox import Rows
from fuzz.queries import OCCUPIED, Query

_NUMBER = int | float | Decimal
UNSIGNED = re.compile(r"\bU(TINYINT|INTEGER|INT|BIGINT)\b")  # cast to, and so a wider signed type
_KEY = re.compile(r"[kK]\d")
_COUNT_IF = re.compile(r"(?i)count_?if\(")
_SKIPS_NAN = re.compile(r"(?i)(f?sum|avg|mean|var|stddev|covar|corr|regr)\w*\(")
RATIO = re.compile("(?i)corr|regr_[sir]")


def exact(reference: duckdb.DuckDBPyConnection, sql: str) -> Rows | None:
    try:
        cursor = reference.execute(sql)
        names, kinds, *_ = zip(*cursor.description, strict=True)
        return Rows(list(names), list(map(str, kinds)), cursor.fetchall())
    except (duckdb.Error, OverflowError):
        return None


def difference(query: Query, found: Result, wanted: Rows) -> str | None:
    if [*map(_name, found.columns)] != [*map(_name, wanted.names)]:
        return f"names: {found.columns} for {wanted.names}"
    names = _plain(unwidened(found, wanted.types))
    if names != _plain(wanted.types) and not _retyped(query.sql, found):
        return f"types: {found.types} for {wanted.types}"
    cells = _Cells(query.sql)
    measures = {i for row in found.intervals for i, interval in enumerate(row) if interval}
    lists_empty = re.search(r"(?i)GROUP\b|DISTINCT", query.sql) and OCCUPIED not in query.sql
    unmatched, extra = list(wanted.values), []
    for row, intervals in zip(found.rows, found.intervals, strict=True):
        for i, other in enumerate(unmatched[:1] if query.ordered else unmatched):
            if all(map(cells.agree, row, other, intervals, found.columns)):
                del unmatched[i]
                break
        else:
            if not (
                lists_empty and all(cells.agree(row[i] or 0, 0, intervals[i], "") for i in measures)
            ):
                extra.append(row)
    if lists_empty:  # a NULL group with nothing to count does not stand clear of the noise
        counted = [i for i, name in enumerate(found.columns) if not _KEY.fullmatch(name)]
        hidden = [r for r in unmatched if None in r and counted and not any(r[i] for i in counted)]
        unmatched = [row for row in unmatched if row not in hidden]
    if any("present or not" in note for note in found.notes):
        unmatched = [row for row in unmatched if None not in row]
    return f"rows: {extra[:3]} for {unmatched[:3]}" if extra or unmatched else None


def _name(name: str) -> object:
    """DuckDB itself lists the items of a REPLACE in an order that varies."""
    return sorted(name) if " REPLACE (" in name else name


def unwidened(result: Result, others: list[str]) -> list[str]:
    """Return a result's types, with the other one wherever a value would not fit in that."""
    names = list(result.types)
    for i, (own, other) in enumerate(zip(result.types, others, strict=False)):
        wide, narrow = types.named(own), types.named(other)
        if own != other and wide and narrow and wide.is_exact and narrow.is_exact:
            names[i] = own if all(fits(row[i] or 0, narrow) for row in result.rows) else other
    return names


def _retyped(sql: str, found: Result) -> bool:
    """Return whether a query has unsigned casts, or a decimal that DuckDB has no room for."""
    wide = any("(38," in name for name in found.types) and re.search(
        r"d38|DECIMAL\(38|128|u64", sql
    )
    return bool(wide or UNSIGNED.search(sql))


def _plain(names: list[str]) -> list[str]:
    return [name.replace(" WITH TIME ZONE", "") for name in names]


class _Cells:
    def __init__(self, sql: str) -> None:
        self._collated = bool(re.search("town|nocase|noaccent", sql))

    def agree(self, found, wanted, interval, name: str) -> bool:
        if found == wanted:
            return True
        if wanted is None and _COUNT_IF.match(name):
            return found == 0
        if isinstance(wanted, float) and not math.isfinite(wanted) and _SKIPS_NAN.match(name):
            return found is None or math.isfinite(found)
        if found is None and "/" in name and repr(wanted) in ("nan", "inf", "-inf"):
            return True  # divided by a noisy 0
        flat = wanted == 1 and found is None and name.startswith("regr_r2")
        if RATIO.match(name) and (flat or wanted is None or wanted != wanted):
            return True  # 0 / 0, to which any noise gives a value
        if isinstance(found, list) and isinstance(wanted, list) and len(found) == len(wanted):
            return all(self.agree(*each, None, name) for each in zip(found, wanted, strict=True))
        if isinstance(found, _NUMBER) and isinstance(wanted, _NUMBER):
            if found != found or wanted != wanted:
                return found != found and wanted != wanted
            if _KEY.fullmatch(name):
                return isinstance(found, float) and math.isclose(found, wanted, rel_tol=1e-12)
            slack = 1e-4 + 5 * _margin(found, interval, name)
            if not interval and not isinstance(wanted, int):
                # Without a margin, allow for Gaussian noise, and for a tie in the last digit.
                last = 10.0 ** wanted.as_tuple().exponent if isinstance(wanted, Decimal) else 0
                slack = 1e-3 + min(last, 0.01)
            return math.isclose(found, wanted, rel_tol=1e-6, abs_tol=slack)
        if isinstance(found, datetime) and isinstance(wanted, datetime):
            return found.replace(tzinfo=None) == wanted.replace(tzinfo=None)
        texts = isinstance(found, str) and isinstance(wanted, str)
        if texts and wanted == "-nan" and _KEY.fullmatch(name):  # a key's NaN has no sign
            return found in ("nan", wanted)
        if texts and wanted.endswith("+00"):  # a TIMESTAMPTZ that Python cannot hold
            return found == wanted.removesuffix("+00")
        return texts and self._collated and _folded(found) == _folded(wanted)


def _margin(value, interval, name: str) -> float:
    """Return what noise and bins leave. One end of an extreme's interval is only a bound."""
    ends = [abs(float(value) - end) for end in interval or ()]
    margin = (min if re.match("(?i)min|max", name) else max)(ends, default=0)
    return margin if math.isfinite(margin) else 0


def _folded(text: str) -> str:
    letters = unicodedata.normalize("NFD", text.lower().partition("\0")[0])  # as strip_accents does
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
