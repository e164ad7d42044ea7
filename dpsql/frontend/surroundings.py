"""What a query reads from the session rather than from the data: the time, and dpsql's views."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from sqlglot import exp

from dpsql.syntax import function_name, verbatim

_INSTANTS = {"now", "get_current_timestamp", "transaction_timestamp", "current_timestamp"}
_DAYS = {"today", "current_date"}
_LOCAL = {"localtimestamp", "current_localtimestamp"}

# A false match only costs planning again.
READS_CLOCK = re.compile(r"current_|localtime|_timestamp|\b(now|today|age)\W*\(", re.IGNORECASE)
CHANGES = re.compile(r"\b(random|\w*uuid\w*)\W*\(|sample\b|(current_|local)time\b", re.IGNORECASE)


@dataclass(frozen=True)
class Surroundings:
    now: datetime  # in UTC, rounded down so that a refreshed chart asks the same question
    view: Callable[[str], str]  # gives a view's rows as SQL
    empty_previews: bool


def fill_in(tree: exp.Expr, surroundings: Surroundings) -> bool:
    """Return whether a view was filled in, which makes the plan one analyst's, at one moment."""
    viewed = False
    instant = f"{surroundings.now:%Y-%m-%d %H:%M:%S}"
    clocks = (exp.CurrentTimestamp, exp.CurrentDate, exp.Localtimestamp)
    for node in list(tree.find_all(exp.Anonymous, exp.Table, *clocks)):
        name = function_name(node)
        if isinstance(node, exp.Table) and node.db.lower() == "dpsql":
            node.set("alias", node.args.get("alias") or exp.TableAlias(this=node.this))
            node.set("this", verbatim(f"({surroundings.view(node.name.lower())})"))
            node.set("db", None)
            viewed = True
        elif isinstance(node, exp.CurrentTimestamp) or name in _INSTANTS:
            node.replace(_constant(f"{instant}+00", exp.DType.TIMESTAMPTZ))
        elif isinstance(node, exp.Localtimestamp) or name in _LOCAL:
            node.replace(_constant(instant, exp.DType.TIMESTAMPNTZ))
        elif isinstance(node, exp.CurrentDate) or name in _DAYS:
            node.replace(_constant(instant[:10], exp.DType.DATE))
    return viewed


def _constant(text: str, of: exp.DType) -> exp.Expr:
    return exp.Cast(this=exp.Literal.string(text), to=exp.DataType(this=of))
