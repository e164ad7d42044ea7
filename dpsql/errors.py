"""The errors that users see. Their text comes from the query, the schema and the budget alone."""

from collections.abc import Iterable

_EXCERPT_WIDTH = 100


class Error(Exception):
    """A problem (`message`), where it lies (`place`) and a way forward (`hint`)."""

    def __init__(self, message: str, *, hint: str | None = None, place: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.place = place

    def __str__(self) -> str:
        parts = [self.message, self.place, self.hint and f"Hint: {self.hint}"]
        return "\n".join(part for part in parts if part)


class SchemaError(Error):
    """The schema file is missing or wrong, or it disagrees with the database."""


class DataError(Error):
    """The database or the ledger cannot be used, or a query failed after its charge."""


class QueryFailed(DataError):
    """The query failed after its charge. Unlike other DataErrors, it is fit for an analyst."""


class QueryRefused(Error):
    """The query cannot be answered privately. Nothing was charged."""


class BudgetExhausted(Error):
    """The query costs more than what remains. Nothing was charged."""


class QueryCancelled(Error):
    """The query was stopped by `Session.cancel`. A charge already made stands."""


def point_at(text: str, offset: int, length: int = 1) -> str:
    """Return the line of `text` that holds `offset`, with carets under `length` characters.

    >>> print(point_at("SELECT 1,\\n  nope FROM t", 12, 4))
    line 2:   nope FROM t
              ^^^^
    """
    start = text.rfind("\n", 0, offset) + 1
    label = f"line {text.count(chr(10), 0, start) + 1}: "
    if offset - start > _EXCERPT_WIDTH * 3 // 4:
        start = offset - _EXCERPT_WIDTH // 2
        label += "... "
    line = text[start : start + _EXCERPT_WIDTH].split("\n")[0].rstrip()
    line = "".join(char if char.isprintable() else " " for char in line)
    carets = "^" * max(1, min(length, len(line) - (offset - start)))
    return f"{label}{line}\n{' ' * (len(label) + offset - start)}{carets}"


def suggest(name: str, known: Iterable[str]) -> str | None:
    """Return a question that offers the known name nearest to `name`, if one is near.

    >>> suggest("Incom", ["age", "income"])
    'Did you mean income?'
    """
    from difflib import get_close_matches

    spellings = {candidate.lower(): candidate for candidate in known}
    near = get_close_matches(name.lower(), spellings, n=1)
    return f"Did you mean {spellings[near[0]]}?" if near else None
