"""What a query would run and cost, and how wrong it would be. Built without reading any row."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AggregateForecast:
    aggregate: str  # as the analyst wrote it
    bounds: tuple[float, float] | None  # what its argument is clipped to; None for counts
    sensitivity: float  # how far one person can move it, in its own units
    # Means and variances sharpen as groups grow, so their figures assume a group of this size.
    assumed_rows: int | None
    # One for each of `Explanation.epsilons`.
    standard_errors: list[float]
    margins: list[float]  # half the width of the 95% interval


@dataclass(frozen=True)
class MeasurementForecast:
    sql: str  # what runs on the private table
    share: float  # of the query's ε
    groups: int | None  # the number of public groups; None when keys must pass a threshold
    thresholds: list[float] | None  # the noisy count that a group needs, for each ε
    aggregates: list[AggregateForecast]


@dataclass(frozen=True)
class Explanation:
    epsilons: list[float]  # the costs compared; all 0 for a query that is free
    delta: float
    measurements: list[MeasurementForecast]
    outer_sql: str  # what runs on the noisy results
    notes: list[str]


@dataclass(frozen=True)
class Need:
    """The ε at which one aggregate's noise stays within a margin 95% of the time."""

    aggregate: str  # as the analyst wrote it
    margin: float  # in the aggregate's own units
    epsilon: float | None  # for the whole query; None if no ε will do
    remarks: list[str]  # what was assumed, or why no ε will do


@dataclass(frozen=True)
class QueryCost:
    sql: str
    epsilon: float  # as its result would report it; 0 if earlier queries answer it
    delta: float
    cells: str  # of the partition, as the ledger's history names them


@dataclass(frozen=True)
class Batch:
    """What queries would spend if they were run in order, with no earlier answer to replay."""

    queries: list[QueryCost]
    # In the cell that spends most. Under zCDP, `epsilon` is what `rho` converts to.
    epsilon: float
    delta: float
    rho: float
    plain_sum: float  # of the queries' ε, were each one charged in full to everyone
    fits: bool  # in what remains. If not, replays and less used partitions may yet let it.
    notes: list[str]
