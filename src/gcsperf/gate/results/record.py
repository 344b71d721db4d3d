"""Defines a row and its trials. A figure that could not be measured is absent, never zero."""

import statistics
from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from gcsperf.declarations.figure import LARGEST, Figure
from gcsperf.service import counting
from gcsperf.service.request import KINDS
from gcsperf.tracing.profile import FunctionCost
from gcsperf.tracing.shape import Shape

MODEL = 4
"""The way in which rows are measured. It is raised when the figures of unchanged code move."""

LONG_TRIAL = 6  # The rounds of a trial that is to tell a leak from a pool that fills.

BLOCK = "block"
"""In the work of a test that does not use `measure`, the key that says what was measured."""
BENCHMARK = "benchmark"  # The function that it gives to `benchmark`.
TEST = "test"  # Its call, and its fixtures of function scope.
FIXTURE = "fixture"  # A fixture of wider scope, with its teardown.
IMPORT = "import"  # The import of a file of tests, or of the conftest files.

# The parts of an ordinary test, besides one for each of its own fixtures.
CALL = "call"
SHARED = "shared"  # The other rows that it needs. They are no part of its own figures.

Positive = Annotated[float, Meta(gt=0, le=LARGEST)]
Amount = Annotated[int, Meta(ge=0, le=2**62)] | Annotated[float, Meta(ge=0, le=LARGEST)]
Value = (
    Annotated[int, Meta(ge=-(2**62), le=2**62)] | Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]
)


class TrialRecord(Struct, frozen=True, omit_defaults=True):
    """The figures of one trial, as a run stores them."""

    figures: dict[str, tuple[Value, ...]]
    """For each name, a value for each round. A figure of the first round has only that one."""
    probes: tuple[Positive, ...] = ()
    """The probe's time beside each round."""
    others: Amount | None = None
    """The share of the usable cores that other processes took meanwhile."""
    ranks: tuple[Amount, ...] = ()
    """Each rank's own time in the median round."""
    seed: int = 0
    """Its index among the seeds, which pairs it with the baseline's trial of that index."""
    calls: int = 1
    """The calls in its full-speed rounds. Its figures are those of one call."""
    parts: dict[str, dict[str, Value]] = {}
    """For an ordinary test, the figures of each part. One that is 0 is left out."""

    def values(self, figure: str) -> tuple[float, ...]:
        return self.figures.get(figure, ())

    @property
    def times(self) -> tuple[float, ...]:
        return self.values("time")

    @property
    def counts(self) -> list[dict[str, float]]:
        """The requests and bytes of each round."""
        names = [name for name in counting.NAMES if name in self.figures]
        rounds = zip(*(self.figures[name] for name in names), strict=False)
        return [dict(zip(names, values, strict=True)) for values in rounds]

    def first_rounds(self, rounds: int) -> "TrialRecord":
        cut = {name: values[:rounds] for name, values in self.figures.items()}
        return replace(self, figures=cut)


def computing_share(portable: Sequence[TrialRecord], timed: Sequence[TrialRecord]) -> float:
    """Returns how much of the measured time is a rank's CPU time, or 1 if that is not known."""
    seconds = _of_one_rank("rank_cpu", timed) or _of_one_rank("cpu", portable)
    seconds = seconds or [cpu for trial in timed for cpu in trial.values("cpu")]  # And the store's.
    if not (seconds and timed):
        return 1
    times = [time for trial in timed for time in trial.times]
    return min(statistics.median_low(seconds) / statistics.median(times), 1)


def _of_one_rank(figure: str, trials: Sequence[TrialRecord]) -> list[float]:
    return [value / (len(trial.ranks) or 1) for trial in trials for value in trial.values(figure)]


class Identity(Struct, frozen=True, omit_defaults=True):
    """How to read a row's `work`."""

    workload: str = ""
    version: int = 1
    defaults: tuple[str, ...] = ()
    """The fields that stand at their default, and so match a row that lacks them."""


