import re
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpsql import SchemaError
from dpsql.schema import Budget, Column, Link, load_schema, partition_values
from dpsql.schema.document import MAX_BYTES, MAX_DEPTH, MAX_NODES

ROOT = Path(__file__).parent.parent
REFERENCE = (ROOT / "docs" / "schema.md").read_text(encoding="utf-8")
SURVEY, SALES, SHOP, EXAMS = re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL)


def schema_with(column="{type: integer}", budget="{epsilon: 1}", columns=None):
    return (
        f"version: 1\nbudget: {budget}\ntables:\n  t:\n    privacy_unit: row\n    columns:\n"
        f"      {columns or f'x: {column}'}\n"
    )


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        Path("survey.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_schema("survey.yaml")

    return load


@pytest.fixture
def refusal(load):
    def refusal(content):
        with pytest.raises(SchemaError) as caught:
            load(content)
        assert "survey.yaml" in str(caught.value)
        assert caught.value.hint
        return caught.value

    return refusal


def underlined(place):
    _, line, carets = place.split("\n")
    return line[carets.index("^") : len(carets)]


def test_a_row_table_loads_in_the_files_order(load):
    schema = load(SURVEY)
    survey = schema.tables["survey"]
    assert schema.budget == Budget(10, Fraction(1, 10**6), 1, Fraction(1, 10**8))
    assert (survey.privacy_unit, survey.description) == ("row", "One row for each respondent")
    assert list(survey.columns.values()) == [
        Column("age", "integer", 0, 100, nullable=False),
        Column("income", "decimal", Decimal(0), Decimal(250000)),
        Column("country", "text", values=("DK", "NO", "SE")),
        Column("smoker", "boolean", description="Smoked in the last year"),
        Column("answered", "date", date(2024, 1, 1), date(2024, 12, 31)),
        Column("occupation", "text"),
    ]


def test_people_links_and_the_keys_that_they_imply(load):
    schema = load(SHOP.replace("orders.id", "ORDERS.Id").replace("customer.seg", "Customer.SEG"))
    tables = schema.tables.values()
    assert [(t.privacy_unit, t.max_rows) for t in tables] == [
        ("id", 1),
        ("customer_id", 40),
        (Link("order_id", "orders", "id"), None),
        (None, None),
    ]
    keys = [(t.name, c.name) for t in tables for c in t.columns.values() if c.unique]
    assert keys == [("customer", "id"), ("orders", "id"), ("country", "name")]
    assert schema.budget.partition_by == ("customer.segment",)


def test_zcdp_accounting(load):
    schema = load(schema_with(budget="{epsilon: 1, delta: 1e-6, accounting: zCDP}"))
    assert schema.budget.accounting == "zcdp"


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("{type: boolean}", (False, True)),
        ("{type: text, values: [b, A]}", ("b", "A")),
        ("{type: integer, values: [7, -1]}", (7, -1)),
        ("{type: integer, lower: 1, upper: 9999}", tuple(range(1, 10_000))),
    ],
)
def test_a_partition_lists_its_values(load, column, values):
    text = schema_with(budget="{epsilon: 1, partition_by: [T.x]}", columns=f"X: {column}")
    assert partition_values(load(text)) == [("t.x", values)]


@pytest.mark.parametrize(
    ("column", "words"),
    [
        ("{type: float, values: [0.5]}", "float"),
        ("{type: decimal, lower: 0, upper: 1}", "no public values"),
        ("{type: integer, lower: 1, upper: 3333}", "10,000 cells"),
        ("{type: integer, lower: 0, upper: 1e30}", "10,000 cells"),
    ],
)
def test_an_unfit_partition_is_pointed_at(refusal, column, words):
    columns = f"x: {column}\n      y: {{type: boolean}}"
    error = refusal(schema_with(budget="{epsilon: 1, partition_by: [t.y, t.x]}", columns=columns))
    assert underlined(error.place) == "t.x"
    assert words in error.message


def test_a_public_table_cannot_partition_people(refusal):
    text = schema_with("{type: boolean}", "{epsilon: 1, partition_by: [t.x]}")
    assert "public table" in refusal(text.replace("privacy_unit: row", "public: true")).message


def test_anchors_and_merge_keys(load):
    columns = load(EXAMS + "      oral: {<<: [{upper: 5}, *score]}\n").tables["exams"].columns
    assert [(c.lower, c.upper) for c in columns.values()] == [(0, 100), (0, 100), (0, 20), (0, 5)]


