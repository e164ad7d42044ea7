"""The SQL above the noise. DuckDB runs it on the released tables, in the sandbox."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from dpsql.errors import QueryFailed, QueryRefused
from dpsql.plan import types
from dpsql.postprocess.estimates import Floats
from dpsql.postprocess.intervals import Carried, Carrier, Columns
from dpsql.postprocess.margins import Ends, NoInterval
from dpsql.postprocess.outputs import GROUPING, Released, key_column, output_column
from dpsql.postprocess.stages import Supplier
from dpsql.postprocess.tables import Table, released_table
from dpsql.postprocess.widths import as_described, holding
from dpsql.sandbox import Rejected, Rows, Sandbox
from dpsql.syntax import function_name, is_aggregate, to_sql

Intervals = list[tuple[tuple[float, float] | None, ...]]

_NATIVE_KEYS = {"BOOLEAN", "VARCHAR", "TINYINT", "SMALLINT", "INTEGER", "BIGINT"}


@dataclass(frozen=True)
class Outer:
    tree: exp.Expr
    released: list[Released]
    header: Rows
    picked: list[str] | None = None  # set where the SQL only picks columns, and need not run
    sql: str = ""
    carried: Columns = field(default_factory=list)  # empty where `sql` carries no intervals

    def answer(self, supplier: Supplier, sandbox: Sandbox) -> tuple[Rows, Intervals, list[str]]:
        tables = [released_table(released, supplier) for released in self.released]
        notes = [note for table in tables for note in table.notes]
        if self.picked is not None:
            return *self._pick(tables[0], self.picked), notes
        if any(p.keys and not p.thresholded for t in self.released for p in t.parts) and any(
            is_aggregate(node) and function_name(node) != "sum" for node in self.tree.walk()
        ):
            notes.append(
                "Aggregates over groups count every group that the schema allows, even empty."
            )
        sandbox.fill(table.name for table in self.tree.find_all(exp.Table))
        try:
            found = run_on(self.sql, self.released, tables, sandbox)
        except Rejected as error:
            if not self.released:
                raise QueryRefused(str(error), hint="Correct the SQL and ask again.") from None
            raise QueryFailed(
                f"The SQL above the noise failed: {_in_their_words(error)}",
                hint="Correct it and ask again. The same aggregates are replayed at no cost.",
            ) from None
        width = len(self.header.names)
        rows = [row[:width] for row in found.values]
        columns = [_around(found, i, column.ends) for i, column in enumerate(self.carried)]
        intervals: Intervals = (
            list(zip(*columns, strict=True)) if columns else [(None,) * width] * len(rows)
        )
        return as_described(self.header, found.types[:width], rows), intervals, notes

    def _pick(self, table: Table, picked: list[str]) -> tuple[Rows, Intervals]:
        values: dict[str, list[Any]] = {key_column(i): k.tolist() for i, k in enumerate(table.keys)}
        intervals: dict[str, Iterable[tuple[float, float] | None]] = {}
        for i, (output, column) in enumerate(
            zip(self.released[0].outputs, table.columns, strict=True)
        ):
            values[output_column(i)] = _typed(column.shown, output.type)
            intervals[output_column(i)] = _pairs(column.low, column.high, output.type)
        rows = list(zip(*(values[name] for name in picked), strict=True))
        beside = zip(
            *(intervals.get(name, repeat(None, len(rows))) for name in picked), strict=True
        )
        # A key was computed in a wider type, which only one that overflows needs.
        pairs = zip(picked, self.header.types, strict=True)
        wide = [
            "HUGEINT" if name not in intervals and of in types.INTEGERS else of
            for name, of in pairs
        ]
        return as_described(self.header, wide, rows), list(beside)


def _in_their_words(error: Rejected) -> str:
    """Drop DuckDB's advice on its settings, and our names for the released columns."""
    message = re.sub(r" Use TRY\(\.\.\.\).*", " Guard the divisor with NULLIF.", str(error))
    return re.sub(r"_dp_(key|value)\d+(_raw)?", r"<\1>", message)


def prepare(tree: exp.Expr, released: list[Released], header: Rows, sandbox: Sandbox) -> Outer:
    """Check, before any charge, that the outer SQL will run."""
    if picked := _picked(tree, released):
        return Outer(tree, released, header, picked)
    if released:
        with suppress(NoInterval, Rejected):
            carrier = Carrier({table.name: _columns(table) for table in released})
            carrying, columns = carrier.query(tree, {})
            sql = to_sql(carrying)
            describe_on(sql, released, sandbox)
            if len(columns) == len(header.names):
                return Outer(tree, released, header, sql=sql, carried=columns)
    describe_on(sql := to_sql(tree), released, sandbox)
    return Outer(tree, released, header, sql=sql)


