"""The benchmark command."""

import compileall
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import click

import dpsql
from benchmarks.data import Store
from benchmarks.pages import PAGE, has_place, marker, provenance, publish
from benchmarks.peers import Peers
from benchmarks.queries import read_queries
from benchmarks.sections import SECTIONS
from benchmarks.setting import Setting

_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option(
    "--scale",
    type=click.FloatRange(min=0.01),
    default=1,
    show_default=True,
    help="TPC-H's scale factor. The targets are for 1.",
)
@click.option(
    "--repeats",
    type=click.IntRange(min=1),
    default=15,
    show_default=True,
    help="Runs behind each median.",
)
@click.option(
    "--cache",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=Path(gettempdir(), "dpsql-benchmarks"),
    help="Where generated data is kept. Default: in the temporary folder.",
)
@click.option(
    "--pums",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A PUMS.csv with the columns age and sex. Default: 1,000 generated people.",
)
@click.option(
    "--queries",
    type=click.Path(exists=True, path_type=Path),
    help="A file or folder with TPC-H's 22 queries. Without it, the tpch section is left out.",
)
@click.option(
    "--peers",
    nargs=2,
    type=_FOLDER,
    metavar="RUNNERS ENVIRONMENTS",
    help="Folders of the peers' runners and of their virtual environments.",
)
@click.option("--write", is_flag=True, help="Put the tables in docs/benchmarks.md and the README.")
def main(
    sections: tuple[str, ...],
    scale: float,
    repeats: int,
    cache: Path,
    pums: Path | None,
    queries: Path | None,
    peers: tuple[Path, Path] | None,
    write: bool,
) -> None:
    """Measure dpsql and print Markdown tables, for the sections named or else for all."""
    try:
        texts = read_queries(queries) if queries else ()
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--queries") from None
    if "tpch" in sections and not texts:
        raise click.UsageError("The tpch section needs --queries.")
    names = sections or [name for name in SECTIONS if texts or name != "tpch"]
    for place in (marker(name, scale) for name in names):
        if write and not has_place(place):
            raise click.UsageError(f"{PAGE} has no table for {place}. Leave out --write.")
    # As pip does on installing. Under PYTHONDONTWRITEBYTECODE a clone would compile on each run.
    compileall.compile_dir(Path(dpsql.__file__).parent, quiet=1)
    cache.mkdir(parents=True, exist_ok=True)
    # In the cache, because the system's temporary folder may be in memory and ledgers must sync.
    with TemporaryDirectory(dir=cache) as scratch:
        store = Store(cache, scale, pums)
        setting = Setting(store, Path(scratch), repeats, Peers(*peers) if peers else None, texts)
        for name in names:
            table = SECTIONS[name](setting)
            footnote = provenance(name, setting)
            click.echo(f"## {name.capitalize()}\n\n{table.markdown()}\n\n{footnote}\n")
            if write:
                publish(marker(name, scale), table, footnote)


if __name__ == "__main__":
    main()
