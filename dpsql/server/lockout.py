"""Slowing the guessing of passwords. Names that exist and names that do not count alike."""

from collections import Counter, deque

from dpsql.server.failures import Failure

WINDOW_SECONDS = 60
# A BI tool logs in for many analysts from one address, so one's mistakes must not bar the rest.
NAMES_PER_ADDRESS = 20


class Lockout:
    def __init__(self, most: int) -> None:
        self._most = most
        self._failures: deque[tuple[float, str, str]] = deque()
        self._counts: Counter[tuple[str, ...]] = Counter()

    def check(self, address: str, name: str, now: float) -> None:
        while self._failures and self._failures[0][0] <= now - WINDOW_SECONDS:
            _, *old = self._failures.popleft()
            for key in (tuple(old), tuple(old[:1])):
                self._counts[key] -= 1
                if not self._counts[key]:
                    del self._counts[key]
        if (
            self._counts[address, name] >= self._most
            or self._counts[(address,)] >= self._most * NAMES_PER_ADDRESS
        ):
            hint = f"Try again in {WINDOW_SECONDS} seconds."
            raise Failure("28000", "There were too many failed logins.", hint=hint)

    def record(self, address: str, name: str, now: float) -> None:
        self._failures.append((now, address, name))
        self._counts.update([(address, name), (address,)])
