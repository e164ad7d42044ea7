"""`dpsql demo`: sample data, a tour of it, and a shell on it."""

import shlex
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from dpsql.demo.shop import DATABASE, SCHEMA, create_shop
from dpsql.demo.tour import show_tour
from dpsql.display.messages import tell
from dpsql.errors import DataError
from dpsql.repl import Shell, interact
from dpsql.session import connect

__all__ = ["create_shop", "run_demo"]


def run_demo(keep: Path | None, *, interactive: bool) -> None:
    # A temporary copy has a ledger of its own, so no number of runs exhausts a budget.
    with TemporaryDirectory(prefix="dpsql-demo-") as scratch:
        database = create_shop(Path(scratch))
        advice = "dpsql demo --keep FOLDER saves this data for the other commands."
        if keep is not None:
            advice = _save(Path(scratch), keep)
        with connect(database) as session:
            show_tour(session)
            tell(advice)
            if interactive:
                tell("Your turn, on a temporary copy. Try: SELECT AVG(age) FROM customers;")
                interact(Shell(session), database.stem)


def _save(source: Path, folder: Path) -> str:
    """Copy the shop's files unless that would replace one, and say how to use them."""
    names = [DATABASE, SCHEMA]
    present = [name for name in names if (folder / name).exists() or (folder / name).is_symlink()]
    if present == names:
        return f"{folder} already has {DATABASE} and {SCHEMA}; they were left as they are."
    if present:
        raise DataError(
            f"{folder / present[0]} exists, and the demo replaces nothing.",
            hint="Give --keep another folder.",
        )
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        shutil.copyfile(source / name, folder / name)
    return f"Saved the data. Open it with: dpsql repl {shlex.quote(str(folder / DATABASE))}"