class Portable(Struct, frozen=True, omit_defaults=True):
    """Holds a row's portable trials. Their wall times have no delays in them, and gate nothing."""

    trials: tuple[TrialRecord, ...] = ()
    network: str = ""
    """The network that the virtual clock was to model, where this kind of run has one."""
    unclocked: str = ""
    """Why there is no modelled time."""
    threshold: Positive | None = None
    """The threshold for modelled time and computing, if the user set one."""
    faults: str = ""
    """The bad day, if any. Each round then has a seed of its own."""
    first_seed: Amount = 0
    in_the_pass: TrialRecord | None = None
    """For an ordinary test whose trials were taken alone, its figures among the other tests."""
    is_only_the_pass: bool = False
    """Whether the row was measured only among the other tests, and never alone."""
    why_not_alone: str = ""
    """Why it cannot run alone, if it was tried and could not."""

    @property
    def is_clocked(self) -> bool:
        return bool(self.network) and not self.unclocked


COMMAND = "command"
"""What stands for the file in the name of a command's row."""


class Cause(Struct, frozen=True, omit_defaults=True):
    """Says why a row has regressed, or why that is not known."""

    lines: tuple[str, ...]
    is_proved: bool = False
    place: str = ""
    """The `file:line` of the change, if it is in a file."""


