"""What a trial's ranks are told."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gcsperf.base.parsing import Location
from gcsperf.declarations.figure import Figure
from gcsperf.measure import TrialKind
from gcsperf.measure.ranks.group import ProcessGroup, Rendezvous
from gcsperf.simulation.startup import Hooks


@dataclass(frozen=True)
class Task:
    """What every rank is to do."""

    workload: Callable[..., Any] | str
    """A function, or its `module:name`, which pytest itself then need not import."""
    arguments: Mapping[str, Any]
    group: ProcessGroup
    rounds: int
    gauged: Sequence[Figure]
    """The figures that have a gauge."""
    patches: Sequence[Callable[[], None]] = ()
    preload: Sequence[str] = ()
    """The modules to import before the ranks are forked."""
    reset: Callable[[], None] | None = None
    has_workers: bool = False
    sets_imports_apart: bool = False
    """Whether imports have a figure of their own, as they must where any test may come first."""
    is_existing_test: bool = False
    """Whether it runs pytest, whose reports the trial is then to keep."""

    @property
    def module(self) -> str:
        workload = self.workload
        return workload.partition(":")[0] if isinstance(workload, str) else workload.__module__


@dataclass(frozen=True)
class RankSetup:
    """Where and how one trial's ranks do their task."""

    kind: TrialKind
    number: int
    """How many such trials the program has had."""
    hooks: Hooks
    table: str
    """The path of the table that they share with the clock, if there is one."""
    folder: Location | None
    scratch: Path
    rendezvous: Rendezvous
    store_url: str | None
