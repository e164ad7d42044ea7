"""The statements other than SELECT: SET, RESET and SHOW of dpsql's settings, and EXPLAIN."""

import re
from dataclasses import dataclass

from dpsql.errors import QueryRefused, suggest
from dpsql.explanation import Explanation

SETTINGS = ("epsilon", "delta")

_START = re.compile(r"(?:\s|--.*|/\*(?s:.*?)\*/)*+(SET|RESET|SHOW|EXPLAIN)\b", re.IGNORECASE)
_SETTING = re.compile(
    r"""\s*(?:SESSION\s+)?"?dpsql"?\."?(\w+)"?\s*(?:(?:=|TO\b)\s*'?([^\s';]*)'?)?[\s;]*(?:--.*\s*)?""",
    re.IGNORECASE,
)
_OPTIONS = re.compile(
    r"(?:\s*(?:ANALY[SZ]E\b|VERBOSE\b|\((?!\s*(?:SELECT|WITH|FROM|VALUES|\())[\w\s,]*\)))*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Setting:
    verb: str
    name: str
    value: str | None  # None asks for the default


@dataclass(frozen=True)
class Explain:
    query: str


def recognise(sql: str) -> Setting | Explain | None:
    if not (start := _START.match(sql)):
        return None
    verb, rest = start[1].upper(), sql[start.end() :]
    if verb == "EXPLAIN":
        return Explain(_OPTIONS.sub("", rest, count=1).strip())
    found = _SETTING.fullmatch(rest[:1000])
    if not found or found[1].lower() not in SETTINGS or (verb == "SET") != (found[2] is not None):
        near = found and suggest(f"dpsql.{found[1]}", (f"dpsql.{name}" for name in SETTINGS))
        raise QueryRefused(
            f"{verb} takes dpsql.epsilon or dpsql.delta.",
            hint=near or "Write, say, SET dpsql.epsilon = 0.5, or SHOW dpsql.epsilon.",
        )
    is_default = found[2] is None or found[2].upper() == "DEFAULT"
    return Setting(verb, found[1].lower(), None if is_default else found[2])


def plan_lines(explanation: Explanation) -> list[str]:
    """Return an explanation at one ε as the rows of EXPLAIN."""
    lines = [f"Cost: ε = {explanation.epsilons[0]:g}, δ = {explanation.delta:g}"]
    for measurement in explanation.measurements:
        lines.append(f"Measurement, with {measurement.share:.0%} of ε:")
        lines += [f"    {line}" for line in measurement.sql.splitlines()]
        for each in measurement.aggregates:
            size = f" in a group of {each.assumed_rows:,} rows" if each.assumed_rows else ""
            error = f"sensitivity {each.sensitivity:.6g}, 95% margin ±{each.margins[0]:.3g}"
            lines.append(f"  {each.aggregate}: {error}{size}")
        if measurement.thresholds:
            lines.append(f"  Threshold: a noisy count of {measurement.thresholds[0]:.3g}")
    return [*lines, f"Above the noise: {explanation.outer_sql}", *explanation.notes]
