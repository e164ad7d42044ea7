"""`dpsql init`: what it drafts from the structure, whom it protects, and where it writes."""

import json
import os
import sys
from pathlib import Path

import duckdb
import pexpect
import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import dpsql
from dpsql.cli import main
from dpsql.dialects.duckdb_literals import identifier
from dpsql.owner.drafting import draft, steps
from dpsql.owner.drafting.writing import as_schema, as_yaml
from dpsql.schema import Link, load_schema

SHOP = """
    CREATE TYPE plan AS ENUM ('free', 'NO', 'a, b');
    CREATE TABLE towns (code TEXT PRIMARY KEY, size INT);
    CREATE TABLE customers (
        id INT PRIMARY KEY, plan plan NOT NULL, home TEXT REFERENCES towns, born DATE, tags TEXT[]);
    CREATE TABLE sales (nr BIGINT PRIMARY KEY, who INT REFERENCES customers, total DECIMAL(9, 2));
    CREATE TABLE lines (of_sale BIGINT REFERENCES sales, seen TIMESTAMPTZ, wait INTERVAL);
    CREATE VIEW everyone AS FROM customers;
    INSERT INTO towns VALUES ('Secretville', 31337);
    INSERT INTO customers SELECT i, 'free', 'Secretville', '1987-06-05', [] FROM range(321) t(i);
    INSERT INTO sales SELECT i, i % 321, 7654.32 FROM range(642) t(i);
"""
SMARTNOISE = Path(__file__).parents[2] / "shared" / "data" / "smartnoise"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(sql, name="d.duckdb"):
    with duckdb.connect(name) as connection:
        connection.execute(sql)


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def init(*options, data="d.duckdb"):
    done = run("init", data, *options)
    assert done.exit_code == 0, done.stderr
    return done


def units(path="d.yaml"):
    return {table.name: table.privacy_unit for table in load_schema(path).tables.values()}


def count(table, data="d.duckdb"):
    schema = Path(data).with_suffix(".yaml")
    schema.write_text(schema.read_text("utf-8").replace("epsilon: 5 ", "epsilon: 1e9 "), "utf-8")
    with dpsql.connect(data, ledger=":memory:") as session:
        return session.query(f"SELECT COUNT(*) FROM {identifier(table)}", epsilon=1e9).rows[0][0]


def test_keys_types_and_enums_make_a_draft_that_answers():
    make(SHOP)
    done = init()
    assert units() == {"customers": "id", "sales": "who", "lines": Link("of_sale", "sales", "nr")}
    customers = load_schema("d.yaml").tables["customers"]
    plan = customers.columns["plan"]
    assert (customers.max_rows, plan.values, plan.nullable) == (1, ("free", "NO", "a, b"), False)
    text = Path("d.yaml").read_text()
    for said in ("ASSUMED: customers.id", "built from the data", "tags is left out", "# towns:"):
        assert said in text
    for said in ("ASSUMED: customers.id", "everyone, towns", "dpsql check d.duckdb\n"):
        assert said in done.stderr
    assert count("sales") == 642


def test_the_draft_is_the_same_whatever_the_rows():
    make(SHOP)
    make(SHOP[: SHOP.index("INSERT")], "empty.duckdb")
    assert init("-o", "-").stdout == init("-o", "-", data="empty.duckdb").stdout
    assert sorted(os.listdir()) == ["d.duckdb", "empty.duckdb"]


