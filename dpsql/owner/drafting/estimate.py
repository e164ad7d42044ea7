"""Fill a draft's gaps privately, for one charge to the ledger."""

from collections.abc import Callable
from contextlib import closing
from fractions import Fraction

from dpsql.data import Data
from dpsql.display.answer import remains
from dpsql.display.figures import cost as spelled
from dpsql.display.figures import figure
from dpsql.errors import BudgetExhausted, SchemaError
from dpsql.owner.drafting.counting import Counter
from dpsql.owner.drafting.draft import Column, Draft, Table
from dpsql.owner.drafting.proposals import ESTIMATED, Proposer
from dpsql.owner.drafting.writing import as_schema
from dpsql.privacy.cost import Cost
from dpsql.release import Curator, Ticket


class Estimate:
    def __init__(self, draft: Draft, cost: Cost) -> None:
        """Share `cost` evenly among each table's size, its cap and its columns."""
        self._draft = draft
        self._ticket: Ticket | None = None
        wanted = {
            table: [c for c in draft.to_bound(table) if cost.delta or c.type != "text"]
            for table in draft.tables
            if table.unit
        }
        self._wanted = {t: columns for t, columns in wanted.items() if columns or _uncapped(t)}
        self.steps = sum(1 + _uncapped(t) + len(columns) for t, columns in self._wanted.items())
        texts = sum(c.type == "text" for columns in self._wanted.values() for c in columns)
        self._cost = cost.part(Fraction(1), Fraction(texts > 0))
        self._share = cost.part(Fraction(1, self.steps or 1), Fraction(texts > 0, texts or 1))

    @property
    def paid(self) -> bool:
        return bool(self._ticket and self._ticket.entry)

    def run(self, data: Data, ledger: str, advance: Callable[[], None]) -> None:
        """Write the proposals into the draft as they come, so that an interruption loses none."""
        if not self.steps:
            self._draft.notes.append("There was nothing to estimate, and nothing was spent.")
            return
        try:
            curator = Curator(data, as_schema(self._draft), ledger, None, None)
        except SchemaError as error:  # its place is in a file that is gone
            hint = "Nothing was spent. Draft without --estimate, and run dpsql check."
            raise SchemaError(error.message, hint=hint) from None
        label = f"dpsql init --estimate {figure(self._cost.nominal_epsilon)}"
        with closing(curator.ledger):
            try:
                with curator.reserve(self._cost, None, sql=label, analyst=None, fresh=False) as t:
                    self._ticket = t
                    for table, columns in self._wanted.items():
                        counter = Counter(curator.catalog, table.name.lower(), t.run)
                        self._propose(table, columns, counter, advance)
            except BudgetExhausted as error:
                raise BudgetExhausted(
                    error.message.replace("query", "estimate", 1),
                    hint="Estimate with less, or raise the budget in the data's schema file, "
                    "which init without --estimate writes.",
                ) from None
            finally:
                curator.close_data()
                self._report(curator)

    def _propose(
        self, table: Table, columns: list[Column], counter: Counter, advance: Callable[[], None]
    ) -> None:
        proposer = Proposer(table, counter, self._share)
        advance()
        if proposer.too_small:
            times, epsilon = proposer.shortfall, self._cost.nominal_epsilon
            more = f" It would take about ε = {figure(times * epsilon, 1)}." if times else ""
            self._draft.notes.append(
                f"{table.name} is too small to estimate at ε = {figure(epsilon)}: it has too few "
                f"people to stand out of the noise.{more} Write its bounds yourself."
            )
        if _uncapped(table):
            proposer.cap()
            advance()
        for column in columns:
            proposer.column(column)
            advance()
        left = [c.name for c in columns if c.type != "text" and c.lower is None]
        if left and not proposer.too_small:
            self._draft.notes.append(
                f"Too few people share a range of {', '.join(left)} in {table.name}. "
                "Write those bounds yourself."
            )

    def _report(self, curator: Curator) -> None:
        if not self._ticket:
            return
        charged, accounting = self._ticket.charged, self._draft.budget.accounting
        paid = spelled(charged.nominal_epsilon, charged.delta, accounting)
        how = f"cost {paid}" if self.paid else "was replayed at no cost"
        self._draft.notes.append(
            f"The estimate {how}; {remains(curator.ledger.balance())}. Lines marked {ESTIMATED} "
            "come from noisy counts, which protect the person declared here."
        )


def _uncapped(table: Table) -> bool:
    return table.unit != "row" and table.max_rows is None
