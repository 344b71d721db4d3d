"""From what each rank and host read in each round, to a trial of each row."""

import enum
import functools
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gcsperf.declarations.figure import Figure
from gcsperf.errors import WorkloadError
from gcsperf.figures import modelled, resources
from gcsperf.results.record import LARGEST, Trial, computing_share
from gcsperf.runner.load import CpuReading
from gcsperf.runner.messages import Reading
from gcsperf.store.control import Tally
from gcsperf.store.spans import Trace
from gcsperf.tracing import shape

Figures = dict[str, tuple[float, ...]]


class Pass(enum.StrEnum):
    PORTABLE = "portable"
    TIMED = "timed"


@dataclass(frozen=True)
class Share:
    """What one pytest saw of one round."""

    host: int
    readings: list[Reading]
    tally: Tally
    before: CpuReading
    after: CpuReading
    workers_memory: int = 0


@dataclass
class Measured:
    """The trials so far, by row. The timed block's own row comes first."""

    declared: Sequence[Figure] = ()
    trials: dict[str, list[Trial]] = field(default_factory=dict)
    portable: dict[str, list[Trial]] = field(default_factory=dict)
    network: str = ""
    """The one that the virtual clock was to model."""
    unclocked: str = ""
    is_silent: bool = False
    payload: int | None = None
    figures: dict[str, list[float]] = field(default_factory=dict)
    """Reported, and not declared."""
    device: str = ""
    imported: dict[str, str] = field(default_factory=dict)
    """The file behind each module on rank 0, if that was asked for."""
    trace: Trace | None = None
    """Of the first round of the portable pass."""

    @functools.cached_property
    def shape(self) -> shape.Shape | None:
        return shape.brief(self.trace) if self.trace and self.trace.spans else None

    @property
    def rows(self) -> list[str]:
        return list(self.portable or self.trials)

    @property
    def computing(self) -> float:
        whole = self.rows[0]
        return computing_share(self.portable.get(whole, ()), self.trials.get(whole, ()))

    def add_trial(self, kind: Pass, rounds: Sequence[Sequence[Share]]) -> None:
        readings = [[reading for share in each for reading in share.readings] for each in rounds]
        times = list(map(_times, rounds))
        rows = self.rows or list(times[0])
        if any(each.keys() != set(rows) for each in times):
            raise WorkloadError("the rounds recorded different rows; each must record the same")
        if kind is Pass.TIMED and not self.trials:  # What was reported may be of real time.
            self.figures = {}
        gated = self._figures(readings, keeps_rest=kind is Pass.TIMED or not self.trials)
        by_rank = zip(*([reading.own_time for reading in each] for each in readings), strict=True)
        ranks = tuple(_trim(statistics.median(own)) for own in by_rank)
        shared: dict[str, Any] = {"counts": tuple(filter(None, map(_counts, rounds)))}
        if kind is Pass.TIMED:
            cpu = [sum(max(s.after.ours - s.before.ours, 0) for s in each) for each in rounds]
            probes = (
                statistics.geometric_mean(p for r in each for p in r.probes) for each in readings
            )
            shared["probes"] = tuple(map(_trim, probes))
            shared["others"] = round(_others(rounds[0], rounds[-1]), 3)
        else:
            cpu = [sum(reading.cpu for reading in each) for each in readings]
            gated |= self._resources(gated, rounds)
        # These belong to the whole block. Nobody measured how much of them a part took.
        whole: dict[str, Any] = {
            "cpu": tuple(map(_trim, cpu)),
            "memory": gated.pop("memory", ()),
            "device_memory": gated.pop("device_memory", ()),
            "ranks": ranks if len(ranks) > 1 else (),
        }
        for row in rows:
            is_whole = row == rows[0]
            trial = Trial(
                times=tuple(_trim(each[row]) for each in times),
                figures=self._modelled(row, readings) | (gated if is_whole else {}),
                **shared,
                **(whole if is_whole else {}),
            )
            (self.trials if kind is Pass.TIMED else self.portable).setdefault(row, []).append(trial)
        self.payload = max(r.payload or 0 for r in readings[-1]) or None
        self.device = " + ".join(sorted({r.device for r in readings[-1]}))

    def _modelled(self, row: str, rounds: Sequence[Sequence[Reading]]) -> Figures:
        seconds = [[r.modelled[row] for r in ranks if row in r.modelled] for ranks in rounds]
        if self.unclocked or not all(seconds):
            return {}
        serial = (max(reading.serial_requests for reading in ranks) for ranks in rounds)
        return {
            modelled.TIME.name: tuple(round(max(each), 6) for each in seconds),
            modelled.SERIAL_REQUESTS.name: tuple(serial),
        }

    def _resources(self, gauged: Figures, rounds: Sequence[Sequence[Share]]) -> Figures:
        """What the ranks could not gauge themselves."""
        found: Figures = {}
        if own := gauged.get(resources.MEMORY.name):
            workers = (sum(share.workers_memory for share in each) for each in rounds)
            found[resources.MEMORY.name] = tuple(map(sum, zip(own, workers, strict=False)))
        # Off the clock, how many requests overlap is a race.
        if self.network and not self.unclocked:
            found[resources.CONNECTIONS.name] = tuple(r[0].tally.connections or 0 for r in rounds)
        return found

    def _figures(self, rounds: Sequence[Sequence[Reading]], keeps_rest: bool) -> Figures:
        """Of several ranks, gauges are summed, and the worst that was reported is kept."""
        gated: dict[str, list[float]] = {}
        declared = {figure.name: figure for figure in self.declared if not figure.gauge}
        for ranks in rounds:
            for name in ranks[0].gauged:
                if all(name in rank.gauged for rank in ranks):
                    _keep(gated, name, [rank.gauged[name] for rank in ranks], sum)
            for name in dict.fromkeys(name for rank in ranks for name in rank.reported):
                values = [rank.reported[name] for rank in ranks if name in rank.reported]
                if figure := declared.get(name):
                    _keep(gated, name, values, max if figure.worse == "higher" else min)
                elif keeps_rest:
                    _keep(self.figures, name, values, max)
        return {name: tuple(values) for name, values in gated.items()}


def _keep(kept: dict[str, list[float]], name: str, values: list[float], combine: Any) -> None:
    if all(abs(value) <= LARGEST for value in values):  # Which NaN is not.
        kept.setdefault(name, []).append(combine(values))


def _times(shares: Sequence[Share]) -> dict[str, float]:
    # Only the ranks of one pytest are known to share a clock. All were released together.
    spans = (
        max(r.ended for r in share.readings) - min(r.began for r in share.readings)
        for share in shares
        if share.readings
    )
    times = {shares[0].readings[0].row: max(spans)}
    for reading in (reading for share in shares for reading in share.readings):
        for row, seconds in reading.parts.items():
            times[row] = max(seconds, times.get(row, 0))
    return times


def _counts(shares: Sequence[Share]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for share in shares:
        total.update(share.tally.counts or {})
    return dict(total)


def _others(first: Sequence[Share], last: Sequence[Share]) -> float:
    """The share of its cores, 0 to 1, that other processes took on the busiest host."""
    ours: Counter[int] = Counter()
    everyone = {}
    for early, late in zip(first, last, strict=True):
        before, after = early.before, late.after
        capacity = (after.at - before.at) * after.cores
        ours.update({early.host: (after.ours - before.ours) / capacity})
        if early.readings:
            everyone[early.host] = (after.everyone - before.everyone) / capacity
    return min(max(0.0, *(busy - ours[host] for host, busy in everyone.items())), 1.0)


def _trim(value: float) -> float:
    return float(f"{value:.6g}")
