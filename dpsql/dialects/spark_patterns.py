"""RE2's regular expressions as Java's, with a bound on how long Java can take over them.

Java backtracks, and recurses once for each repeat of a group, so a long row would overflow its
stack. Only single characters may therefore repeat without limit.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_letters, digits

from dpsql.dialects.spark_literals import unsupported

_ANY = r"[\x{0}-\x{10ffff}]"
_MOST_GROUP_REPEATS = 20
_MOST_DEPTH = 20
_MOST_FRAMES = 3000  # of Java's stack, which holds some 10,000
_BEYOND = 128  # stands for every character outside ASCII
_ALL = frozenset(range(_BEYOND + 1))

_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|x..|[pP].|.)"
_TOKEN = re.compile(
    rf"\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|\((?:\?P?<\w+>|\?[^:)]*[:)])?|{_ESCAPE}"
    r"|(?:[*+?]|\{\d+(?:,\d*)?\})\??|.",
    re.DOTALL,
)
_MEMBER = re.compile(
    rf"(\[:\^?\w+:\]|\\[dDwWsS]|\\[pP](?:\{{[^}}]*\}}|.))|({_ESCAPE}|.)(?:-({_ESCAPE}|.))?",
    re.DOTALL,
)
_COUNT = re.compile(r"\{(\d+)(,?)(\d*)\}\??")
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_WORD = ascii_letters + digits + "_"
_CLASSES = {
    **dict.fromkeys((r"\d", "[:digit:]"), digits),
    **dict.fromkeys((r"\w", "[:word:]"), _WORD),
    r"\s": " \t\n\f\r",
    "[:space:]": " \t\n\v\f\r",
    "[:blank:]": " \t",
    "[:alpha:]": ascii_letters,
    "[:alnum:]": ascii_letters + digits,
    "[:lower:]": ascii_letters[:26],
    "[:upper:]": ascii_letters[26:],
    "[:xdigit:]": digits + "abcdefABCDEF",
    "[:punct:]": r"""!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~""",
}
_BOUNDARY = r"(?-i:(?<=\w)(?!\w)|(?<!\w)(?=\w))"  # Java's own takes in letters beyond ASCII
_ANCHORS = {"^": r"\A", r"\A": r"\A", "$": r"\z", r"\z": r"\z", r"\b": _BOUNDARY}
_ANCHORS[r"\B"] = f"(?!{_BOUNDARY})"


def escaped(text: str) -> str:
    return "".join(c if c in _WORD else rf"\x{{{ord(c):x}}}" for c in text)


def wildcards(pieces: Sequence[str]) -> str:
    """Match pieces of fixed lengths with anything between them, never going back over one."""
    first, *middle, last = pieces
    return rf"\A{first}{''.join(f'(?>{_ANY}*?{piece})' for piece in middle)}{_ANY}*{last}\z"


@dataclass(frozen=True)
class _Part:
    """A character, a group or an anchor, with its repeats."""

    java: str
    members: frozenset[int] = frozenset()  # what a character may be, or more
    choices: tuple[tuple["_Part", ...], ...] = ()  # of a group
    least: int = 1
    most: int | None = 1


@dataclass(frozen=True)
class _Rest:
    """What is left to match at some point of a pattern."""

    steps: int = 1
    first: frozenset[int] = frozenset()  # before any other character, it ends at once
    sure: bool = True  # whether it matches anywhere, so that nothing before it is tried again
    empty: bool = True  # whether it can match no characters


class Pattern:
    def __init__(self, text: str, options: str, whole: bool = False) -> None:
        """Take a pattern that RE2 accepts. With `whole` it must match all of a text."""
        text = escaped(text) if "l" in options else text
        if inline := re.match(r"\(\?([is]+)\)", text):
            text, options = text[inline.end() :], options + inline[1]
        self._nocase = options.rfind("i") > options.rfind("c")
        self._dot_all = options.rfind("s") > max(map(options.rfind, "mnp"))
        self._tokens: list[str] = _TOKEN.findall(text)[::-1]
        self.groups = 0
        choices = self._choices(0)
        if _frames(choices) > _MOST_FRAMES:
            raise unsupported("A pattern with this many parts and repeats", "Shorten it.")
        self._parts = [_Part(f"(?:{_spelled(choices)})", choices=choices)]
        self._anchored = whole or all(parts and parts[0].java == r"\A" for parts in choices)
        self._linear = whole and self._wildcards(choices)
        if whole:
            self._parts = [_Part(r"\A"), *self._parts, _Part(r"\z")]
        self.java = "(?iu)" * self._nocase + (self._linear or _spelled([self._parts]))

    def steps(self, length: int) -> int:
        """Return a bound on the work of a search through a text of this length."""
        if self._linear:
            return length * len(self._parts[1].choices[0])
        return _before(self._parts, _Rest(), length).steps * (1 if self._anchored else length + 1)

    @property
    def matches_empty(self) -> bool:
        return _before(self._parts, _Rest(), 1).empty

    def _wildcards(self, choices: Sequence[Sequence[_Part]]) -> str:
        """Return a pattern like those that LIKE and GLOB become in a linear form; else ''."""
        pieces = [""]
        for part in choices[0]:
            if part.java == f"{_ANY}*":
                pieces.append("")
            elif part.members and part.least == part.most:
                pieces[-1] += part.java
            else:
                return ""
        return wildcards(pieces) if len(choices) == 1 and len(pieces) > 1 else ""

    def _choices(self, depth: int) -> tuple[tuple[_Part, ...], ...]:
        if depth > _MOST_DEPTH:
            raise unsupported(f"A pattern with over {_MOST_DEPTH} levels of groups")
        choices: list[list[_Part]] = [[]]
        while self._tokens and (token := self._tokens.pop()) != ")":
            if token == "|":
                choices.append([])
            elif token[0] in "*+?" or _COUNT.fullmatch(token):
                choices[-1].append(_repeated(choices[-1].pop(), token))
            else:
                choices[-1].append(self._part(token, depth))
        return tuple(map(tuple, choices))

    def _part(self, token: str, depth: int) -> _Part:
        if token in _ANCHORS:
            return _Part(_ANCHORS[token])
        if token[0] == "(":
            if token.endswith((":", ")")) and token != "(?:":
                raise unsupported(f"{token} in a pattern", "Begin it with (?i) or (?s) instead.")
            self.groups += token != "(?:"
            choices = self._choices(depth + 1)
            return _Part(f"({'?:' * (token == '(?:')}{_spelled(choices)})", choices=choices)
        if token == ".":
            return _Part(_ANY, _ALL) if self._dot_all else _Part(r"[^\n]", _ALL - {10})
        negated = token.startswith("[^")
        inside = token[1 + negated : -1] if token[0] == "[" else token
        found = [_member(*each) for each in _MEMBER.findall(inside)]
        members = frozenset[int]().union(*(members for _, members, _ in found))
        if self._nocase:
            # Beyond ASCII lie other cases of i, k and s.
            members |= {ord(chr(c).swapcase()) for c in members - {_BEYOND}}
        if negated:
            members = _ALL - members | {_BEYOND} if all(exact for *_, exact in found) else _ALL
        if self._nocase and members & (odd := {_BEYOND, *b"iksIKS"}):
            members |= odd
        return _Part(f"[{'^' * negated}{''.join(java for java, *_ in found)}]", members)


def _spelled(choices: Sequence[Sequence[_Part]]) -> str:
    return "|".join("".join(part.java for part in parts) for parts in choices)


def _frames(choices: Sequence[Sequence[_Part]]) -> int:
    """Return how deep Java may recurse, which it does for each part that it has matched."""

    def depth(part: _Part) -> int:
        if part.members:  # a count recurses wherever characters of two widths meet
            return 1 + (part.most or part.least) - part.least
        inside = _frames(part.choices) if part.choices else 1
        return (part.most or 1) * (inside + 5)  # a group, as which a boundary is written too

    return max(sum(map(depth, parts)) for parts in choices)


def _member(named: str, low: str, high: str) -> tuple[str, frozenset[int], bool]:
    """Return part of a class as Java's, its characters, and whether those in ASCII are exact."""
    if category := re.fullmatch(r"(\\[pP])\{?([LMNPSZ][a-z]?)\}?", named):
        return f"{category[1]}{{{category[2]}}}", _ALL, False
    if not named:
        first, last = _character(low), _character(high or low)
        members = range(min(ord(first), _BEYOND), min(ord(last), _BEYOND) + 1)
        return escaped(first) + f"-{escaped(last)}" * bool(high), frozenset(members), True
    if (plain := named.replace("^", "").lower()) not in _CLASSES:
        raise unsupported(f"{named[:30]} in a pattern", "List the characters in brackets.")
    listed, own = escaped(_CLASSES[plain]), frozenset(map(ord, _CLASSES[plain]))
    return (listed, own, True) if plain == named else (f"[^{listed}]", _ALL - own, True)


