"""What `check` finds, and how it is shown."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from dpsql.display.export import to_json
from dpsql.display.figures import figure
from dpsql.display.text import GridColumn, counted, grid, printable
from dpsql.errors import Error
from dpsql.owner.stored import FOR_THE_OWNER

Level = Literal["ok", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    """One check of a table or a column: `count` of the `total` rows, values or people fail it."""

    table: str
    column: str | None
    check: str
    level: Level
    count: int | None = None
    total: int | None = None
    message: str | None = None
    edit: str | None = None

    @property
    def share(self) -> float | None:
        return None if self.count is None or self.total is None else self.count / (self.total or 1)

    @property
    def name(self) -> str:
        return ".".join(filter(None, (self.table, self.column)))


def misread(table: str, column: str | None, error: Error) -> Finding:
    return Finding(table, column, "stored", "error", message=error.message, edit=error.hint)


def trade_off(count: int, total: int) -> Level:
    """Grade what an owner may choose for less noise. Nobody chooses it for most of the data."""
    return "error" if 2 * count > total else "warning"


def percent(share: float) -> str:
    """
    >>> percent(0), percent(1 / 3), percent(0.9999), percent(1e-7)
    ('0%', '33.3%', '>99.9%', '<0.01%')
    """
    if 0 < share < 1e-4 or 0.999 < share < 1:
        return "<0.01%" if share < 0.5 else ">99.9%"
    return f"{figure(100 * share, 3)}%"


def as_json(findings: Sequence[Finding], passed: bool) -> str:
    levels = Counter(finding.level for finding in findings)
    return to_json(
        {
            "notice": FOR_THE_OWNER,
            "passed": passed,
            "errors": levels["error"],
            "warnings": levels["warning"],
            "checks": [{**asdict(finding), "share": finding.share} for finding in findings],
        }
    )


def as_text(findings: Sequence[Finding]) -> str:
    def numbers(values: list[int | None]) -> list[str]:
        return ["" if value is None else f"{value:,}" for value in values]

    table = grid(
        [
            GridColumn("where", [f.name for f in findings]),
            GridColumn("check", [f.check.replace("_", " ") for f in findings]),
            GridColumn("found", numbers([f.count for f in findings]), right=True),
            GridColumn("of", numbers([f.total for f in findings]), right=True),
            GridColumn("share", [percent(f.share) if f.share else "" for f in findings], True),
            GridColumn("result", [f.level for f in findings]),
        ]
    )
    errors, warnings = ([f for f in findings if f.level == each] for each in ("error", "warning"))
    advice = [
        printable(f"{f.level.capitalize()}: {f.name}: {f.message}")
        + (f"\n  {printable(f.edit)}" if f.edit else "")
        for f in (*errors, *warnings)
    ]
    summary = f"{counted(len(errors), 'error')} and {counted(len(warnings), 'warning')}."
    if advice:
        summary += " The schema is public: take only round figures from here."
    return "\n\n".join([FOR_THE_OWNER, table, *advice, summary])
