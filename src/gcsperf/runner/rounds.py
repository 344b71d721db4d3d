"""The pytest process's part in a trial's rounds."""

import logging
from collections.abc import Callable, Sequence

from gcsperf.backends import Backend
from gcsperf.errors import WorkloadError
from gcsperf.parsing import Location
from gcsperf.ranks.cluster import Cluster
from gcsperf.ranks.ranks import Ranks
from gcsperf.ranks.workers import WorkerMemory
from gcsperf.runner import messages
from gcsperf.runner.load import CpuReading
from gcsperf.runner.measured import Measured, Share
from gcsperf.runner.stopwatch import WARM_UP, Site, round_name
from gcsperf.store.control import Start, Tally
from gcsperf.store.spans import Trace

log = logging.getLogger(__name__)


def conduct(
    backend: Backend | None,
    remove: Callable[[Location], None],
    ranks: Ranks,
    cluster: Cluster,
    site: Site,
    start: Start,
    measured: Measured,
) -> list[list[Share]]:
    """Do our part at each point where the ranks meet, while they wait."""
    rounds: list[list[Share]] = []
    tally, workers, workers_peak = Tally(), None, 0
    before = after = CpuReading(0, 0, 0, 1)
    while True:
        own = ranks.meet(workers.sample if workers else None)
        arrived = [each for host in cluster.exchange(own, list[messages.Message]) for each in host]
        if len(set(points := [type(each).__name__ for each in arrived])) > 1:
            raise WorkloadError(f"the ranks are at {points}; each must time the same rounds")
        is_recorded, answer = len(rounds) != WARM_UP, None
        # Pools grow to what the clock lets run at once, which must happen in the warm-up.
        counting = backend if is_recorded or start.clocking else None
        match arrived[0]:
            case messages.Finished(imported):
                measured.imported |= imported
                return rounds
            case messages.Gathering():
                answer = [each.pickled for each in arrived]
            case messages.Starting():
                if counting:
                    counting.start_counting(start)
                if not site.is_portable:
                    before = CpuReading.now()
                elif is_recorded:
                    workers = WorkerMemory(ranks.pids)
                cluster.exchange(None)  # No host's ranks start until every host is counting.
            case messages.Stopped():
                after = after if site.is_portable else CpuReading.now()
                workers, workers_peak = None, workers.peak if workers else 0
                tally = counting.stop_counting() if counting else Tally()
                if tally.unclocked:
                    start, measured.unclocked = Start("none", is_traced=True), tally.unclocked
                if backend and is_recorded and start.is_traced and not measured.trace:
                    measured.trace = _trace(backend, own, tally)
            case messages.RoundEnded():
                log.info("%s has ended: %s", round_name(len(rounds)), tally)
                host = cluster.place.index // cluster.place.per_host
                readings = [each.reading for each in own]
                shares = cluster.exchange(
                    Share(host, readings, tally, before, after, workers_peak), Share
                )
                if site.folder:
                    remove(site.folder / round_name(len(rounds)))
                rounds.append(shares)
        ranks.release(answer)


def _trace(backend: Backend, stopped: Sequence[messages.Stopped], tally: Tally) -> Trace:
    trace, ends = backend.trace(), [each.modelled for each in stopped if each.modelled]
    if ends and not tally.unclocked:  # Prefetches may have gone on after the block.
        trace.seconds = max(ends)
    return trace
