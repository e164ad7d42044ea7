"""A CSV file gives the clean file's rows, or an error that says where and shows no value."""

import csv
import gzip
import io
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpsql
from dpsql.engines.files.csv_cells import reading
from dpsql.engines.files.csv_layout import Layout
from dpsql.engines.files.csv_table import CsvFile
from dpsql.schema import Column, CsvOptions, load_schema

COLUMNS = "{full_name: {type: text}, age: {type: integer}, fee: {type: float}}"
CLEAN = "full_name,age,fee\n007,34,1.5\nJosé,,20\n"
ROWS = [("007", 34, 1.5), ("José", None, 20.0)]
BAD = object()


@pytest.fixture(scope="module")
def db():
    with duckdb.connect() as connection:
        yield connection.execute("SET TimeZone = 'UTC'; ATTACH ':memory:' AS private")


@pytest.fixture
def load(db, tmp_path):
    def load(content, options="", columns=COLUMNS, name="t.csv"):
        (file := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        table = f"{{privacy_unit: row, csv: {{{options}}}, columns: {columns}}}"
        (schema := tmp_path / "t.yaml").write_text(
            f"version: 1\nbudget: {{epsilon: 1}}\ntables:\n  t: {table}", "utf-8"
        )
        db.execute("DROP TABLE IF EXISTS private.t")
        CsvFile(file, load_schema(schema).tables["t"]).load(db, tmp_path / "copy")
        assert not (tmp_path / "copy").exists()
        return db.execute("FROM private.t").fetchall()

    return load


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, ""),
        ("\ufeffFull Name;AGE;Fee\r\n007;34;1,5\r\nJosé;NA;20\r\n", ""),
        ("fee\tfull.name\tage\r1.5\t007\t34.0\r2e+01\tJosé\tN/A", ""),
        ('"","full_name","age","fee"\n"1","007",34,1.5\n"2","José",NA,20\n', ""),
        (
            '"full_name" "age" "fee"\n"1" "007" 34 1.5\n"2" "José" NA 20\n',
            "delimiter: ' ', row_names: true",
        ),
        ('"full_name", "age", "fee"\n"007", 34, 1.5\nJosé , , 20\n', ""),
        (f'Survey,,\n\n"by\nus",,\n{CLEAN}\n\n'.replace("5\n", "5\n\n"), ""),
        ('"a\nnote",full_name,age,fee\r\n,007,34,1.5\r\n"x\ny",José,,20\r\n', ""),
        ("007,34,1.5\nJosé,-999,20\n", "header: false, nulls: ['-999']"),
        (f"{CLEAN},,\nTotal,34,21.5\n", "total_rows: skip"),
        ("full_name,age,fee\r\n007,34,1.5\n  \r\nJosé,,20\r , ,\n,\n", ""),
        (f'"A" title\n{CLEAN}', ""),  # DuckDB alone would find no rows
        (
            "sep=;\r\nfull_name;age;fee;€\r\n007;34;1,5;\r\nJosé;#NV;20;€\r\n;;;\r\n".encode(
                "cp1252"
            ),
            "encoding: cp1252",
        ),
        (CLEAN.encode("utf-16"), "encoding: utf-16"),
        (CLEAN.encode("latin-1"), "encoding: latin-1"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_rows(load, content, options):
    assert load(content, options) == ROWS


def test_a_zipped_file_with_an_odd_name_is_read(load):
    assert load(gzip.compress(CLEAN.encode()), name="it's [1].CSV.gz") == ROWS


@pytest.mark.parametrize(
    ("rest", "said"),
    [
        ('"a\nb",1,1\n\nSECRET,2.5,1\n', r"line 7, column 2 \(age\) cannot be read as integer"),
        ("x,1,SECRET\n", r"line 4, column 3 \(fee\)"),
        ("SECRET,1\n", "line 4 has 2 cells, and the header has 3"),
        ("SECRET,1,1,\n", "line 4 has 4 cells"),
        ('"SECRET,1,1\nx,1,1\n', "line 4 has a quote"),
        ('"SECRET"x,1,1\n', "line 4 has a quote"),
        ("x,1,1\r\n  \n,,\nSECRET,2.5,1\n", "line 7, column 2"),
        pytest.param("x,1,1\n" * 30 + "SECRET,1,1,NA\n", "line 34 has 4 cells", id="surplus NA"),
        ("SECRET\udce9,1,1\n", "line 4, column 1 is not utf-8"),
        ("Grand total,34,21.5\n", r"line 4 looks like a row of totals.\n.*total_rows"),
        (CLEAN, "line 4 repeats the header"),
    ],
)
def test_a_bad_row_is_located_and_not_shown(load, rest, said):
    with pytest.raises(dpsql.DataError, match=f"t.csv, {said}") as raised:
        load((CLEAN + rest).encode(errors="surrogateescape"))
    assert "SECRET" not in str(raised.value)
    assert raised.value.__context__ is None


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is empty"),
        ("SECRET,34,1.5\n", "no header that names"),
        ("full_name,age,fees\n", "no column fee"),
        ("full_name,age,fee,Age\n", "names age twice, in columns 2 and 4"),
        (CLEAN.encode("utf-16"), "is not utf-8 text"),
    ],
)
def test_a_bad_header_is_refused(load, content, said):
    with pytest.raises(dpsql.Error, match=said) as raised:
        load(content)
    assert "SECRET" not in str(raised.value)


