"""Let one thread of one process at a time work on a key.

A key is one byte of an empty file beside the ledger, locked through the operating system, which
releases it if the holder dies. Turns only save budget: no guarantee rests on them.
"""

import hashlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dpsql.errors import QueryCancelled
from dpsql.ledger.file import explaining_failures

_FIRST_WAIT_SECONDS = 0.0005
_LONGEST_WAIT_SECONDS = 0.02

if sys.platform == "win32":
    import msvcrt

    def _set_lock(descriptor: int, offset: int, held: bool) -> None:
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(descriptor: int, offset: int, held: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN, 1, offset)


class Turns:
    """The keys that this process holds in the file at `path`, or in memory alone for None."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._guard = threading.Lock()
        self._holders: dict[int, object] = {}  # by offset
        self._descriptor: int | None = None  # open while any key is held

    @contextmanager
    def take(self, key: bytes, cancelled: Callable[[], bool]) -> Iterator[None]:
        offset = int.from_bytes(hashlib.sha256(key).digest()[:4]) >> 2
        holder, wait = object(), _FIRST_WAIT_SECONDS
        try:
            while not self._acquire(offset, holder):
                if cancelled():
                    raise QueryCancelled("The query was cancelled.")
                time.sleep(wait)
                wait = min(2 * wait, _LONGEST_WAIT_SECONDS)
            yield
        finally:
            self._release(offset, holder)

    def _acquire(self, offset: int, holder: object) -> bool:
        with explaining_failures(self._path), self._guard:
            if self._holders.setdefault(offset, holder) is not holder:
                return False
            if self._path is None:
                return True
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o660)
            try:
                _set_lock(self._descriptor, offset, True)
            except (BlockingIOError, PermissionError):
                return False
            return True

    def _release(self, offset: int, holder: object) -> None:
        with self._guard:
            if self._holders.get(offset) is not holder:
                return
            del self._holders[offset]
            if (descriptor := self._descriptor) is None:
                return
            if not self._holders:
                self._descriptor = None
                os.close(descriptor)
            else:
                # Windows objects to unlocking a byte that a cancelled wait never got.
                with suppress(PermissionError):
                    _set_lock(descriptor, offset, False)


_SHARED: dict[tuple[int, str], Turns] = {}


def shared(path: str) -> Turns:
    """Return this process's one `Turns` for a file.

    POSIX locks belong to the process, and closing any descriptor of a file drops them all.
    A forked child inherits none of them, so it starts afresh.
    """
    return _SHARED.setdefault((os.getpid(), path), Turns(path))
