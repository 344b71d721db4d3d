"""Predicts the time of the traffic at one size, under the cost model's limits."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from gcsperf.measure.figures import computing
from gcsperf.service import faults
from gcsperf.service.costs import CostModel
from gcsperf.service.faults import Faults
from gcsperf.service.request import Request
from gcsperf.simulation.bad_day import spread_of
from gcsperf.studies.scaling.growth import Growth
from gcsperf.studies.scaling.points import Point, Series
from gcsperf.studies.scaling.traffic import End, Traffic

CHAIN = "a serial chain"
STREAM = "one stream's bandwidth"
HOST = "a host's bandwidth"
WRITE_RATE = "the bucket's write rate"
READ_RATE = "the bucket's read rate"
THROTTLE = "the throttled rate"
EGRESS = "the egress quota"
COMPUTING = "one rank's computing"

ESTIMATE_NOISE = 0.25  # The share by which one trial's estimated computing may be off.
# The cluster's processors are not this machine's.
_COMPUTING_RANGE = {"low": 0.5, "value": 1, "high": 2}


@dataclass(frozen=True)
class Cluster:
    """Holds what the prediction assumes. The bucket's rates and quota follow from its type."""

    costs: CostModel
    ranks_per_host: int = 8
    faults: Faults | None = None
    interval: float = 1800
    """Seconds from one save to the next."""


@dataclass(frozen=True)
class Timing:
    waiting: float
    """The seconds on the critical path spent on first bytes, sleeps and declared computing."""
    streaming: float
    """The seconds on the critical path spent moving bytes, at the rate of one stream."""
    limits: dict[str, float]
    """The least time that each limit of a host or of the service leaves."""
    computing: float
    """The seconds of computing that no request hides."""

    @property
    def unhindered(self) -> float:
        return self.waiting + self.streaming

    @property
    def modelled(self) -> float:
        return max(self.unhindered, *self.limits.values())

    @property
    def seconds(self) -> float:
        """The likeliest time. While a shared limit holds some ranks up, the others compute."""
        return max(self.unhindered + self.computing, self.modelled)

    @property
    def ruled_by(self) -> str:
        if self.computing > self.modelled:
            return COMPUTING
        if self.modelled > self.unhindered:
            return max(self.limits, key=self.limits.__getitem__)
        return CHAIN if self.waiting >= self.streaming else STREAM


def timing_at(
    growth: Growth, size: float, traffic: Traffic, cluster: Cluster, end: End = "value"
) -> Timing:
    def total(series: Series) -> float:
        return float(getattr(growth.total(series, size), end))

    costs = cluster.costs
    ranks = growth.ranks_at(size)
    largest = growth.points[-1]
    latencies = sum(count * _latency(growth, key, costs) for key, count in traffic.serial.items())
    latencies += traffic.serial_pages * costs.latency(Request("list"))
    latencies += traffic.serial_parts * costs.latency(Request("upload"))
    if end == "high" and (requests := largest.total(Series.RANK_REQUESTS)):
        # A rank's requests that ran side by side may outgrow its pool, and then take turns.
        measured = largest.total(Series.PATH_LATENCY)
        latencies = max(latencies, measured * total(Series.RANK_REQUESTS) / requests)
    if cluster.faults and cluster.faults.name == faults.TAILS.name:
        latencies *= _slowest(traffic, cluster.faults, end)
    waiting = latencies + costs.time_to_list(traffic.serial_names)
    waiting += total(Series.WAITING) + total(Series.DECLARED)

    streaming = sum(size / costs.rate(kind) for kind, size in traffic.serial_bytes.items())
    # Behind a prefetcher the critical path shows few of the bytes, which take their time anyway.
    for kind, streams in growth.parts(Series.RANK_STREAMS).items():
        on_one_stream = traffic.moved[kind] / ranks / costs.rate(kind)
        streaming = max(streaming, on_one_stream / max(streams.at(size).value, 1) - waiting)
    return Timing(
        waiting,
        streaming,
        _limits(traffic, total(Series.WRITES), ranks, cluster),
        computing=_computing(growth, size) * _COMPUTING_RANGE[end],
    )


