"""A small cache of what was last put in it, which threads may share."""

import threading
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_KEPT = 512


class Recent(Generic[T]):
    def __init__(self) -> None:
        self._items: dict[Hashable, T] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        return self._items.get(key)

    def put(self, key: Hashable, item: T) -> None:
        with self._lock:
            self._items[key] = item
            if len(self._items) > _MOST_KEPT:
                del self._items[next(iter(self._items))]
