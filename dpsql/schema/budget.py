"""Read the budget section."""

from collections.abc import Mapping
from fractions import Fraction

from dpsql.errors import suggest
from dpsql.schema.model import MAX_QUERY_EPSILON, MIN_QUERY_EPSILON, Budget, Table
from dpsql.schema.node import Node
from dpsql.schema.partition import read_partition
from dpsql.schema.scalars import read_number

MAX_EPSILON = Fraction(10**15)

_KEYS = ("epsilon", "delta", "query_epsilon", "query_delta", "partition_by", "accounting")
_ACCOUNTINGS = ("basic", "zcdp")
_EXAMPLE = "budget: {epsilon: 10, delta: 1e-6}"


def read_budget(node: Node, tables: Mapping[str, Table]) -> Budget:
    fields = node.fields(_KEYS, _EXAMPLE)
    if "epsilon" not in fields:
        raise node.error("The budget has no epsilon.", f"For example: {_EXAMPLE}")
    epsilon = _read_epsilon(fields["epsilon"], MAX_EPSILON)
    delta = _read_delta(fields["delta"]) if "delta" in fields else Fraction(0)
    accounting = (
        _read_accounting(fields["accounting"], delta) if "accounting" in fields else "basic"
    )
    query_epsilon = min(max(epsilon / 10, MIN_QUERY_EPSILON), MAX_QUERY_EPSILON)
    query_delta = delta / 100
    if given := fields.get("query_epsilon"):
        query_epsilon = _read_epsilon(given, MAX_QUERY_EPSILON)
        _check_share(given, query_epsilon, epsilon)
    if given := fields.get("query_delta"):
        query_delta = _read_delta(given)
        _check_share(given, query_delta, delta)
    partition = read_partition(fields["partition_by"], tables) if "partition_by" in fields else ()
    return Budget(epsilon, delta, query_epsilon, query_delta, partition, accounting)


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


def _read_accounting(node: Node, delta: Fraction) -> str:
    name = node.text().lower()
    if name not in _ACCOUNTINGS:
        raise node.error(
            f"Unknown accounting {node.text()}.",
            suggest(name, _ACCOUNTINGS) or "Write `accounting: basic` or `accounting: zcdp`.",
        )
    if name == "zcdp" and not delta:
        raise node.error(
            "zcdp accounting needs a delta above 0.",
            "Add one to the budget, well below one over the number of people, such as 1e-7.",
        )
    return name
