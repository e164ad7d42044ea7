"""A result as CSV or JSON, for other programs."""

import csv
import io
import re

import msgspec

from dpsql.display.figures import plain
from dpsql.display.text import CONTROL, printable
from dpsql.result import Result

_FORMULA = re.compile(r"[\t\n]|\s*[-+=@]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def as_csv(result: Result) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerows(map(_csv_cell, row) for row in (result.columns, *result.rows))
    return output.getvalue().removesuffix("\n")


def _csv_cell(value: object) -> object:
    if value is None or type(value) in (int, float):
        return value
    text = printable(plain(value), keep="\t\n")
    # A leading apostrophe makes a spreadsheet take the cell as text.
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def as_json(result: Result) -> str:
    rows: object = result.rows
    if any("MAP(" in name for name in result.types):
        rows = _with_text_keys(rows)
    return to_json(
        {
            "columns": result.columns,
            "types": result.types,
            "rows": rows,
            "intervals": result.intervals,
            "epsilon": result.epsilon,
            "delta": result.delta,
            "replayed": result.replayed,
            "notes": result.notes,
        }
    )


def to_json(document: object) -> str:
    r"""Encode decimals as numbers, dates as ISO 8601, and NaN and infinities as null.

    >>> print(to_json([float("nan"), "\x9b"]))
    [null,"\u009b"]
    """
    text = msgspec.json.Encoder(decimal_format="number").encode(document).decode()
    # JSON lets some of the characters that terminals act on go unescaped.
    return CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _with_text_keys(value: object) -> object:
    if isinstance(value, dict):
        return {plain(key): _with_text_keys(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_text_keys(item) for item in value]
    return value
