"""A workload on fresh ranks as a program. Each of its rounds has one timed block."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gcsperf.base.errors import WorkloadError
from gcsperf.base.parsing import Location
from gcsperf.measure import TrialKind
from gcsperf.measure.backends import Backend
from gcsperf.measure.computing import ComputingMeter
from gcsperf.measure.conductor import Conductor
from gcsperf.measure.rank_main import run_task
from gcsperf.measure.ranks import valgrind
from gcsperf.measure.ranks.hosts import Hosts
from gcsperf.measure.ranks.launcher import Launcher, Step
from gcsperf.measure.ranks.ranks import Killed, Ranks
from gcsperf.measure.simulation import Simulation
from gcsperf.measure.task import RankSetup, Task
from gcsperf.measure.trial import Trial
from gcsperf.tracing import retries
from gcsperf.tracing.evidence import Evidence

_folder_numbers = itertools.count(1)


class BadDayFailure(WorkloadError):
    """A trial broke on a bad day. The message tells the seed."""


class BrokenByTheClock(WorkloadError):
    """A trial broke, perhaps only because it ran on the virtual clock. The message says how."""


@dataclass(frozen=True)
class OnRanks:
    """A task, with the means to start its ranks on every host."""

    task: Task
    launcher: Launcher
    hosts: Hosts
    backend: Backend | None
    """The backend in which each trial gets a folder, if the workload has a bucket."""
    folder: Location | None = None
    """A folder to use in place of a new one. It outlasts the trial, and no round is required."""
    helpers: Sequence[int] = field(default=(), kw_only=True)
    """Other processes that are a part of the program, such as a fixture's mount."""

    def run_in(self, simulation: Simulation) -> Trial:
        if self.folder:
            return self._run(simulation, self.folder)
        folder = new_folder(self.backend, self.hosts, "trial") if self.backend else None
        try:
            trial = self._run(simulation, folder)
        except WorkloadError:
            if self.backend:
                self.backend.require_an_answer()  # Or the clean-up would wait for a frozen store.
            raise
        finally:
            # An error here would hide the trial's own. The end of the run tries again, and reports.
            with contextlib.suppress(WorkloadError):
                self._remove(simulation, folder)
        if len(trial.rounds) != self.task.rounds + 1:
            raise WorkloadError(
                f"the workload timed {max(len(trial.rounds) - 1, 0)} of {self.task.rounds} rounds; "
                "it must loop over rank.rounds() to the end"
            )
        return trial

    def _run(self, simulation: Simulation, folder: Location | None) -> Trial:
        with self.started(simulation, folder) as conductor:
            try:
                trial = conductor.run()
            except WorkloadError as error:
                raise _explained(error, simulation, conductor.round_index) from None
        trial.require_closed_streams()
        return trial

    @contextlib.contextmanager
    def started(self, simulation: Simulation, folder: Location | None) -> Iterator[Conductor]:
        """Starts the ranks, and yields the conductor that is to lead them."""
        is_under_valgrind = simulation.conditions.kind is TrialKind.INSTRUCTIONS
        instruction_counts = self.launcher.scratch / "callgrind" if is_under_valgrind else None
        self._load(simulation, instruction_counts)
        with (
            tempfile.TemporaryDirectory(dir=self.launcher.scratch) as scratch,
            self._ranks(simulation, folder, Path(scratch)) as ranks,
        ):
            meter = ComputingMeter(
                simulation.table, simulation.function_tables, instruction_counts, ranks.pids
            )
            forkserver = [self.launcher.current_forkserver] if ranks.pids else []
            yield Conductor(
                ranks,
                self.hosts,
                simulation,
                meter,
                lambda name: self._remove(simulation, folder and folder / name),
                [*forkserver, *self.helpers],
            )

    @property
    def _steps(self) -> list[Step]:
        """What the forkserver is to import and apply."""
        task = self.task
        return [*task.patches, *task.preload, *task.group.libraries, task.module]

    def _load(self, simulation: Simulation, instruction_counts: Path | None) -> None:
        """Has a forkserver ready, with the right variables and the libraries imported."""
        task = self.task
        self.hosts.allow(simulation.conditions.deadline)
        self.launcher.defaults |= self.hosts.rank_defaults()
        if instruction_counts:
            instruction_counts.mkdir(exist_ok=True)
        if self.hosts.own_ranks(task.group.size):
            self.launcher.prepare(
                task.group.environment | simulation.lasting_variables(),
                [run_task.__module__, *self._steps],
                valgrind.command(instruction_counts) if instruction_counts else [],
            )

    @contextlib.contextmanager
    def _ranks(
        self, simulation: Simulation, folder: Location | None, scratch: Path
    ) -> Iterator[Ranks]:
        size = self.task.group.size
        conditions = simulation.conditions
        rendezvous = self.hosts.rendezvous(size, scratch)
        url = self.backend.url if self.backend else None
        arguments = {}
        for rank in self.hosts.own_ranks(size):
            hooks = simulation.hooks._replace(
                rank=(rank, size), sets_imports_apart=self.task.sets_imports_apart
            )
            table = simulation.table_path
            setup = RankSetup(
                conditions.kind, conditions.number, hooks, table, folder, scratch, rendezvous, url
            )
            arguments[rank] = (self.task, setup)

        def watch() -> None:
            self.hosts.check()
            simulation.check()

        with self.launcher.start(run_task, arguments, conditions.deadline, watch) as ranks:
            try:
                yield ranks
            except WorkloadError as error:
                # Tell the other hosts first, or they report the end of our ranks as the cause.
                self.hosts.fail(str(error))
                raise

    def _remove(self, simulation: Simulation, folder: Location | None) -> None:
        if self.backend and folder and not simulation.conditions.options.keep:
            remove(self.backend, self.hosts, folder)


def _explained(error: WorkloadError, simulation: Simulation, round_index: int) -> WorkloadError:
    """Returns a trial's error, with what the store knows of its cause."""
    store = simulation.store
    day = simulation.conditions.options.faults
    if isinstance(error, Killed) or not (store and (day or simulation.is_clocked)):
        return error
    store.require_an_answer()
    tally = store.stop_counting(is_aborted=True)
    if not day:
        is_to_blame = tally.may_have_broken_it and not simulation.failure
        return BrokenByTheClock(tally.may_have_broken_it) if is_to_blame else error
    lines = [f"under {day}, with seed {simulation.conditions.seed + round_index}: {error}"]
    for finding in retries.requests_never_retried(Evidence(store.trace())):
        where = f" at {finding.place}" if finding.place else ""
        lines.append(f"{finding.pattern}{where}: {finding.what}")
    return BadDayFailure("\n".join(lines))


def new_folder(backend: Backend, hosts: Hosts, kind: str) -> Location:
    """Returns a folder in the run's own that nothing has used yet, the same on every host."""
    return backend.root / f"{kind}{hosts.decide(lambda: next(_folder_numbers), int):05}"


def remove(backend: Backend, hosts: Hosts, folder: Location) -> None:
    if hosts.is_first:
        backend.check()
        backend.admin.remove(folder)
