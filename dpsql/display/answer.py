"""Running a query while a person waits, and telling them what it cost."""

import os
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from fractions import Fraction

from dpsql.display.figures import cost, figure
from dpsql.display.messages import tell
from dpsql.display.text import counted
from dpsql.errors import QueryCancelled
from dpsql.ledger import Balance
from dpsql.result import Result
from dpsql.session import Session

_STDERR = 2
_SECONDS_BEFORE_SPINNER = 0.25
_SECONDS_BETWEEN_CANCELS = 0.05


def run_query(
    session: Session,
    sql: str,
    *,
    epsilon: str | Fraction | None = None,
    delta: str | Fraction | None = None,
    fresh: bool = False,
) -> Result:
    """Run the query in a thread, which leaves this one free for a spinner and for Ctrl-C."""
    with ThreadPoolExecutor(max_workers=1) as worker:
        running = worker.submit(session.query, sql, epsilon=epsilon, delta=delta, fresh=fresh)
        try:
            _wait_visibly(running)
        except KeyboardInterrupt:
            # Repeated, since a cancel reaches only a query that has begun.
            while not running.done():
                with suppress(KeyboardInterrupt):
                    session.cancel()
                    wait([running], _SECONDS_BETWEEN_CANCELS)
            raise QueryCancelled("The query was stopped. A charge already made stands.") from None
    return running.result()


def _wait_visibly(running: Future[Result]) -> None:
    if wait([running], _SECONDS_BEFORE_SPINNER if os.isatty(_STDERR) else None).done:
        return
    from rich.console import Console  # too slow to import for a quick query

    with Console(stderr=True).status("Running. Ctrl-C cancels."):
        wait([running])


def remains(balance: Balance) -> str:
    """Say what is left, in the unit in which costs add up."""
    if balance.accounting == "zcdp":
        return f"ρ = {figure(balance.rho_remaining, 4)} of {figure(balance.rho_total, 4)} remains"
    return f"ε = {figure(balance.remaining)} of {figure(balance.total)} remains"


def tell_cost(session: Session, result: Result) -> None:
    balance = session.budget()
    if result.replayed:
        paid = "Replayed at no cost"
    elif result.epsilon or result.delta:
        paid = f"Cost {cost(result.epsilon, result.delta, balance.accounting)}"
    else:
        paid = "No cost"
    tell(f"{counted(len(result.rows), 'row')}. {paid}; {remains(balance)}.")
    for note in result.notes:
        tell(f"Note: {note}")
