"""Where the draft goes: to standard output, or to a file that did not exist."""

import os
from contextlib import suppress
from pathlib import Path

import click

from dpsql.errors import DataError


class Output:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        if path and os.path.lexists(path):
            raise self._exists()

    def claim(self, text: str) -> None:
        """Create the file with a first draft, which also shows that it can be written."""
        if self.path is None:
            return
        try:
            self._file = open(self.path, "xb", buffering=0)  # noqa: SIM115 - held until `finish`
        except FileExistsError:
            raise self._exists() from None
        except OSError as error:
            raise self._unwritten(error, "Give --output another path, or - to print.") from None
        try:
            self._write(text)
        except OSError as error:
            self.discard()
            raise self._unwritten(error, "Give --output another path, or - to print.") from None

    def finish(self, text: str) -> None:
        """Write the last draft. It may have been paid for, so it is printed if all else fails."""
        if self.path is None:
            click.echo(text, nl=False)
            return
        try:
            with self._file:
                self._write(text)
                if not self._is_in_place():
                    raise OSError(0, "It was moved or replaced meanwhile")
        except OSError as error:
            click.echo(text, nl=False)
            raise self._unwritten(error, "Save the draft from standard output.") from None

    def discard(self) -> None:
        if self.path:
            with self._file:
                if self._is_in_place():
                    self.path.unlink()

    def _is_in_place(self) -> bool:
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(self._file.fileno()), os.lstat(self.path or ""))
        return False

    def _write(self, text: str) -> None:
        with open(self._file.fileno(), "wb", closefd=False) as buffered:
            buffered.seek(0)
            buffered.write(text.encode())
            buffered.truncate()

    def _exists(self) -> DataError:
        return DataError(
            f"{self.path} exists, and init replaces nothing.",
            hint="Give --output another path, or - to print the draft.",
        )

    def _unwritten(self, error: OSError, hint: str) -> DataError:
        return DataError(f"Cannot write {self.path}: {error.strerror}.", hint=hint)
