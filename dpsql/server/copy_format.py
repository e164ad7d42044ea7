"""The lines of COPY, in text or CSV."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from dpsql.server.decoding import TRUTH
from dpsql.server.failures import Failure

_CONTROLS = dict(zip("\\\b\f\n\r\t\v", "\\bfnrtv", strict=True))
_OPTIONS = {"format", "delimiter", "null", "header", "quote", "escape", "force_quote", "encoding"}


@dataclass(frozen=True)
class CopyFormat:
    csv: bool
    delimiter: str
    null: str
    header: bool
    quote: str
    escape: str
    quote_all: bool

    @classmethod
    def of(cls, options: Mapping[str, str]) -> Self:
        form = options.get("format", "text").lower()
        if (
            options.keys() - _OPTIONS
            or form not in ("text", "csv")
            or options.get("force_quote", "*") != "*"
            or options.get("encoding", "utf8").lower() not in ("utf8", "utf-8")
        ):
            raise Failure(
                "0A000",
                "COPY does not support these options.",
                hint="Use FORMAT text or csv, HEADER, DELIMITER, NULL, QUOTE, ESCAPE "
                "and FORCE_QUOTE *.",
            )
        csv, quote = form == "csv", options.get("quote", '"')
        delimiter, escape = options.get("delimiter", "\t,"[csv]), options.get("escape", quote)
        if any(len(mark.encode()) != 1 or mark in "\r\n" for mark in (delimiter, quote, escape)):
            raise Failure("22023", "COPY's delimiter, quote and escape are one character each.")
        if delimiter == quote if csv else delimiter.isalnum() or delimiter in "\\.":
            raise Failure("22023", f"COPY's delimiter cannot be {delimiter}.")
        if (header := TRUTH.get(options.get("header", "off").lower())) is None:
            raise Failure("22023", "COPY's HEADER is true or false.")
        null = options.get("null", "" if csv else "\\N")
        if len(null) > 100:
            raise Failure("22023", "COPY's NULL is at most 100 characters long.")
        return cls(csv, delimiter, null, header, quote, escape, "force_quote" in options)

    def line(self, values: Sequence[str | None]) -> str:
        return (
            self.delimiter.join(self.null if v is None else self._field(v) for v in values) + "\n"
        )

    def _field(self, value: str) -> str:
        escaped = value.translate(self._escapes)
        if self.csv and (
            self.quote_all
            or value in (self.null, "\\.")
            or any(mark in value for mark in (self.delimiter, self.quote, "\r", "\n"))
        ):
            return self.quote + escaped + self.quote
        return value if self.csv else escaped

    @cached_property
    def _escapes(self) -> dict[int, str]:
        if self.csv:
            return {ord(mark): self.escape + mark for mark in (self.quote, self.escape)}
        letters = {self.delimiter: self.delimiter, **_CONTROLS}
        return {ord(mark): f"\\{letter}" for mark, letter in letters.items()}
