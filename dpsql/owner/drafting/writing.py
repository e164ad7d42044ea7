"""A draft as commented YAML. Names and values stay text, whatever they hold."""

import json
import re
import textwrap
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from tempfile import TemporaryDirectory

from dpsql.errors import SchemaError
from dpsql.owner.drafting.draft import Column, Draft, Table
from dpsql.schema import CsvOptions, Link, Schema, Value, load_schema

_HEADING = (
    "Everything in this file is public. Take bounds and values from what you know of the "
    "subject, not from the data. Delete the columns that analysts should not use."
)
_YAML_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
_TO_ADD = {
    "text": "add values: [a, b], or only common ones are shown",
    "date": "add lower and upper, as 2024-01-31",
    "timestamp": "add lower and upper, as 2024-01-31",
}


def as_yaml(draft: Draft) -> str:
    budget = draft.budget
    lines = [
        *(line for note in [_HEADING, *draft.notes] for line in _comment(note, "")),
        "version: 1",
        "budget:",
        f"  epsilon: {_amount(budget.epsilon)}  # for all analysts and all time",
        f"  query_epsilon: {_amount(budget.query_epsilon)}  # what a query costs by default",
        f"  delta: {_amount(budget.delta)}  # keep it well below 1 / the number of people",
        *[f"  query_delta: {_amount(budget.query_delta)}"]
        * (budget.query_delta != budget.delta / 100),
        *[f"  accounting: {budget.accounting}"] * (budget.accounting != "basic"),
        "tables:",
    ]
    for table in sorted(draft.tables, key=lambda table: (not table.unit, not table.public)):
        block = list(_table(draft, table))
        if draft.loads and not table.decided:
            why = "A view may mix people's rows" if table.view else "It has no link to the person"
            lines += _comment(f"Left out. {why}. To use it, uncomment it and choose.", "  ")
            block = [f"  # {line[2:]}" for line in block]
        lines += [*block, ""]
    return "\n".join(lines)


def as_schema(draft: Draft) -> Schema:
    """Return what the loader makes of the draft."""
    with TemporaryDirectory(prefix="dpsql-init-") as folder:
        (path := Path(folder, "draft.yaml")).write_text(as_yaml(draft), encoding="utf-8")
        try:
            return load_schema(path)
        except SchemaError as error:
            raise SchemaError(error.message, hint=error.hint) from None


def _table(draft: Draft, table: Table) -> Iterator[str]:
    yield f"  {scalar(table.name)}:"
    for note in table.notes:
        yield from _comment(note, "    ")
    yield from (f"    {line}" for line in _unit(table))
    if table.unit not in (None, "row"):
        cap = f"max_rows: {table.max_rows}" if table.max_rows else "# max_rows: 10"
        usual = "the most rows that one person counts for" + (
            "" if table.max_rows else "; if unset, each query chooses"
        )
        yield f"    {cap}  # {table.cap_note or usual}"
    unset = vars(CsvOptions())
    if options := [f"{k}: {scalar(v)}" for k, v in vars(table.csv).items() if v != unset[k]]:
        yield f"    csv: {{{', '.join(options)}}}"
    yield "    columns:"
    unbounded = draft.to_bound(table)
    for column in table.columns:
        note = column.note
        if to := column.target:
            note = note or f"refers to {to}{', going by its name' * column.by_name}"
        elif column in unbounded:
            note = note or _TO_ADD.get(column.type, "add lower and upper, for SUM and AVG")
        comment = f"  # {_escaped(note)}" if note else ""
        yield f"      {scalar(column.name)}: {_column(column)}{comment}"
    for note in table.omitted:
        yield from _comment(note, "      ")


def _unit(table: Table) -> list[str]:
    if table.public:
        return ["public: true  # analysts can read every row"]
    if isinstance(link := table.unit, Link):
        target = scalar(f"{link.table}.{link.column}")
        return [f"privacy_unit: {{via: {scalar(link.via)}, references: {target}}}"]
    if table.unit == "row":
        return ["privacy_unit: row  # if someone can have several, name their id column here"]
    if table.unit:
        return [f"privacy_unit: {scalar(str(table.unit))}  # the column that names the person"]
    return [
        "# Choose one:",
        "# privacy_unit: COLUMN  # the column that names the person",
        "# privacy_unit: row  # each row is a different person",
        "# public: true  # it holds nothing private, and analysts can read every row",
    ]


def _column(column: Column) -> str:
    fields = [f"type: {column.type}"]
    bounds = {"lower": column.lower, "upper": column.upper}
    fields += [f"{side}: {scalar(value)}" for side, value in bounds.items() if value is not None]
    fields += [f"values: {listed(column.values)}"] * bool(column.values)
    fields += ["nullable: false"] * (not column.nullable) + ["unique: true"] * column.unique
    return f"{{{', '.join(fields)}}}"


def listed(values: tuple[str, ...]) -> str:
    return f"[{', '.join(map(scalar, values))}]"


def scalar(value: Value) -> str:
    r"""Spell a value so that any YAML reader takes it for what it is.

    >>> print(*map(scalar, ["orders.id", "NO", "01", "a: b\n", Decimal("2E+3")]))
    orders.id "NO" "01" "a: b\n" 2000
    """
    if isinstance(value, Decimal):
        return f"{value:f}"
    if not isinstance(value, str):
        return str(value)
    if re.fullmatch(r"[^\W\d][\w.]*", value) and value.lower() not in _YAML_WORDS:
        return value
    return _escaped(json.dumps(value, ensure_ascii=False))


def _amount(amount: Fraction) -> str:
    """YAML 1.1, which editors may follow, takes 1e-7 for text but 1.0e-7 for a number."""
    number = Decimal(amount.numerator) / amount.denominator
    return re.sub(r"^(\d)e", r"\1.0e", f"{number:e}") if 0 < number < 1e-3 else f"{number:f}"


def _escaped(text: str) -> str:
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)


def _comment(text: str, indent: str) -> list[str]:
    return [f"{indent}# {line}" for line in textwrap.wrap(_escaped(text), 96 - len(indent))]
