"""What `init` asks on a terminal. It writes to standard error, since the draft may be printed."""

from collections.abc import Callable
from typing import TypeVar

import click

from dpsql.display.messages import UsageError, report
from dpsql.display.text import printable
from dpsql.owner.drafting.draft import Draft
from dpsql.owner.drafting.people import Person, assumed, candidates, make_public, person_named

T = TypeVar("T")

_MOST_CHOICES = 9


def ask_person(draft: Draft) -> Person:
    choices: list[Person] = [*candidates(draft)[: _MOST_CHOICES - 1], "row"]
    numbered = {str(i): choice for i, choice in enumerate(choices, start=1)}
    click.echo(
        "Who is the person to protect? Answers will hide all of one person's rows.", err=True
    )
    for number, choice in numbered.items():
        meaning = "row: each row is a different person" if choice == "row" else str(choice)
        click.echo(f"  {number}. {printable(meaning)}", err=True)
    likely = assumed(draft)
    return _ask(
        "A number, or any table.column",
        next((number for number, choice in numbered.items() if choice == likely), None),
        lambda answer: numbered.get(answer) or person_named(draft, answer),
    )


def ask_public(draft: Draft) -> None:
    if names := [table.name for table in draft.tables if not table.decided]:
        click.echo(printable(f"No link leads to the person from: {', '.join(names)}."), err=True)
        click.echo("Analysts can read all of a public table. The others are left out.", err=True)
        _ask("Public tables, with commas (Enter for none)", "", lambda it: make_public(draft, it))


def _ask(question: str, default: str | None, take: Callable[[str], T]) -> T:
    while True:
        try:
            return take(
                click.prompt(question, default, show_default=bool(default), err=True).strip()
            )
        except UsageError as error:
            report(error)
