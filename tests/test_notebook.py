"""A result as a notebook shows it."""

import math
from decimal import Decimal
from xml.etree import ElementTree

import pytest

from dpsql import Result


def page(columns, rows, intervals=None, *, delta=0.0, replayed=False, notes=()):
    intervals = intervals or [(None,) * len(columns)] * len(rows)
    result = Result(columns, [], rows, intervals, 0.5, delta, replayed, list(notes))
    return ElementTree.fromstring(result._repr_html_())


def texts(root, tag):
    return ["".join(element.itertext()) for element in root.iter(tag)]


@pytest.mark.parametrize(
    ("value", "interval", "text"),
    [
        (1204, (1198, 1210), "1,204 [1,198 to 1,210]"),
        (2, (1, 3), "2 [1 to 3]"),
        (44.79713, (44.591, 45.012), "44.80 [44.59 to 45.01]"),
        (Decimal("10.25"), (10.25, 10.25), "10.25 [10.25 to 10.25]"),
        (0.5, (0.0, math.inf), "0.500000 [0.000000 to Infinity]"),
        (None, None, "NULL"),
        (2024, None, "2024"),
    ],
)
def test_a_cell_shows_its_interval_and_no_digits_of_pure_noise(value, interval, text):
    assert texts(page(["n"], [(value,)], [(interval,)]), "td") == [text]


def test_the_cost_and_the_notes_follow_the_table():
    root = page(["n"], [(5,)], [((1, 9),)], delta=1e-7, notes=["Rare groups are withheld."])
    assert texts(root, "p") == [
        "1 row. Brackets hold 95% intervals for the noise. Cost: ε = 0.5, δ = 1e-07.",
        "Rare groups are withheld.",
    ]
    assert texts(page(["n"], [], replayed=True), "p") == ["0 rows. Replayed at no cost."]


def test_markup_in_names_values_and_notes_is_shown_as_text():
    markup = "<b class='x'>&amp;</b>"
    root = page([markup], [(markup,), ([markup],)], notes=[markup])
    assert not list(root.iter("b"))
    assert texts(root, "th")[0] == texts(root, "td")[0] == texts(root, "p")[1] == markup


def test_a_long_wide_result_is_cut():
    root = page([f"c{i}" for i in range(40)], [("x" * 300,) * 40] * 1000)
    assert (len(texts(root, "th")), len(texts(root, "td"))) == (30, 30 * 50)
    assert texts(root, "td")[0] == "x" * 200 + "…"
    assert texts(root, "p")[0].startswith("The first 50 of 1,000 rows. The first 30 of 40 columns.")
