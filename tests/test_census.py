"""The fast path for people within their caps gives exactly the sums of the general path."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

import crowds
import pytest
from hypothesis import Phase, given, settings
from support import HUGE, before_noise, build, engine_of, measurements, recorded, shortcut
from worlds import cases, database_of

import dpsql
from benchmarks.data import Dataset
from benchmarks.events import QUERIES, build_events
from dpsql.engines.duckdb import engine, heavy
from dpsql.engines.duckdb.census import Census
from dpsql.plan.catalog import Catalog
from dpsql.plan.reductions import Reduction
from dpsql.plan.relations import Group

AS_VIEWS = ";".join(
    f"ALTER TABLE {table} RENAME TO stored_{table}; CREATE VIEW {table} AS FROM stored_{table}"
    for table in crowds.TABLES
)
# With no row out of bounds or without an owner, the fast path skips those checks too.
TIDY = ";".join(
    [
        "DELETE FROM customers WHERE who IS NULL; DELETE FROM orders WHERE who IS NULL",
        "DELETE FROM visits v WHERE NOT EXISTS (FROM customers c WHERE c.who = v.who)",
        "DELETE FROM items i WHERE NOT EXISTS (FROM orders o WHERE o.ord = i.ord)",
        "DELETE FROM notes n WHERE NOT EXISTS (FROM items i WHERE i.item = n.item)",
        *(
            f"UPDATE {table} SET v = v % 6, x = CASE WHEN x <= 5 THEN x END"
            for table in crowds.TABLES
        ),
    ]
)


def compare_paths(world, case) -> list[str]:
    """Run the same measurements on tables and on views, and return the fast SQL that was used."""
    _, people, queries = case
    taken = []
    with tempfile.TemporaryDirectory() as folder:
        tables, views = (database_of(world, people, Path(folder), name) for name in "tv")
        for database in (tables, views) if Random(queries[0]).random() < 0.5 else ():
            database.write(TIDY)
        views.write(AS_VIEWS)
        with tables.connect() as fast, views.connect() as general:
            for sql in queries:
                with suppress(dpsql.QueryRefused):
                    for each in recorded(fast, sql, epsilon=60)[1]:
                        assert before_noise(fast, each) == before_noise(general, each), sql
                        assert shortcut(general, each) is None
                        taken.append(shortcut(fast, each) or "")
    return taken


def search(world, examples: int) -> list[str]:
    taken = []

    @settings(max_examples=examples, phases=[Phase.generate], report_multiple_bugs=False)
    @given(cases(world))
    def check(case):
        taken.extend(compare_paths(world, case))

    check()
    return taken


@pytest.mark.parametrize(
    ("name", "few_rows"), [("declared caps", 0), ("text ids under a collation", 100)]
)
def test_fast_path_is_taken_on_tables_and_gives_the_general_paths_sums(name, few_rows, monkeypatch):
    monkeypatch.setattr(heavy, "FEW_ROWS", few_rows)
    taken = search(crowds.WORLDS[name], 7)
    corrected = sum("AS weight" in sql for sql in taken)
    assert corrected >= 5, "Too few measurements met a heavy person"
    assert sum(map(bool, taken)) - corrected >= 3, "Too few measurements ran as plain SQL"


@pytest.mark.parametrize("caps", ["declared", "chosen"])
def test_long_tail_gives_the_general_sums_while_threads_grow_the_copy(caps, tmp_path, monkeypatch):
    monkeypatch.setattr(heavy, "FEW_ROWS", 0)
    build_events(path := tmp_path / "events.duckdb", 60_000)
    schema = Dataset("events", None).schema.read_text("utf-8")
    path.with_suffix(".yaml").write_text(
        schema if caps == "declared" else re.sub(r"max_rows: \d\d+", "", schema), "utf-8"
    )
    with dpsql.connect(path, ledger=":memory:") as session, ThreadPoolExecutor(3) as threads:
        texts = [*QUERIES.values()][:: 1 if caps == "declared" else 4]
        ran = [each for sql in texts for each in measurements(session, sql)]
        found = [*threads.map(partial(before_noise, session), ran * 2)]
        monkeypatch.setattr(Census, "shortcut", lambda *_: None)
        assert found == [before_noise(session, each) for each in ran] * 2


def test_search_catches_a_census_that_overlooks_a_tables_heavy_people(monkeypatch):
    scan = Catalog._scan

    def overlooking(catalog: Catalog, key: str):
        found = scan(catalog, key)
        return replace(found, owned=replace(found.owned, basis=found.owned.basis - {"items"}))

    monkeypatch.setattr(Catalog, "_scan", overlooking)
    with pytest.raises(AssertionError, match="SELECT"):
        search(crowds.CAPPED, 25)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    create = """
        CREATE TABLE owned AS SELECT i AS id, i // 4 AS who, 1 AS x, 9 AS y FROM range(9) t(i);
        CREATE TABLE items AS SELECT unnest([0, 1, -1]) AS parent;
        CREATE TABLE a AS SELECT 1 AS "b.c"; CREATE TABLE "a.b" AS SELECT 1000 AS c"""
    plain, small = "{type: integer}", "{type: integer, lower: 0, upper: 5}"
    tables = f"""
