"""Errors as PostgreSQL's clients know them, by SQLSTATE."""

import re

from dpsql.errors import BudgetExhausted, Error, QueryCancelled, QueryFailed, QueryRefused
from dpsql.server import log

# Refusals that PostgreSQL would make too, told apart by their wording.
_MISTAKES = {
    "42601": r"syntax error|cannot be parsed|is not valid SQL|unterminated",
    "42P01": r"no table|table .* (does not exist|not found)",
    "42703": r"no column|column .* not found|not have a column",
    "42883": r"no function|function .* does not exist",
    "42803": r"must appear in the GROUP BY",
    "42704": r"takes dpsql\.epsilon",
    "22012": r"divides by zero",
    "22023": r"^[εδ] must be",
    "22P02": r"could not convert|is not a valid",
    "53200": r"out of memory|failed to allocate|could not allocate",
}


class Failure(Exception):
    """Ends the statement, or with `fatal` the connection. `position` counts characters from 1."""

    def __init__(
        self,
        sqlstate: str,
        message: str,
        *,
        hint: str | None = None,
        detail: str | None = None,
        position: int | None = None,
        fatal: bool = False,
    ) -> None:
        super().__init__(message)
        self.sqlstate, self.message, self.fatal = sqlstate, message, fatal
        self.hint, self.detail, self.position = hint, detail, position


def violation(message: str, *, fatal: bool = False) -> Failure:
    return Failure("08P01", message, fatal=fatal)


def shutting_down() -> Failure:
    return Failure("57P01", "The server is shutting down.", fatal=True)


def as_failure(error: Exception, text: str = "") -> Failure:
    """Return what the client may be told of an error in answering the SQL `text`."""
    if isinstance(error, Failure):
        return error
    if not isinstance(error, Error):
        # Only dpsql's own errors are known to hold nothing from the private rows.
        log.bug(error)
        return Failure("XX000", "dpsql failed, which is a bug.", hint="Tell the data's owner.")
    if not isinstance(error, QueryRefused | QueryFailed | QueryCancelled | BudgetExhausted):
        # The rest are written for the owner, and name paths, hidden columns and broken keys.
        log.record("unusable", message=str(error))
        hint = "Tell the data's owner, who will find the cause in the server's log."
        return Failure("58000", "The data or the ledger cannot be used.", hint=hint)
    position = _position(error.place, text) if error.place else None
    sqlstate = _sqlstate(error)
    detail = None if position else error.place
    if not detail and isinstance(error, BudgetExhausted):
        detail = "Nothing was charged."
    return Failure(sqlstate, error.message, hint=error.hint, detail=detail, position=position)


def _sqlstate(error: Error) -> str:
    if isinstance(error, BudgetExhausted):
        return "53400"
    if isinstance(error, QueryCancelled):
        return "57014"
    for sqlstate, wording in _MISTAKES.items():
        if re.search(wording, error.message[:300], re.IGNORECASE):
            return sqlstate
    return "42501" if isinstance(error, QueryRefused) else "58000"


def _position(place: str, text: str) -> int | None:
    r"""Return where the carets of `point_at` fall in `text`, if that can be told.

    >>> _position("line 1: SELECT x\n               ^", "BEGIN; SELECT x")
    15
    """
    if not (shown := re.fullmatch(r"(line \d+: (?:\.\.\. )?)(.*)\n( *)(\^+)", place)):
        return None
    offset = len(shown[3]) - len(shown[1])
    if (start := re.sub(r"\s", " ", text).find(shown[2])) >= 0:
        return start + offset + 1
    # The excerpt is of the translated SQL, where a name that occurs once can still be traced.
    name = re.match(r'"?(\w+)', shown[2][offset:])
    found = list(re.finditer(rf"(?i)\b{name[1]}\b", text)) if name else []
    return found[0].start() + 1 if len(found) == 1 else None