class Row(Struct, frozen=True, omit_defaults=True):
    """One gated timing. A row of pytest-benchmark's own loop has no trials and no work identity."""

    name: str
    test: str
    stats: dict[str, Any]
    """pytest-benchmark's statistics over all the rounds."""
    work: dict[str, Any] = {}
    identity: Identity = Identity()
    threshold: Positive | None = None
    payload: Amount | None = None
    figures: dict[str, Any] = {}
    """The figures that a workload reported and nobody declared, which are not gated."""
    device: str = ""
    """What the ranks really computed on: `cpu`, or an accelerator's model."""
    is_silent: bool = False
    """Whether it has a bucket, and the store saw no request in a whole trial."""
    cpu_share: Amount | None = None
    """For a plain row of an older format, how much of its time was computing, from 0 to 1."""
    trials: tuple[TrialRecord, ...] = ()
    """The timed trials."""
    model: Annotated[int, Meta(ge=1, le=MODEL)] = 1
    """The model that measured the row. Rows of two models are never compared."""
    portable: Portable = Portable()
    instruction_trials: tuple[TrialRecord, ...] = ()
    functions: tuple[FunctionCost, ...] = ()
    """The functions that computed the most in a round."""
    first_round_functions: tuple[FunctionCost, ...] = ()
    """The same for the first round. Only format 4 has it."""
    sources: dict[str, str] = {}
    """A digest of the source of each fixture that is a part of the row."""
    imports: dict[str, Amount] = {}
    """For an ordinary test, the CPU seconds of each module that its call was first to import."""
    trace: Shape | None = None
    """The shape of the timed block's slowest round. A part's row does not repeat it."""
    first_trace: Shape | None = None
    """The shape of the first round, if that took longer."""
    cause: Cause | None = None
    growth: tuple[str, ...] = ()
    """For a row that predicts: the prediction, and then what grows faster than the work."""
    benchmark_fields: dict[str, Any] = {}
    """The rest of pytest-benchmark's entry, kept whole: group, params, options, extra_info."""

    @property
    def file(self) -> str:
        return self.name.partition("::")[0] if "::" in self.name else ""

    @property
    def short_name(self) -> str:
        return self.name.partition("::")[2] or self.name

    @property
    def is_plain(self) -> bool:
        return not (self.trials or self.portable.trials)

    @property
    def is_ordinary_test(self) -> bool:
        """Whether it is of an ordinary test, or of something that such tests share."""
        return self.work.get(BLOCK) in (TEST, FIXTURE, IMPORT)

    @property
    def is_shared(self) -> bool:
        return self.work.get(BLOCK) in (FIXTURE, IMPORT)

    @property
    def has_requests(self) -> bool:
        return any(
            any(trial.values(kind)) for trial in self._records for kind in (*KINDS, "retries")
        )

    @property
    def is_all_zeros(self) -> bool:
        """Whether it is of an ordinary test that neither makes a request nor waits."""
        waits = (any(trial.values("time_until_quiet")) for trial in self._records)
        return self.is_ordinary_test and not (self.has_requests or any(waits))

    @property
    def _records(self) -> list[TrialRecord]:
        return list(filter(None, (*self.portable.trials, self.portable.in_the_pass)))

    def as_in_the_pass(self) -> "Row | None":
        """Returns the row with the pass as its one trial, or None if it was in no pass."""
        portable = self.portable
        if portable.is_only_the_pass or not portable.in_the_pass:
            return self if portable.is_only_the_pass else None
        portable = replace(
            portable, trials=(portable.in_the_pass,), in_the_pass=None, is_only_the_pass=True
        )
        return replace(self, portable=portable, instruction_trials=())

    @property
    def is_only_modelled(self) -> bool:
        """Whether it is of a bad day, a prediction or an ordinary test. None has timed trials."""
        return bool(self.portable.faults or self.growth) or self.is_ordinary_test

    @property
    def computing(self) -> float:
        return computing_share(self.portable.trials, self.trials)

    def trials_of(self, figure: Figure) -> tuple[TrialRecord, ...]:
        if not figure.portable:
            return self.trials
        return self.instruction_trials if figure.depends_on == "build" else self.portable.trials

    def has(self, figure: Figure) -> bool:
        has_values = any(figure.name in trial.figures for trial in self.trials_of(figure))
        return has_values or (self.is_plain and figure.name == "time")

    def rounds_of(self, figure: Figure) -> int:
        """Returns the number of rounds that all of the trials with this figure have."""
        return min(
            filter(None, (len(trial.values(figure.name)) for trial in self.trials_of(figure)))
        )

    def values(self, figure: Figure) -> list[float]:
        """Returns the figure's value in every round of every trial."""
        return [value for trial in self.trials_of(figure) for value in trial.values(figure.name)]

    def trials_with(self, figure: Figure) -> list[TrialRecord]:
        """Returns the trials that have the figure. For a leak, the long ones if there are any."""
        trials = [trial for trial in self.trials_of(figure) if trial.values(figure.name)]
        is_leak = figure.of_rounds == "lasting"
        return [trial for trial in trials if is_leak and self.is_long(trial)] or trials

    @staticmethod
    def is_long(trial: TrialRecord) -> bool:
        return len(trial.times) >= LONG_TRIAL

    def of_each_trial(self, figure: Figure, rounds: int | None = None) -> list[float]:
        """Returns one value for each trial, from all its rounds or from the first so many."""
        of_rounds = [trial.values(figure.name) for trial in self.trials_with(figure)]
        if figure.of_rounds == "lasting":
            return list(map(_lasting, of_rounds))
        summary = {"median": statistics.median_low, "peak": max}.get(figure.of_rounds, _mean)
        return [summary(values[:rounds]) for values in of_rounds]  # type: ignore[operator]

    def typical(self, figure: Figure) -> float | None:
        values = self.of_each_trial(figure)
        return statistics.median_low(values) if values else None

    @property
    def counts(self) -> list[dict[str, float]]:
        """The requests and bytes of every round of every trial."""
        return [counts for trial in self.portable.trials for counts in trial.counts]

    @property
    def typical_counts(self) -> dict[str, float]:
        """The mean counts."""
        rounds = self.counts
        names = rounds[0] if rounds else ()
        return {name: _mean([each[name] for each in rounds if name in each]) for name in names}

    @property
    def rank_times(self) -> list[float]:
        trials = self.trials or self.portable.trials
        by_rank = zip(*(trial.ranks for trial in trials if trial.ranks), strict=False)
        return [statistics.median(times) for times in by_rank]


def _mean(values: Sequence[float]) -> float:
    """Returns the mean, which for equal integers is an integer."""
    return values[0] if min(values) == max(values) else statistics.fmean(values)


def _lasting(values: Sequence[float]) -> float:
    """Returns the growth in a round that goes on: the lesser of its two halves' means."""
    half = len(values) // 2
    return min(_mean(values[: half or None]), _mean(values[half:]))