def test_the_documented_error_is_the_real_one(refusal):
    assert f"```text\n{refusal(SURVEY.replace('upper: 100', 'uper: 100'))}\n```" in REFERENCE


def test_the_documented_limits_are_the_real_ones():
    for limit in (f"{MAX_BYTES:,} bytes", f"{MAX_NODES:,}", f"{MAX_DEPTH} levels"):
        assert f"| {limit} |" in REFERENCE


def test_the_shared_schemas_load():
    paths = sorted((ROOT.parent / "shared" / "schemas").glob("*.yaml"))
    if not paths:
        pytest.skip("no shared schemas")
    assert all(load_schema(path).tables for path in paths)


@pytest.mark.parametrize(
    ("column", "lower", "upper", "values"),
    [
        ("text, values: [NO, 01, 1.10, 'null', '']", None, None, ("NO", "01", "1.10", "null", "")),
        ("boolean, values: [yes, False]", None, None, (True, False)),
        ("integer, values: [010, -1, 1e3, 2_000]", -1, 2000, (10, -1, 1000, 2000)),
        ("integer, lower: 0, values: [3, 5]", 0, 5, (3, 5)),
        ("integer, upper: '7', lower: null", None, 7, None),
        ("integer, lower: 9007199254740993", 2**53 + 1, None, None),
        ("FLOAT, lower: 1e-6, upper: !!float .1", Decimal("0.000001"), Decimal("0.1"), None),
        ("decimal, lower: -0.0, upper: 1e3", Decimal(0), Decimal(1000), None),
        (f"decimal, upper: 0.{'3' * 37}", None, Decimal(f"0.{'3' * 37}"), None),
        ("date, values: [2024-02-29]", date(2024, 2, 29), date(2024, 2, 29), (date(2024, 2, 29),)),
        (
            "timestamp, lower: 2024-01-31, upper: 2024-01-31",
            datetime(2024, 1, 31),
            datetime(2024, 1, 31, 23, 59, 59, 999999),
            None,
        ),
        (
            "timestamp, lower: 2024-01-01T00:30:00+01:00, upper: 2024-01-02 00:00:00.5 -05:00",
            datetime(2023, 12, 31, 23, 30),
            datetime(2024, 1, 2, 5, 0, 0, 500000),
            None,
        ),
        ("timestamp, upper: 2024-01-02 00:00Z", None, datetime(2024, 1, 2), None),
    ],
)
def test_the_type_decides_what_a_value_means(load, column, lower, upper, values):
    x = load(schema_with(f"{{type: {column}}}")).tables["t"].columns["x"]
    assert repr((x.lower, x.upper, x.values)) == repr((lower, upper, values))


@pytest.mark.parametrize("name", ["no", "on", "2020", "null", "1.10", "Größe", "a b", "row"])
def test_any_name_can_be_a_column(load, name):
    table = load(schema_with(columns=f"{name}: {{type: text}}")).tables["t"]
    assert (table.privacy_unit, table.columns[name.lower()].name) == ("row", name)


@pytest.mark.parametrize(
    ("total", "share"), [("0.3", "0.03"), ("2e-6", "1e-6"), ("1e15", "1e9"), ("1.0e+1", "1")]
)
def test_the_default_cost_is_an_exact_tenth_kept_in_range(load, total, share):
    budget = load(schema_with(budget=f"{{epsilon: {total}}}")).budget
    assert budget == Budget(Fraction(total), 0, Fraction(share), 0)


