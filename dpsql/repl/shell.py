"""What the shell remembers between inputs, and how it answers a statement."""

from dataclasses import dataclass
from time import perf_counter

import click

from dpsql.display.answer import run_query, tell_cost
from dpsql.display.messages import tell
from dpsql.display.table import as_table
from dpsql.result import Result
from dpsql.session import Session
from dpsql.statements import Setting, recognise


@dataclass
class Shell:
    session: Session
    row_limit: int | None = None
    timing: bool = False
    last_sql: str | None = None
    last_result: Result | None = None
    finished: bool = False

    def set_cost(self, epsilon: str | None = None, delta: str | None = None) -> None:
        """Keep what queries cost in the session, where SET and SHOW find it too."""
        self.session.cost(epsilon, delta)  # so that only numbers are quoted below
        for name, value in ("epsilon", epsilon), ("delta", delta):
            if value is not None:
                self.session.query(f"SET dpsql.{name} = '{value.strip()}'")

    def answer(self, sql: str, *, fresh: bool = False) -> None:
        if isinstance(setting := recognise(sql), Setting) and setting.verb != "SHOW":
            self.session.query(sql)
            tell(setting.verb)
            return
        self.last_sql = sql
        started = perf_counter()
        self.last_result = result = run_query(self.session, sql, fresh=fresh)
        elapsed = perf_counter() - started
        click.echo(as_table(result, self.row_limit))
        self.tell_if_cut(result)
        tell_cost(self.session, result)
        if self.timing:
            tell(f"Time: {elapsed * 1000:.1f} ms")
        click.echo()

    def tell_if_cut(self, result: Result) -> None:
        if self.row_limit is not None and len(result.rows) > self.row_limit:
            tell(f"... and {len(result.rows) - self.row_limit:,} more. \\page shows every row.")
