"""What a workload sees on its rank: the rank, its rounds, and the stopwatch."""

import contextlib
import inspect
import os
import pickle
import pkgutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from gcsperf import clock
from gcsperf.backends import credentials, ledger
from gcsperf.declarations.figure import Figure
from gcsperf.parsing import Location
from gcsperf.ranks import startup, workers
from gcsperf.ranks.device import Device
from gcsperf.ranks.forkserver import apply_once
from gcsperf.ranks.group import ProcessGroup, Rendezvous
from gcsperf.runner import WATCHED, messages
from gcsperf.runner.probe import probe
from gcsperf.store import CONTROL

T = TypeVar("T")

WARM_UP = 0


@dataclass(frozen=True)
class Task:
    """What every rank is to do."""

    workload: Callable[..., None] | str
    """A function, or its `module:name`, which pytest itself then need not import."""
    arguments: Mapping[str, Any]
    group: ProcessGroup
    rounds: int
    gauged: Sequence[Figure]
    patches: Sequence[Callable[[], None]] = ()
    reset: Callable[[], None] | None = None
    has_workers: bool = False

    @property
    def module(self) -> str:
        workload = self.workload
        return workload.partition(":")[0] if isinstance(workload, str) else workload.__module__


@dataclass(frozen=True)
class Site:
    """Where one trial's ranks do it."""

    folder: Location | None
    scratch: Path
    meeting: Rendezvous
    store_url: str | None
    is_portable: bool
    is_clocked: bool


def round_name(index: int) -> str:
    return f"round{index:04}"  # Of one length, since checkpoints hold their own path.


class Rank:
    """The first argument of a workload."""

    def __init__(
        self, link: Connection, index: int, task: Task, site: Site, device: Device
    ) -> None:
        self._link, self._task, self._folder, self._device = link, task, site.folder, device
        self._is_probing = not site.is_portable
        self.index = index
        self.size = task.group.size
        self.hosts = site.meeting.hosts
        self.device = device.name
        self.scratch = site.scratch
        self.store_url = site.store_url
        self._gauges = {
            figure.name: figure.gauge(self)
            for figure in task.gauged
            if site.is_portable or not figure.portable
        }

    @property
    def folder(self) -> Location:
        """A folder in the bucket that lasts as long as the trial."""
        if self._folder is None:
            raise ValueError("this benchmark has no bucket; pass bucket=bucket to measure()")
        return self._folder

    def rounds(self) -> Iterator["Round"]:
        """A warm-up, which is not recorded, and then the rounds."""
        for index in range(WARM_UP, self._task.rounds + 1):
            credentials.sign_in()
            if self._task.reset:
                self._task.reset()
            current = Round(self, index, is_last=index == self._task.rounds)
            yield current
            if not current._reading.ended:
                raise RuntimeError("a round ended without `with round.timed():`")
            for name, gauge in self._gauges.items():
                if hasattr(gauge, "after_round"):
                    current._reading.gauged[name] = gauge.after_round()
            self._meet(messages.RoundEnded(current._reading))

    def gather(self, value: T) -> list[T]:
        """Every rank's `value`, in rank order. Also a barrier. Needs no process group."""
        return list(map(pickle.loads, self._meet(messages.Gathering(pickle.dumps(value)))))

    def _meet(self, message: messages.Message) -> Any:
        self._link.send(message)
        return self._link.recv()


class Round:
    def __init__(self, rank: Rank, index: int, is_last: bool) -> None:
        self._rank = rank
        self._reading = messages.Reading()
        self.name = round_name(index)
        self.is_last = is_last
        self.is_warm_up = index == WARM_UP

    @property
    def folder(self) -> Location:
        """A new folder in the bucket, emptied when the round ends."""
        return self._rank.folder / self.name

    @contextlib.contextmanager
    def timed(self, row: str = "") -> Iterator[None]:
        """Time and count the block, from a barrier until the slowest rank is done."""
        rank, reading, device = self._rank, self._reading, self._rank._device
        if reading.began:
            raise RuntimeError("a round has one timed block; record its parts with round.record()")
        reading.row = row
        device.synchronize()
        for gauge in rank._gauges.values():
            gauge.start()
        if rank._is_probing:
            rank._meet(messages.Quiet())
            reading.probes.append(probe())
        rank._meet(messages.Starting())
        cpu, reading.began = time.process_time(), time.monotonic()
        yield
        device.synchronize()
        reading.ended = time.monotonic()
        reading.cpu = time.process_time() - cpu
        modelled, reading.serial_requests = clock.ask(0)
        if modelled is not None:
            reading.modelled[row] = modelled
        reading.device = device.used()
        for name, gauge in rank._gauges.items():
            if (value := gauge.read()) is not None:
                reading.gauged[name] = value if type(value) is int else float(value)
        rank._meet(messages.Stopped(modelled))
        if rank._is_probing:
            reading.probes.append(probe())
            rank._meet(messages.Quiet())

    @contextlib.contextmanager
    def own_work(self) -> Iterator[None]:
        """Mark work that waits for no other rank. Ranks that end together differ only in this."""
        began = time.perf_counter()
        yield
        self._reading.own_work += time.perf_counter() - began

    def record(self, row: str, seconds: clock.Seconds | float) -> None:
        """Gate a part of the timed block as a row of its own. The slowest rank's time counts."""
        if not 0 < float(seconds) < float("inf"):
            raise ValueError(f"row {row!r} took {float(seconds)} s; a time must be above 0")
        self._reading.parts[row] = float(seconds)
        if isinstance(seconds, clock.Seconds) and seconds.modelled is not None:
            self._reading.modelled[row] = max(seconds.modelled, 0)

    def moved(self, size: int) -> None:
        """The bytes of useful data that all ranks moved together, for the throughput."""
        self._reading.payload = int(size)

    def report(self, **figures: float) -> None:
        """Store figures. Those that some package declares are gated."""
        self._reading.reported.update({name: float(value) for name, value in figures.items()})


def run_task(link: Connection, index: int, task: Task, site: Site) -> messages.Finished:
    os.environ[startup.RANK] = f"{index} {task.group.size}"
    ledger.install()
    credentials.sign_in()
    for patch in task.patches:
        apply_once(patch)
    workload = task.workload
    function = pkgutil.resolve_name(workload) if isinstance(workload, str) else workload
    if site.is_clocked:
        os.environ[clock.VARIABLE] = f"{site.store_url}{CONTROL}/clock"
    if site.is_portable and task.has_workers and sys.platform == "linux":
        workers.fork_the_forkserver()
    device = task.group.join(index, site.meeting)
    function(Rank(link, index, task, site, device), **task.arguments)
    return messages.Finished(_imported() if site.is_portable and WATCHED in os.environ else {})


def _imported() -> dict[str, str]:
    # Statically, since a lazy module would be imported by the question.
    modules = sys.modules.copy().items()
    files = {name: inspect.getattr_static(module, "__file__", None) for name, module in modules}
    return {name: file for name, file in files.items() if isinstance(file, str)}
