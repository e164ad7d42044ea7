"""The run-time parameters that drivers set and read. The session holds those named dpsql.*."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from dpsql.errors import suggest
from dpsql.server.decoding import TRUTH
from dpsql.server.failures import Failure

SERVER_VERSION = "16.0"

_LONGEST_VALUE = 1000
_LEVELS = ("debug", "log", "info", "notice", "warning", "error")
_MILLISECONDS = {"us": 0.001, "": 1, "ms": 1, "s": 1000, "min": 60_000, "h": 3.6e6, "d": 8.64e7}
_UTC = re.compile(r"(etc/)?(utc|gmt|z|zulu|universal|local|)[+-]?[0:]*", re.IGNORECASE)


class _Parameter(NamedTuple):
    default: str
    # Returns the value to keep, or None for one that is not supported. None if it cannot be set.
    check: Callable[[str], str | None] | None = str
    reported: bool = False


def _switch(value: str) -> str | None:
    return {True: "on", False: "off", None: None}[TRUTH.get(value.lower())]


def _among(*choices: str) -> Callable[[str], str | None]:
    return lambda value: value.lower() if value.lower() in choices else None


def _encoding(value: str) -> str | None:
    spellings = {"utf8": "UTF8", "unicode": "UTF8", "sqlascii": "SQL_ASCII"}
    return spellings.get(re.sub(r"[\W_]", "", value.lower()))


def _date_style(value: str) -> str | None:
    # ISO output is the same in each order of day and month, and only ISO input is read.
    known = {"iso", "mdy", "dmy", "ymd", "us", "euro", "european"}
    return "ISO, MDY" if set(re.findall(r"\w+", value.lower())) <= known else None


def _duration(value: str) -> str | None:
    return None if _milliseconds(value) is None else value


def _milliseconds(value: str) -> float | None:
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?) *(us|ms|s|min|h|d|)", value)
    return float(found[1]) * _MILLISECONDS[found[2]] if found else None


_ISOLATION = _Parameter(
    "read committed",
    _among("read committed", "read uncommitted", "repeatable read", "serializable"),
)
_PARAMETERS = {
    "application_name": _Parameter("", reported=True),
    "bytea_output": _Parameter("hex", _among("hex")),
    "client_encoding": _Parameter("UTF8", _encoding, reported=True),
    "client_min_messages": _Parameter("notice", _among(*_LEVELS)),
    "DateStyle": _Parameter("ISO, MDY", _date_style, reported=True),
    "default_transaction_deferrable": _Parameter("off", _switch),
    "default_transaction_isolation": _ISOLATION,
    "default_transaction_read_only": _Parameter("off", _switch, reported=True),
    "extra_float_digits": _Parameter("1"),
    "idle_in_transaction_session_timeout": _Parameter("0", _duration),
    "in_hot_standby": _Parameter("off", None, reported=True),
    "integer_datetimes": _Parameter("on", None, reported=True),
    "IntervalStyle": _Parameter("postgres", _among("postgres"), reported=True),
    "is_superuser": _Parameter("off", None, reported=True),
    "jit": _Parameter("off", _switch),
    "lc_collate": _Parameter("C", None),
    "lc_ctype": _Parameter("C", None),
    "lc_messages": _Parameter("C"),
    "lc_monetary": _Parameter("C"),
    "lock_timeout": _Parameter("0", _duration),
    "max_identifier_length": _Parameter("63", None),
    "max_index_keys": _Parameter("32", None),
    "row_security": _Parameter("on", _switch),
    "search_path": _Parameter('"$user", public'),
    "server_encoding": _Parameter("UTF8", None, reported=True),
    "server_version": _Parameter(SERVER_VERSION, None, reported=True),
    "server_version_num": _Parameter("160000", None),
    "session_authorization": _Parameter("", None, reported=True),
    "standard_conforming_strings": _Parameter(
        "on", lambda value: "on" if _switch(value) == "on" else None, reported=True
    ),
    "statement_timeout": _Parameter("0", _duration),
    # Drivers send their machine's zone unasked, so it cannot be an error.
    "TimeZone": _Parameter("UTC", lambda _: "UTC", reported=True),
    "transaction_deferrable": _Parameter("off", _switch),
    "transaction_isolation": _ISOLATION,
    "transaction_read_only": _Parameter("off", _switch),
    "work_mem": _Parameter("4MB"),
}
_SPELLINGS = {name.lower(): name for name in _PARAMETERS}
_DEFAULTS = {name.lower(): parameter.default for name, parameter in _PARAMETERS.items()}
_REPORTED = [name for name, parameter in _PARAMETERS.items() if parameter.reported]


class Snapshot(NamedTuple):
    """Values by lower-case name. They are replaced and never changed, so savepoints share them."""

    current: Mapping[str, str]
    lasting: Mapping[str, str]  # without what SET LOCAL did


def is_ours(name: str) -> bool:
    return re.fullmatch(r"dpsql\.[a-z_]+", name) is not None


def is_ignored_zone(name: str, value: str) -> bool:
    return name == "timezone" and not _UTC.fullmatch(value)


def spelling(name: str) -> str:
    if name not in _SPELLINGS:
        hint = suggest(name[:80], _PARAMETERS)
        raise Failure("42704", f"There is no setting called {name[:80]}.", hint=hint)
    return _SPELLINGS[name]


class Settings:
    def __init__(
        self, user: str, options: Mapping[str, str], tell_session: Callable[[str], object]
    ) -> None:
        self._tell_session = tell_session
        values = {**_DEFAULTS, "session_authorization": user}
        self.state = Snapshot(values, values)
        for name, value in options.items():
            self.set(name, value)
        self._initial = self.state.current
        self._reported: Mapping[str, str] = {}

    @property
    def timeout(self) -> float | None:
        """Return the client's own limit on a query, in seconds."""
        return (_milliseconds(self.state.current["statement_timeout"]) or 0) / 1000 or None

    def wants(self, severity: str) -> bool:
        least = self.state.current["client_min_messages"]
        return _LEVELS.index(severity.lower()) >= _LEVELS.index(least)

    def set(self, name: str, value: str, *, local: bool = False) -> None:
        if len(value) > _LONGEST_VALUE:
            raise Failure("22023", f"A setting is at most {_LONGEST_VALUE:,} characters long.")
        if is_ours(name):
            return self._change(name, value, local)
        parameter = _PARAMETERS[spelling(name)]
        if parameter.check is None:
            raise Failure("55P02", f"The setting {name} cannot be changed.")
        if (checked := parameter.check(value)) is None:
            message = f"The setting {name} cannot be {value}."
            raise Failure("22023", message, hint=f"Its default is {parameter.default}.")
        self._change(name, checked, local)
        if name.startswith("default_transaction_"):
            self._change(name.removeprefix("default_"), checked, local)

    def reset(self, name: str | None, *, local: bool = False) -> None:
        """Return one setting, or all, to its value at the start of the connection."""
        if name is None:
            self.restore(Snapshot(self._initial, self._initial))
        elif is_ours(name) or spelling(name):
            self._change(name, self._initial.get(name), local)

    def restore(self, state: Snapshot) -> None:
        if (old := self.state.current) is not state.current:
            for name in filter(is_ours, {*old, *state.current}):
                if old.get(name) != state.current.get(name):
                    self._forward(name, state.current.get(name))
        self.state = state

    def changes(self) -> Iterator[tuple[str, str]]:
        """Yield what the client has yet to be told through ParameterStatus."""
        told, self._reported = self._reported, self.state.current
        if told is not self._reported:
            for name in _REPORTED:
                if (value := self._reported[name.lower()]) != told.get(name.lower()):
                    yield name, value

    def _change(self, name: str, value: str | None, local: bool) -> None:
        def changed(values: Mapping[str, str]) -> Mapping[str, str]:
            return {k: v for k, v in {**values, name: value}.items() if v is not None}

        if is_ours(name):
            self._forward(name, value)
        current, lasting = self.state
        local |= name.startswith("transaction_") and value != current.get(f"default_{name}")
        self.state = Snapshot(changed(current), lasting if local else changed(lasting))

    def _forward(self, name: str, value: str | None) -> None:
        quoted = (value or "").replace("'", "''")
        self._tell_session(f"RESET {name}" if value is None else f"SET {name} = '{quoted}'")
