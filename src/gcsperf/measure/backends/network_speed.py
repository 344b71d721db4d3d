"""Measures every figure of a `Network` between this machine and a bucket."""

import itertools
import multiprocessing
import os
import random
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from urllib.parse import quote

from gcsperf.base.parsing import Location
from gcsperf.declarations.options import Options
from gcsperf.measure.backends import buckets, gcs
from gcsperf.measure.backends.admin import Admin
from gcsperf.measure.backends.sampling import LARGE_CALLS, SHORTEST, SMALL_CALLS
from gcsperf.service.costs import PAGE
from gcsperf.service.network import Network

SMALLEST_CHUNK = 2**18
STREAMS_A_PROCESS = 4
MOST_PROCESSES = 48


def processes() -> int:
    """Returns how many processes measure the host's bandwidth. One cannot fill a large host's."""
    return min(os.cpu_count() or 1, MOST_PROCESSES)


def bytes_written(large: int) -> int:
    """Returns about how many bytes a measurement writes. It reads as many."""
    return large * (1 + LARGE_CALLS + processes() * STREAMS_A_PROCESS)


def measure(options: Options, admin: Admin, folder: Location, large: int) -> Network:
    """Returns the network's figures. The rates come from objects of `large` bytes."""
    kind = admin.bucket_types[folder.bucket]
    # Each write has its own name, since the service limits the rate of writes to one name.
    names = (folder / f"object{number}" for number in itertools.count())
    small, big = next(names), next(names)
    data = random.Random(0).randbytes(large)
    admin.write(small, b"x")
    admin.write(big, data)

    def stat_anew() -> None:
        admin.close()  # This drops the connections, so the next request has to open one.
        admin.on_object("GET", small)

    stat = _typical(lambda: admin.on_object("GET", small))
    download = _typical(lambda: admin.read(small))
    figures = {"latency": stat, "download": download, "connect": _typical(stat_anew) - stat}
    if kind.is_zonal:
        from gcsperf.measure.backends import zonal_speed

        figures |= zonal_speed.of_streams(admin, big, data, names)
    else:
        upload = _typical(lambda: admin.write(next(names), b"x"))
        writing = _typical(lambda: admin.write(next(names), data), LARGE_CALLS) - upload
        reading = _typical(lambda: admin.read(big), LARGE_CALLS) - download
        copying = _typical(lambda: _copy(admin, big, next(names)), LARGE_CALLS) - upload
        figures |= {
            "upload": upload,
            "write_rate": _rate(large, writing),
            "read_rate": _rate(large, reading),
            "copy_rate": _rate(large, copying),
        }
        figures["chunk"] = (
            _time_of_chunk(admin, next(names)) - SMALLEST_CHUNK / figures["write_rate"]
        )

    listed = folder / "listed"
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: admin.write(listed / str(number), b""), range(PAGE)))
    figures["full_page"] = _typical(lambda: next(admin.pages(listed))) - stat
    if kind.has_folders:
        from gcsperf.measure.backends import zonal_speed

        figures["rename"] = zonal_speed.time_of_rename(admin, listed) - stat

    figures["host_read"] = _rate_of_host(options, big, large, is_write=False)
    figures["host_write"] = _rate_of_host(options, folder / "many", large, is_write=True)
    return Network(
        **{name: float(f"{max(value, SHORTEST):.3g}") for name, value in figures.items()}
    )


def _typical(call: Callable[[], object], repeats: int = SMALL_CALLS) -> float:
    """Returns the median time of `repeats` calls, in seconds."""
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def _rate(size: int, seconds: float) -> float:
    return size / max(seconds, SHORTEST)


def _copy(admin: Admin, source: Location, copy: Location) -> None:
    names = (f"b/{each.bucket}/o/{quote(each.prefix, safe='')}" for each in (source, copy))
    admin.call("POST", "/storage/v1/" + "/copyTo/".join(names), json={})


def _time_of_chunk(admin: Admin, name: Location) -> float:
    """Returns the typical time of a resumable upload's smallest chunk."""
    path = f"/upload/storage/v1/b/{name.bucket}/o"
    query = {"uploadType": "resumable", "name": name.prefix}
    session = admin.call("POST", path, params=query, json={}).headers["Location"]
    path += "?" + session.partition("?")[2]
    starts = itertools.count(0, SMALLEST_CHUNK)

    def send() -> None:
        start = next(starts)
        headers = {"Content-Range": f"bytes {start}-{start + SMALLEST_CHUNK - 1}/*"}
        admin.call("PUT", path, headers=headers, data=bytes(SMALLEST_CHUNK))

    seconds = _typical(send)
    admin.call("DELETE", path, allow=(499,))
    return seconds


def _rate_of_host(options: Options, place: Location, large: int, is_write: bool) -> float:
    """Returns the bytes a second that many streams in many processes move together."""
    count = processes()
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        wait = manager.Barrier(count).wait
        jobs = [
            pool.submit(
                _move, options, place / str(n) if is_write else place, large, is_write, wait
            )
            for n in range(count)
        ]
        starts, ends = zip(*(job.result() for job in jobs), strict=True)
    return _rate(count * STREAMS_A_PROCESS * large, max(ends) - min(starts))


def _move(
    options: Options, place: Location, large: int, is_write: bool, wait: Callable[[float], object]
) -> tuple[float, float]:
    """Runs one process's streams once all processes are ready, and returns their start and end."""
    admin, *_ = gcs.connect(options)
    buckets.require(admin, place)
    data = random.Random(0).randbytes(large if is_write else 0)

    def stream(number: int) -> None:
        if is_write:
            admin.write(place / str(number), data)
        else:
            admin.read(place)

    wait(options.deadline)
    began = time.monotonic()
    with ThreadPoolExecutor(STREAMS_A_PROCESS) as pool:
        list(pool.map(stream, range(STREAMS_A_PROCESS)))
    return began, time.monotonic()