def test_a_table_that_was_left_out_works_once_uncommented():
    make(SHOP)
    kept, left = init("-o", "-").stdout.split("  # towns:")
    towns = f"  # towns:{left}".replace("\n  # ", "\n  ").replace("# public", "public")
    Path("d.yaml").write_text(kept + towns.replace("# towns", "towns"))
    assert units()["towns"] is None


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        ({"survey": "age, paid, zip_code"}, {"survey": "row"}),
        ({"survey": "id, age"}, {"survey": "id"}),
        ({"visits": "id, store_id, PatientID"}, {"visits": "PatientID"}),
        ({"users": "id, email"}, {"users": "id"}),
        ({"a": "id, user_id", "b": "user_id", "c": "id"}, {"a": "user_id", "b": "user_id"}),
        (
            {"people": "id", "orders": "id, person_id", "order_items": "order_id, product_id"},
            {
                "people": "id",
                "orders": "person_id",
                "order_items": Link("order_id", "orders", "id"),
            },
        ),
        (
            {
                "customer": "c_custkey, c_nationkey",
                "orders": "o_orderkey, o_custkey",
                "lineitem": "l_orderkey, l_partkey, l_suppkey",
                "partsupp": "ps_partkey, ps_suppkey",
                "supplier": "s_suppkey",
            },
            {
                "customer": "c_custkey",
                "orders": "o_custkey",
                "lineitem": Link("l_orderkey", "orders", "o_orderkey"),
            },
        ),
        ({"clicks": "device_id, page"}, None),
        ({"trades": "buyer_id, client_id"}, None),
        ({"heights": "cm", "weights": "kg"}, None),
    ],
)
def test_names_suggest_the_person_only_where_they_leave_one_reading(tables, expected):
    os.mkdir("d")
    for name, columns in tables.items():
        header = ", ".join(f"1 AS {column}" for column in columns.split(", "))
        duckdb.sql(f"COPY (SELECT {header}) TO 'd/{name}.parquet'")
    done = init(data="d")
    if expected:
        assert (units(), "ASSUMED" in done.stderr) == (expected, True)
    else:
        assert "will not load" in done.stderr
        assert "Add `privacy_unit: row`" in run("query", "d", "SELECT 1").stderr


@pytest.mark.parametrize("person", ["customers.id", "SALES.who", "who"])
def test_options_name_the_person_and_the_public_tables(person):
    make(SHOP)
    assert "ASSUMED" not in init("--person", person, "--public", "towns").stderr
    assert [units()[name] for name in ("customers", "sales", "towns")] == ["id", "who", None]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--person customer.id", "Did you mean customers.id?"),
        ("--person born", "integer or text"),
        ("--person row --person who", "either"),
        ("--person customers.id --public customers", "private tables"),
        ("--public town", "Did you mean towns?"),
        ("--estimate lots", "ε must be a number"),
    ],
)
def test_bad_options_write_nothing(options, said):
    make(SHOP)
    done = run("init", "d.duckdb", *options.split())
    assert (done.exit_code, said in done.stderr, os.listdir()) == (2, True, ["d.duckdb"])


def test_a_terminal_is_asked_until_the_answers_are_good():
    make(SHOP)
    child = pexpect.spawn(sys.executable, ["-m", "dpsql", "init", "d.duckdb"], encoding="utf-8")
    for shown, typed in [
        (r"1\. customers.id.*table.column \[1\]", "99"),
        ("no column 99.*table.column", ""),
        ("from: everyone, towns.*none", "sales"),
        ("holds people's rows.*none", "towns"),
    ]:
        child.expect(shown, timeout=120)
        child.sendline(typed)
    child.expect("dpsql repl d.duckdb")
    assert child.wait() == 0
    assert (units()["customers"], units()["towns"]) == ("id", None)


def test_odd_names_reach_the_database():
    names = ["no", "2020", "a: b # c", 'x"y', "é\n\x1b[2J", "<<", "~", "row"]
    columns = ", ".join(f"1 AS {identifier(name)}" for name in names)
    make(f'CREATE TABLE "my: table\n" AS SELECT {columns}, 1 AS "É\n\x1b[2J" FROM range(5)')
    assert "\x1b" not in init().stderr + Path("d.yaml").read_text("utf-8")
    assert [c.name for c in load_schema("d.yaml").tables["my: table\n"].columns.values()] == names
    assert count("my: table\n") == 5


@settings(max_examples=60)
@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), min_size=1))
def test_any_text_stays_text(text):
    column = draft.Column(text, "text", values=(text,), note=text)
    table = draft.Table(text, [column], unit="row", notes=[text], omitted=[text])
    made = draft.Draft([table], notes=[text])
    assert as_schema(made).tables[text.lower()].columns[text.lower()].values == (text,)
    assert yaml.safe_load(as_yaml(made))["tables"][text]["columns"][text]["values"] == [text]


