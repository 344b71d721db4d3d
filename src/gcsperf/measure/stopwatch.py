"""What a workload sees on its rank: the rank, its rounds, and the stopwatch."""

import contextlib
import math
import pickle
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from gcsperf import clock
from gcsperf.base.parsing import Location
from gcsperf.declarations.figure import Figure
from gcsperf.measure import TrialKind, messages
from gcsperf.measure.backends import credentials
from gcsperf.measure.figures import memory
from gcsperf.measure.probe import probe
from gcsperf.measure.ranks import valgrind
from gcsperf.measure.ranks.device import Device
from gcsperf.measure.task import RankSetup, Task
from gcsperf.measure.trial import WARM_UP, round_name
from gcsperf.simulation import startup

T = TypeVar("T")
PROBE_LASTS = 2  # Real seconds.


def _is_gauged(figure: Figure, kind: TrialKind) -> bool:
    return kind is (TrialKind.PORTABLE if figure.portable else TrialKind.TIMED)


class Rank:
    """The first argument of a workload."""

    def __init__(self, link: Connection, task: Task, setup: RankSetup, device: Device) -> None:
        self._link = link
        self._task = task
        self._folder = setup.folder
        self._device = device
        self._setup = setup
        self.index = setup.hooks.rank[0]
        self.size = task.group.size
        self.hosts = setup.rendezvous.hosts
        self.device = device.name
        self.scratch = setup.scratch
        self.store_url = setup.store_url
        self._probe = 0.0
        self._probed_at = -math.inf
        gauged = (figure for figure in task.gauged if _is_gauged(figure, setup.kind))
        self._gauges = {figure.name: figure.gauge(self) for figure in gauged}

    @property
    def folder(self) -> Location:
        """A folder in the bucket that lasts as long as the trial."""
        if self._folder is None:
            raise ValueError("this benchmark has no bucket; pass bucket=bucket to measure()")
        return self._folder

    @property
    def is_timed(self) -> bool:
        """Whether this is a timed trial, and not one of the portable pass."""
        return self._setup.kind is TrialKind.TIMED

    @property
    def rounds_wanted(self) -> int:
        """The rounds that the trial is to have after its warm-up."""
        return self._task.rounds

    def rounds(self, most: int | None = None, fewest: int = 0) -> Iterator["Round"]:
        """Yields a warm-up, and then the rounds. If `most` allows only one, it has no warm-up."""
        last = max(self._task.rounds, fewest - 1)
        last = last if most is None else min(last, most - 1)
        for index in range(WARM_UP, last + 1):
            credentials.sign_in()
            if self._task.reset:
                self._task.reset()
            is_counted = index % 2 == 1 if last else self.counts_its_only_round
            current = Round(self, index, is_last=index == last, is_counted=is_counted)
            yield current
            if not current._reading.ended:
                raise RuntimeError("a round ended without `with round.timed():`")
            current._reading.gauged |= self._left_behind()
            self.end_round(current._reading)

    def end_round(self, reading: messages.Reading) -> None:
        self._meet(messages.RoundEnded(reading))

    def next_order(self, result: object, imported: dict[str, str]) -> Any:
        """Hands in the rounds so far, with a result, and returns what the rank is to do next."""
        return self._meet(messages.Finished(imported, result))

    @property
    def counts_its_only_round(self) -> bool:
        """Whether a program that cannot run twice in one process counts bytecodes in this trial."""
        return self._setup.number % 2 == 0

    @contextlib.contextmanager
    def block(self, reading: messages.Reading, seed: int, is_warm_up: bool) -> Iterator[None]:
        """Measures a block into `reading`, from barrier to barrier.

        Other threads' work counts throughout. This thread's counts only within `working`.
        """
        mark_own_work = startup.running("native").mark_own_work
        reading.is_counted = reading.is_counted and bool(self._setup.hooks.function_tables)
        # Huge pages would round the peak up. A warm-up's is no figure, so it keeps their speed.
        memory.allow_huge_pages(is_warm_up or self.is_timed)
        for gauge in self._gauges.values():
            gauge.start()
        startup.running("seeds").seed_round(self._setup.hooks.seed + seed)
        mark_own_work(1)
        try:
            self._meet(messages.Starting(is_warm_up))
            cpu_before = time.process_time()
            reading.began = clock.real_time()
            yield
            self._device.synchronize()
            reading.ended = clock.real_time()
            reading.cpu = (time.process_time() - cpu_before) / reading.calls
            progress = clock.read_virtual_clock()
            if progress:
                reading.modelled[reading.row] = progress["modelled_time"]
                reading.serial_requests = int(progress["serial_requests"])
            reading.device = self._device.used()
            reading.gauged |= self.read_gauges()
            self._meet(messages.Stopped(reading.modelled.get(reading.row)))
            memory.allow_huge_pages(True)
        finally:
            mark_own_work(-1)

    def recent_probe(self) -> float:
        """Returns the probe's CPU time. A pass has too many blocks to take it beside each."""
        if clock.real_time() > self._probed_at + PROBE_LASTS:
            self._probe = min(probe(time.thread_time, is_brief=True) for _ in range(2))
            self._probed_at = clock.real_time()
        return self._probe

    def read_gauges(self) -> dict[str, float]:
        values = {name: gauge.read() for name, gauge in self._gauges.items()}
        return {
            name: value if type(value) is int else float(value)
            for name, value in values.items()
            if value is not None
        }

    @contextlib.contextmanager
    def counting(self, is_counted: bool) -> Iterator[None]:
        """Suspends coverage and debuggers, and counts bytecodes on every thread if asked to."""
        tracers, computing = map(startup.running, ("tracers", "computing"))
        suspended = tracers.suspend_others()
        computing.count(is_counted)
        try:
            yield
        finally:
            computing.count(False)
            tracers.resume(suspended)

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """Counts this thread's work, which in the rest of a block is gcsperf's own."""
        is_under_valgrind = self._setup.kind is TrialKind.INSTRUCTIONS
        mark_own_work = startup.running("native").mark_own_work
        garbage = startup.running("garbage")
        garbage.is_in_a_block = True
        mark_own_work(-1)
        if is_under_valgrind:
            valgrind.begin_block()
        try:
            yield
        finally:
            if is_under_valgrind:
                valgrind.end_block()
            mark_own_work(1)
            garbage.is_in_a_block = False

    def _left_behind(self) -> dict[str, float]:
        gauges = {name: each for name, each in self._gauges.items() if hasattr(each, "after_round")}
        if gauges:
            self._settle()
        values = {name: gauge.after_round() for name, gauge in gauges.items()}
        return {name: value for name, value in values.items() if value is not None}

    def _settle(self) -> None:
        """Collects garbage, and waits for the threads that this sets to work, as on a client."""
        collect = startup.running("garbage").collect
        collect()
        if self._setup.kind is TrialKind.PORTABLE:
            self._meet(messages.Settling())
            collect()

    def gather(self, value: T) -> list[T]:
        """Returns every rank's `value`, in rank order. It is a barrier, and needs no group."""
        return list(map(pickle.loads, self._meet(messages.Gathering(pickle.dumps(value)))))

    def _meet(self, message: messages.Message) -> Any:
        self._link.send(message)
        return self._link.recv()


