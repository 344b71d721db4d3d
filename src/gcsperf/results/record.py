"""What a run is. A figure that could not be measured is empty or None, never zero."""

import re
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from gcsperf.declarations.figure import Figure
from gcsperf.tracing.shape import Shape

LARGEST = 1e30  # Far above any time or count, and safe to square.
Positive = Annotated[float, Meta(gt=0, le=LARGEST)]
Amount = Annotated[int, Meta(ge=0, le=2**62)] | Annotated[float, Meta(ge=0, le=LARGEST)]
Value = (
    Annotated[int, Meta(ge=-(2**62), le=2**62)] | Annotated[float, Meta(ge=-LARGEST, le=LARGEST)]
)


class Trial(Struct, frozen=True, omit_defaults=True):
    """One set of fresh ranks. Each tuple has a value for each round, or is empty."""

    times: Annotated[tuple[Positive, ...], Meta(min_length=1)]
    probes: tuple[Positive, ...] = ()
    cpu: tuple[Amount, ...] = ()
    memory: tuple[Amount, ...] = ()
    device_memory: tuple[Amount, ...] = ()
    counts: tuple[dict[str, Amount], ...] = ()
    figures: dict[str, tuple[Value, ...]] = {}
    """Those that have no field of their own."""
    others: Amount | None = None
    """The share of the usable cores that other processes took meanwhile."""
    ranks: tuple[Amount, ...] = ()
    """Unlike the others, a value for each rank: its own time in the median round."""

    def values(self, figure: str) -> tuple[float, ...]:
        own = {"time": self.times, "memory": self.memory, "device_memory": self.device_memory}
        counted = tuple(counts[figure] for counts in self.counts if figure in counts)
        return own.get(figure) or counted or self.figures.get(figure, ())


def computing_share(portable: Sequence[Trial], timed: Sequence[Trial]) -> float:
    """How much of the measured time the model leaves out: a rank's CPU time, as a share.

    It is 1 where that is not known.
    """
    seconds = [cpu / (len(trial.ranks) or 1) for trial in portable for cpu in trial.cpu]
    seconds = seconds or [cpu for trial in timed for cpu in trial.cpu]  # With the store's.
    if not (seconds and timed):
        return 1
    times = [time for trial in timed for time in trial.times]
    return min(statistics.median_low(seconds) / statistics.median(times), 1)


class Identity(Struct, frozen=True, omit_defaults=True):
    """How to read a row's `work`."""

    format: int = 1
    workload: str = ""
    version: int = 1
    defaults: tuple[str, ...] = ()
    """The fields that stand at their default, and so match a row that lacks them."""


class Portable(Struct, frozen=True, omit_defaults=True):
    """A row's portable pass. Its trials' times are of an unshaped network, and gate nothing."""

    trials: tuple[Trial, ...] = ()
    network: str = ""
    """The one that the virtual clock was to model, where this kind of run has one."""
    unclocked: str = ""
    """Why there is no modelled time."""
    threshold: Positive | None = None
    """For modelled time, if the user set one."""
    races: Amount = 0
    """The least tolerance for each figure, as a share."""

    @property
    def is_clocked(self) -> bool:
        return bool(self.network) and not self.unclocked


class Row(Struct, frozen=True, omit_defaults=True):
    """One gated timing. A plain pytest-benchmark row has no trials and no work identity."""

    name: str
    test: str
    stats: dict[str, Any]
    """pytest-benchmark's statistics over all the rounds."""
    work: dict[str, Any] = {}
    identity: Identity = Identity()
    threshold: Positive | None = None
    payload: Amount | None = None
    figures: dict[str, Any] = {}
    """Those that a workload reported and nobody declared, which are not gated."""
    device: str = ""
    """What the ranks really computed on: `cpu`, or an accelerator's model."""
    is_silent: bool = False
    """It has a bucket, and the store saw no request in a whole trial."""
    cpu_share: Amount | None = None
    """For a plain row: how much of its time was computing, from 0 to 1."""
    trials: tuple[Trial, ...] = ()
    """The timed ones."""
    portable: Portable = Portable()
    trace: Shape | None = None
    """Of the whole timed block, which a part's row does not repeat."""
    stock: dict[str, Any] = {}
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
    def computing(self) -> float:
        return computing_share(self.portable.trials, self.trials)

    def trials_of(self, figure: Figure) -> tuple[Trial, ...]:
        return (self.portable.trials or self.trials) if figure.portable else self.trials

    @property
    def counts(self) -> list[Mapping[str, float]]:
        return [counts for trial in self.portable.trials or self.trials for counts in trial.counts]

    @property
    def rank_times(self) -> list[float]:
        trials = self.trials or self.portable.trials
        by_rank = zip(*(trial.ranks for trial in trials if trial.ranks), strict=False)
        return [statistics.median(times) for times in by_rank]

    def values(self, figure: Figure) -> list[float]:
        """Of every round of every trial."""
        return [value for trial in self.trials_of(figure) for value in trial.values(figure.name)]

    def typical(self, figure: Figure) -> float | None:
        return statistics.median_low(values) if (values := self.values(figure)) else None


class Run(Struct, frozen=True, omit_defaults=True, kw_only=True):
    format: int
    """The one that it was measured in, which an accepted run keeps."""
    kind: Literal["baseline", "history"]
    reason: str = ""
    changes: tuple[str, ...] = ()
    """What `gcsperf accept` changed, for whoever reviews the file."""
    retired: tuple[str, ...] = ()
    """Rows that had gone when this baseline was saved, and so are not missing any more."""
    timings: bool
    """False if its times are only shown, and never a reference."""
    red: bool
    plain: bool = False
    """Written by pytest-benchmark alone."""
    probe: int = 1
    speed: Positive | None = None
    """The probe's best time on this machine, for setting CPU times side by side."""
    machine: dict[str, Any] = {}
    profile: dict[str, Any] = {}
    """The options that decide which rows a run has."""
    versions: dict[str, Any] = {}
    variables: dict[str, Any] = {}
    workarounds: tuple[str, ...] = ()
    figures: tuple[Figure, ...] = ()
    """Other packages' declarations, so that a reader needs none of them installed."""
    rows: tuple[Row, ...] = ()
    stock: dict[str, Any] = {}
    """The rest of pytest-benchmark's file: machine_info, commit_info, datetime, version."""
    path: Path | None = None

    @property
    def is_baseline(self) -> bool:
        return self.kind == "baseline"

    @property
    def date(self) -> str:
        return str(self.stock.get("datetime") or "")

    @property
    def commit(self) -> str:
        """Empty outside a repository, where pytest-benchmark stores a word such as unversioned."""
        stored = str((self.stock.get("commit_info") or {}).get("id"))
        return stored[:8] if re.fullmatch("[0-9a-f]+", stored) else ""

    @property
    def number(self) -> int:
        return number_of(self.path) if self.path else 0


def commit_change(old: Run, new: Run) -> list[str]:
    if old.commit == new.commit:
        return []
    return [f"commit {old.commit or 'unknown'} -> {new.commit or 'unknown'}"]


def number_of(path: Path) -> int:
    digits, found, _ = path.name.partition("_")
    return int(digits) if found and digits.isdecimal() else 0
