"""The steps of `dpsql init`, in order."""

import os
import shlex
import sys
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import click

from dpsql.data import Data
from dpsql.display.messages import UsageError, tell
from dpsql.display.text import counted, printable
from dpsql.errors import QueryRefused, SchemaError
from dpsql.owner.drafting import people, questions
from dpsql.owner.drafting.draft import Draft
from dpsql.owner.drafting.estimate import Estimate
from dpsql.owner.drafting.output import Output
from dpsql.owner.drafting.smartnoise import convert
from dpsql.owner.drafting.structure import read_structure
from dpsql.owner.drafting.writing import as_schema, as_yaml
from dpsql.privacy.cost import Cost
from dpsql.question import checked_cost
from dpsql.schema import load_schema
from dpsql.schema.files import ENCODINGS, encoding_named

_DELTA_SHARE = Fraction(1, 10)  # of the budget's, for an estimate


def destination(data: Data, given: str | None) -> Output:
    if data.path is None:
        raise UsageError(
            "init cannot read Spark.", hint="Save the tables as Parquet, and give their folder."
        )
    return Output(None if given == "-" else data.schema_path(given))


def drafted(
    data: Data,
    person: Sequence[str],
    public: Sequence[str],
    smartnoise: str | None,
    encoding: str,
    ask: bool,
) -> Draft:
    if not (known := encoding_named(encoding)):
        raise UsageError(
            f"There is no encoding {encoding}.", hint=f"Give one of {', '.join(ENCODINGS)}."
        )
    draft = read_structure(data, known)
    if smartnoise:
        convert(draft, smartnoise)
    for names in public:
        people.make_public(draft, names)
    if person:
        people.protect(draft, [people.person_named(draft, text) for text in person])
    elif draft.loads:
        pass
    elif ask:
        people.protect(draft, [questions.ask_person(draft)])
        if not public:
            questions.ask_public(draft)
    elif not smartnoise and (likely := people.assumed(draft)):
        people.protect(draft, [likely])
        what = "each row is a different person" if likely == "row" else f"{likely} is the person"
        draft.notes.insert(0, f"ASSUMED: {what}. If not, change privacy_unit, or use --person.")
    if any(column.values for table in draft.tables for column in table.columns):
        draft.notes.append(
            "The labels of enums are listed as public values. Delete those of any enum that was "
            "built from the data, as a pandas category is: a rare label gives someone away."
        )
    if draft.loads:
        as_schema(draft)
    return draft


def write(draft: Draft, output: Output) -> None:
    output.claim(text := as_yaml(draft))
    output.finish(text)


def write_estimated(draft: Draft, output: Output, data: Data, ledger: str, epsilon: str) -> None:
    if not draft.loads:
        raise UsageError("An estimate needs to know the person.", hint=_person_hint(draft))
    estimate = Estimate(draft, _budgeted(draft, data, epsilon))
    if ledger == ":memory:":
        draft.notes.append("This is a trial: no ledger records the estimate, so do not publish it.")
    output.claim(as_yaml(draft))
    hidden = not (sys.stderr and sys.stderr.isatty())
    try:
        with click.progressbar(
            length=estimate.steps, label="Estimating", file=sys.stderr, hidden=hidden
        ) as bar:
            estimate.run(data, ledger, lambda: bar.update(1))
    except BaseException:
        if not estimate.paid:
            output.discard()
            raise
        draft.notes.append("The estimate was cut short, and its charge stands.")
        output.finish(as_yaml(draft))
        tell("The draft holds what was estimated until now. The charge stands.")
        raise
    output.finish(as_yaml(draft))


def _budgeted(draft: Draft, data: Data, epsilon: str) -> Cost:
    """Return the estimate's cost. A budget in force must cover it; a new one is raised to."""
    current = data.schema_path(None)
    if in_force := current.exists():
        try:
            draft.budget = load_schema(current).budget
        except SchemaError as error:
            error.hint = f"{error.hint} The estimate needs this file's budget: mend or remove it."
            raise
        draft.notes.append(f"The budget is that of {current.name}.")
    try:
        cost = checked_cost(draft.budget, epsilon, str(draft.budget.delta * _DELTA_SHARE))
    except QueryRefused as error:
        raise UsageError(error.message, hint="Try --estimate 1.") from None
    if not in_force:
        more = Fraction(Decimal(f"{cost.nominal_epsilon:.15g}"))
        draft.budget = replace(draft.budget, epsilon=draft.budget.epsilon + more)
    return cost


def sum_up(draft: Draft, output: Output, data: Data, given: str, ledger: str | None) -> None:
    """Repeat the file's notes, and say what to do next."""
    for note in draft.notes:
        tell(f"Note: {printable(note)}")
    declared = [table for table in draft.tables if table.decided or not draft.loads]
    if left := [table.name for table in draft.tables if table not in declared]:
        tell(printable(f"Left out, in comments: {', '.join(left)}. --public TABLES declares them."))
    if omitted := sum(len(table.omitted) for table in declared):
        tell(f"Left out, in comments: {counted(omitted, 'column')}.")
    words, name = [given], "the draft"
    if output.path:
        name = os.path.relpath(output.path) if not os.path.isabs(given) else str(output.path)
        tell(printable(f"Wrote {name}, with {counted(len(declared), 'table')}."))
    if not (output.path and output.path.absolute() == data.schema_path(None)):
        words += ["--schema", name if output.path else "FILE"]
    edit = "add bounds and values where its comments ask"
    if not draft.loads:
        edit = "choose a privacy_unit for each table. It will not load until then"
    elif not any(draft.to_bound(table) for table in declared):
        edit = "confirm the person, the bounds and the budget"
    tell(printable(f"Next, {'edit' if output.path else 'save'} {name}: {edit}. Then run:"))
    tell(printable(f"  dpsql check {shlex.join(words)}"))
    tell(
        printable(f"  dpsql repl {shlex.join([*words, *(['--ledger', ledger] if ledger else [])])}")
    )


def _person_hint(draft: Draft) -> str:
    choices = [*map(str, people.candidates(draft)[:5]), "row"]
    return f"Give --person, with one of: {', '.join(choices)}."