def test_blank_rows_are_nobodys_unless_kept(load):
    assert load("full_name,age,fee\n") == []
    assert load('x\n1\n\n""\n \n\n', columns="{x: {type: integer}}") == [(1,), (None,)]
    assert load(f"{CLEAN},,\n", "blank_rows: keep") == [*ROWS, (None, None, None)]


def test_a_row_that_needs_the_copy_changes_no_other(load):
    columns = "{a: {type: text}, b: {type: text, values: [é]}}"
    content = 'a,b\n\ufeffx,e\u0301\n"NA",NA\n"x\r\n  \n\ny", "q"\n 5" ,\n'
    rows = load(content, columns=columns)
    assert rows[:3] == [("\ufeffx", "é"), ("NA", None), ("x\r\n  \n\ny", "q")]
    assert load(content + "z,z\r\n", columns=columns) == [*rows, ("z", "z")]


def test_a_cell_too_long_to_split_does_not_end_the_file(load, monkeypatch):
    monkeypatch.setattr("dpsql.engines.files.csv_layout.MOST_ROW_BYTES", 20)
    limit = csv.field_size_limit(1)
    try:
        with pytest.raises(dpsql.DataError, match="line 4 has a quote"):
            load(CLEAN + '"' + "x,1,1\n" * 50)
    finally:
        csv.field_size_limit(limit)


def test_na_is_text_where_the_file_or_the_schema_says_so(load):
    columns = (
        "{a: {type: text}, b: {type: text, values: [NA]}, c: {type: text, values: [DK]},"
        " d: {type: text, nullable: false}}"
    )
    content = 'a,b,c,d\nNA,NA,NA,NA\n"NA",,"NA",\nnone,N/A,DK ,NULL\n'
    assert load(content, columns=columns) == [
        (None, "NA", None, "NA"),
        ("NA", None, None, None),
        ("none", None, "DK", "NULL"),
    ]
    assert load(content, "nulls: []", columns)[0] == ("NA",) * 4


def read(db, cells, kind, delimiter=",", **options):
    """Return what each cell is read as, and check that the quick form agrees with the full one."""
    layout = Layout(Path(), CsvOptions(**options), delimiter, 0, ["c"], "\n")
    r = reading("c", Column("c", kind), layout)
    query = f"SELECT {r.usual}, {r.missing}, {r.value} FROM unnest(?::VARCHAR[]) AS t(c)"
    found = db.execute(query, [list(cells)]).fetchall()
    assert [row for row in found if row[0] is not None and row[0] != row[2]] == []
    return [None if missing else BAD if value is None else value for _, missing, value in found]