def _character(token: str) -> str:
    if len(token) == 1 or not token[1].isalnum():
        return token[-1]
    if token[1] == "x":
        return chr(int(token[2:].strip("{}"), 16))
    if token[1] not in _CONTROLS:
        raise unsupported(f"{token} in a pattern", r"Write the character, or its code as \x41.")
    return _CONTROLS[token[1]]


def _repeated(part: _Part, token: str) -> _Part:
    least, most = {"*": (0, None), "+": (1, None)}.get(token[0], (0, 1))
    if count := _COUNT.fullmatch(token):
        least, most = int(count[1]), int(count[3] or count[1]) if count[3] or not count[2] else None
    too_often = most is None or most > _MOST_GROUP_REPEATS
    if (part.least, part.most) != (1, 1) or (not part.members and too_often):
        raise unsupported(
            "A pattern that repeats a group without a small limit",
            f"Repeat a class, as in [ab]+, or give a count up to {_MOST_GROUP_REPEATS}, as in "
            "(ab){1,5}.",
        )
    return _Part(part.java + token, part.members, part.choices, least, most)


def _before(parts: Sequence[_Part], rest: _Rest, length: int) -> _Rest:
    for part in reversed(parts):
        if part.members:
            rest = _characters_before(part, rest, length)
        elif not part.choices:  # an anchor, after which the rest is sure no longer
            first = _ALL if rest.sure and part.java != r"\z" else rest.first
            rest = _Rest(rest.steps + 1, first, False, rest.empty)
        else:
            after = rest
            for time in range(part.most or 0, 0, -1):
                ways = [_before(each, rest, length) for each in part.choices]
                rest = _either([*ways, *[after] * (time > part.least)])
    return rest


def _characters_before(part: _Part, rest: _Rest, length: int) -> _Rest:
    most, optional = min(length, length if part.most is None else part.most), not part.least
    # The rest is tried after each number of repeats, but gets far only if it can start there.
    tries = max(most - part.least, 0) + 1
    far = 1 if rest.sure or not part.members & rest.first else tries
    first = part.members | rest.first if optional else part.members
    steps = most + tries + far * rest.steps
    return _Rest(steps, first, optional and rest.sure, optional and rest.empty)


def _either(ways: Sequence[_Rest]) -> _Rest:
    first = frozenset[int]().union(*(way.first for way in ways))
    apart = sum(len(way.first) for way in ways) == len(first)
    steps = [way.steps for way in ways]
    return _Rest(
        max(steps) + len(ways) if apart else sum(steps),
        first,
        any(way.sure for way in ways),
        any(way.empty for way in ways),
    )
