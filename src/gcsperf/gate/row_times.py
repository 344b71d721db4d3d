"""Works out a row's times: its waiting, its computing, and the two together."""

import statistics
from typing import NamedTuple

from gcsperf.declarations.figure import Figure
from gcsperf.gate.results.record import Row, TrialRecord
from gcsperf.measure.figures import computing, estimated, modelled


def whole_time(row: Row) -> float:
    """Returns a row's waiting and its computing together."""
    waiting = row.typical(modelled.TIME)
    if waiting is None and row.has_requests:
        return float(row.stats["median"])  # With no virtual clock, only the stopwatch knows.
    has_estimate = row.has(estimated.TIME) and not row.portable.is_only_the_pass
    measured = split_estimate(row, estimated.TIME).added if has_estimate else 0
    return (waiting or 0) + max(counted_time(row) or 0, measured)


def counted_time(row: Row) -> float | None:
    """Returns what a row's counted computing is worth, or None if none was counted."""
    amounts = {figure: row.typical(figure) for figure in computing.COUNTED}
    worth = [amount * figure.price for figure, amount in amounts.items() if amount is not None]
    return sum(worth) if worth else None


class SplitEstimate(NamedTuple):
    """A split estimate holds the waiting and the computing in an estimated time."""

    modelled: float
    added: float
    """What computing adds to the modelled time. Computing that overlaps a wait adds nothing."""
    computing: float


def split_estimate(row: Row, figure: Figure, rounds: int | None = None) -> SplitEstimate:
    """Returns the row's estimate, with the least that any trial gave. The row must have it."""
    each = [_split_trial(trial, figure, rounds) for trial in row.trials_with(figure)]
    waiting = estimated.WAITING_IN.get(figure.name)
    return SplitEstimate(
        (row.typical(waiting) if waiting else 0) or 0,
        min(own.added for own in each),
        min(own.computing for own in each),
    )


def _split_trial(trial: TrialRecord, figure: Figure, rounds: int | None) -> SplitEstimate:
    def mean(name: str) -> float:
        return statistics.fmean(trial.values(name)[:rounds] or [0])

    waiting = estimated.WAITING_IN.get(figure.name)
    waited = mean(waiting.name) if waiting else 0
    cpu = estimated.COMPUTING_IN.get(figure.name, "")
    return SplitEstimate(
        waited, mean(figure.name) - waited, mean(cpu if cpu in trial.figures else figure.name)
    )


def estimate(row: Row) -> float | None:
    """Returns the row's estimated time, if it has one."""
    return sum(split_estimate(row, estimated.TIME)[:2]) if row.has(estimated.TIME) else None