@pytest.mark.parametrize(
    ("column", "culprit", "words"),
    [
        ("{lower: 0}", "x", "has no type"),
        ("integer", "integer", "For example"),
        ("{type: varchar}", "varchar", "Did you mean text?"),
        ("{type: blob}", "blob", "The types are"),
        ("{type: text, type: date}", "type", "appears twice"),
        ("{type: float, upper: 1,000}", "000", "comma"),
        ("{type: float, lower: 9, upper: 1}", "9", "reversed"),
        ("{type: float, upper: .nan}", ".nan", "finite"),
        ("{type: float, upper: Infinity}", "Infinity", "finite"),
        ("{type: float, upper: 1e999999999}", "1e999999999", "ordinary size"),
        ("{type: float, upper: 1e-999999999}", "1e-999999999", "ordinary size"),
        ("{type: float, upper: 1e9999999999999999999}", "1e9999999999999999999", "finite"),
        ("{type: float, upper: 1:30}", "1:30", "finite"),
        ("{type: float, upper: [1]}", "[1]", "single value"),
        ("{type: integer, upper: 1.5}", "1.5", "whole number"),
        ("{type: text, lower: a}", "a", "no bounds"),
        ("{type: text, values: a}", "a", "a list"),
        ("{type: text, values: []}", "[]", "empty"),
        ("{type: text, values: [é, null]}", "null", "quotes"),
        ('{type: text, values: ["\\0"]}', '"\\0"', "NUL"),
        ("{type: float, values: [1, 1.0]}", "1.0", "appears twice"),
        ("{type: integer, upper: 5, values: [1, 6]}", "6", "outside the bounds"),
        ("{type: integer, lower: 5, values: [1, 6]}", "1", "outside the bounds"),
        ("{type: date, lower: 01/02/2024}", "01/02/2024", "2024-01-31"),
        ("{type: date, lower: 2023-02-29}", "2023-02-29", "exists"),
        ("{type: timestamp, lower: 2024-01-31+02:00}", "2024-01-31+02:00", "a timestamp"),
        ("{type: timestamp, lower: 0001-01-01 00:00+01}", "0001-01-01 00:00+01", "exists"),
        ("{type: text, nullable: maybe}", "maybe", "true or false"),
        ("{<<: 1}", "1", "*anchor"),
        ("&a {<<: *a}", "*", "earlier, complete"),
        ("!!python/object:os.system {}", "!", "tag"),
    ],
)
def test_a_wrong_column_is_pointed_at(refusal, column, culprit, words):
    error = refusal(schema_with(column))
    assert "line 7:" in error.place
    assert underlined(error.place) == culprit
    assert words in f"{error.message} {error.hint}"


@pytest.mark.parametrize(
    ("budget", "culprit", "words"),
    [
        ("10", "10", "epsilon: 10"),
        ("{delta: 0}", "{delta: 0}", "no epsilon"),
        ("{epsilom: 1}", "epsilom", "Did you mean epsilon?"),
        ("{epsilon: 0}", "0", "between"),
        ("{epsilon: -1}", "-1", "between"),
        ("{epsilon: 2e15}", "2e15", "between"),
        ("{epsilon: .inf}", ".inf", "finite"),
        ("{epsilon: true}", "true", "number"),
        ("{epsilon: 2, delta: 1}", "1", "below 1"),
        ("{epsilon: 2, delta: -1e-9}", "-1e-9", "at least 0"),
        ("{epsilon: 1e15, query_epsilon: 2e9}", "2e9", "between"),
        ("{epsilon: 1, query_epsilon: 2}", "2", "whole budget"),
        ("{epsilon: 1, query_delta: 1e-9}", "1e-9", "raise delta"),
        ("{epsilon: 1, accounting: zcdp}", "zcdp", "needs a delta"),
        ("{epsilon: 1, accounting: rdp}", "rdp", "basic"),
        ("{epsilon: 1, partition_by: [x]}", "x", "table.column"),
        ("{epsilon: 1, partition_by: [t.x]}", "t.x", "no public values"),
    ],
)
def test_a_wrong_budget_is_pointed_at(refusal, budget, culprit, words):
    error = refusal(schema_with(budget=budget))
    assert underlined(error.place) == culprit
    assert words in f"{error.message} {error.hint}"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("version: 1\n", "", "no version"),
        ("version: 1", "version: 2\nnovelty: 1", "Upgrade"),
        ("version: 1", "version: 0", "version: 1"),
        ("tables:", "table:", "Did you mean tables?"),
        ("  orders:", "  Customer:", "differ only in case"),
        ("  orders:", "  customer:", "on line 4"),
        ("  price:", "  ORDER_ID:", "differ only in case"),
        ("  price:", "  '':", "empty"),
        ("      name: {type: text, unique: true}", "", "no columns"),
        ("      name: {type: text, unique: true}", "      {}", "nothing under columns"),
        ("public: true", "public: false", "whom it protects"),
        ("public: true", "public: true\n    privacy_unit: row", "cannot have privacy_unit"),
        ("public: true", "public: true\n    row_count: -1", "0 or more"),
        ("max_rows: 40", "max_rows: 0", "1 or more"),
        ("unit: customer_id", "unit: row", "max_rows is 40"),
        ("unit: customer_id", "unit: customerid", "Did you mean customer_id?"),
        ("unit: customer_id", "unit: {via: id, references: items.order_id}", "items -> orders"),
        ("unit: customer_id", "unit: {via: id, references: orders.id}", "orders -> orders"),
        ("unit: customer_id\n    max_rows: 40", "unit: row", "no column names a person"),
        ("privacy_unit: customer_id\n    max_rows: 40", "public: true", "no column names a person"),
        ("customer_id: {type: integer}", "customer_id: {type: text}", "one type"),
        ("via: order_id, ", "", "both via and references"),
        ("via: order_id", "via: order", "Did you mean order_id?"),
        ("via: order_id", "via: price", "same type"),
        ("orders.id", "order.id", "Did you mean orders.id?"),
        ("customer.segment", "country.name", "public table"),
        ("customer.segment", "customer.segment, CUSTOMER.segment", "twice"),
        ("  orders:", "\torders:", "tabs"),
        ("  orders:", "   orders:", "indentation"),
        ("max_rows: 40", "max_rows:\xa040", "no-break space"),
        ("unique: true}", "unique: true", "Close the bracket"),
        ("tables:", "---\ntables:", "single document"),
    ],
)
def test_a_wrong_structure_is_explained(refusal, old, new, words):
    assert old in SHOP
    error = refusal(SHOP.replace(old, new))
    assert "^" in error.place
    assert words in f"{error.message} {error.hint}"