@pytest.mark.parametrize(
    ("text", "types"),
    [
        (
            "Hi\n;zip;€;2020;day;;;;\n1;007;1.234,5;45.000;01.02.2024;;;;\n2;010;NA;3;NA;a;;;\n",
            "text float integer date",
        ),
        (
            f'day,pay,code,a,a\n1/31/2024,"1,200.5",{"9" * 20},,\n2/1/2024,3,1,,\n',
            "date float text",
        ),
    ],
)
def test_a_csv_says_that_its_types_are_guessed(text, types):
    Path("d.csv").write_bytes(text.encode("cp1252"))
    init("--encoding", "cp1252", data="d.csv")
    assert [c.type for c in load_schema("d.yaml").tables["d"].columns.values()] == types.split()
    assert "types are guessed" in Path("d.yaml").read_text("utf-8")
    assert count("d", "d.csv") == 2


def test_a_folder_of_partitions_is_one_table():
    rows = "SELECT range AS n, 'Ann' || n AS who FROM range(2)"
    make(f"COPY ({rows}) TO 'd' (FORMAT parquet, PARTITION_BY who)")
    init(data="d")
    assert "Ann" not in Path("d.yaml").read_text()
    assert count("d", "d") == 2


def test_dates_that_fit_two_formats_are_left_to_the_owner():
    Path("d.csv").write_text("day,n\n01/02/2024,1\n")
    assert '"%d/%m/%Y"} or csv: {date_format: "%m/%d/%Y"}' in init(data="d.csv").stderr
    with pytest.raises(dpsql.DataError, match="date_format"):
        count("d", "d.csv")


@pytest.mark.parametrize(
    "text",
    [
        "Ann,59,2024-01-31\nBob,31,2023-05-06\n",
        "Ann,n/a,5 Mar 1980,1980\nBob,3,6 May 1990,1990\n",
        "Ann,north\nBob,south\nCy,north\n",
        "name\nDoe, Ann\nRoe, Bob\n",
    ],
)
def test_a_first_row_of_values_is_not_taken_for_names(text):
    Path("d.csv").write_text(text)
    done = run("init", "d.csv")
    assert (done.exit_code, os.listdir()) == (1, ["d.csv"])
    assert "first line of names" in done.stderr
    assert "Ann" not in done.output


@pytest.mark.parametrize("kind", ["file", "dangling link", "file made meanwhile"])
def test_nothing_is_overwritten(kind, monkeypatch):
    make("CREATE TABLE t (x INT)")
    if kind == "file":
        Path("d.yaml").write_text("mine")
    elif kind == "dangling link":
        os.symlink("elsewhere", "d.yaml")
    else:
        read = steps.read_structure
        monkeypatch.setattr(
            steps, "read_structure", lambda *a: Path("d.yaml").write_text("mine") and read(*a)
        )
    done = run("init", "d.duckdb")
    assert (done.exit_code, "replaces nothing" in done.stderr) == (1, True)
    assert not os.path.exists("elsewhere")
    assert kind == "dangling link" or Path("d.yaml").read_text() == "mine"


def test_the_next_commands_name_another_output():
    make("CREATE TABLE t (x INT)")
    assert "dpsql repl d.duckdb --schema 'my own.yaml'" in init("-o", "my own.yaml").stderr
    assert units("my own.yaml") == {"t": "row"}


def convert(metadata):
    Path("meta.yaml").write_text(metadata)
    return run("init", "d.duckdb", "--from-smartnoise", "meta.yaml")


