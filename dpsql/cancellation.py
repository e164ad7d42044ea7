"""Stop one query from another thread, wherever in the package it is running."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from dpsql.errors import QueryCancelled


class Cancellation:
    def __init__(self) -> None:
        self.requested = False
        self._interrupts: set[Callable[[], None]] = set()

    def request(self) -> None:
        self.requested = True
        for interrupt in list(self._interrupts):
            interrupt()


_current: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


@contextmanager
def cancelled_by(cancellation: Cancellation) -> Iterator[None]:
    token = _current.set(cancellation)
    try:
        yield
    finally:
        _current.reset(token)


def is_cancelled() -> bool:
    return bool((cancellation := _current.get()) and cancellation.requested)


def check_cancelled() -> None:
    if is_cancelled():
        raise QueryCancelled("The query was cancelled.")


@contextmanager
def interruptible(interrupt: Callable[[], None]) -> Iterator[None]:
    """Have `interrupt` called if the query is cancelled meanwhile."""
    interrupts = (_current.get() or Cancellation())._interrupts
    interrupts.add(interrupt)
    try:
        check_cancelled()
        yield
    finally:
        interrupts.discard(interrupt)
