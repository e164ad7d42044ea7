"""`dpsql check`: every problem in one run, for the owner alone."""

import json

import pytest
from click.testing import CliRunner
from support import Database, build

import dpsql
from dpsql.cli import main

FLAWED = """
CREATE TABLE members AS FROM (VALUES
    (1, 30, 'a'), (2, 130, 'b'), (2, -4, 'b'), (3, NULL, e'\\x1b[2J'), (4, 50, 'a')
) t(id, age, plan);
CREATE TABLE orders AS FROM (VALUES
    (1, 1, 'n'), (2, 1, 's'), (3, 1, 'n'), (4, NULL, 'n'), (5, 2, NULL), (6, 2, 's'), (6, 3, 's')
) t(id, member, shop);
CREATE TABLE items AS FROM (VALUES (1), (1), (2), (3), (4), (6), (99), (NULL)) t(order_id);
ALTER TABLE items ADD id INT; UPDATE items SET id = rowid;
CREATE TABLE notes AS FROM (VALUES (0), (4), (5)) t(item);
"""
FLAWED_TABLES = """
members:
  privacy_unit: id
  max_rows: 1
  row_count: 4
  columns:
    id: {type: integer}
    age: {type: integer, lower: 0, upper: 100, nullable: false}
    plan: {type: text, values: [a, b]}
orders:
  privacy_unit: member
  max_rows: 2
  columns: {id: {type: integer}, member: {type: integer}, shop: {type: text, values: [n, s]}}
items:
  privacy_unit: {via: order_id, references: orders.id}
  max_rows: 3
  columns: {order_id: {type: integer}, id: {type: integer}}
notes: {privacy_unit: {via: item, references: items.id}, columns: {item: {type: integer}}}
"""


def run(database, *options):
    arguments = ["check", str(database.path), *options]
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def problems(database):
    checks = json.loads(run(database, "--format", "json").stdout)["checks"]
    return {(c["table"], c["column"], c["check"]): c for c in checks if c["level"] != "ok"}


def one_column(folder, stored, values, declared):
    rows = ", ".join(f"(CAST({value} AS {stored}))" for value in values)
    tables = f"t: {{privacy_unit: row, columns: {{x: {{{declared}}}}}}}"
    return build(folder, f"CREATE TABLE t AS FROM (VALUES {rows}) v(x)", tables)


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    budget = "{epsilon: 1, partition_by: [orders.shop]}"
    return build(tmp_path_factory.mktemp("flawed"), FLAWED, FLAWED_TABLES, budget)


def test_every_problem_is_counted_in_one_run(flawed):
    found = problems(flawed)
    assert {key: (c["level"], c["count"], c["total"]) for key, c in found.items()} == {
        ("members", None, "row_count"): ("error", None, 5),
        ("members", "id", "duplicate_keys"): ("error", 1, 5),
        ("members", "age", "nulls"): ("error", 1, 5),
        ("members", "age", "clipped"): ("warning", 2, 4),
        ("members", "plan", "undeclared_keys"): ("warning", 1, 5),
        ("orders", "id", "duplicate_keys"): ("error", 1, 7),
        ("orders", None, "rows_with_no_person"): ("error", 1, 7),
        ("orders", None, "people_over_the_cap"): ("warning", 1, 3),
        ("orders", "shop", "partition_varies"): ("error", 2, 3),
        ("items", None, "rows_with_no_person"): ("error", 3, 8),
        ("items", None, "people_over_the_cap"): ("warning", 1, 2),
        ("notes", None, "rows_with_no_person"): ("error", 1, 3),
    }
    assert all(check["message"] and check["edit"] for check in found.values())
    assert "lower: -4, upper: 200" in found["members", "age", "clipped"]["edit"]


def test_output_is_marked_and_escaped_and_no_ledger_is_made(flawed):
    for options in [(), ("--format", "json"), ("--ledger", str(flawed.path.parent / "named"))]:
        done = run(flawed, *options)
        assert done.exit_code == 1
        assert "For the owner alone" in done.stdout
        assert "[2J" in done.stdout
        assert "\x1b" not in done.stdout
    assert {file.suffix for file in flawed.path.parent.iterdir()} == {".duckdb", ".yaml"}


@pytest.mark.parametrize(
    ("values", "codes"), [([1, 2, 3], (0, 0)), ([1, 2, 30], (0, 1)), ([1, 20, 30], (1, 1))]
)
def test_clipping_fails_only_if_strict_or_of_most_values(tmp_path, values, codes):
    database = one_column(tmp_path, "INT", values, "type: integer, lower: 0, upper: 10")
    assert (run(database).exit_code, run(database, "--strict").exit_code) == codes