owned: {{privacy_unit: who, max_rows: 2,
  columns: {{id: {plain}, who: {plain}, x: {small}, y: {plain}}}}}
items: {{privacy_unit: {{via: parent, references: owned.id}}, max_rows: 2,
  columns: {{parent: {plain}}}}}
a: {{privacy_unit: row, columns: {{b.c: {small}}}}}
a.b: {{privacy_unit: row, columns: {{c: {small}}}}}"""
    with build(tmp_path_factory.mktemp("odd"), create, tables).connect() as session:
        yield session


def test_a_table_may_have_the_name_of_a_part_of_the_sql(odd):
    assert odd.query("SELECT count(*) FROM owned", epsilon=HUGE).rows == [(5,)]


def test_a_column_is_clipped_though_a_namesake_keeps_its_bounds(odd):
    for sql, total in (('SELECT sum("b.c") FROM a', 1), ('SELECT sum(c) FROM "a.b"', 5)):
        assert odd.query(sql, epsilon=HUGE).rows == [(total,)]
    (measurement,) = measurements(odd, "SELECT sum(x) FROM owned")
    _, who, x, y = measurement.source.columns
    grouped = Group(measurement.source, (who,), ((x, Reduction("max", y)),))
    (sums,) = engine_of(odd).run(replace(measurement, source=grouped)).sums
    assert sums.total.tolist() == [3 * 5]


def test_rows_that_share_a_broken_link_stay_under_a_joins_ceiling(odd):
    (measurement,) = measurements(odd, "SELECT count(*) FROM items a JOIN items b USING (parent)")
    assert "QUALIFY" in shortcut(odd, measurement)


JOINS = [
    "SELECT count(*) FROM visits",
    *(
        f"SELECT count(*), sum(x) FROM {tables}"
        for tables in (
            "visits JOIN pages ON page = pages.id",
            "visits JOIN pages ON broken = pages.id",
            "visits LEFT JOIN pages ON broken = pages.id",
            "people JOIN visits ON who = people.id",
            "people LEFT JOIN visits ON who = people.id AND page = home",
        )
    ),
]


def stored_weights(folder, monkeypatch) -> list[bool]:
    """Hold each of JOINS against the general path, and return which did not count people again."""
    create = """
        CREATE TABLE pages AS SELECT i AS id FROM range(4) t(i);
        CREATE TABLE people AS SELECT i AS id, 9 * (i % 2) AS home FROM range(5) t(i);
        CREATE TABLE visits AS SELECT nullif(sqrt(i)::INT, 2) AS who, i % 4 AS page,
            i % 6 AS broken, i % 3 AS x FROM range(30) t(i)"""
    plain = "{type: integer}"
    tables = f"""
