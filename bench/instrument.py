"""Measures the instrument: the store's speed, CPU, shaping and memory, and the stopwatch.

Each figure is a ratio within this run, but for the empty round.
"""

import argparse
import contextlib
import http.client
import random
import re
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from gcsperf.base.errors import UsageError
from gcsperf.declarations import catalog
from gcsperf.declarations.options import Options
from gcsperf.gate.effort import Wanted
from gcsperf.measure import TrialKind, workarounds
from gcsperf.measure.backends import fake_gcs, filling
from gcsperf.measure.backends.admin import Admin
from gcsperf.measure.backends.embedded import DEFAULT_BUCKET, Embedded
from gcsperf.measure.conditions import Conditions
from gcsperf.measure.on_ranks import OnRanks
from gcsperf.measure.ranks.group import ProcessGroup
from gcsperf.measure.ranks.hosts import Hosts
from gcsperf.measure.ranks.launcher import Launcher
from gcsperf.measure.stopwatch import Rank
from gcsperf.measure.task import Task
from gcsperf.service.network import Network, parse_network
from gcsperf.simulation.control import Start, Tally
from gcsperf.studies import trials
from gcsperf.suite.workloads.common.transformer import Transformer

BUCKET = DEFAULT_BUCKET.bucket
CHECKPOINT = 298 * 2**20
REPEATS = 5

Line = tuple[str, str, str, bool | None]  # What, its figure, its target, and whether that is met.


class Stream:
    """One connection of a client that does next to nothing, so that the time is the server's."""

    def __init__(self, endpoint: str, name: str = "object") -> None:
        self._connection = http.client.HTTPConnection(urlsplit(endpoint).netloc, timeout=300)
        self._name = name
        self._buffer = bytearray(2**20)

    def write(self, data: bytes) -> float:
        path = f"/upload/storage/v1/b/{BUCKET}/o?uploadType=media&name={self._name}"
        return self._call("POST", path, data)

    def read(self, part: str = "") -> float:
        path = f"/download/storage/v1/b/{BUCKET}/o/{self._name}?alt=media"
        return self._call("GET", path, part=part)

    def _call(self, method: str, path: str, data: bytes | None = None, part: str = "") -> float:
        began = time.perf_counter()
        self._connection.request(method, path, data, {"Range": part})
        answer = self._connection.getresponse()
        while answer.readinto(self._buffer):
            pass
        if answer.status not in (200, 206) or answer.length:
            raise RuntimeError(f"{method} {path}: {answer.status}, {answer.length} bytes short")
        return time.perf_counter() - began


class Watched(Embedded):
    """Adds up the store's CPU time within the timed blocks."""

    cpu = 0.0

    @property
    def pid(self) -> int:
        assert self.process is not None
        return self.process.pid

    def _used(self) -> float:
        return float(sum(psutil.Process(self.pid).cpu_times()[:2]))

    def start_counting(self, start: Start) -> str:
        why_unclocked = super().start_counting(start)
        self._before = self._used()
        return why_unclocked

    def stop_counting(self, is_aborted: bool = False) -> Tally:
        self.cpu += self._used() - self._before
        return super().stop_counting(is_aborted)

    def close(self) -> list[str]:
        self.stop()  # With what the streams wrote, which a run would copy out.
        return []


def store() -> "contextlib.closing[Watched]":
    return contextlib.closing(Watched(Options(), catalog.load().clients.values()))