def run_on(sql: str, released: list[Released], tables: list[Table], sandbox: Sandbox) -> Rows:
    arrays = {f"{r.name}_cells": _arrays(t) for r, t in zip(released, tables, strict=True)}
    # Keys that passed a threshold are known only now.
    widened = [
        replace(r, key_types=tuple(map(holding, r.key_types, t.keys)))
        for r, t in zip(released, tables, strict=True)
    ]
    return sandbox.run(_with_tables(sql, widened), arrays)


def describe_on(sql: str, released: list[Released], sandbox: Sandbox) -> Rows:
    return sandbox.describe(_with_tables(sql, released, empty=True))


def _picked(tree: exp.Expr, released: list[Released]) -> list[str] | None:
    clauses = {clause for clause, value in tree.args.items() if value}
    if (
        not isinstance(tree, exp.Select)
        or clauses != {"expressions", "from_"}
        or len(released) != 1
    ):
        return None
    items = [item.unalias() for item in tree.expressions]
    plain = all(isinstance(item, exp.Column) for item in items)
    direct = tree.args["from_"].this.name == released[0].name
    native = _NATIVE_KEYS.issuperset(released[0].key_types) and all(
        part.listed is None
        and all(key.expr.type.name != "HUGEINT" for m in part.measurements for key in m.keys)
        for part in released[0].parts
    )
    return [item.name for item in items] if plain and direct and native else None


def _columns(table: Released) -> Columns:
    # The totals of a ROLLUP share their noise with the rows that they add up.
    independent = all(len(part.sets) == 1 for part in table.parts)
    columns = [Carried(key_column(i)) for i in range(len(table.key_types))]
    for i, output in enumerate(table.outputs):
        name = output_column(i)
        raw = f"{name}_raw" if output.never_negative else None
        ends = Ends(f"{name}_low", f"{name}_high", independent, raw)
        columns.append(Carried(name, ends if table.parts[0].measures else None))
    return columns


def _with_tables(sql: str, released: list[Released], empty: bool = False) -> str:
    definitions = []
    for table in released:
        typed = {key_column(i): name for i, name in enumerate(table.key_types)} | {
            GROUPING: "BIGINT"
        }
        for i, output in enumerate(table.outputs):
            name = output_column(i)
            typed |= {name: output.type, f"{name}_raw": output.type}
            typed |= {f"{name}_low": "DOUBLE", f"{name}_high": "DOUBLE"}
        under = {key_column(i): types.collate(each) for i, each in enumerate(table.collations)}
        items = (
            f"TRY_CAST({'NULL' if empty else name} AS {to}){under.get(name, '')} AS {name}"
            for name, to in typed.items()
        )
        source = "" if empty else f" FROM {table.name}_cells"
        definitions.append(f"{table.name} AS (SELECT {', '.join(items)}{source})")
    return f"WITH {', '.join(definitions)} SELECT * FROM ({sql})" if definitions else sql


def _arrays(table: Table) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {GROUPING: table.grouping}
    arrays |= {key_column(i): keys for i, keys in enumerate(table.keys)}
    for i, column in enumerate(table.columns):
        suffixes = ("", "_low", "_high", "_raw")
        arrays |= {output_column(i) + s: values for s, values in zip(suffixes, column, strict=True)}
    return arrays


def _typed(values: Floats, name: str) -> list[Any]:
    """Return floats as the Python values of a SQL type, with None for NaN."""
    to = types.named(name) or types.DOUBLE
    if to.kind == "integer" and np.abs(values).max(initial=0) < 2**62:  # false if any is NaN
        return list(values.astype(np.int64).tolist())
    converters: dict[str, Callable[[float], object]] = {
        "integer": int,
        "decimal": lambda value: Decimal(f"{value:.{to.scale}f}"),
    }
    convert = converters.get(to.kind, float)
    return [None if math.isnan(value) else convert(value) for value in values.tolist()]


def _pairs(low: Floats, high: Floats, name: str) -> list[tuple[float, float] | None]:
    ends = [_typed(end, name if name in types.INTEGERS else "DOUBLE") for end in (low, high)]
    pairs: list[tuple[float, float] | None] = list(zip(*ends, strict=True))
    for i in np.flatnonzero(np.isnan(low)):
        pairs[i] = None
    return pairs


def _around(found: Rows, index: int, ends: Ends | None) -> Iterable[tuple[float, float] | None]:
    """Return a column's intervals, each widened if need be to hold its value."""
    name = found.types[index]
    if not ends or not (kind := types.named(name)) or not kind.is_number:
        return repeat(None, len(found.values))
    at = (index, found.names.index(ends.low), found.names.index(ends.high))
    value, low, high = (np.array([row[i] for row in found.values], dtype=float) for i in at)
    low, high = np.minimum(low, value), np.maximum(high, value)
    low[np.isnan(high)] = np.nan
    whole = kind.kind == "integer" and not np.isinf([low, high]).any()
    return _pairs(np.rint(low), np.rint(high), name) if whole else _pairs(low, high, "DOUBLE")