DAY, TEN = date(2024, 2, 1), datetime(2024, 2, 1, 10)


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        (
            "integer",
            {},
            {"007": 7, "1e+05": 10**5, " 2.0": 2, "1 200": 1200, "\u22123": -3, ".": None},
        ),
        (
            "integer",
            {},
            dict.fromkeys(["2.5", "1e-1", "0x10", "1_0", "1,000", "1.000", "9" * 19], BAD),
        ),
        ("integer", {"thousands_separator": ","}, {"1,000": 1000, "1,00": BAD, "1,5": BAD}),
        ("float", {}, {"1.234": 1.234, "-Inf": float("-inf"), "NaN": None, "1,5": BAD, "5%": BAD}),
        ("float", {"delimiter": ";"}, {"1,234": 1.234, "0.125": 0.125, "1.5": 1.5, "1.234": BAD}),
        ("float", {"thousands_separator": "."}, {"1.234": 1234, "1.234,5": 1234.5, "1.5": BAD}),
        ("decimal", {}, {"0.1000000": Decimal("0.1"), "0.0000001": BAD, "1e-7": BAD, "1e12": BAD}),
        ("decimal", {"decimal_places": 7}, {"1e-7": Decimal("1e-7"), "1e12": 10**12}),
        ("boolean", {}, {"TRUE": True, "no": False, "1": True, "F": False, "WAHR": True, "2": BAD}),
        ("date", {}, dict.fromkeys(["2024-02-01", "2024/2/1", "01.02.2024", "20240201"], DAY)),
        ("date", {}, dict.fromkeys(["1 Feb 2024", "February 1, 2024", "2024-02-01 00:00"], DAY)),
        (
            "date",
            {},
            dict.fromkeys(["01/02/2024", "24-02-01", "  24-02-01", "1.2.24", "45323"], BAD),
        ),
        ("date", {}, dict.fromkeys(["2024-02-01 10:00", "2024-02-30", "infinity", "epoch"], BAD)),
        ("date", {"date_format": "%m/%d/%y"}, {"2/1/24": DAY, "2024-02-01": DAY, "13/1/24": BAD}),
        ("date", {"date_format": "%Y-%d-%m"}, {"2024-01-02": DAY}),
        (
            "timestamp",
            {},
            dict.fromkeys(["2024-02-01T12:00+02:00", "2024-02-01 10:00:00 UTC"], TEN),
        ),
        ("timestamp", {}, {"2024-02-01T10:00:00": TEN, "2024-02-01 11:00:00 CET": BAD}),
        ("timestamp", {"date_format": "%d/%m/%Y"}, {"01/02/2024 10:00 AM": TEN}),
        ("timestamp", {"timestamp_format": "%d/%m/%Y %H:%M%z"}, {"01/02/2024 11:00+01": TEN}),
    ],
)
def test_a_cell_is_read_exactly_or_not_at_all(db, kind, options, expected):
    assert dict(zip(expected, read(db, expected, kind, **options), strict=True)) == expected


@settings(max_examples=10)
@given(st.randoms(use_true_random=True), st.sampled_from(["integer", "decimal"]))
def test_a_number_is_never_rounded(db, rng, kind):
    def digits(most):
        return "".join(rng.choices("0001459", k=rng.randint(1, most)))

    cells = [
        rng.choice(["", "-", "+"])
        + digits(19)
        + rng.choice(["", f".{digits(8)}"])
        + rng.choice(["", "", f"e{rng.randint(-9, 9)}"])
        for _ in range(500)
    ]
    pairs = [pair for pair in zip(cells, read(db, cells, kind), strict=True) if pair[1] is not BAD]
    assert len(pairs) > 100
    assert [(cell, value) for cell, value in pairs if Decimal(cell) != value] == []


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.text('a,;"\n\r é', min_size=1, max_size=4), min_size=2, max_size=2)),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_whatever_python_writes_comes_back(load, rows, delimiter, quoting):
    csv.writer(out := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(["xy", *rows])
    filled = [tuple(row) for row in rows if "".join(row).strip(" ")]
    assert load(out.getvalue(), columns="{x: {type: text}, y: {type: text}}") == filled


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("delimiter: ab", "one ASCII character"),
        ("encoding: utf-7", "latin-1"),
        ("date_format: dd/mm/yyyy", "codes of strptime"),
        ("decimal_separator: ',', thousands_separator: ','", "are the same"),
        ("nuls: []", "Did you mean nulls"),
    ],
)
def test_a_bad_option_is_a_schema_error(load, options, said):
    with pytest.raises(dpsql.SchemaError, match=said):
        load(CLEAN, options)


@pytest.mark.parametrize("part", [CLEAN, f"\ufeff{CLEAN}", CLEAN.replace(",", ", ")])
def test_a_repeated_header_is_found_by_the_columns_that_are_not_declared(load, part):
    name = "{full_name: {type: text}}"
    assert len(load(f"{CLEAN}full_name,3,4\n", columns=name)) == 3
    with pytest.raises(dpsql.DataError, match="line 4 repeats the header"):
        load(part + part, columns=name)
