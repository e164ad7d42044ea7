"""What a margin or a batch of queries would cost, as text."""

from dpsql.display.figures import figure
from dpsql.display.spending import with_queries
from dpsql.display.text import GridColumn, grid, printable
from dpsql.explanation import Batch, Need


def describe_needs(needs: list[Need]) -> str:
    if not needs:
        return "The query has no noisy aggregate, so it has no margin."
    margins = [f"± {figure(need.margin, 4)}" if need.margin else "" for need in needs]
    epsilons = [figure(need.epsilon) if need.epsilon else "none" for need in needs]
    table = grid(
        [
            GridColumn("aggregate", [need.aggregate for need in needs]),
            GridColumn("95% margin", margins, right=True),
            GridColumn("needs ε", epsilons, right=True),
        ]
    )
    about: dict[str, list[str]] = {}
    for need in needs:
        for remark in need.remarks:
            about.setdefault(remark, []).append(need.aggregate)
    lines = [printable(f"{', '.join(names)}: {remark}") for remark, names in about.items()]
    lines.append("Each ε is for the whole query, and covers noise alone. Nothing was spent.")
    return "\n".join([table, "", *lines])


def describe_batch(batch: Batch) -> str:
    queries = batch.queries
    columns = [
        GridColumn("#", [str(number + 1) for number in range(len(queries))], right=True),
        GridColumn("ε", [figure(query.epsilon) for query in queries], right=True),
        GridColumn("δ", [figure(query.delta) for query in queries], right=True),
    ]
    if any(query.cells not in ("all", "none") for query in queries):
        columns.append(GridColumn("partitions", [query.cells for query in queries]))
    total = f"ε = {figure(batch.epsilon, 4 if batch.rho else 9)}"
    total += f" (ρ = {figure(batch.rho, 4)})" if batch.rho else ""
    total += f" and δ = {figure(batch.delta)}" if batch.delta else ""
    lines = [
        with_queries(columns, [query.sql for query in queries]),
        "",
        f"The batch would cost {total}; its queries' ε add up to {figure(batch.plain_sum)}.",
        "That fits in what remains. Nothing was spent."
        if batch.fits
        else "That is more than remains, unless earlier answers or other partitions cover it. "
        "Nothing was spent.",
    ]
    return "\n".join([*lines, *(f"Note: {note}" for note in batch.notes)])
