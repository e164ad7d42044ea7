"""How far a long load has come, on standard error. It is silent unless the command turns it on."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

shown = ContextVar("progress", default=False)

_DELAY, _INTERVAL = 0.5, 0.2  # seconds


@contextmanager
def showing(name: str, percent: Callable[[], float]) -> Iterator[None]:
    """Keep one line up to date while the block runs, and then erase it."""
    done = threading.Event()
    name = "".join(char if char.isprintable() else "?" for char in name[-50:])

    def show() -> None:
        if done.wait(_DELAY):
            return
        while not done.is_set():
            sys.stderr.write(f"\rLoading {name}: {max(percent(), 0):.0f}%\x1b[K")
            sys.stderr.flush()
            done.wait(_INTERVAL)
        sys.stderr.write("\r\x1b[K")
        sys.stderr.flush()

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
