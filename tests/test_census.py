"""The fast path for people within their caps gives exactly the sums of the general path."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from random import Random

import crowds
import pytest
from hypothesis import Phase, given, settings
from support import before_noise, recorded, shortcut
from worlds import cases, database_of

import dpsql
from dpsql.plan.catalog import Catalog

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


@pytest.mark.parametrize("name", ["declared caps", "text ids under a collation"])
def test_fast_path_is_taken_on_tables_and_gives_the_general_paths_sums(name):
    taken = search(crowds.WORLDS[name], 7)
    corrected = sum("AS weight" in sql for sql in taken)
    assert corrected >= 5, "Too few measurements met a heavy person"
    assert sum(map(bool, taken)) - corrected >= 3, "Too few measurements ran as plain SQL"


def test_search_catches_a_census_that_overlooks_a_tables_heavy_people(monkeypatch):
    scan = Catalog._scan

    def overlooking(catalog: Catalog, key: str):
        found = scan(catalog, key)
        return replace(found, owned=replace(found.owned, basis=found.owned.basis - {"items"}))

    monkeypatch.setattr(Catalog, "_scan", overlooking)
    with pytest.raises(AssertionError, match="SELECT"):
        search(crowds.CAPPED, 25)