class Round:
    """One repeat of a workload's timed block, with its set-up and its proof."""

    def __init__(self, rank: Rank, index: int, is_last: bool, is_counted: bool) -> None:
        self._rank = rank
        self._reading = messages.Reading(is_counted=is_counted)
        self._index = index
        self.name = round_name(index)
        self.is_last = is_last
        self.is_warm_up = index == WARM_UP and not is_last

    @property
    def folder(self) -> Location:
        """A new folder in the bucket, emptied when the round ends."""
        return self._rank.folder / self.name

    @property
    def seconds(self) -> float:
        """The wall time of the block on this rank, once it has ended."""
        return (self._reading.ended - self._reading.began) / self._reading.calls

    @property
    def is_counted(self) -> bool:
        """Whether its block is to count bytecodes."""
        return self._reading.is_counted and bool(self._rank._setup.hooks.function_tables)

    @property
    def only_computes(self) -> bool:
        """Whether its block has ended on the virtual clock, with no request and no wait."""
        reading = self._reading
        is_portable = self._rank._setup.kind is TrialKind.PORTABLE
        return is_portable and reading.modelled.get(reading.row) == reading.serial_requests == 0

    @contextlib.contextmanager
    def timed(self, row: str = "", calls: int = 1) -> Iterator[None]:
        """Times and counts the block, from a barrier until the slowest rank is done.

        If the block repeats one thing, its figures are divided by the number of `calls`.
        """
        rank = self._rank
        reading = self._reading
        if reading.began:
            raise RuntimeError("a round has one timed block; record its parts with round.record()")
        reading.row = row
        reading.calls = calls
        rank._device.synchronize()
        rank._settle()
        if rank._setup.kind is TrialKind.PORTABLE:
            reading.probes.append(rank.recent_probe())
        with (
            self._probing() if rank.is_timed else rank.counting(reading.is_counted),
            rank.block(reading, self._index, self.is_warm_up),
            rank.working(),
        ):
            yield

    @contextlib.contextmanager
    def _probing(self) -> Iterator[None]:
        """Probes the machine's speed before and after a timed trial's block."""
        self._rank._meet(messages.Probing())
        self._reading.probes.append(probe())
        yield
        self._reading.probes.append(probe())
        self._rank._meet(messages.Probing())

    @contextlib.contextmanager
    def own_work(self) -> Iterator[None]:
        """Marks work that waits for no other rank. Ranks that end together differ only in this."""
        began = clock.real_time()
        yield
        self._reading.own_work += clock.real_time() - began

    def record(self, row: str, seconds: clock.Seconds | float) -> None:
        """Gates a part of the timed block as a row of its own. The slowest rank's time counts."""
        if not 0 < float(seconds) < float("inf"):
            raise ValueError(f"row {row!r} took {float(seconds)} s; a time must be above 0")
        self._reading.parts[row] = float(seconds)
        if isinstance(seconds, clock.Seconds) and seconds.modelled is not None:
            self._reading.modelled[row] = max(seconds.modelled, 0)

    def moved(self, size: int) -> None:
        """Notes the bytes of useful data that all ranks moved together, for the throughput."""
        self._reading.payload = int(size)

    def report(self, **figures: float) -> None:
        """Stores figures. Those that some package declares are gated."""
        self._reading.reported.update({name: float(value) for name, value in figures.items()})
