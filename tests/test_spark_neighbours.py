"""On Spark too, neighbouring databases differ by the sensitivity before noise, and in no more."""

from dataclasses import replace

import crowds
import pytest
import sparks
import test_neighbours
from sparks import full
from support import Database, before_noise, build, measurements
from test_neighbours import WORLDS, assert_neighbours, search

from dpsql.engines.spark import sums as spark_sums
from dpsql.plan.measurement import GRAIN

pytestmark = sparks.MARKS


@pytest.fixture(autouse=True)
def _on_spark(monkeypatch):
    monkeypatch.setattr(Database, "connect", sparks.connect)


@full
@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
def test_a_person_changes_only_the_cells_and_only_by_the_sensitivity(world):
    search(world, examples=2)


@full
def test_a_person_in_front_cannot_respell_the_keys_of_others():
    test_neighbours.test_a_person_in_front_cannot_respell_the_keys_of_others()


@full
def test_a_person_in_front_cannot_respell_what_others_pass_to_a_subquery():
    test_neighbours.test_a_person_in_front_cannot_respell_what_others_pass_to_a_subquery(
        "a.v > 9 OR EXISTS (FROM tags t WHERE t.v < 1 / a.x OR t.v < atan2(a.x, -1))"
    )


def heavy_neighbours() -> None:
    def person(who: int, rows: int, x: str) -> list:
        return [
            ("orders", f"({who}, {10 * who + i}, 9, '{x}', 'Ely', 'free')") for i in range(rows)
        ]

    others = [person(1, 2, "0.0"), person(2, 5, "nan")]
    query = "SELECT x > 0 AS k0, sum(v), avg(x) FROM orders GROUP BY 1"
    columns = f"{{who: {{type: integer}}, {crowds.COLUMNS}}}"
    only = replace(
        crowds.CAPPED,
        create=f"CREATE TABLE orders (who INT, ord INT, {', '.join(crowds.VALUES)})",
        tables=f"orders: {{privacy_unit: who, max_rows: 2, columns: {columns}}}",
    )
    assert_neighbours(only, (others, [person(3, 9, "1e308"), *others], [query]))


def test_a_person_far_over_the_cap_changes_only_the_sensitivity():
    heavy_neighbours()


@full
def test_the_check_catches_people_who_are_not_weighted(monkeypatch):
    weighted = spark_sums._weighted
    monkeypatch.setattr(
        spark_sums, "_weighted", lambda *a: weighted(*a).replace("- coal", "- 0 * coal")
    )
    with pytest.raises(AssertionError, match="moved the cells too far"):
        heavy_neighbours()


@full
def test_a_view_that_differs_each_time_is_weighted_by_the_rows_that_are_added(tmp_path):
    """If the rows were counted in one reading and added in another, the total would vary."""
    tables = "t: {privacy_unit: who, max_rows: 2, columns: {who: {type: integer}}}"
    spark = sparks.new_session({})
    spark.sql(
        "CREATE TEMP VIEW t AS SELECT id % 5 AS who FROM range(400) "
        "WHERE reflect('java.lang.Math', 'random') < '0.5'"
    )
    with sparks.connect(build(tmp_path, "SELECT 1", tables), spark=spark) as session:
        (measurement,) = measurements(session, "SELECT count(*) FROM t")
        ((total,),) = before_noise(session, measurement).groups.values()
    assert 5 * (2 * GRAIN - 80) <= total <= 5 * 2 * GRAIN
