"""An existing test as a program: one rank, on a store with nothing in it."""

import contextlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest

from gcsperf.base.errors import ProofError, WorkloadError
from gcsperf.declarations.options import Options
from gcsperf.measure import TrialKind, figures, workarounds
from gcsperf.measure.backends.local_store import LocalStore
from gcsperf.measure.conditions import Conditions
from gcsperf.measure.on_ranks import OnRanks
from gcsperf.measure.ranks.forkserver import Raised
from gcsperf.measure.ranks.group import ProcessGroup
from gcsperf.measure.ranks.launcher import Step
from gcsperf.measure.ranks.ranks import RankRaised
from gcsperf.measure.simulation import Simulation
from gcsperf.measure.task import Task
from gcsperf.measure.trial import Trial
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.plugin.existing import blocks, sums
from gcsperf.plugin.existing.session import Collecting, Importing, InForkserver, Opening
from gcsperf.plugin.resources import RESOURCES, Station
from gcsperf.plugin.trial_loop import IS_TUNED
from gcsperf.studies.trials import Job

ROUNDS = 3
_OF_A_WORKER = ("workerid", "workercount", "testrunuid")
_refused: set[tuple[Step, ...]] = set()
"""The series of steps after which a forkserver could not fork a rank."""


class Skipped(Exception):
    """A benchmark was skipped, or failed as its mark expects. The argument is its reports."""


@dataclass(frozen=True)
class TestOnRank(OnRanks):
    """Forks each rank from a process that has collected the test's file, where that is safe."""

    early_steps: tuple[Callable[[], None], ...] = ()
    """The steps that the forkserver is to take if it can. The rank takes any that it lacks."""
    row: str | None = None
    """For an ordinary test, the ledger's row that is wanted."""
    results: list[blocks.Result] = field(default_factory=list)
    """What each trial so far has told of the test."""

    def run_in(self, simulation: Simulation) -> Trial:
        trial = self._run(simulation, None)
        if trial.returned.was_skipped:
            raise Skipped(trial.returned.reports)
        rows = {} if self.row is None else sums.by_row(trial)
        if not (trial.rounds if self.row is None else self.row in rows):
            why = "it never calls `benchmark`" if self.row is None else "nothing sets it up"
            raise RankRaised(str(Raised.of(ProofError(why))))
        self.results.append(trial.returned)
        if self.row is None:
            return trial
        own = rows.pop(self.row)
        return sums.as_a_trial(trial, own, () if self.row else rows.values())

    @property
    def _steps(self) -> list[Step]:
        return [self.task.module, *self.task.patches, *map(InForkserver, self.early_steps)]

    def _load(self, simulation: Simulation, instruction_counts: Path | None) -> None:
        """Empties the store, and has a forkserver ready that has taken as many steps as it can.

        A client that is used on import has threads or objects that a forked rank would lack.
        """
        store = simulation.store
        assert store is not None
        needed = tuple(step for step in self.early_steps if not isinstance(step, Importing))
        for steps in (self.early_steps, needed, needed[:1]):
            if not steps or steps in _refused:
                continue
            seen = _empty_the_store(simulation)
            with contextlib.suppress(WorkloadError):
                OnRanks._load(replace(self, early_steps=steps), simulation, instruction_counts)
                if store.requests_seen() == seen:
                    return
            _refused.add(steps)
            if store.requests_seen() != seen:  # The step that made a request is in the shorter too.
                _refused.update([needed, needed[:1]])
        _empty_the_store(simulation)
        OnRanks._load(replace(self, early_steps=()), simulation, instruction_counts)


def _empty_the_store(simulation: Simulation) -> int | None:
    """Empties a local store, and returns how many requests the store has seen."""
    store = simulation.store
    assert store is not None
    if isinstance(store, LocalStore):
        store.empty(simulation.conditions.options.bucket_kind)
    return store.requests_seen()


def seed_of(test: str) -> int:
    return zlib.crc32(test.encode(errors="replace"))


def job_for(
    config: pytest.Config,
    options: Options,
    station: Station,
    workload: Callable[..., blocks.Result],
    collecting: Collecting,
    arguments: dict[str, Any],
    row: str | None = None,
    is_forked_early: bool = True,
    late_imports: tuple[str, ...] = (),
) -> Job:
    """Returns the job of one of the workloads in `blocks`.

    With `is_forked_early`, a forkserver opens the session, imports and collects for its ranks.
    """
    known = config.stash[CONFIGURATION]
    is_benchmark = workload is blocks.benchmark_of_a_test
    every_figure = known.catalog.figures.values()
    # What a round leaves behind shows only against an earlier round.
    left_out = () if is_benchmark else figures.leaks.FIGURES
    is_fenced = options.is_local and options.credentials != "own"
    invocation = config.invocation_params
    words = ("-p", "gcsperf.plugin", *map(str, invocation.args))
    if config.option.capture == "no":  # What a test prints comes back in its reports all the same.
        words = (*(word for word in words if word != "--"), "--capture=fd")
    worker = getattr(config, "workerinput", {})
    known_as = tuple((key, worker[key]) for key in _OF_A_WORKER if key in worker)
    opening = Opening(invocation.dir, words, is_fenced, known_as)
    task = Task(
        workload,
        {"opening": opening, "collecting": collecting, **arguments},
        ProcessGroup(1, backend=None, device=options.accelerator),
        ROUNDS,
        gauged=[figure for figure in every_figure if figure.gauge and figure not in left_out],
        patches=workarounds.patches_for(known.catalog.clients.values()),
        sets_imports_apart=not is_benchmark,
        is_existing_test=True,
    )
    steps = (opening, Importing(late_imports), collecting) if is_forked_early else ()
    return Job(
        TestOnRank(task, station.launcher, config.stash[RESOURCES].hosts, None, None, steps, row),
        Conditions(
            options,
            TrialKind.PORTABLE,
            station.store,
            counts_bytecodes=IS_TUNED not in config.stash,
            is_traced=True,
        ),
        options.faults.seeds if options.faults else ROUNDS,
        figures=[figure for figure in every_figure if figure not in figures.BUILT_IN],
    )