@pytest.mark.parametrize(
    ("stored", "values", "declared", "counts"),
    [
        ("FLOAT", [0.1, "'nan'", "'inf'"], "type: float, upper: 0.1", {"clipped": 1}),
        ("DOUBLE", ["'nan'", 1], "type: float, nullable: false", {"nulls": 1}),
        ("TINYINT", [1, 127], "type: integer, lower: 200", {"clipped": 2}),
        ("TINYINT", [-128, 127], "type: integer, lower: -500, upper: 1e30", {}),
        ("DECIMAL(4,1)", [0.1, 0.2], "type: decimal, upper: 0.16", {"clipped": 1}),
        ("DECIMAL(4,1)", [0.2, 1], "type: decimal, values: [0.16, 1]", {"undeclared_keys": 1}),
        ("UBIGINT", [2**64 - 1, 0], "type: integer, upper: 5", {"clipped": 1}),
        ("DATE", ["'infinity'", "'2020-01-01'"], "type: date, upper: 2020-01-01", {"clipped": 1}),
        ("TIMESTAMPTZ", ["'2020-01-01 23:00Z'"], "type: timestamp, upper: 2020-01-01", {}),
        ("BOOLEAN", ["true", "false"], "type: boolean, values: [true]", {"undeclared_keys": 1}),
        ("TEXT", ["'o''k'", "'OK'"], 'type: text, values: ["o\'k"]', {"undeclared_keys": 1}),
    ],
)
def test_values_are_compared_in_their_own_type(tmp_path, stored, values, declared, counts):
    found = problems(one_column(tmp_path, stored, values, declared))
    assert {check: each["count"] for (_, _, check), each in found.items()} == counts


def test_what_is_missing_does_not_hide_the_rest(tmp_path):
    tables = FLAWED_TABLES.replace("member:", "buyer:").replace("unit: member", "unit: buyer")
    tables = tables.replace("plan: {type: text, values: [a, b]}", "plan: {type: date}")
    tables += "gone: {public: true, columns: {x: {type: text}}}"
    found = problems(build(tmp_path, FLAWED, tables))
    unread = {(table, column) for table, column, check in found if check == "stored"}
    assert unread == {("members", "plan"), ("orders", "buyer"), ("gone", None)}
    assert {("members", "age", "nulls"), ("orders", "id", "duplicate_keys")} < set(found)


def test_a_fault_in_a_file_does_not_hide_the_rest(tmp_path):
    (folder := tmp_path / "files").mkdir()
    rows = "1,x,2020-01-01,30\n2,3,never,4\n"
    for name, text in {"a": f"id,n,day,v\n{rows}", "bare": rows, "torn": "id\n1,2\n"}.items():
        (folder / f"{name}.csv").write_text(text)
    four = "id: {type: integer}, n: {type: integer}, day: {type: date}, v: {type: float, upper: 9}"
    (database := Database(folder)).declare(f"""
a: {{privacy_unit: id, columns: {{{four}, absent: {{type: text}}}}}}
bare: {{privacy_unit: n, csv: {{header: false}}, columns: {{{four}}}}}
torn: {{privacy_unit: id, columns: {{id: {{type: integer}}}}}}
gone: {{privacy_unit: id, columns: {{id: {{type: integer}}}}}}""")
    found = problems(database)
    each = [("n", "stored"), ("day", "stored"), ("v", "clipped")]
    assert set(found) == {
        *((table, *problem) for table in ("a", "bare") for problem in each),
        ("a", "absent", "stored"),
        ("torn", None, "stored"),
        ("gone", None, "stored"),
    }
    assert "line 3" in found["a", "day", "stored"]["message"]


def test_an_audit_of_unreadable_data_claims_no_charge_and_check_says_why(tmp_path):
    view = "CREATE TABLE u AS SELECT 'odd' AS s; CREATE VIEW t AS SELECT s::INT AS x FROM u"
    database = build(tmp_path, view, "t: {privacy_unit: row, columns: {x: {type: integer}}}")
    done = CliRunner().invoke(main, ["audit", str(database.path), "SELECT count(x) FROM t"])
    assert (done.exit_code, "Nothing was charged" in done.stderr) == (1, True)
    assert "'odd'" in problems(database)["t", None, "stored"]["message"]


@pytest.mark.parametrize("command", ["check", "audit"])
def test_sql_and_the_shell_cannot_reach_it(tmp_path, command):
    database = one_column(tmp_path, "INT", [4321], "type: integer, upper: 5")
    forms = ["{}", "{} t", "CALL {}()", "FROM dpsql.{}", "FROM {}()", "SELECT dpsql.{}()"]
    statements = [form.format(command) for form in forms]
    with database.connect() as session:
        for statement in statements:
            for dialect in ("duckdb", "postgres"):  # the server's
                with pytest.raises(dpsql.QueryRefused):
                    session.query(statement, dialect=dialect)
    script = "".join(f"{statement};\n" for statement in statements) + f"\\{command}\n"
    done = CliRunner().invoke(main, ["repl", str(database.path)], input=script)
    assert (done.stdout, "4321" in done.stderr) == ("", False)


@pytest.mark.parametrize(("option", "count"), [("", 2), ("csv: {blank_rows: skip},", None)])
def test_empty_rows_of_a_csv_file_are_not_left_out_unseen(tmp_path, option, count):
    (database := Database(tmp_path / "t.csv")).path.write_text("a,b\n1,2\n,\n\n3,\n,\n")
    database.declare(f"t: {{privacy_unit: row, {option} columns: {{a: {{type: integer}}}}}}")
    checks = json.loads(run(database, "--format", "json").stdout)["checks"]
    assert {each["check"]: each["count"] for each in checks}.get("empty_rows") == count
