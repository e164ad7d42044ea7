"""The server's log: a line of JSON for each event, so that no client's text can forge a line."""

import json
import sys
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

MAX_TEXT = 10_000


def record(event: str, **fields: str | float) -> None:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    cut = {k: v[:MAX_TEXT] if isinstance(v, str) else v for k, v in fields.items()}
    with suppress(OSError):  # a full disk must not lose an answer that was paid for
        sys.stderr.write(json.dumps({"time": time, "event": event, **cut}) + "\n")


def bug(error: BaseException) -> None:
    """Say where an exception arose, but not its text, which could hold an exact value."""
    frames = traceback.extract_tb(error.__traceback__)[-5:]
    trace = " ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    record("bug", exception=type(error).__name__, trace=trace)