def noise(size: int) -> bytes:
    return (random.Random(0).randbytes(2**20) * (size // 2**20 + 1))[:size]


def times_of(launcher: Launcher, task: Task, backend: Embedded | None = None) -> list[float]:
    """Returns the seconds of each round in one timed trial."""
    conditions = Conditions(Options(), TrialKind.TIMED, backend, uses_the_store=bool(backend))
    program = OnRanks(task, launcher, Hosts(), backend)
    job = trials.Job(program, conditions, has_counts=bool(backend))
    measured = trials.measure(job, lambda so_far: None if so_far.rows else Wanted(TrialKind.TIMED))
    return list(next(iter(measured.trials.values()))[0].times)


def speed(endpoint: str | None) -> Iterator[Line]:
    with contextlib.ExitStack() as stack:
        try:
            other = endpoint or stack.enter_context(fake_gcs.container())
            fake_gcs.wait_until_up(other)
        except UsageError as error:
            yield "speed against fake-gcs-server", f"not run: {error}", "4x", None
            return
        Admin(other).call("POST", "/storage/v1/b", allow=(409,), json={"name": BUCKET})
        ours = stack.enter_context(store())
        data = noise(CHECKPOINT)
        streams = Stream(ours.admin.endpoint), Stream(other)
        taken = [[(s.write(data), s.read()) for s in streams] for _ in range(REPEATS)]
    for way, what in enumerate(("write", "read")):
        mine, theirs = (statistics.median(each[side][way] for each in taken) for side in (0, 1))
        figure = f"{theirs / mine:.1f}x ({mine:.2f} s, {theirs:.2f} s)"
        yield f"{what} 298 MiB, against fake-gcs-server", figure, "4x", theirs / mine >= 4
    floor = statistics.median(bare_socket(data) for _ in range(REPEATS))
    yield "the same read from a bare socket", f"{theirs / floor:.1f}x ({floor:.2f} s)", "-", None


def bare_socket(data: bytes) -> float:
    """What a server that did nothing but send would take."""
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        with (
            socket.create_connection(listener.getsockname()) as ours,
            listener.accept()[0] as theirs,
        ):
            began = time.perf_counter()
            left = len(data)
            buffer = bytearray(2**20)
            pool.submit(theirs.sendall, data)
            while left:
                left -= ours.recv_into(buffer)
        return time.perf_counter() - began


def cpu(launcher: Launcher) -> Iterator[Line]:
    alone = ProcessGroup(1, backend=None)
    with store() as backend:
        for step in ("save", "load"):
            for client in ("dataflux", "gcsfs"):
                backend.cpu = 0
                given = {"model": Transformer(10, 33278), "client": client}
                patches = workarounds.patches_for(catalog.load().clients.values())
                workload = f"gcsperf.suite.workloads.lightning.steps:{step}"
                task = Task(workload, given, alone, REPEATS, (), patches)
                elapsed = sum(times_of(launcher, task, backend))
                share = backend.cpu / elapsed
                what = f"the store's CPU in a 10-layer {step}, {client}"
                yield what, f"{share:.1%}", "15%", share < 0.15


def after_a_pause(stream: Stream) -> float:
    time.sleep(0.005)  # An idle process answers more slowly, with shaping or without.
    return stream.read()


def shaping(name: str) -> Iterator[Line]:
    network = parse_network(name)
    with store() as backend:

        def typical(shape: Network, streams: int, call: Callable[[Stream], float], n: int) -> float:
            backend.start_counting(Start(shape.figures()))

            def repeat(number: int) -> float:
                stream = Stream(backend.admin.endpoint, f"object{number}")
                return statistics.median(call(stream) for _ in range(n))

            with ThreadPoolExecutor(streams) as pool:
                return statistics.mean(pool.map(repeat, range(streams)))

        data = noise(int(network.write_rate / 2))
        for streams in (1, 16):
            typical(Network(), streams, lambda stream: stream.write(b"x"), 1)
            # A request takes some time without shaping, and the latency comes on top of that.
            bare = typical(Network(), 1, after_a_pause, 100)
            delay = typical(network, streams, Stream.read, 40) - bare
            # A virtual machine is slow to hand out memory that was never used.
            typical(Network(), streams, lambda stream: stream.write(data), 2)
            write = typical(network, streams, lambda stream: stream.write(data), 3) - delay
            read = typical(network, streams, Stream.read, 3) - delay
            for what, ratio in (
                ("latency", delay / network.latency),
                ("write rate", len(data) / write / network.write_rate),
                ("read rate", len(data) / read / network.read_rate),
            ):
                figure = f"{ratio - 1:+.1%}"
                is_met = abs(ratio - 1) <= 0.05
                yield f"`{name}` {what}, {streams} stream(s)", figure, "±5%", is_met


def memory() -> Iterator[Line]:
    with store() as backend:

        def peak() -> int:
            found = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{backend.pid}/status").read_text())
            return int(found[0]) * 1024

        before = peak()
        stream = Stream(backend.admin.endpoint)
        stream.write(noise(CHECKPOINT))
        stream.read()
        ratio = (peak() - before) / CHECKPOINT
    yield "the store's peak memory over the object's size", f"{ratio:.2f}x", "1.2x", ratio <= 1.2


def small_reads() -> Iterator[Line]:
    """An object of 1 MiB has an MD5, and one a byte larger has none."""
    with store() as backend:
        times = []
        for size in (2**20, 2**20 + 1):
            (stream := Stream(backend.admin.endpoint)).write(noise(size))
            times.append(statistics.median(stream.read("bytes=0-99") for _ in range(500)))
    ratio = times[0] / times[1]
    yield (
        "small reads of an object with an MD5, over one without",
        f"{ratio:.2f}x",
        "1.2x",
        ratio < 1.2,
    )


def listing() -> Iterator[Line]:
    with store() as backend:
        times = []
        for count in (10_000, 100_000):
            folder = backend.root / str(count)
            filling.fill(backend.admin, folder, {f"{number:06}": 1 for number in range(count)})
            before = backend._used()
            for _ in range(REPEATS):
                assert len(backend.admin.objects(folder)) == count
            times.append(backend._used() - before)
    ratio = times[1] / times[0]
    yield (
        "the store's CPU to list 100,000 objects, over 10,000",
        f"{ratio:.1f}x",
        "12x",
        ratio <= 12,
    )


def nothing(rank: Rank) -> None:
    for round in rank.rounds():
        with round.timed():
            pass


def stopwatch(launcher: Launcher) -> Iterator[Line]:
    task = Task("bench.instrument:nothing", {}, ProcessGroup(2), 50, ())
    median = statistics.median(times_of(launcher, task))
    yield "an empty round on 2 ranks", f"{median * 1e3:.2f} ms", "1 ms", median < 1e-3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help="speed, cpu, shaping, memory, reads, listing, stopwatch"
    )
    parser.add_argument("--fake-gcs", metavar="URL", help="a running one; default: a container")
    arguments = parser.parse_args()
    with contextlib.closing(Launcher()) as launcher:
        parts: dict[str, Any] = {
            "speed": speed(arguments.fake_gcs),
            "cpu": cpu(launcher),
            "shaping": (line for name in ("lan", "gcs", "25ms,25MB/s") for line in shaping(name)),
            "memory": memory(),
            "reads": small_reads(),
            "listing": listing(),
            "stopwatch": stopwatch(launcher),
        }
        if unknown := set(arguments.parts) - parts.keys():
            parser.error(f"no part is called {min(unknown)}; there are {', '.join(parts)}")
        print("| what | measured | target | met |\n|---|---|---|---|")
        for part in arguments.parts or parts:
            for *cells, is_met in parts[part]:
                verdict = {True: "yes", False: "**no**", None: "-"}[is_met]
                print(f"| {' | '.join(cells)} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
