"""A command line as a program. Its one block is its whole run."""

import contextlib
import json
import math
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace

from gcsperf.base import processes
from gcsperf.base.errors import UsageError
from gcsperf.base.parsing import Location
from gcsperf.measure.backends import Store, filling, mounting
from gcsperf.measure.children import ChildMemory
from gcsperf.measure.load import usable_cores
from gcsperf.measure.simulation import Simulation
from gcsperf.measure.trial import HostRound, Trial
from gcsperf.tracing.spans import ProgramUsage

GRACE = 2  # The seconds that a program gets to end by the Ctrl-C that came from its terminal.


@dataclass(frozen=True)
class Command:
    """Any program, unchanged."""

    words: Sequence[str]
    objects: Sequence[tuple[Location, Mapping[str, filling.File]]] = ()
    """Folders in the store, each with the local files that it is to show."""
    mount: Path | None = None
    """The folder under which every bucket is to be mounted."""
    is_quiet: bool = False
    step_time: float = 0
    """The seconds of computing to add for each training step."""
    variables: Mapping[str, str] = field(default_factory=dict)
    """The variables that it gets besides this process's own."""
    deadline: float = math.inf
    """The real seconds after which it is stopped."""
    errors: Path | None = None
    """The file that takes its standard error."""

    cores: int = 0
    """How many cores its estimated time is to have, if not this machine's."""
    is_gated: bool = False
    """Whether its modules are noted, and the time of importing them is set apart."""

    def run_in(self, simulation: Simulation) -> Trial:
        store = simulation.store
        assert store is not None
        for folder, files in self.objects:
            filling.link(store.admin, folder, files)
        modules = simulation.folder / "modules"
        hooks = simulation.hooks._replace(step_time=self.step_time)
        if self.is_gated:
            modules.touch()
            hooks = hooks._replace(modules_log=str(modules), sets_imports_apart=True)
        variables = simulation.variables(hooks)
        bystanders = processes.family(os.getpid()).keys()
        with contextlib.ExitStack() as stack:
            if self.mount:
                stack.enter_context(_mounted(store, self.mount))
            simulation.begin_block(0, [os.getpid()], bystanders)
            stack.enter_context(processes.ending_new_children())
            errors = stack.enter_context(self.errors.open("wb")) if self.errors else None
            family = None if simulation.table is None else ChildMemory(simulation.table, ranks=())
            give_up_at = time.monotonic() + self.deadline
            process = self._start({**variables, **self.variables}, errors)
            used, is_interrupted = _wait(process, simulation, give_up_at)
            memory = max(used.ru_maxrss * 1024, family.peak() if family else 0)
            is_late = time.monotonic() > give_up_at and process.returncode == -signal.SIGKILL
            tally = store.stop_counting(is_aborted=True) if is_late else simulation.end_block()
        rows = simulation.table.processes_since() if simulation.table is not None else ()
        imports = [row.import_cpu / 1e9 for row in rows]
        cpu = used.ru_utime + used.ru_stime
        usage = ProgramUsage(cpu, sum(imports), memory, max(imports, default=0))
        trace = replace(store.trace(), usage=usage)
        if trace.estimated:  # The clock gives each process a core of its own.
            shared = (cpu - usage.import_seconds) / (self.cores or len(usable_cores()))
            trace.estimated = max(trace.estimated, usage.longest_imports + shared)
        logged = modules.read_text().splitlines() if self.is_gated else ()
        return Trial(
            rounds=[[HostRound(tally=tally)]],
            traces=[trace],
            imported={name: file for line in logged for name, file in json.loads(line).items()},
            unclocked=simulation.unclocked,
            exit_code=process.returncode,
            is_interrupted=is_interrupted,
            failure=f"it had not ended after {self.deadline:.0f} s"
            if is_late
            else simulation.failure,
            unclosed_streams=store.unclosed_streams(),
        )

    def _start(
        self, variables: Mapping[str, str], errors: IO[bytes] | None
    ) -> "subprocess.Popen[bytes]":
        stream = subprocess.DEVNULL if self.is_quiet else None
        try:
            return subprocess.Popen(
                self.words,
                env={**os.environ, **variables},
                stdin=stream,
                stdout=stream,
                stderr=errors,
            )
        except OSError as error:
            raise UsageError(
                f"{self.words[0]} cannot be run ({error.strerror}); "
                "write the command as in a shell, such as `-- python train.py`"
            ) from None


def _wait(
    process: "subprocess.Popen[bytes]", simulation: Simulation, give_up_at: float
) -> tuple[Any, bool]:
    """Returns what the process has used, which Popen.wait discards, and if it was interrupted."""
    is_interrupted = False

    def pass_on(number: int, frame: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        os.kill(process.pid, number)

    before = signal.signal(signal.SIGTERM, pass_on)
    interrupt_at = math.inf
    # A thread waits, so that the program's end wakes this process before the clock can run on.
    with ThreadPoolExecutor(1) as pool:
        ending = pool.submit(os.wait4, process.pid, 0)
        while not ending.done():
            try:
                wait([ending], timeout=0.1)
                if (simulation.failure or time.monotonic() > give_up_at) and not ending.done():
                    os.kill(process.pid, signal.SIGKILL)
                if time.monotonic() > interrupt_at and not ending.done():
                    interrupt_at = math.inf
                    os.kill(process.pid, signal.SIGINT)
            except KeyboardInterrupt:
                is_interrupted = True
                interrupt_at = time.monotonic() + (GRACE if interrupt_at == math.inf else 0)
    signal.signal(signal.SIGTERM, before)
    _, status, used = ending.result()
    process.returncode = os.waitstatus_to_exitcode(status)
    return used, is_interrupted


@contextlib.contextmanager
def _mounted(store: Store, folder: Path) -> Iterator[None]:
    if reason := mounting.why_impossible():
        raise UsageError(f"--mount: {reason}")
    with contextlib.ExitStack() as stack:
        try:
            if not folder.exists():
                folder.mkdir()
                stack.callback(folder.rmdir)
            is_in_use = mounting.is_mount_point(folder) or any(folder.iterdir())
        except OSError as error:
            raise UsageError(
                f"--mount cannot use {folder} ({error.strerror}); make that folder, "
                "or name another with --mount=DIR"
            ) from None
        if is_in_use:
            raise UsageError(f"{folder} is in use; name an empty folder with --mount=DIR")
        stack.enter_context(mounting.mount(store.admin, store.environment(), folder))
        yield
