"""What a workload sees on its rank: the rank, its rounds, and the stopwatch."""

import contextlib
import os
import pickle
import sys
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from gcsperf.clients import ledger
from gcsperf.parsing import Location
from gcsperf.ranks.clocks import Clock
from gcsperf.ranks.group import ProcessGroup, Rendezvous
from gcsperf.runner import WATCHED, gauges
from gcsperf.runner.probe import probe

T = TypeVar("T")

WARM_UP = 0


@dataclass(frozen=True)
class Task:
    workload: Callable[..., None]
    arguments: Mapping[str, Any]
    group: ProcessGroup
    rounds: int
    folder: Location | None
    scratch: Path
    meeting: Rendezvous


@dataclass
class Reading:
    """What one rank measured in one round."""

    row: str = ""
    began: float = 0
    ended: float = 0
    probes: list[float] = field(default_factory=list)
    own_work: float = 0
    memory: int | None = None
    device_memory: int | None = None
    device: str = "cpu"
    payload: int | None = None
    parts: dict[str, float] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def own_time(self) -> float:
        return self.own_work or self.ended - self.began


def round_name(index: int) -> str:
    return f"round{index:04}"  # Of one length, since checkpoints hold their own path.


class Rank:
    """The first argument of a workload."""

    def __init__(self, link: Connection, index: int, task: Task, clock: Clock) -> None:
        self._clock = clock
        self._link = link
        self._task = task
        self.index = index
        self.size = task.group.size
        self.hosts = task.meeting.hosts
        self.device = clock.device
        self.scratch = task.scratch
        self._resident: int | None = None

    @property
    def folder(self) -> Location:
        """A folder in the bucket that lasts as long as the trial."""
        if self._task.folder is None:
            raise ValueError("this benchmark has no bucket; pass bucket=bucket to measure()")
        return self._task.folder

    def rounds(self) -> Iterator["Round"]:
        """A warm-up, which is not recorded, and then the rounds."""
        for index in range(WARM_UP, self._task.rounds + 1):
            current = Round(self, index, is_last=index == self._task.rounds)
            yield current
            if not current._reading.probes:
                raise RuntimeError("a round ended without `with round.timed():`")
            self._meet("end", asdict(current._reading))

    def gather(self, value: T) -> list[T]:
        """Every rank's `value`, in rank order. Also a barrier. Needs no process group."""
        # As text, which the pytest processes pass on without opening it.
        texts = self._meet("gather", b64encode(pickle.dumps(value)).decode())
        return [pickle.loads(b64decode(text)) for text in texts]

    def _meet(self, point: str, payload: object = None) -> Any:
        self._link.send((point, payload))
        return self._link.recv()


class Round:
    def __init__(self, rank: Rank, index: int, is_last: bool) -> None:
        self._rank = rank
        self._reading = Reading()
        self.name = round_name(index)
        self.is_last = is_last

    @property
    def folder(self) -> Location:
        """A new folder in the bucket, emptied when the round ends."""
        return self._rank.folder / self.name

    @contextlib.contextmanager
    def timed(self, row: str = "") -> Iterator[None]:
        """Time and count the block, from a barrier until the slowest rank is done."""
        reading, meet, clock = self._reading, self._rank._meet, self._rank._clock
        if reading.probes:
            raise RuntimeError("a round has one timed block; record its parts with round.record()")
        reading.row = row
        # From before the warm-up, so that a copy that is kept from round to round shows too.
        at_rest = gauges.reset_peak_memory()
        resident = self._rank._resident = self._rank._resident or at_rest
        clock.synchronize()
        clock.reset_peak()
        meet("quiet")
        reading.probes.append(probe())
        meet("start")
        reading.began = time.monotonic()
        yield
        clock.synchronize()
        reading.ended = time.monotonic()
        reading.device, reading.device_memory = clock.used(), clock.peak()
        if resident is not None and (peak := gauges.peak_memory()) is not None:
            reading.memory = max(peak - resident, 0)
        meet("stop")
        reading.probes.append(probe())
        meet("quiet")

    @contextlib.contextmanager
    def own_work(self) -> Iterator[None]:
        """Mark work that waits for no other rank. Ranks that end together differ only in this."""
        began = time.perf_counter()
        yield
        self._reading.own_work += time.perf_counter() - began

    def record(self, row: str, seconds: float) -> None:
        """Gate a part of the timed block as a row of its own. The slowest rank's time counts."""
        if not 0 < seconds < float("inf"):
            raise ValueError(f"row {row!r} took {seconds} s; a time must be above 0")
        self._reading.parts[row] = float(seconds)

    def moved(self, size: int) -> None:
        """The bytes of useful data that all ranks moved together, for the throughput."""
        self._reading.payload = int(size)

    def report(self, **figures: float) -> None:
        """Store figures that are not gated. Of several ranks' values the largest is kept."""
        self._reading.figures.update({name: float(value) for name, value in figures.items()})


def run_task(link: Connection, index: int, task: Task) -> dict[str, str]:
    """Returns the file behind each watched module that was imported."""
    ledger.install()
    clock = task.group.join(index, task.meeting)
    task.workload(Rank(link, index, task, clock), **task.arguments)
    watched = (name for name in os.environ.get(WATCHED, "").split() if name in sys.modules)
    return {name: str(sys.modules[name].__file__) for name in watched}
