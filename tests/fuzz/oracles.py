"""Ask one query of both databases and of DuckDB, and judge what comes back."""

import traceback
from dataclasses import dataclass

import duckdb
from expressions import Bench
from support import HUGE, Database, seeded

from dpsql import QueryRefused, Result, Session
from dpsql.errors import Error, QueryFailed
from fuzz.comparison import difference, exact, unwidened
from fuzz.databases import Pair
from fuzz.excuses import excuse, is_lost_in_noise
from fuzz.queries import Query


@dataclass(frozen=True)
class Verdict:
    outcome: str
    fault: str = ""  # its kind, a colon, and what was seen

    @property
    def kind(self) -> str:
        return self.fault.partition(": ")[0]


class Judge:
    def __init__(self, pair: Pair, fresh: bool = True) -> None:
        """With `fresh`, nothing is replayed, so no verdict depends on an earlier query."""
        self._fresh, self._negligible = fresh, pair.negligible
        self._reference, self._bench = pair.reference, Bench(pair.smaller)
        self._databases = pair.smaller, pair.larger
        self.sessions = self._bench.session, pair.larger.connect()

    def verdict(self, query: Query, epsilon: float = HUGE) -> Verdict:
        try:
            smaller, larger = (
                _ask(each, query.sql, epsilon, self._fresh) for each in self.sessions
            )
        except _Charged as error:
            return Verdict("refused", f"a refusal was charged: {error}")
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1].name
            return Verdict("crashed", f"{type(error).__name__} in {where}: {error}")
        for database, outcome in zip(self._databases, (smaller, larger), strict=True):
            if isinstance(outcome, QueryFailed):
                return _failed(query, outcome, database)
        one, other = _seen(smaller, larger, self._fresh), _seen(larger, smaller, self._fresh)
        if one != other:
            return Verdict("answered", f"neighbours differ: {one} and {other}")
        if isinstance(smaller, QueryRefused):
            return Verdict("refused")
        comparable = epsilon >= self._negligible and query.comparable
        if not comparable or not (wanted := exact(self._reference, query.sql)):
            return Verdict("answered")
        if not (found := difference(query, smaller, wanted)):
            return Verdict("equal to DuckDB")
        if found.startswith("rows") and (
            why := excuse(query, smaller, self._bench, self._reference)
        ):
            return Verdict(f"unlike DuckDB as documented ({why})")
        if found.startswith("rows") and is_lost_in_noise(query, smaller, self.sessions[0], epsilon):
            return Verdict("unlike DuckDB as documented (a ratio that noise moves)")
        return Verdict("answered", f"unlike DuckDB in {found}")

    def close(self) -> None:
        for each in (*self.sessions, self._reference):
            each.close()


def _failed(query: Query, error: QueryFailed, database: Database) -> Verdict:
    """The analyst's own SQL may fail on released values, where it fails in DuckDB too."""
    if "above the noise" in error.message:
        try:
            database.exact(query.sql)
        except duckdb.Error:
            return Verdict("failed above the noise, as in DuckDB")
    return Verdict("crashed", f"failed after the charge: {error}")


class _Charged(Exception):
    pass


def _ask(
    session: Session, sql: str, epsilon: float, fresh: bool
) -> Result | QueryRefused | QueryFailed:
    before = session.history(1)
    try:
        with seeded(sql):
            return session.query(sql, epsilon=epsilon, fresh=fresh)
    except QueryFailed as error:
        return error
    except QueryRefused as error:
        if session.history(1) != before:
            raise _Charged(error) from None
        return error


def _seen(outcome: Result | Error, other: Result | Error, fresh: bool) -> object:
    """Return what may not depend on the data.

    A type may widen for a released key to fit, and what is replayed free may turn on the groups or
    the cap that an earlier query released.
    """
    if isinstance(outcome, Error):
        return str(outcome)
    names = unwidened(outcome, other.types if isinstance(other, Result) else [])
    return outcome.columns, names, fresh and (outcome.epsilon, outcome.delta)