pages: {{public: true, columns: {{id: {{type: integer, unique: true}}}}}}
people: {{privacy_unit: id, max_rows: 1, columns: {{id: {plain}, home: {plain}}}}}
visits: {{privacy_unit: who, max_rows: 3, columns: {{who: {plain}, page: {plain},
  broken: {plain}, x: {{type: integer, lower: 0, upper: 2}}}}}}"""
    with build(folder, create, tables).connect() as session:
        ran = [each for sql in JOINS for each in measurements(session, sql)]
        fast = [before_noise(session, each) for each in ran]
        stored = ["AS person" not in shortcut(session, each) for each in ran]
        monkeypatch.setattr(Census, "shortcut", lambda *_: None)
        assert fast == [before_noise(session, each) for each in ran], "The sums differ"
    return stored


def test_weights_are_reused_after_a_join_only_where_it_keeps_them(tmp_path, monkeypatch):
    assert stored_weights(tmp_path, monkeypatch) == [True, True, False, True, True, False]


def test_the_comparison_catches_weights_that_a_join_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(Census, "_keeps_weights", lambda *_: True)
    with pytest.raises(AssertionError, match="The sums differ"):
        stored_weights(tmp_path, monkeypatch)


def outcomes(folder, texts, most=2) -> list[list[str]]:
    """Return how each query ends without and with a person who keeps no bound and no cap."""
    declared = f"""t: {{privacy_unit: id, max_rows: {most},
  columns: {{id: {{type: integer}}, x: {{type: integer, lower: 0, upper: 10}}}}}}
p: {{public: true, columns: {{v: {{type: integer}}}}}}"""
    found = []
    for name, more in (("without", ""), ("with", ", (3, 1), (3, 1), (3, 99)")):
        create = (
            f"CREATE TABLE t AS SELECT id, x::DECIMAL(9,0) x FROM (VALUES (1, 1){more}) v(id, x)"
        )
        with build(
            folder, f"{create}; CREATE TABLE p AS SELECT 1 v", declared, name=name
        ).connect() as session:
            found.append([outcome(session, sql) for sql in texts])
    return found


def outcome(session, sql: str) -> str:
    before = session.history(1)
    try:
        session.query(sql)
    except dpsql.Error:
        return "refused" if session.history(1) == before else "failed"
    return "answered"


def long_sum(terms: int) -> str:
    test = f"CASE WHEN id{' + 1' * terms} > 0 THEN 1 ELSE 0 END"
    return f"SELECT sum(CASE WHEN id > 0 THEN {test} ELSE x END) FROM t"


def wide_lookup(aggregates: int) -> str:
    """Each aggregate is a level of DuckDB's plan. Only the general SQL has the join's ceiling."""
    each = ", ".join(f"max(v + {i})" for i in range(aggregates))
    nested, nothing = f"{'(SELECT id FROM ' * 6}t{' WHERE id > 0)' * 6}", "concat_ws(NULL, t.x)"
    return f"""SELECT count(*) FROM t JOIN {nested} u ON u.id = t.id
        WHERE (SELECT greatest({each}) FROM p WHERE {nothing} IS NULL) > length({nothing})"""


@pytest.fixture
def second_try(monkeypatch):
    monkeypatch.undo()  # of what makes every other test see the faster SQL's failure


def test_the_choice_of_sql_cannot_show_at_a_limit_of_size(tmp_path, second_try):
    texts = [wide_lookup(987), *map(long_sum, (196, 197))]
    assert outcomes(tmp_path, texts) == [["refused", "answered", "refused"]] * 2


def test_the_comparison_catches_general_sql_that_is_too_deep(tmp_path, second_try, monkeypatch):
    monkeypatch.setattr(engine, "_SURELY_SHALLOW", 10**9)
    assert outcomes(tmp_path, [wide_lookup(987)]) == [["answered"], ["failed"]]


def test_the_comparison_catches_faster_sql_with_no_second_try(tmp_path):
    assert outcomes(tmp_path, [long_sum(196)]) == [["failed"], ["answered"]]


def test_a_cancel_counts_though_it_comes_between_statements(odd, monkeypatch):
    monkeypatch.setattr(Census, "shortcut", lambda *_: odd.cancel())
    with pytest.raises(dpsql.QueryCancelled):
        odd.query("SELECT count(*) FROM a", fresh=True)


def test_max_rows_may_be_huge(tmp_path):
    assert outcomes(tmp_path, ["SELECT sum(x) FROM t"], most=2**47) == [["answered"]] * 2
