"""The gate's loop: it runs a workload trial after trial, until it is told that there are enough."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from gcsperf.base.errors import WorkloadError
from gcsperf.declarations.figure import Figure
from gcsperf.gate import constants
from gcsperf.gate.effort import Wanted
from gcsperf.gate.measured import Measured
from gcsperf.gate.results.record import LONG_TRIAL
from gcsperf.measure import TrialKind
from gcsperf.measure.conditions import Conditions
from gcsperf.measure.on_ranks import BrokenByTheClock, OnRanks
from gcsperf.measure.ranks.group import ProcessGroup
from gcsperf.measure.run import run
from gcsperf.measure.simulation import NEEDS_THE_CLOCK
from gcsperf.measure.trial import Trial
from gcsperf.simulation.control import HAS_AN_ACCELERATOR

log = logging.getLogger(__name__)

SEEDS_A_TRIAL = 1000  # Far enough apart that no two rounds of a test share one.


@dataclass(frozen=True)
class Job:
    """What is to be measured for one test."""

    program: OnRanks
    conditions: Conditions
    """The conditions that all its trials share. A second trial is traced in any case."""
    portable_rounds: int = 1
    has_counts: bool = True
    """Whether its requests are recorded. It then needs a bucket."""
    figures: Sequence[Figure] = ()
    """Other packages' figures, which are gated if the workload reports them."""
    portable_group: ProcessGroup | None = None
    """The ranks of its portable trials, if those are to leave the accelerator for the CPU."""
    seeds: int = 0
    """How many seeds its baseline has, if it has one. Further trials begin with them again."""

    @property
    def why_no_clock(self) -> str:
        """Why its trials cannot have the virtual clock. It is empty if they can."""
        store = self.conditions.store
        if store and self.conditions.uses_the_store and not self.has_counts:
            return "it has counts=False"
        if (self.portable_group or self.program.task.group).device != "cpu":
            return HAS_AN_ACCELERATOR
        return self.program.hosts.why_no_clock or (
            store.why_no_clock if store else "it has no store"
        )


def unmeasured(job: Job) -> Measured:
    """Returns the record of a job that has had no trial yet."""
    options = job.conditions.options
    measured = Measured(job.figures, job.has_counts, bool(options.faults))
    if not job.why_no_clock:
        measured.network = options.modelled_network if job.conditions.uses_the_store else "none"
    elif options.faults:
        raise WorkloadError(f"{NEEDS_THE_CLOCK}: {job.why_no_clock}")
    elif job.has_counts:
        measured.unclocked = job.why_no_clock
    return measured


def measure(job: Job, choose: Callable[[Measured], Wanted | None]) -> Measured:
    """Takes the trials that `choose` asks for, until it returns None."""
    program = job.program
    measured = unmeasured(job)
    while wanted := program.hosts.decide(lambda: choose(measured), Wanted | None):
        kind = wanted.kind
        if (
            kind is TrialKind.TIMED
            and measured.trials
            and measured.computing > constants.MOSTLY_COMPUTING
        ):
            program.launcher.retire()  # An interpreter's memory layout affects its ranks' speed.
        rounds = max(job.portable_rounds, LONG_TRIAL if wanted.is_long else 0)
        _take_trial(replace(job, portable_rounds=rounds), kind, measured)
    return measured


def _take_trial(job: Job, kind: TrialKind, measured: Measured) -> None:
    program = job.program
    log.info("%s trial of %d rank(s) begins", kind, program.task.group.size)
    if kind is not TrialKind.TIMED:
        group = job.portable_group or program.task.group
        program = replace(
            program, task=replace(program.task, rounds=job.portable_rounds, group=group)
        )
    backend = program.backend if job.has_counts else None
    requests_before = backend.requests_seen() if backend else None
    trial = _run_with_the_clock_if_possible(job, program, kind, measured)
    conditions = _conditions(job, kind, measured)
    # An existing test may have fewer rounds than a bad day has seeds, and then runs again.
    while conditions.options.faults and len(trial.rounds) <= job.portable_rounds:
        more = run(program, replace(conditions, seed=conditions.seed + len(trial.rounds)))
        trial.rounds = (trial.rounds + more.rounds)[: job.portable_rounds + 1]
        trial.traces = (trial.traces + more.traces)[: job.portable_rounds + 1]
    if backend and requests_before is not None:
        measured.is_silent = backend.requests_seen() == requests_before
    measured.add(kind, trial, _seed(job, measured) if kind is TrialKind.PORTABLE else 0)


def _run_with_the_clock_if_possible(
    job: Job, program: OnRanks, kind: TrialKind, measured: Measured
) -> Trial:
    """Runs a trial. One that loses the clock is taken again, and the second time without it."""
    for is_last_try in (False, True):
        try:
            trial = run(program, _conditions(job, kind, measured))
            if kind is not TrialKind.PORTABLE or not trial.unclocked:
                return trial
            reason = trial.unclocked
        except BrokenByTheClock as error:
            reason = str(error)
        log.info("the trial has lost the clock: %s", reason)
        if reason == HAS_AN_ACCELERATOR:  # That is no accident, and it has wall time instead.
            measured.network = ""
        if is_last_try or not measured.network:
            break
    measured.unclocked = reason
    measured.portable.clear()  # A row's trials must all be of one meaning.
    return run(program, _conditions(job, kind, measured))


def _taken(measured: Measured) -> int:
    return len(next(iter(measured.portable.values()), ()))


def _seed(job: Job, measured: Measured) -> int:
    return _taken(measured) % job.seeds if job.seeds else _taken(measured)


def _conditions(job: Job, kind: TrialKind, measured: Measured) -> Conditions:
    shared = job.conditions
    if kind is TrialKind.TIMED:
        store = shared.store if shared.uses_the_store else None
        return replace(shared, kind=kind, store=store, is_clocked=False, counts_bytecodes=False)
    day = shared.options.faults
    taken = _taken(measured)
    seed = 0 if kind is TrialKind.INSTRUCTIONS else SEEDS_A_TRIAL * _seed(job, measured)
    return replace(
        shared,
        kind=kind,
        is_clocked=bool(measured.network) and not measured.unclocked,
        has_real_delays=bool(measured.network) and kind is TrialKind.PORTABLE,
        # A bad day's many rounds would be slow to count, and its good day has counted them.
        counts_bytecodes=shared.counts_bytecodes and kind is TrialKind.PORTABLE and not day,
        number=taken,
        is_retaken=not day,
        # On a bad day the warm-up has the seed before the first.
        seed=day.seed - 1 if day else seed,
        is_traced=bool(day) or (measured.trace is None and (shared.is_traced or taken > 0)),
    )