def test_smartnoise_metadata_follows_the_data_and_reports_the_rest():
    make("""
        CREATE TABLE hr_staff AS SELECT i AS pid, 1 AS sex, 2.5 AS pay, 7 AS hidden
        FROM range(9) t(i);
        CREATE TABLE "Sick Days" AS SELECT i % 9 AS pid, DATE '2020-02-02' AS day
        FROM range(18) t(i);
        CREATE TABLE poll AS SELECT 30 AS age, 'x' AS zip; CREATE TABLE unlisted (x INT)""")
    done = convert("""
        engine: postgres
        Firm:
          hr:
            staff:
              rows: 4321
              censor_dims: False
              pid: {type: int, private_id: True}
              sex: {type: string, cardinality: 2}
              pay: {type: float, lower: 0.5, upper: .inf, nullable: False, missing_value: 0}
              gone: {type: int}
            "[Sick Days]":
              {max_ids: 3, sample_max_ids: no, clamp_counts: yes, clamp_columns: no, use_dpsu: yes,
               PID: {type: int, private_id: yes}, day: {type: datetime, lower: 2020-01-01}}
          "":
            poll:
              row_privacy: True
              age: {type: float, lower: 0.5, upper: 99.5, sensitivity: 99, nullable: False}
              zip: {type: int, lower: 0, upper: 99999}
            absent: {row_privacy: True, x: {type: int}}""")
    assert units() == {"hr_staff": "pid", "Sick Days": "pid", "poll": "row"}
    tables = load_schema("d.yaml").tables
    staff, days, age = tables["hr_staff"], tables["sick days"], tables["poll"].columns["age"]
    assert [c.type for c in staff.columns.values()] == ["integer", "integer", "decimal"]
    assert (staff.row_count, staff.max_rows, days.max_rows) == (None, None, 3)
    pay = staff.columns["pay"]
    assert (pay.lower, pay.upper, pay.nullable) == (0.5, None, True)
    assert (age.lower, age.upper, age.nullable) == (0, 100, False)
    assert str(days.columns["day"].lower) == "2020-01-01"
    reported = {line.split()[1] for line in done.stderr.splitlines() if "no equivalent" in line}
    assert reported == {
        *("engine", "rows", "censor_dims", "cardinality", "missing_value", "sensitivity"),
        *("max_ids:", "sample_max_ids", "clamp_counts", "clamp_columns", "use_dpsu"),
    }
    for said in ("hr_staff.gone is left", "absent is left", "unlisted", "upper of poll.zip"):
        assert said in done.stderr
    assert "4321" not in Path("d.yaml").read_text()
    assert count("Sick Days") == 18


@pytest.mark.parametrize(
    ("metadata", "said"),
    [
        ("version: 1", "For example: Collection"),
        ("c: {s: {t: {who: {type: int, private_id: true}}}}", "private_id"),
        ("c: {s: {t: {row_privacy: true, y: {type: int}}}}", "none of the columns"),
        ("c: {s: {a: {x: {type: int}}, b: {x: {type: int}}}}", "The data has t."),
        ("c: {s: {t: {row_privacy: true, x: {type: int, lower: 5, upper: 1}}}}", "reversed"),
    ],
)
def test_metadata_that_cannot_work_writes_nothing(metadata, said):
    make("CREATE TABLE t (x INT)")
    done = convert(metadata)
    assert (done.exit_code, said in done.stderr, os.path.exists("d.yaml")) == (1, True, False)


@pytest.mark.parametrize("options", ["rows: 5", "row_privacy: true, max_ids: 3"])
def test_metadata_that_names_no_person_is_not_given_one(options):
    make("CREATE TABLE t (x INT)")
    assert "names no person" in convert(f"c: {{s: {{t: {{{options}, x: {{type: int}}}}}}}}").stderr
    with pytest.raises(dpsql.SchemaError, match="whom it protects"):
        load_schema("d.yaml")


@pytest.mark.skipif(not SMARTNOISE.exists(), reason="needs ../shared")
@pytest.mark.parametrize("name", ["PUMS", "PUMS_dup"])
def test_smartnoises_own_samples_work_at_once(name):
    data = str(SMARTNOISE.parent / f"{name}.csv")
    init("--from-smartnoise", str(SMARTNOISE / f"{name}.yaml"), "-o", "s.yaml", data=data)
    options = ["--schema", "s.yaml", "--ledger", ":memory:", "--format", "json", "-e", "5"]
    done = run("query", data, f"SELECT sex, AVG(age) FROM {name} GROUP BY sex", *options)
    assert [row[1] for row in json.loads(done.stdout)["rows"]] == pytest.approx([44, 45], abs=4)
