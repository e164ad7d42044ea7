"""From a message's text to commands."""

from collections.abc import Callable
from functools import lru_cache

from dpsql.server import commands as c
from dpsql.server.copy_format import CopyFormat
from dpsql.server.failures import Failure
from dpsql.server.lexer import Token, number_of, statements, substitute

ALL_ROWS = 2**62

_LONGEST_CACHED = 10_000
_WRITES = frozenset(
    {"alter", "analyze", "call", "cluster", "comment", "create", "delete", "do", "drop", "grant"}
    | {"insert", "lock", "merge", "refresh", "reindex", "revoke", "truncate", "update", "vacuum"}
)
_LEVELS = ("serializable", "repeatable read", "read committed", "read uncommitted")
_MODES = {
    **{f"isolation level {level}": ("transaction_isolation", level) for level in _LEVELS},
    "read only": ("transaction_read_only", "on"),
    "read write": ("transaction_read_only", "off"),
    "deferrable": ("transaction_deferrable", "on"),
    "not deferrable": ("transaction_deferrable", "off"),
}
_SPELT_OUT = {
    "time zone": "timezone",
    "transaction isolation level": "transaction_isolation",
    "session authorization": "session_authorization",
    "names": "client_encoding",
    "schema": "search_path",
}
_STEPS = {
    "next": ("forward", 1),
    "prior": ("forward", -1),
    "first": ("absolute", 1),
    "last": ("absolute", -1),
}


def parse(text: str) -> tuple[c.Command, ...]:
    """Read every statement first, so that a mistake in the last one keeps the first from running.

    >>> parse("BEGIN; SELECT ';', $2")
    (Begin(tag='BEGIN', modes=()), Select(sql="SELECT ';', $2", parameters=2))
    """
    return _parse_cached(text) if len(text) <= _LONGEST_CACHED else _parse(text)


def _parse(text: str) -> tuple[c.Command, ...]:
    return tuple(_command(_Words(text, statement)) for statement in statements(text))


_parse_cached = lru_cache(maxsize=1024)(_parse)


class _Words:
    """One statement's tokens, read from left to right."""

    def __init__(self, text: str, tokens: list[Token]) -> None:
        self._text, self._tokens, self._at = text, tokens, 0

    @property
    def left(self) -> int:
        return len(self._tokens) - self._at

    def peek(self) -> Token:
        if not self.left:
            raise self.mistake()
        return self._tokens[self._at]

    def take(self, *kinds: str) -> str:
        if (token := self.peek()).kind not in kinds:
            raise self.mistake()
        self._at += 1
        return token.value

    def name(self) -> str:
        return self.take("word", "name")

    def name_or_all(self) -> str | None:
        return None if self.accept("all") else self.name()

    def accept(self, *phrases: str) -> str:
        """Pass over the first of `phrases` that comes next, and return it."""
        for phrase in phrases:
            words = phrase.split()
            if [t.text.lower() for t in self._tokens[self._at : self._at + len(words)]] == words:
                self._at += len(words)
                return phrase
        return ""

    def expect(self, *phrases: str) -> str:
        if not (phrase := self.accept(*phrases)):
            raise self.mistake()
        return phrase

    def integer(self) -> int:
        sign = self.accept("-", "+")
        if not self.peek().text.isdigit() or len(self.peek().text) > 18:
            raise self.mistake()
        return int(sign + self.take("number"))

    def value(self) -> str:
        return self.accept("-", "+") + self.take("word", "name", "string", "number")

    def select(self, tokens: list[Token] | None = None) -> c.Select:
        """Return `tokens`, or all that is left, as a query."""
        if tokens is None:
            self.peek()
            tokens, self._at = self._tokens[self._at :], len(self._tokens)
        if tokens[0].text.lower() in _WRITES:
            # Refused here, so that the password in an ALTER USER reaches no log.
            raise Failure("25006", f"dpsql is read-only, and cannot run {tokens[0].text.upper()}.")
        numbers = (number_of(token) for token in tokens if token.kind == "parameter")
        return c.Select(self._text[tokens[0].start : tokens[-1].end], max(numbers, default=0))

    def bracketed(self, *, commas: bool) -> list[c.Select]:
        """Return what stands in parentheses, if they come next, whole or cut at its commas."""
        if not self.accept("("):
            return []
        parts, start, depth = [], self._at, 1
        while depth:
            text = self.peek().text
            depth += (text in ("(", "[")) - (text in (")", "]"))
            if not depth or (commas and depth == 1 and text == ","):
                if start == self._at:
                    raise self.mistake()
                parts.append(self.select(self._tokens[start : self._at]))
                start = self._at + 1
            self._at += 1
        return parts

    def mistake(self) -> Failure:
        if not self.left:
            return Failure("42601", "The statement ends early.", position=self._tokens[-1].end + 1)
        token = self.peek()
        return Failure("42601", f"Syntax error at {token.text[:80]}.", position=token.start + 1)


def _command(words: _Words) -> c.Command:
    # asyncpg's pool sends this with its RESET ALL. No lock can have been taken.
    if words.left == 4 and words.accept("select pg_advisory_unlock_all ( )"):
        return c.Nothing("SELECT 0")
    if not (rule := _RULES.get(words.peek().text.lower())):
        return words.select()
    command = rule(words, words.name())
    if words.left:
        raise words.mistake()
    return command


def _begin(words: _Words, verb: str) -> c.Command:
    if verb == "start":
        words.expect("transaction")
        return c.Begin("START TRANSACTION", _modes(words))
    words.accept("work", "transaction")
    return c.Begin("BEGIN", _modes(words))


