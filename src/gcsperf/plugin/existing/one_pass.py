"""The pytest process's end of the process that runs the user's whole session, test by test.

Under the simulation that is the pass. Without it, the tests run as under a plain pytest.
"""

import contextlib
import os
import signal
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

import pytest

from gcsperf.base.errors import WorkloadError
from gcsperf.declarations.options import Options
from gcsperf.gate.results.record import IMPORT
from gcsperf.measure import TrialKind
from gcsperf.measure.conductor import Conductor
from gcsperf.measure.simulation import Simulation
from gcsperf.measure.trial import Trial
from gcsperf.plugin import items
from gcsperf.plugin.existing import blocks, program, sums
from gcsperf.plugin.existing.ledger import OWN, Subject
from gcsperf.plugin.existing.session import Address, Collecting
from gcsperf.plugin.resources import RESOURCES


@dataclass(frozen=True)
class Seen:
    """A row as the pass has seen it."""

    name: str
    subject: Subject
    item: pytest.Item | None
    """The test that it is of, or that first needed it."""
    trial: Trial | None
    """Its figures, unless the pass lost the clock."""
    is_zeros: bool
    is_cold: bool
    """Whether no request or wait came before it, so that it would be the same alone."""
    imports: Mapping[str, float] = field(default_factory=dict)


class OnePass:
    """Starts the process when it is first needed, and again after a test has crashed it."""

    def __init__(self, config: pytest.Config, options: Options, is_measured: bool) -> None:
        self.other_port = 0
        """A local port but the store's that the last test tried to connect to."""
        self.shared: dict[str, Seen] = {}
        """The rows of imports and wider fixtures. Of one that comes again, the first stands."""
        self.imports_that_wait: list[Seen] = []
        self.late_imports: tuple[str, ...] = ()
        """The libraries that tests and fixtures have imported."""
        self.imported: dict[str, str] = {}
        self._config = config
        self._options = replace(options, faults=None)
        self._is_measured = is_measured
        self._stack = contextlib.ExitStack()
        self._running: tuple[Conductor, Simulation] | None = None
        self._is_in_a_test = False
        self._open: dict[str, tuple[sums.Blocks, pytest.Item | None]] = {}
        self._is_cold = True

    def start(self, is_traced: bool = False) -> tuple[Conductor, Simulation]:
        """Has the process open its session and collect the tests, unless it has done so."""
        if self._running:
            return self._running
        config = self._config
        options = self._options
        name = "pass" if self._is_measured else f"plain, {options.bucket_kind.name}"
        station = config.stash[RESOURCES].station(name)
        address = urlsplit(station.store.url).netloc if options.backend != "gcs" else ""
        job = program.job_for(
            config,
            options,
            station,
            blocks.whole_session,
            Collecting(None),
            {"store": address},
            is_forked_early=False,
        )
        conditions = replace(job.conditions, is_traced=is_traced, is_retaken=True)
        if not self._is_measured:
            conditions = replace(
                conditions, kind=TrialKind.TIMED, counts_bytecodes=False, as_an_emulator=True
            )
        self._open = {}
        with contextlib.ExitStack() as stack:
            simulation = stack.enter_context(Simulation(conditions))
            conductor = stack.enter_context(job.program.started(simulation, None))
            self._note(conductor.run(), None)
            self._stack = stack.pop_all()
        self._running = conductor, simulation
        return self._running

    def run(
        self,
        item: pytest.Item,
        following: pytest.Item | None,
        is_counted: bool = False,
        is_traced: bool = False,
    ) -> tuple[blocks.Result, Seen | None]:
        """Runs a test. Raises WorkloadError if the process dies or hangs."""
        seed = program.seed_of(items.name_of(item))
        order = blocks.Order(
            Address.of(item), Address.of(following) if following else None, seed, is_counted
        )
        try:
            conductor, simulation = self.start()
            simulation.go_on(is_traced)
            self._is_in_a_test = True
            try:
                trial = conductor.run_on(order)
            finally:
                self.other_port = simulation.take_other_port()
        except WorkloadError as error:
            self._running = None
            self._is_in_a_test = False
            self._stack.__exit__(type(error), error, None)
            raise
        self._is_in_a_test = False
        return trial.returned, self._note(trial, item)

    def _note(self, trial: Trial, item: pytest.Item | None) -> Seen | None:
        """Keeps the blocks of shared rows, and returns the test's own row if it has ended."""
        self.imported |= trial.imported
        self.late_imports += trial.returned.late_imports
        for name, new in sums.by_row(trial).items():
            own, _ = self._open.setdefault(name, (sums.Blocks(), item))
            own.rounds += new.rounds
            own.traces += new.traces
        if not all(own.are_zeros for own, _ in self._open.values()):
            self._is_cold = False
        ended = {}
        for name, subject in trial.returned.ended.items():
            own, first = self._open.pop(name)
            is_clocked = not any(block.tally.unclocked for block in own.rounds)
            figures = sums.as_a_trial(replace(trial, unclocked=""), own) if is_clocked else None
            imports = trial.returned.imports_of_the_call if name == OWN else {}
            ended[name] = Seen(name, subject, first, figures, own.are_zeros, self._is_cold, imports)
        own_row = ended.pop(OWN, None)
        self.shared |= {name: seen for name, seen in ended.items() if name not in self.shared}
        of_files = (seen for seen in ended.values() if seen.subject.kind == IMPORT)
        self.imports_that_wait += [seen for seen in of_files if not seen.is_zeros]
        return own_row

    def close(self) -> None:
        """Has any fixtures that are still set up torn down, and ends the process."""
        running, self._running = self._running, None
        with self._stack, contextlib.suppress(WorkloadError):
            if running and self._is_in_a_test:
                os.kill(running[0].ranks.pids[0], signal.SIGINT)
                running[0].run_on(None)
            elif running:
                self._note(running[0].run_on(None), None)
