"""Rendering, on results built by hand so that every digit is known."""

import csv
import io
import json
from datetime import date, datetime
from decimal import Decimal
from math import inf, nan

import pytest

from dpsql import Error, Result
from dpsql.display.export import as_csv, as_json
from dpsql.display.figures import with_margin
from dpsql.display.forecast import describe_explanation
from dpsql.display.messages import report
from dpsql.display.plot import as_plot
from dpsql.display.table import as_table
from dpsql.explanation import AggregateForecast, Explanation, MeasurementForecast

ESCAPES = "\x1b]0;title\x07\x9b2J\r\u202e"


def result(columns, rows, intervals=None, types=()):
    """Build a result whose last column has the given intervals."""
    exact = (None,) * (len(columns) - 1)
    shaped = [(*exact, interval) for interval in intervals or [None] * len(rows)]
    return Result(columns, list(types), rows, shaped, 0.5, 0.0, False, [])


@pytest.mark.parametrize(
    ("value", "interval", "shown"),
    [
        (1204, (1198, 1210), "1204 ± 6"),
        (1204, (1204, 1204), "1204 ± 0"),
        (-3.14159, (-3.16, -3.125), "-3.142 ± 0.018"),
        (-0.0001, (-0.5, 0.5), "0.00 ± 0.50"),
        (56586554400.73, (56586240000, 56586868800), "56586554401 ± 310000"),
        (Decimal("12.34"), (12.3399, 12.3401), "12.34 ± 0.00010"),
        (Decimal("1234.56"), (1200, 1269), "1235 ± 35"),
        (0.25, (0.25 - 1e-9, 0.25 + 1e-9), "0.2500000000 ± 1e-9"),
        (0, (0, 6), "0 +6/-0"),
        (9, (2, 8), "9 +0/-7"),
        (1.23456, (0.7, inf), "1.23 +∞/-0.53"),
        (1.23456, (-inf, inf), "1.23 ± ∞"),
        (1.23456, (nan, nan), "1.23 ± ∞"),
        (1.23456, None, "1.23456"),
        (None, (0, 100), "NULL"),
        (inf, (0, inf), "inf"),
    ],
)
def test_a_cell_keeps_the_digits_that_its_margin_supports(value, interval, shown):
    assert " ".join(with_margin(value, interval)).strip() == shown


def test_table_lines_up_wide_characters_points_and_margins():
    rows = [("東京", 1.5), ("Rye", 120.0), (None, None)]
    assert as_table(result(["town", "mean"], rows, [(1.2, 1.8), (90, 150), None])).split("\n") == [
        " town |           mean",
        "------+----------------",
        " 東京 |    1.50 ± 0.30",
        " Rye  |  120    ± 30",
        " NULL | NULL",
    ]


def test_empty_table_keeps_its_headings():
    assert as_table(result(["a", "b"], [])) == " a | b\n---+---"


@pytest.mark.parametrize("render", [as_table, as_csv, as_json, lambda r: as_plot(r, None, 200)])
def test_text_cannot_command_the_terminal(render):
    text = render(result(["key", ESCAPES], [(f"[red]{ESCAPES}", 1)]))
    assert text.replace("\n", "").isprintable()
    assert "[red]" in text


def test_csv_neutralises_formulas_and_leaves_numbers():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1"]
    harmless = [-5, -0.5, Decimal("-1.50"), "-5", "a=b", 'two\n"lines", one cell']
    text = as_csv(result(["=heading"], [(value,) for value in formulas + harmless]))
    cells = [cell for (cell,) in csv.reader(io.StringIO(text))]
    assert cells == ["'=heading", *(f"'{formula}" for formula in formulas), *map(str, harmless)]


def test_csv_spells_other_types_as_sql_does():
    row = (None, True, date(2024, 2, 29), Decimal("1E-8"))
    assert as_csv(result(list("abcd"), [row])) == "a,b,c,d\n,true,2024-02-29,0.00000001"


def test_json_is_strict_and_loses_no_digit_or_character():
    exact = Decimal("12345678901234567890.12")
    row = (exact, nan, date(2024, 2, 29), datetime(2024, 1, 1, 8), ESCAPES, {True: [inf]}, 2**100)
    text = as_json(result(list("abcdefg"), [row], [(0, inf)], ["MAP(BOOLEAN, DOUBLE[])"]))
    document = json.loads(text, parse_float=Decimal, parse_constant=pytest.fail)
    assert document["rows"] == [
        [exact, None, "2024-02-29", "2024-01-01T08:00:00", ESCAPES, {"true": [None]}, 2**100]
    ]
    assert document["intervals"][0][-1] == [0, None]


def test_plot_draws_negative_missing_and_unbounded_values():
    rows = [("up", 8), ("down", -4), ("none", None), ("open", 3), ("exact", 5)]
    intervals = [(6, 10), (-5, -3), None, (2, inf), None]
    assert as_plot(result(["k", "v"], rows, intervals), None, 36).split("\n") == [
        "       v",
        " up         │█████├─●─┤     8 ± 2",
        " down  ├●┤██│              -4 ± 1",
        " none       │            NULL",
        " open       │█├●──────→     3 +∞/-1",
        " exact      │█████          5",
        "       -5            10",
    ]


@pytest.mark.parametrize("values", [[0, 0], [1e308, -1e308], [nan, inf], [Decimal("0.5")]])
def test_plot_fits_the_width_whatever_the_values(values):
    lines = as_plot(result(["k", "v"], [("k" * 99, v) for v in values]), None, 60).split("\n")
    assert len(lines) == len(values) + 2
    assert max(map(len, lines)) <= 60


def test_plot_takes_a_column_by_name_or_position_and_suggests_one():
    table = result(["year", "total", "mean"], [(2024, 10, 2.0)], [(1, 3)])
    headings = [as_plot(table, name, 60).split()[0] for name in (None, "TOTAL", "2")]
    assert headings == ["mean", "total", "total"]
    with pytest.raises(Error, match="Did you mean total"):
        as_plot(table, "totl", 60)
    with pytest.raises(Error, match="no numbers"):
        as_plot(result(["k"], [("a",)]), None, 60)


def test_explanation_lists_each_epsilon_with_its_error_and_threshold():
    mean = AggregateForecast("AVG(age)", (0, 100), 100, 1000, [1.02, 0.102], [2.1, 0.21])
    measurement = MeasurementForecast("SELECT 1", 1, None, [155, 17], [mean])
    text = describe_explanation(Explanation([0.1, 1], 1e-7, [measurement], "SELECT 2", ["Hm."]))
    assert " AVG(age) * | 0 to 100   |         100 | 0.1 |          1 |      ± 2.1" in text
    assert "* For a group of 1,000 rows" in text
    assert "155 at ε = 0.1, 17 at ε = 1." in text
    assert text.endswith("ε = 0.1 or 1, and δ = 1e-7. Nothing was spent.\nNote: Hm.")


def test_an_unexpected_error_does_not_print_its_text(capsys):
    assert report(ValueError("a private value")) == 1
    assert capsys.readouterr().err == "Error: dpsql failed with ValueError, which is a bug.\n"
