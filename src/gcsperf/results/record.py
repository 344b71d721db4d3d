"""What a run is. A figure that could not be measured is empty or None, never zero."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Trial:
    """One set of fresh ranks. Each tuple has a value for each round, or is empty."""

    times: tuple[float, ...]
    probes: tuple[float, ...] = ()
    cpu: tuple[float, ...] = ()
    memory: tuple[int, ...] = ()
    device_memory: tuple[int, ...] = ()
    counts: tuple[Mapping[str, int], ...] = ()
    others: float | None = None
    """The share of the usable cores that other processes took meanwhile."""
    ranks: tuple[float, ...] = ()
    """Unlike the others, a value for each rank: its own time in the median round."""


@dataclass(frozen=True)
class Row:
    """One gated timing. A plain pytest-benchmark row has no trials and no work identity."""

    name: str
    test: str
    stats: Mapping[str, Any]
    """pytest-benchmark's statistics over all the rounds."""
    trials: tuple[Trial, ...] = ()
    work: Mapping[str, Any] = field(default_factory=dict)
    threshold: float | None = None
    payload: int | None = None
    figures: Mapping[str, float] = field(default_factory=dict)
    device: str = ""
    """What the ranks really computed on: `cpu`, or an accelerator's model."""
    cpu_share: float | None = None
    """For a plain row: how much of its time was computing, from 0 to 1."""
    stock: Mapping[str, Any] = field(default_factory=dict)
    """The rest of pytest-benchmark's entry, kept whole: group, params, options, extra_info."""

    @property
    def file(self) -> str:
        return self.name.partition("::")[0] if "::" in self.name else ""

    @property
    def short_name(self) -> str:
        return self.name.partition("::")[2] or self.name

    @property
    def counts(self) -> list[Mapping[str, int]]:
        return [counts for trial in self.trials for counts in trial.counts]

    @property
    def rank_times(self) -> list[float]:
        by_rank = zip(*(trial.ranks for trial in self.trials if trial.ranks), strict=False)
        return [statistics.median(times) for times in by_rank]


@dataclass(frozen=True)
class Run:
    rows: tuple[Row, ...] = ()
    is_baseline: bool = False
    has_timings: bool = True
    """False if it was taken with --perf-gate=counts: its times are shown, and never a reference."""
    is_red: bool = False
    is_plain: bool = False
    """Written by pytest-benchmark alone."""
    reason: str = ""
    changes: tuple[str, ...] = ()
    """What `gcsperf accept` changed, for whoever reviews the file."""
    retired: tuple[str, ...] = ()
    """Rows that had gone when this baseline was saved, and so are not missing any more."""
    machine: Mapping[str, Any] = field(default_factory=dict)
    profile: Mapping[str, Any] = field(default_factory=dict)
    """The options that decide which rows a run has."""
    versions: Mapping[str, str] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    workarounds: tuple[str, ...] = ()
    stock: Mapping[str, Any] = field(default_factory=dict)
    """The rest of pytest-benchmark's file: machine_info, commit_info, datetime, version."""
    path: Path | None = field(default=None, compare=False)
