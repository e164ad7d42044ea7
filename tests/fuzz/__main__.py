"""The command. It exits 1 if it finds a fault."""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import click

sys.path[0] = str(Path(__file__).parents[1])  # where the tests' own modules are

from fuzz.run import run  # noqa: E402


@click.command()
@click.option("--seeds", default="0-9", help="A seed or a range, each with its own databases.")
@click.option("--count", default=500, help="Queries for each seed.")
@click.option("--only", type=int, help="Run only the query with this number.")
@click.option("--processes", default=1, help="How many seeds run at once.")
def main(seeds: str, count: int, only: int | None, processes: int) -> None:
    """Ask generated queries of neighbouring databases, and of DuckDB."""
    first, _, last = seeds.partition("-")
    task = partial(run, numbers=range(count) if only is None else [only])
    totals, faults = Counter(), 0
    with ProcessPoolExecutor(processes) as pool:
        for counts, reports in pool.map(task, range(int(first), int(last or first) + 1)):
            totals, faults = totals + counts, faults + len(reports)
            for report in reports:
                click.echo(f"{report}\n")
            click.echo(f"{totals.total():,} queries, {faults} faults", err=True)
    for outcome, times in [*totals.most_common(), ("faults", faults)]:
        click.echo(f"{times:>9,} {outcome}")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