def test_row_in_another_case_is_the_keyword_unless_a_column_makes_it_ambiguous(load, refusal):
    text = schema_with().replace("unit: row", "unit: Row")
    assert load(text).tables["t"].privacy_unit == "row"
    assert "column called row" in refusal(text.replace("x:", "row:")).message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_change_neither_content_nor_places(load, encoding, newline):
    text = "# Größe 😀\n" + SURVEY
    schema = load(text.replace("\n", newline).encode(encoding))
    assert schema == load(SURVEY)
    survey = schema.tables["survey"]
    assert underlined(survey.place) == "survey"
    assert underlined(survey.columns["income"].place) == "income"
    assert "line 12:" in survey.columns["income"].place


@pytest.mark.parametrize(
    ("content", "words"),
    [
        pytest.param(b"# only a comment\n", "empty", id="empty"),
        pytest.param(b"- a\n- b\n", "keys and values", id="list"),
        pytest.param(b"version: 1\n# Gr\xf6\xdfe\n", "line 2", id="latin-1"),
        pytest.param(b"version: 1\n\x00", "control character", id="binary"),
        pytest.param(b"version: !%c0%80 1", "malformed YAML tag", id="tag"),
        pytest.param(b"#" * (MAX_BYTES + 1), "larger than", id="huge"),
        pytest.param(b"[\n" * 500_000, "levels deep", id="deep"),
        pytest.param(b"- " * 500_000, "levels deep", id="deep block"),
        pytest.param(
            "- &a0 {}\n" + "".join(f"- &a{i + 1} {{<<: *a{i}}}\n" for i in range(2000)),
            "levels deep",
            id="merge chain",
        ),
        pytest.param(
            "- &a0 x\n" + "".join(f"- &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(20)),
            "more than 250,000",
            id="alias bomb",
        ),
        pytest.param(
            f"- &a {'x' * 100_000}\n- [{'*a,' * 1000}]", "more than 250,000", id="long text bomb"
        ),
    ],
)
def test_a_file_that_is_no_schema_is_refused(refusal, content, words):
    assert words in str(refusal(content))


@pytest.mark.parametrize(("name", "words"), [("nope.yaml", "does not exist"), (".", "directory")])
def test_a_path_that_is_no_file_is_refused(tmp_path, name, words):
    with pytest.raises(SchemaError, match=words):
        load_schema(tmp_path / name)


@settings(max_examples=300, deadline=None)
@given(
    text=st.sampled_from([SURVEY, SHOP, EXAMS]),
    start=st.integers(0, len(SHOP)),
    length=st.integers(0, 12),
    typo=st.text(" \t\n:,[]{}&*!?|>'\"#%<-.~\\01e\x85\u2028\ufeffé", max_size=4),
)
def test_any_typo_gives_a_schema_or_a_schema_error(tmp_path_factory, text, start, length, typo):
    path = tmp_path_factory.getbasetemp() / "typo.yaml"
    path.write_text(text[:start] + typo + text[start + length :], encoding="utf-8")
    try:
        outcome = load_schema(path).tables
    except SchemaError as error:
        outcome = error.hint
    assert outcome


def test_the_reference_gives_a_table_its_file_and_csv_options(tmp_path):
    (path := tmp_path / "sales.yaml").write_text(SALES, "utf-8")
    sales = load_schema(path).tables["sales"]
    assert (sales.file, sales.csv.nulls) == ("Umsatz 2024.csv", ("NA", "-999"))
    assert "Umsatz" not in repr(sales)  # which replay keys digest
