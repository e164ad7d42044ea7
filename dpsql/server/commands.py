"""The statements that concern a connection. Whatever else arrives is a `Select` for the session."""

from dataclasses import dataclass

from dpsql.server.copy_format import CopyFormat


@dataclass(frozen=True)
class Select:
    sql: str
    parameters: int  # the highest $n


@dataclass(frozen=True)
class Begin:
    tag: str
    modes: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class End:
    commit: bool
    chain: bool


@dataclass(frozen=True)
class Savepoint:
    name: str


@dataclass(frozen=True)
class Release:
    name: str


@dataclass(frozen=True)
class RollbackTo:
    name: str


@dataclass(frozen=True)
class Set:
    values: tuple[tuple[str, str], ...]
    local: bool


@dataclass(frozen=True)
class Reset:
    name: str | None  # None stands for ALL, here and below
    tag: str = "RESET"
    local: bool = False


@dataclass(frozen=True)
class Show:
    name: str | None


@dataclass(frozen=True)
class Declare:
    name: str
    query: Select
    binary: bool
    hold: bool


@dataclass(frozen=True)
class Fetch:
    name: str
    direction: str  # forward, absolute or relative
    count: int  # negative to go backward
    move: bool


@dataclass(frozen=True)
class Close:
    name: str | None


@dataclass(frozen=True)
class Prepare:
    name: str
    query: Select
    declared: int  # how many types were listed


@dataclass(frozen=True)
class Execute:
    name: str
    arguments: tuple[str, ...]  # as SQL


@dataclass(frozen=True)
class Deallocate:
    name: str | None


@dataclass(frozen=True)
class DiscardAll:
    pass


@dataclass(frozen=True)
class Copy:
    query: Select
    format: CopyFormat


@dataclass(frozen=True)
class Nothing:
    """A statement with nothing to act on here, such as UNLISTEN; or with no tag, none at all."""

    tag: str = ""


Command = (
    Select
    | Begin
    | End
    | Savepoint
    | Release
    | RollbackTo
    | Set
    | Reset
    | Show
    | Declare
    | Fetch
    | Close
    | Prepare
    | Execute
    | Deallocate
    | DiscardAll
    | Copy
    | Nothing
)
