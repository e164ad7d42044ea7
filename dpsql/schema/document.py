"""Read a YAML file into nodes, within limits on its size."""

import os

import yaml
from yaml.reader import Reader, ReaderError

from dpsql.errors import SchemaError
from dpsql.schema.node import Node, Source

MAX_BYTES = 2_000_000
MAX_NODES = 250_000
MAX_DEPTH = 32

# Long text counts as several nodes, or aliases to it would make a small file enormous.
_CHARACTERS_PER_NODE = 100
_CORE_TAGS = {
    f"tag:yaml.org,2002:{name}"
    for name in ("str", "int", "float", "bool", "timestamp", "seq", "map")
}


def read_document(path: str | os.PathLike[str]) -> Node:
    name = os.fspath(path)
    source = Source(name, _decode(name, _read(name)))
    try:
        _check_limits(source)
        root = yaml.compose(source.text, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(source, error) from None
    except UnicodeDecodeError:  # the C parser's answer to a tag like !%c0%80
        raise SchemaError(
            f"The schema file {name} holds a malformed YAML tag.",
            hint="Put quotes around text that starts with an exclamation mark.",
        ) from None
    if root is None:
        raise SchemaError(
            f"The schema file {name} is empty.", hint="It needs version, budget and tables."
        )
    return Node(source, root, "the schema file")


def _read(name: str) -> bytes:
    try:
        with open(name, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise SchemaError(
            f"The schema file {name} does not exist.",
            hint="Draft one with dpsql init, or name another with --schema (schema= in Python).",
        ) from None
    except OSError as error:
        raise SchemaError(
            f"Cannot read the schema file {name}: {error.strerror}.",
            hint="Give the path of a YAML file that you may read.",
        ) from None
    if len(data) > MAX_BYTES:
        raise SchemaError(
            f"The schema file {name} is larger than the limit of {MAX_BYTES:,} bytes.",
            hint="Check that this is the schema and not the data, or list fewer values.",
        )
    return data


def _decode(name: str, data: bytes) -> str:
    try:
        text: str = Reader(data).buffer.removesuffix("\0")
    except ReaderError as error:
        # PyYAML reports a control character under the encoding "unicode".
        problem = "holds a control character" if error.encoding == "unicode" else "is not UTF-8"
        before = data[: error.position].decode(errors="replace")
        source = Source(name, data.decode(errors="replace"))
        raise SchemaError(
            f"The schema file {problem}.",
            hint="Save it as plain text in UTF-8.",
            place=source.place(before.count("\n"), len(before), len(before)),
        ) from None
    # Positions must mean the same to the parser and to `Source.place`.
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _check_limits(source: Source) -> None:
    """Measure the document as if its aliases were written out.

    This runs on the event stream because the C composer overflows its stack on deep nesting.
    """
    nodes = 0
    anchors: dict[str | None, tuple[int, int]] = {}  # the nodes and the depth under each
    enclosing: list[tuple[str | None, int]] = []  # anchor, and the nodes before it
    deepest = [0]  # the depth reached so far inside each open collection

    def refuse(message: str, hint: str) -> SchemaError:
        start = event.start_mark
        assert start is not None
        place = source.place(start.line, start.index, start.index)
        return SchemaError(message, hint=hint, place=place)

    for event in yaml.parse(source.text, yaml.CBaseLoader):
        size = depth = 0
        if isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // _CHARACTERS_PER_NODE
            anchors[event.anchor] = size, depth
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise refuse(
                    f"*{event.anchor} does not refer to an earlier, complete value.",
                    f"Mark one with &{event.anchor}, or put this in quotes if it is text.",
                )
            size, depth = anchors[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            size = 1
            enclosing.append((event.anchor, nodes))
            deepest.append(0)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, nodes_before = enclosing.pop()
            depth = deepest.pop() + 1
            anchors[anchor] = nodes - nodes_before, depth
        nodes += size
        deepest[-1] = max(deepest[-1], depth)
        if nodes > MAX_NODES:
            raise refuse(
                f"The schema file holds more than {MAX_NODES:,} keys and values.",
                "List fewer values. An alias counts as everything that it stands for.",
            )
        if len(enclosing) + depth > MAX_DEPTH:
            raise refuse(
                f"The schema file is nested more than {MAX_DEPTH} levels deep.",
                "A schema needs six levels. Check the brackets, indentation and aliases.",
            )
        if (tag := getattr(event, "tag", None)) and tag not in _CORE_TAGS:
            raise refuse(
                f"The YAML tag {tag} is not supported.", "Remove it, or put it in quotes as text."
            )


def _syntax_error(source: Source, error: yaml.MarkedYAMLError) -> SchemaError:
    mark = error.problem_mark
    assert mark is not None
    hint = "Check the indentation, and put quotes around text that holds : # , [ ] { or }."
    if source.text.startswith("\t", mark.index):
        hint = "Indent with spaces; YAML does not allow tabs."
    elif "\xa0" in source.text:
        line = source.text.count("\n", 0, source.text.index("\xa0")) + 1
        hint += f" Line {line} holds a no-break space, which YAML does not take for a space."
    elif error.context_mark and not source.text[mark.index :].strip():
        # The parser ran off the end of the file, so show where the open construct began.
        mark, hint = error.context_mark, "Close the bracket or quote, or add the missing colon."
    elif error.context_mark and error.context_mark.line != mark.line:
        hint += f" The mistake may be as early as line {error.context_mark.line + 1}."
    problem = ", ".join(part for part in (error.context, error.problem) if part)
    return SchemaError(
        f"The schema file is not valid YAML: {problem}.",
        hint=hint,
        place=source.place(mark.line, mark.index, mark.index),
    )