def _modes(words: _Words, prefix: str = "") -> tuple[tuple[str, str], ...]:
    modes = {}
    while words.left:
        name, value = _MODES[words.expect(*_MODES)]
        modes[prefix + name] = value
        words.accept(",")
    return tuple(modes.items())


def _end(words: _Words, verb: str) -> c.Command:
    words.accept("work", "transaction")
    if verb == "rollback" and words.accept("to"):
        return c.RollbackTo(_after(words, "savepoint").name())
    return c.End(
        verb in ("commit", "end"), words.accept("and chain", "and no chain") == "and chain"
    )


def _after(words: _Words, optional: str) -> _Words:
    if words.left > 1:
        words.accept(optional)
    return words


def _setting(words: _Words) -> str:
    if phrase := words.accept(*_SPELT_OUT):
        return _SPELT_OUT[phrase]
    parts = [words.name()]
    while words.accept("."):
        parts.append(words.name())
    return ".".join(parts).lower()


def _set(words: _Words, _: str) -> c.Command:
    if words.accept("session authorization default"):
        return c.Nothing("SET")
    local = words.accept("local", "session") == "local"
    if words.accept("characteristics as transaction"):
        return c.Set(_modes(words, "default_"), local=False)
    if words.accept("transaction"):
        return c.Set(_modes(words), local=True)
    name = _setting(words)
    words.accept("=", "to")
    if words.accept("default"):
        return c.Reset(name, "SET", local)
    values = [words.value()]
    while words.accept(","):
        values.append(words.value())
    return c.Set(((name, ", ".join(values)),), local)


def _declare(words: _Words, _: str) -> c.Command:
    name, binary = words.name(), False
    while option := words.accept("binary", "asensitive", "insensitive", "scroll", "no scroll"):
        binary |= option == "binary"
    words.expect("cursor")
    hold = words.accept("with hold", "without hold") == "with hold"
    words.expect("for")
    return c.Declare(name, words.select(), binary, hold)


def _fetch(words: _Words, verb: str) -> c.Command:
    direction, count = "forward", 1
    if step := words.accept(*_STEPS):
        direction, count = _STEPS[step]
    elif jump := words.accept("absolute", "relative"):
        direction, count = jump, words.integer()
    else:
        backward = words.accept("forward", "backward") == "backward"
        if words.accept("all"):
            count = ALL_ROWS
        elif words.peek().kind in ("number", "sign"):
            count = words.integer()
        count *= -1 if backward else 1
    words.accept("from", "in")
    return c.Fetch(words.name(), direction, count, move=verb == "move")


def _prepare(words: _Words, _: str) -> c.Command:
    name, types = words.name(), words.bracketed(commas=True)
    words.expect("as")
    query = words.select()
    if any(len(kind.sql) > 63 for kind in types):
        raise Failure("42704", "A parameter's type does not exist.")
    casts = {n: f"CAST(${n} AS {kind.sql})" for n, kind in enumerate(types, start=1)}
    sql = "".join(substitute(query.sql, lambda n: casts.get(n, f"${n}")))
    return c.Prepare(name, c.Select(sql, query.parameters), len(types))


def _execute(words: _Words, _: str) -> c.Command:
    return c.Execute(words.name(), tuple(part.sql for part in words.bracketed(commas=True)))


def _discard(words: _Words, _: str) -> c.Command:
    what = words.expect("all", "plans", "sequences", "temp", "temporary")
    tag = f"DISCARD {what.removesuffix('orary').upper()}"
    return c.DiscardAll() if what == "all" else c.Nothing(tag)


def _unlisten(words: _Words, _: str) -> c.Command:
    if not words.accept("*"):
        words.name()
    return c.Nothing("UNLISTEN")


def _copy(words: _Words, _: str) -> c.Command:
    queries = words.bracketed(commas=False)
    if not queries or not words.accept("to stdout"):
        raise Failure(
            "0A000",
            "COPY can only send a query's answer to the client.",
            hint="Write COPY (SELECT ...) TO STDOUT.",
        )
    words.accept("with")
    options = {}
    if words.accept("("):
        while True:
            name = words.name()
            flag = words.peek().text in (",", ")")
            options[name] = "true" if flag else words.accept("*") or words.value()
            if words.expect(",", ")") == ")":
                break
    while words.left:  # the older syntax, which psql's \copy passes on
        if form := words.accept("csv", "binary"):
            options["format"] = form
        elif words.accept("header"):
            options["header"] = "true"
        elif words.accept("force quote *"):
            options["force_quote"] = "*"
        else:
            name = words.name()
            options[name] = _after(words, "as").take("string")
    return c.Copy(queries[0], CopyFormat.of(options))


_RULES: dict[str, Callable[[_Words, str], c.Command]] = {
    **dict.fromkeys(("begin", "start"), _begin),
    **dict.fromkeys(("commit", "end", "rollback", "abort"), _end),
    "savepoint": lambda words, _: c.Savepoint(words.name()),
    "release": lambda words, _: c.Release(_after(words, "savepoint").name()),
    "set": _set,
    "reset": lambda words, _: c.Reset(None if words.accept("all") else _setting(words)),
    "show": lambda words, _: c.Show(None if words.accept("all") else _setting(words)),
    "declare": _declare,
    **dict.fromkeys(("fetch", "move"), _fetch),
    "close": lambda words, _: c.Close(words.name_or_all()),
    "prepare": _prepare,
    "execute": _execute,
    "deallocate": lambda words, _: c.Deallocate(_after(words, "prepare").name_or_all()),
    "discard": _discard,
    "unlisten": _unlisten,
    "copy": _copy,
}
