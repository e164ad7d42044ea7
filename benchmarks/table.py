"""Results as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal


@dataclass(frozen=True)
class Table:
    rows: list[dict[str, str]]  # from heading to cell

    def markdown(self, headings: Sequence[str] = ()) -> str:
        headings = headings or list({heading: None for row in self.rows for heading in row})
        cells = ([row.get(heading, "") for heading in headings] for row in self.rows)
        lines = [headings, ["---"] * len(headings), *cells]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float, unit: str = "") -> str:
    """Return three significant digits, or all of a larger whole number."""
    return (f"{value:,.0f}" if value >= 999.5 else f"{Decimal(f'{value:.3g}'):f}") + unit


def duration(seconds: float) -> str:
    return figure(seconds * 1000, " ms")


def against(target: float, measured: float, unit: str = "") -> dict[str, str]:
    """Return the cells that hold a measurement against the most that it should be."""
    return {
        "target": figure(target, unit),
        "measured": figure(measured, unit),
        "result": verdict(measured <= target),
    }


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"