def _latency(growth: Growth, key: str, costs: CostModel) -> float:
    """Returns the mean latency of a call site's serial requests, at the largest size with any."""
    for point in reversed(growth.points):
        if seconds := point.values.get(Series.PATH_LATENCY, {}).get(key):
            return seconds / point.values[Series.PATH_REQUESTS][key]
    return costs.seconds(key.partition(" ")[0])


def _priced(bytecodes: float, copied: float) -> float:
    return bytecodes * computing.BYTECODE_PRICE + copied * computing.COPY_PRICE


def priced_computing(point: Point) -> float:
    """Returns the seconds of the busiest rank's counted computing, at the fixed prices."""
    return _priced(point.total(Series.RANK_BYTECODES), point.total(Series.RANK_MEMORY_TRAFFIC))


def priced_at(growth: Growth, size: float) -> float:
    """Returns the same as `priced_computing`, as the curves predict it."""
    series = (Series.RANK_BYTECODES, Series.RANK_MEMORY_TRAFFIC)
    return _priced(*(growth.total(each, size).value for each in series))


def _computing(growth: Growth, size: float) -> float:
    """Returns the seconds by which estimated time exceeds modelled time at `size`.

    Estimated time is too noisy to fit a curve to. So the counted computing, which is exact, gives
    the curve, and the estimates at a small and a large size give what a rise in it costs.
    """
    priced = priced_at(growth, size)
    estimated = [point for point in growth.points if point.computing_seconds is not None]
    if not estimated:
        return priced
    first, last = estimated[0], estimated[-1]
    assert first.computing_seconds is not None
    assert last.computing_seconds is not None
    estimated_rise = last.computing_seconds - first.computing_seconds
    priced_rise = priced_computing(last) - priced_computing(first)
    noise = ESTIMATE_NOISE * last.computing_seconds
    is_telling = priced_rise > noise or (estimated_rise > 2 * noise and priced_rise > 0)
    factor = max(estimated_rise / priced_rise, 0) if is_telling else 1
    return max(last.computing_seconds + factor * (priced - priced_computing(last)), 0)


def _limits(traffic: Traffic, writes: float, ranks: float, cluster: Cluster) -> dict[str, float]:
    network = cluster.costs.network
    bucket = cluster.costs.bucket_type
    hosts = math.ceil(ranks / cluster.ranks_per_host)
    reading = traffic.moved["download"] / hosts / (network.host_read or math.inf)
    writing = traffic.moved["upload"] / hosts / (network.host_write or math.inf)
    limits = {
        HOST: max(reading, writing),
        WRITE_RATE: writes / bucket.writes_a_second,
        READ_RATE: max(traffic.all_requests - writes, 0) / bucket.reads_a_second,
        EGRESS: traffic.moved["download"] / bucket.egress_quota,
    }
    if cluster.faults and cluster.faults.name == faults.THROTTLED.name:
        limits[THROTTLE] = traffic.all_requests / cluster.faults.rate
    return limits


def _slowest(traffic: Traffic, day: Faults, end: End) -> float:
    """Returns how many times longer the slowest chain waits than a chain of median latencies.

    A chain's sum of log-normal latencies is taken to be log-normal too (Fenton and Wilkinson).
    At the high end the ranks wait for each other after every request.
    """
    if not traffic.serial_requests:
        return 1
    length = 1 if end == "high" else max(traffic.serial_requests, 1)
    chains = max(traffic.all_requests / traffic.serial_requests, 1)
    variance = spread_of(day) ** 2
    of_chain = math.log(1 + math.expm1(variance) / length)
    largest = NormalDist().inv_cdf((chains - 0.375) / (chains + 0.25))  # Blom's expected maximum.
    mean = math.exp(variance / 2)
    return mean * max(math.exp(largest * math.sqrt(of_chain) - of_chain / 2), 1)
