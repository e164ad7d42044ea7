"""YAML nodes that keep their own text and position, and leave types to the schema.

YAML 1.1 would read `NO` as false, `010` as 8 and `1e-6` as text.
"""

from collections.abc import Collection
from dataclasses import dataclass

import yaml

from dpsql.errors import SchemaError, point_at, suggest

_NULLS = ("", "~", "null", "Null", "NULL")


@dataclass(frozen=True)
class Source:
    name: str
    text: str

    def place(self, line: int, start: int, end: int) -> str:
        """Return the file's name, and the line (counted from 0) with carets under a span."""
        # Blank lines stand in for the earlier ones, which every column would otherwise rescan.
        line_start = self.text.rfind("\n", 0, start) + 1
        excerpt = "\n" * line + self.text[line_start : start + 100]
        return f"In {self.name},\n{point_at(excerpt, line + start - line_start, end - start)}"


@dataclass(slots=True)
class Node:
    source: Source
    raw: yaml.Node
    label: str  # what messages call it

    @property
    def place(self) -> str:
        start = self.raw.start_mark
        return self.source.place(start.line, start.index, self.raw.end_mark.index)

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.raw, yaml.MappingNode)

    @property
    def is_null(self) -> bool:
        return self._is_unquoted(_NULLS)

    def error(self, message: str, hint: str) -> SchemaError:
        return SchemaError(message, hint=hint, place=self.place)

    def text(self) -> str:
        if not isinstance(self.raw, yaml.ScalarNode):
            raise self.error(
                f"Expected a single value for {self.label}.",
                "Put text in quotes if it holds brackets, braces or a colon.",
            )
        text: str = self.raw.value
        if "\0" in text:
            raise self.error(f"There is a NUL character in {self.label}.", "Remove it.")
        return text

    def items(self) -> list["Node"]:
        if not isinstance(self.raw, yaml.SequenceNode):
            raise self.error(f"Expected a list for {self.label}.", "Write it as [first, second].")
        return [Node(self.source, item, self.label) for item in self.raw.value]

    def pairs(self, example: str) -> dict[str, tuple["Node", "Node"]]:
        """Return a mapping's keys and values by the keys' text, with `<<` merged in."""
        if not self.is_mapping:
            raise self.error(
                f"Expected keys and values for {self.label}.", f"For example: {example}"
            )
        own: dict[str, tuple[Node, Node]] = {}
        for raw_key, raw_value in self.raw.value:
            key = Node(self.source, raw_key, f"a key of {self.label}")
            name = key.text()
            if name in own:
                first_line = own[name][0].raw.start_mark.line + 1
                raise key.error(
                    f"{name} appears twice in {self.label}.",
                    f"Keep either this one or the one on line {first_line}.",
                )
            own[name] = key, Node(self.source, raw_value, name)
        if "<<" not in own or not own["<<"][0]._is_unquoted(["<<"]):
            return own
        _, bases = own.pop("<<")
        merged: dict[str, tuple[Node, Node]] = {}
        for base in bases.items() if isinstance(bases.raw, yaml.SequenceNode) else [bases]:
            for name, pair in base.pairs("<<: *anchor").items():
                merged.setdefault(name, pair)
        return merged | own

    def fields(self, known: Collection[str], example: str) -> dict[str, "Node"]:
        """Return the values of a mapping with fixed keys. A null counts as left out."""
        pairs = self.pairs(example)
        for name, (key, _) in pairs.items():
            if name not in known:
                raise key.error(f"Unknown key {name} in {self.label}.", _key_hint(name, known))
        return {name: value for name, (_, value) in pairs.items() if not value.is_null}

    def named(self, example: str) -> list[tuple["Node", "Node"]]:
        """Return the pairs of a mapping whose keys are SQL names, in which case does not count."""
        seen: dict[str, str] = {}
        pairs = self.pairs(example)
        for name, (key, _) in pairs.items():
            if not name:
                raise key.error(f"A name in {self.label} is empty.", f"For example: {example}")
            if seen.setdefault(name.lower(), name) != name:
                raise key.error(
                    f"{seen[name.lower()]} and {name} differ only in case.",
                    "SQL takes them for one name. Keep one of them.",
                )
        if not pairs:
            raise self.error(f"There is nothing under {self.label}.", f"For example: {example}")
        return list(pairs.values())

    def _is_unquoted(self, spellings: Collection[str]) -> bool:
        raw = self.raw
        return isinstance(raw, yaml.ScalarNode) and not raw.style and raw.value in spellings


def _key_hint(name: str, known: Collection[str]) -> str:
    if ":" in name:
        return "Put a space after the colon."
    if name[:1].isdigit():
        return "Inside braces a comma ends a value. Write numbers as 1000 or 0.5."
    return suggest(name, known) or f"The keys here are {', '.join(known)}."
