"""Runs the trials of several tests side by side, each at a station of its own."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from gcsperf.measure.ranks.ranks import RankRaised
from gcsperf.plugin.resources import Resources, Station

T = TypeVar("T")
Work = Callable[[Station, bool], T]
"""It is given its station, and whether this is its last try. If not, it may raise RankRaised."""


def station(resources: Resources, lane: int = 0) -> Station:
    return resources.station(f"lane {lane}")


def side_by_side(resources: Resources, work: Sequence[Work[T]], lanes: int) -> Iterator[T]:
    """Yields each result as it comes.

    Two tests may want the same port or file. So one that fails beside others gets a last try
    when nothing else runs.
    """
    lanes = min(lanes, len(work))
    left = list(work) if lanes < 2 else []
    free: queue.SimpleQueue[int] = queue.SimpleQueue()
    for lane in range(lanes):
        free.put(lane)

    def in_a_free_lane(each: Work[T]) -> T:
        lane = free.get()
        try:
            return each(station(resources, lane), False)
        finally:
            free.put(lane)

    with ThreadPoolExecutor(max(lanes, 1)) as pool:
        started = {} if left else {pool.submit(in_a_free_lane, each): each for each in work}
        try:
            for future in as_completed(started):
                try:
                    yield future.result()
                except RankRaised:
                    left.append(started[future])
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            for lane in range(lanes):
                station(resources, lane).store.stop()  # Its trial then ends at once.
            raise
    for each in left:
        yield each(station(resources), True)
