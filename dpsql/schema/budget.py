"""Read the budget section."""

from collections.abc import Mapping
from fractions import Fraction

from dpsql.errors import suggest
from dpsql.schema.model import MAX_QUERY_EPSILON, MIN_QUERY_EPSILON, Budget, Table
from dpsql.schema.node import Node
from dpsql.schema.scalars import read_number
from dpsql.schema.tables import find_column

MAX_EPSILON = Fraction(10**15)

_KEYS = ("epsilon", "delta", "query_epsilon", "query_delta", "partition_by", "accounting")
_EXAMPLE = "budget: {epsilon: 10, delta: 1e-6}"


def read_budget(node: Node, tables: Mapping[str, Table]) -> Budget:
    fields = node.fields(_KEYS, _EXAMPLE)
    if "epsilon" not in fields:
        raise node.error("The budget has no epsilon.", f"For example: {_EXAMPLE}")
    if "accounting" in fields:
        _check_accounting(fields["accounting"])
    epsilon = _read_epsilon(fields["epsilon"], MAX_EPSILON)
    delta = _read_delta(fields["delta"]) if "delta" in fields else Fraction(0)
    query_epsilon = min(max(epsilon / 10, MIN_QUERY_EPSILON), MAX_QUERY_EPSILON)
    query_delta = delta / 100
    if given := fields.get("query_epsilon"):
        query_epsilon = _read_epsilon(given, MAX_QUERY_EPSILON)
        _check_share(given, query_epsilon, epsilon)
    if given := fields.get("query_delta"):
        query_delta = _read_delta(given)
        _check_share(given, query_delta, delta)
    partition = _read_partition(fields["partition_by"], tables) if "partition_by" in fields else ()
    return Budget(epsilon, delta, query_epsilon, query_delta, partition)


def _read_epsilon(node: Node, most: Fraction) -> Fraction:
    epsilon = Fraction(read_number(node))
    if not MIN_QUERY_EPSILON <= epsilon <= most:
        raise node.error(
            f"{node.label} is {node.text()}, but must lie between {float(MIN_QUERY_EPSILON):g} "
            f"and {float(most):g}.",
            "Values from 0.1 to 10 are usual. Smaller is more private, and noisier.",
        )
    return epsilon


def _read_delta(node: Node) -> Fraction:
    delta = Fraction(read_number(node))
    if not 0 <= delta < 1:
        raise node.error(
            f"{node.label} is {node.text()}, but must be at least 0 and below 1.",
            "Keep it well below one over the number of people, such as 1e-7.",
        )
    return delta


def _check_share(node: Node, share: Fraction, total: Fraction) -> None:
    if share > total:
        name = node.label.removeprefix("query_")
        raise node.error(
            f"{node.label} is more than the whole budget's {name} of {float(total):g}.",
            f"Lower {node.label}, or raise {name}.",
        )


def _check_accounting(node: Node) -> None:
    name = node.text()
    if name.lower() == "zcdp":
        raise node.error(
            "This release has only basic accounting, not zcdp.",
            "Write `accounting: basic`, or leave it out.",
        )
    if name.lower() != "basic":
        raise node.error(
            f"Unknown accounting {name}.", suggest(name, ["basic"]) or "Write `accounting: basic`."
        )


def _read_partition(node: Node, tables: Mapping[str, Table]) -> tuple[str, ...]:
    names: list[str] = []
    for item in node.items():
        table, column = find_column(item, tables)
        name = f"{table.name}.{column.name}"
        if table.privacy_unit is None:
            raise item.error(
                f"{name} is in a public table, so it cannot partition people.",
                "Name an attribute of a person, in a private table.",
            )
        bounded = column.type == "integer" and None not in (column.lower, column.upper)
        if not (column.values or column.type == "boolean" or bounded):
            raise item.error(
                f"{name} has no public values to partition by.", f"List the values of {name}."
            )
        if name in names:
            raise item.error(f"{name} appears twice in partition_by.", "Remove one.")
        names.append(name)
    return tuple(names)
