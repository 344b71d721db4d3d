"""The context that a program runs in: a store, a clock, and the hooks in its processes."""

import contextlib
import dataclasses
import os
import tempfile
import threading
from collections.abc import Collection
from pathlib import Path
from types import TracebackType
from urllib.parse import urlsplit

from gcsperf.base.errors import WorkloadError
from gcsperf.declarations.options import USUAL_DEADLINE
from gcsperf.measure.backends import Store, opening
from gcsperf.measure.conditions import Conditions
from gcsperf.simulation import library, startup
from gcsperf.simulation.control import Clocking, Start, Tally
from gcsperf.simulation.startup import Hooks
from gcsperf.simulation.startup.gcsperf_hooks.table import Table
from gcsperf.simulation.startup.gcsperf_hooks.wanted import TABLE_VARIABLE

# The clock's two budgets. Both grow with --perf-timeout.
PATIENCE = 0.1  # The share of the deadline for which a program may keep the clock from moving.
MOST_EVENTS = 20_000  # At the usual deadline: the timers and retries with no new request between.
NEEDS_THE_CLOCK = "a bad day needs the virtual clock, and this program has none"

# These make a program behave alike on every machine, unless the user has set them.
PORTABLE_DEFAULTS = {
    "PYTHONHASHSEED": "0",  # It decides the order of a set.
    "MALLOC_ARENA_MAX": "16",  # glibc would size this by the machine's cores.
    "MIMALLOC_PURGE_DELAY": "0",  # When memory is given back would be a matter of chance.
}


class Simulation:
    """Sets up one trial, and measures each of its blocks."""

    def __init__(self, conditions: Conditions) -> None:
        self.conditions = conditions
        self.store: Store | None = conditions.store
        self.table: Table | None = None
        """The memory that the program's processes share, if they have gcsperf's library."""
        self.unclocked = ""
        """Why the virtual clock was given up, if it was."""
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> "Simulation":
        conditions = self.conditions
        with contextlib.ExitStack() as stack:
            if self.store is None and conditions.uses_the_store:
                self.store = opening.open_store(conditions.options, conditions.clients)
                stack.callback(self.store.stop)
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gcsperf-")))
            if conditions.is_portable and not library.why_unsupported():
                self.table = Table.create(str(self.folder / "table"))
                self.table.is_traced = conditions.is_traced
                self.table.store_port = (self.store and urlsplit(self.store.url).port) or 0
            if self.function_tables:
                self.function_tables.mkdir()
            self._stack = stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._stack:
            if isinstance(error, WorkloadError) and self.store:
                self.store.require_an_answer()  # A store that has frozen is the true cause.
                with contextlib.suppress(WorkloadError):
                    self.store.stop_counting(is_aborted=True)

    @property
    def is_clocked(self) -> bool:
        """Whether the next block will run on the virtual clock."""
        can_be = self.table is not None and self.store and not self.store.why_no_clock
        return bool(can_be) and self.conditions.is_clocked and not self.unclocked

    @property
    def function_tables(self) -> Path | None:
        """The folder in which the program's processes count their bytecodes, if they do."""
        is_counted = self.conditions.counts_bytecodes and self.table is not None
        return self.folder / "functions" if is_counted else None

    @property
    def table_path(self) -> str:
        return "" if self.table is None else str(self.folder / "table")

    @property
    def lasting_hooks(self) -> Hooks:
        """The hooks that are the same in every such trial, and so fit a forkserver."""
        is_portable = self.conditions.is_portable
        if self.store and self.conditions.uses_the_store:
            return self.store.hooks(is_portable)._replace(is_portable=is_portable)
        return Hooks(is_portable=is_portable)

    @property
    def hooks(self) -> Hooks:
        return self.lasting_hooks._replace(
            seed=self.conditions.seed,
            clock=urlsplit(self.store.url).netloc if self.store and self.is_clocked else "",
            function_tables=str(self.function_tables or ""),
        )

    def lasting_variables(self) -> dict[str, str]:
        """Returns the variables for a process that may outlast this trial."""
        variables = startup.variables(self.lasting_hooks)
        if self.store and self.conditions.uses_the_store:
            variables |= self.store.environment(self.conditions.as_an_emulator)
        if self.store and (port := self.conditions.options.emulator):
            variables |= library.variables()
            variables["_GCSPERF_EMULATOR"] = f"{port} {urlsplit(self.store.url).port}"
        if self.conditions.is_portable:
            variables |= library.variables()
            variables |= {
                name: os.environ.get(name) or value for name, value in PORTABLE_DEFAULTS.items()
            }
        return variables

    def variables(self, hooks: Hooks) -> dict[str, str]:
        """Returns the variables for a process that is to join this trial as it starts."""
        table = {TABLE_VARIABLE: self.table_path} if self.table_path else {}
        return self.lasting_variables() | startup.variables(hooks) | table

    @property
    def failure(self) -> str:
        """Why the program is to be stopped, if the clock has found that it does not end."""
        return "" if self.table is None else self.table.failure.decode(errors="replace")

    def take_other_port(self) -> int:
        """Returns a local port but the store's that the program has tried since the last call."""
        if self.table is None:
            return 0
        port: int = self.table.other_port
        self.table.other_port = 0
        return port

    def go_on(self, is_traced: bool) -> None:
        """Readies a pass for its next test, which has the clock whatever became of the last."""
        self.conditions = dataclasses.replace(self.conditions, is_traced=is_traced)
        self.unclocked = ""
        if self.table is not None:
            self.table.is_traced = is_traced

    def check(self) -> None:
        """Raises WorkloadError if the trial cannot go on. It is cheap enough to call often."""
        if self.store:
            self.store.check()
        if self.failure:
            raise WorkloadError(self.failure)

    def begin_block(self, index: int, roots: Collection[int], idle: Collection[int] = ()) -> None:
        """Begins that round's block, for the processes under `roots` but for the `idle` ones."""
        conditions = self.conditions
        options = conditions.options
        clocking = None
        network = options.modelled_network if conditions.uses_the_store else "none"
        if self.is_clocked:
            most_events = round(MOST_EVENTS * max(options.deadline / USUAL_DEADLINE, 1))
            patience = PATIENCE * conditions.deadline
            conductor = threading.get_native_id()
            clocking = Clocking(
                tuple(roots),
                conductor,
                self.table_path,
                patience,
                most_events,
                tuple(idle),
                conditions.is_retaken,
            )
        elif not conditions.is_portable:
            network = options.timed_network
        elif not conditions.has_real_delays:
            network = "none"
        start = Start(
            network,
            clocking,
            conditions.is_traced,
            options.bucket_kind.name,
            options.faults,
            conditions.seed + index,
            conditions.shares_limits,
        )
        if self.store:
            self.unclocked = self.store.start_counting(start) or self.unclocked
        self.require_the_clock_on_a_bad_day()

    def require_the_clock_on_a_bad_day(self) -> None:
        if self.conditions.options.faults and not self.is_clocked:
            why = self.unclocked or library.why_unsupported()
            raise WorkloadError(f"{NEEDS_THE_CLOCK}: {why}".removesuffix(": "))

    def end_block(self) -> Tally:
        """Ends the block, once the work that outlives it has ended too."""
        tally = self.store.stop_counting() if self.store else Tally()
        self.unclocked = self.unclocked or tally.unclocked
        return tally
