"""The JSON Schema for editors and the real loader agree on good files and on bad ones."""

import json
import re
from dataclasses import fields
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from dpsql import SchemaError
from dpsql.schema import CsvOptions, budget, columns, load_schema, tables
from dpsql.schema.scalars import READERS

ROOT = Path(__file__).parent.parent
PUBLISHED = json.loads((ROOT / "schemas" / "dpsql.schema.json").read_text("utf-8"))
FILES = [
    *ROOT.glob("schemas/*.yaml"),
    *ROOT.glob("benchmarks/schemas/*.yaml"),
    *ROOT.parent.glob("shared/schemas/*.yaml"),
]
SHOWN = [
    block
    for page in sorted(ROOT.glob("docs/*.md"))
    for block in re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    if block.startswith("version:")
]


class EditorLoader(yaml.SafeLoader):
    """Reads plain scalars as editors do, by YAML 1.2: 1e-6 is a number, NO and dates are text."""

    yaml_implicit_resolvers = {}  # noqa: RUF012


for tag, pattern in {
    "null": "~|null|",
    "bool": "true|false",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?",
    "merge": "<<",
}.items():
    EditorLoader.add_implicit_resolver(
        f"tag:yaml.org,2002:{tag}", re.compile(f"({pattern})$", re.IGNORECASE), None
    )


def verdicts(text, folder):
    """Return whether the loader accepts a file, and whether the JSON Schema does."""
    valid = Draft7Validator(PUBLISHED).is_valid(yaml.load(text, EditorLoader))
    (path := folder / "schema.yaml").write_text(text, "utf-8")
    try:
        load_schema(path)
    except SchemaError:
        return False, valid
    return True, valid


def file(top="version: 1", budget="epsilon: 1", table="privacy_unit: row", column="type: text"):
    return f"""
        {top}
        budget: {{{budget}}}
        tables:
          people: {{privacy_unit: id, columns: {{id: {{type: text}}, ok: {{type: boolean}}}}}}
          t: {{columns: {{x: {{{column}}}}}, {table}}}
    """


def cases(**parts):
    return [(part, text.strip()) for part, texts in parts.items() for text in texts.split("|")]


GOOD = cases(
    top='version: "1"',
    budget="""epsilon: 1e15 | epsilon: 1_000, delta: 0 | epsilon: 1, delta: 1e-6, accounting: zCDP
        | epsilon: 2, query_epsilon: 1e-6, query_delta: null | epsilon: 1, partition_by: [people.ok]
        """,
    table="""public: yes | public: false, privacy_unit: x, max_rows: 1e3
        | privacy_unit: {via: x, references: people.id}, description: 2020
        | privacy_unit: row, max_rows: 1, file: 2024/*.csv | public: true, row_count: 0""",
    csv="""delimiter: tab | delimiter: ";", decimal_separator: ",", thousands_separator: " "
        | decimal_places: 18, skip: 0 | date_format: "%d/%m/%Y", timestamp_format: "%-m/%-d/%y %H"
        | nulls: [NA, -999, ""] | encoding: Latin-1, header: no, row_names: true
        | blank_rows: skip, total_rows: keep""",
    column="""type: Integer, lower: -1_000, upper: 1e6 | type: float, lower: .5, upper: null
        | type: text, values: [NO, 1.10, true, ""] | type: boolean, values: [yes], nullable: off
        | type: date, lower: 2024-01-31, unique: true | type: decimal, values: [0.1, 2]
        | type: timestamp, lower: 2024-01-31, upper: 2024-02-01T18:30:00+01:00""",
)
BAD = cases(
    top="version: 2 | versoin: 1 | # nothing",
    budget="""delta: 0 | epsilon: 0 | epsilon: 1e16 | epsilon: much | epsilon: null
        | epsilon: 1, delta: 1 | epsilon: 1, delta: -1e-9 | epsilon: 1e12, query_epsilon: 1e10
        | epsilon: 1, accounting: renyi | epsilon: 1, partition_by: people.ok | epsilon: 1, rho: 1
        | epsilon: 1, partition_by: [ok] | epsilon: 1, partition_by: [people.ok, people.ok]""",
    table="""public: false | privacy_unit: null | public: true, privacy_unit: row | public: maybe
        | public: true, max_rows: 2 | privacy_unit: row, max_rows: 2 | privacy_unit: x, max_rows: 0
        | privacy_unit: x, max_rows: 1.5 | privacy_unit: row, row_count: -1 | privacy_unit: [x]
        | privacy_unit: {via: x} | privacy_unit: {via: x, references: id} | public: true, rows: 5
        | public: true, file: /data/t.csv""",
    csv="""delimiter: ";;" | delimiter: '"' | decimal_separator: ";" | thousands_separator: _
        | decimal_places: 19 | date_format: dd/mm/yyyy | timestamp_format: "%H:%M" | nulls: NA
        | encoding: ebcdic | skip: -1 | header: 2 | blank_rows: drop | quote: x""",
    column="""lower: 0 | type: varchar | type: text, lower: a | type: boolean, upper: 1
        | type: integer, lower: 0.5 | type: integer, values: [a] | type: float, upper: .inf
        | type: text, values: [] | type: text, values: [a, a] | type: text, values: [a, null]
        | type: text, values: a | type: date, lower: 31/01/2024 | type: timestamp, upper: 2024
        | type: text, nullable: 0 | type: integer, uper: 5 | type: text, description: [a]""",
)


def varied(part, text):
    return file(table=f"public: true, csv: {{{text}}}") if part == "csv" else file(**{part: text})


def test_it_is_a_valid_json_schema():
    Draft7Validator.check_schema(PUBLISHED)


def test_it_has_exactly_the_loaders_keys_and_types():
    known = {name: set(d.get("properties", ())) for name, d in PUBLISHED["definitions"].items()}
    assert known["budget"] == set(budget._KEYS)
    assert known["table"] == set(tables._KEYS)
    assert known["column"] == set(columns._KEYS)
    assert known["csv"] == {field.name for field in fields(CsvOptions)}
    assert PUBLISHED["definitions"]["column"]["properties"]["type"]["anyOf"][0]["enum"] == [
        *READERS
    ]


def test_both_accept_every_file_and_every_example_in_the_docs(tmp_path):
    assert FILES
    assert SHOWN
    for text in [*(path.read_text("utf-8") for path in FILES), *SHOWN]:
        assert verdicts(text, tmp_path) == (True, True), text


@pytest.mark.parametrize(("listed", "verdict"), [(GOOD, True), (BAD, False)], ids=["good", "bad"])
def test_both_judge_each_variant_alike(listed, verdict, tmp_path):
    found = {case: verdicts(varied(*case), tmp_path) for case in listed}
    assert {case: each for case, each in found.items() if each != (verdict, verdict)} == {}
