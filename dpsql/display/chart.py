"""Error against ε, as an SVG picture with a panel for each aggregate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from dpsql.display.figures import figure
from dpsql.display.messages import UsageError
from dpsql.display.text import counted, printable, shorten
from dpsql.explanation import AggregateForecast, Explanation
from dpsql.schema.model import MAX_QUERY_EPSILON, MIN_QUERY_EPSILON

_WIDTH, _PANEL = 720, 290
_LEFT, _RIGHT, _TOP, _BOTTOM = 84, 690, 58, 240
_POINTS = 24
_MOST_TICKS = 7
_STYLE = (
    "text{font:13px sans-serif;fill:#333}.title{font-weight:bold;font-size:15px}"
    "line{stroke:#ddd}polyline{fill:none;stroke:#1f63a8;stroke-width:2}circle{fill:#1f63a8}"
)


@dataclass(frozen=True)
class _Axis:
    """A logarithmic scale between two powers of ten."""

    low: int
    high: int
    start: float
    end: float

    @staticmethod
    def around(values: Sequence[float], start: float, end: float) -> "_Axis":
        low = math.floor(math.log10(min(values)))
        return _Axis(low, max(math.ceil(math.log10(max(values))), low + 1), start, end)

    def place(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[float]:
        step = math.ceil((self.high - self.low) / _MOST_TICKS)
        return [10.0**power for power in range(self.low, self.high + 1, step)]


def sweep(marked: Sequence[float]) -> list[float]:
    """Return the ε to draw: the marked ones, and others from a tenth of them to ten times."""
    low = max(min(marked) / 10, float(MIN_QUERY_EPSILON))
    high = min(max(marked) * 10, float(MAX_QUERY_EPSILON))
    between = (low * (high / low) ** (i / _POINTS) for i in range(_POINTS + 1))
    return sorted({*marked, *(float(f"{epsilon:.3g}") for epsilon in between)})


def as_svg(explanation: Explanation, marked: Sequence[float]) -> str:
    aggregates = [
        aggregate
        for measurement in explanation.measurements
        for aggregate in measurement.aggregates
        if any(0 < margin < math.inf for margin in aggregate.margins)
    ]
    if not aggregates:
        raise UsageError("The query has no noisy aggregate, so there is no error to draw.")
    height = _PANEL * len(aggregates)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" '
        f'viewBox="0 0 {_WIDTH} {height}">',
        f"<title>Error against ε</title><style>{_STYLE}</style>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for number, aggregate in enumerate(aggregates):
        panel = _panel(aggregate, explanation.epsilons, marked)
        lines += [f'<g transform="translate(0 {number * _PANEL})">', *panel, "</g>"]
    return "\n".join([*lines, "</svg>\n"])


def _panel(
    aggregate: AggregateForecast, epsilons: Sequence[float], marked: Sequence[float]
) -> Iterator[str]:
    points = {e: m for e, m in zip(epsilons, aggregate.margins, strict=True) if 0 < m < math.inf}
    across = _Axis.around(epsilons, _LEFT, _RIGHT)
    up = _Axis.around([*points.values()], _BOTTOM, _TOP)
    group = aggregate.assumed_rows and f", in a group of {counted(aggregate.assumed_rows, 'row')}"
    yield _text(_LEFT, 24, shorten(aggregate.aggregate, 60), 'class="title"')
    yield _text(_LEFT, 43, f"95% margin{group or ''}")
    for tick in across.ticks():
        x = across.place(tick)
        yield f'<line x1="{x}" x2="{x}" y1="{_TOP}" y2="{_BOTTOM}"/>'
        yield _text(x, _BOTTOM + 18, figure(tick), 'text-anchor="middle"')
    for tick in up.ticks():
        y = up.place(tick)
        yield f'<line x1="{_LEFT}" x2="{_RIGHT}" y1="{y}" y2="{y}"/>'
        yield _text(_LEFT - 8, y + 4, _short(tick), 'text-anchor="end"')
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 37, "ε of the query", 'text-anchor="middle"')
    places = {e: (across.place(e), up.place(margin)) for e, margin in points.items()}
    path = " ".join(f"{x},{y}" for x, y in places.values())
    yield f'<polyline points="{path}"/>'
    for epsilon in sorted(points.keys() & set(marked)):
        x, y = places[epsilon]
        yield f'<circle cx="{x}" cy="{y}" r="4"/>'
        yield _text(x + 6, y - 7, f"± {_short(points[epsilon])} at {figure(epsilon)}")


def _short(number: float) -> str:
    return figure(number, 2) if number < 1e7 else f"{number:.2g}".replace("+0", "").replace("+", "")


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    # XML has no way to write these two characters.
    shown = printable(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
    return f'<text x="{x:g}" y="{y:g}" {attributes}>{escape(shown)}</text>'
