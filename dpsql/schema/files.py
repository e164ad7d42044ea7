"""Read where a table's files are, and how its CSV files are written."""

import codecs
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import PurePath
from typing import Any

from dpsql.schema.model import CsvOptions
from dpsql.schema.node import Node
from dpsql.schema.scalars import read_boolean, read_count

_EXAMPLE = 'csv: {delimiter: ";", date_format: "%d/%m/%Y"}'
_MOST_DECIMAL_PLACES = 18
# None has shift states, by which one row would change how the next is decoded.
ENCODINGS = (
    *("utf-8", "utf-16", "latin-1", *(f"windows-{page}" for page in range(1250, 1259))),
    *("iso-8859-2", "iso-8859-15", "mac-roman", "cp437", "cp850", "cp874"),
    *("cp932", "cp936", "cp949", "cp950"),
)


def read_file(node: Node) -> str:
    path = PurePath(node.text())
    if path.is_absolute() or not path.parts or any("**" in p and p != "**" for p in path.parts):
        raise node.error(
            "file must be a path or a pattern inside the data's folder.",
            'For example: file: "2024/orders-*.csv"',
        )
    return node.text()


def read_csv_options(node: Node) -> CsvOptions:
    fields = node.fields(_READERS, _EXAMPLE)
    options = CsvOptions(**{name: _READERS[name](value) for name, value in fields.items()})
    if options.decimal_separator and options.decimal_separator == options.thousands_separator:
        raise fields["thousands_separator"].error(
            "decimal_separator and thousands_separator are the same.", "Change one of them."
        )
    return options


def encoding_named(name: str) -> str | None:
    """
    >>> encoding_named("CP1252"), encoding_named("utf8"), encoding_named("rot13")
    ('windows-1252', 'utf-8', None)
    """
    with suppress(LookupError, ValueError):
        codec = codecs.lookup(name).name.removesuffix("-sig")
        return next((each for each in ENCODINGS if codecs.lookup(each).name == codec), None)
    return None


def _encoding(node: Node) -> str:
    return encoding_named(node.text()) or _choice(ENCODINGS, node)


def _choice(choices: tuple[str, ...], node: Node) -> str:
    if (text := node.text().lower()) not in choices:
        listed = ", ".join(f'"{choice}"' for choice in choices)
        raise node.error(f"{node.label} cannot be {node.text()!r}.", f"Write one of {listed}.")
    return text


def _delimiter(node: Node) -> str:
    text = "\t" if node.text().lower() in ("tab", "\\t") else node.text()
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise node.error(
            "A delimiter is one ASCII character, and not a quote or a line break.",
            'Write it in quotes, like ";", or write tab.',
        )
    return text


def _places(node: Node) -> int:
    if (places := read_count(node, 0)) > _MOST_DECIMAL_PLACES:
        raise node.error(
            f"decimal_places is at most {_MOST_DECIMAL_PLACES}.", "Declare the column as float."
        )
    return places


def _format(node: Node) -> str:
    codes = set(re.findall("%-?(.?)", node.text()))
    # Zone names are left out: DuckDB carries one row's over to the next.
    if not (codes & set("Yy") and codes & set("mbBj") and codes <= set("YymbBdjaAHIMSfgpz%")):
        raise node.error(
            f"{node.label} needs a year and a month, in the codes of strptime.",
            'For example: "%d/%m/%Y", "%m/%d/%y" or "%d.%m.%Y %H:%M:%S".',
        )
    return node.text()


_READERS: Mapping[str, Callable[[Node], Any]] = {
    "delimiter": _delimiter,
    "decimal_separator": partial(_choice, (".", ",")),
    "thousands_separator": partial(_choice, (",", ".", " ", "'")),
    "decimal_places": _places,
    "date_format": _format,
    "timestamp_format": _format,
    "nulls": lambda node: tuple(item.text() for item in node.items()),
    "encoding": _encoding,
    "skip": partial(read_count, least=0),
    "header": read_boolean,
    "row_names": read_boolean,
    "blank_rows": partial(_choice, ("skip", "keep")),
    "total_rows": partial(_choice, ("skip", "keep")),
}
