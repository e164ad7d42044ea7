"""`dpsql explain`: the error of a query, the ε for a margin, or the cost of a batch."""

from pathlib import Path
from typing import BinaryIO

import click

from dpsql.cli.options import analyst_option, connected, database, delta_option
from dpsql.cli.process import decode, read_sql


@click.command()
@database
@click.argument("sql", required=False)
@click.option("--file", "-f", type=click.File("rb"), help="Read the SQL from this file.")
@click.option("--epsilon", "-e", metavar="E,E,...", help="The costs to compare.")
@delta_option
@analyst_option
@click.option("--margin", metavar="M", help="Find the ε for this 95% margin, such as 10 or 1%.")
@click.option("--rows", metavar="N", help="The size of a group. Default: 1,000 people's rows.")
@click.option("--typical", metavar="X", help="One row's typical value, for --margin.")
@click.option(
    "--plot",
    metavar="FILE.svg",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also draw error against ε.",
)
def explain(
    data: str,
    schema: str | None,
    ledger: str | None,
    sql: str | None,
    file: BinaryIO | None,
    epsilon: str | None,
    delta: str | None,
    analyst: str | None,
    margin: str | None,
    rows: str | None,
    typical: str | None,
    plot: Path | None,
) -> None:
    """Forecast a query's cost and error, for free.

    Shows the rewritten SQL and the sensitivity too. No row is read. Give - as SQL to read it
    from standard input. Several queries are priced as one batch.

    \b
    Example:
      dpsql explain shop/shop.duckdb "SELECT AVG(age) FROM customers" -e 0.1,1
      dpsql explain shop/shop.duckdb "SELECT COUNT(*) FROM customers" --margin 10
    """
    from dpsql.display.chart import as_svg, sweep
    from dpsql.display.forecast import describe_explanation
    from dpsql.display.messages import tell
    from dpsql.display.planning import describe_batch, describe_needs

    _require((sql is None) != (file is None), "Give either SQL or --file.")
    _require(margin is None or not (epsilon or plot), "--margin takes no --epsilon or --plot.")
    _require(typical is None or margin is not None, "--typical goes with --margin.")
    _require(not plot or plot.suffix.lower() == ".svg", "The plot's name must end in .svg.")
    text = decode(file.read(), "The file") if file else read_sql(sql or "")
    epsilons = None if epsilon is None else [part.strip() for part in epsilon.split(",")]
    queries = _queries(text)
    with connected(data, schema, ledger, analyst) as session:
        if queries[1:] or not all(isinstance(query, str) for query in queries):
            _require(not (margin or rows or plot), "--margin, --rows and --plot take one query.")
            _require(len(epsilons or ()) < 2, "A batch takes one ε.")
            click.echo(describe_batch(session.explain_batch(queries, epsilon=epsilon, delta=delta)))
        elif margin is not None:
            needs = session.epsilon_for(
                text, margin=margin, rows=rows, typical=typical, delta=delta
            )
            click.echo(describe_needs(needs))
        else:
            explanation = session.explain(text, epsilon=epsilons, delta=delta, rows=rows)
            click.echo(describe_explanation(explanation))
            if plot:
                costs = map(session.cost, epsilons) if epsilons else [session.cost()]
                marked = [cost.nominal_epsilon for cost in costs]
                curves = session.explain(text, epsilon=sweep(marked), delta=delta, rows=rows)
                plot.write_text(as_svg(curves, marked), encoding="utf-8")
                tell(f"Drew error against ε in {plot}.")


def _queries(script: str) -> list[str | tuple[str, str]]:
    r"""Return a script's statements, each with the ε that `\epsilon` or SET last gave."""
    from dpsql.display.messages import UsageError
    from dpsql.repl.statements import split
    from dpsql.statements import Setting, recognise

    steps, last = split(script)
    queries: list[str | tuple[str, str]] = []
    epsilon = None
    for step in [*steps, last] if last else steps:
        setting = recognise(step) if isinstance(step, str) else None
        if isinstance(setting, Setting) and setting.name == "epsilon":
            epsilon = epsilon if setting.verb == "SHOW" else setting.value
        elif isinstance(step, str):
            queries.append((step, epsilon) if epsilon else step)
        elif step.name == "\\epsilon":
            epsilon = step.argument or epsilon
        else:
            raise UsageError(f"A batch holds SQL and \\epsilon, but not {step.name}.")
    return queries


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise click.UsageError(otherwise)
