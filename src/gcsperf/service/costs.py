"""The cost model: how long a request takes, and what it is billed.

The virtual clock, real shaping, findings, the doctor's estimate and predictions all ask it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from gcsperf.service.bucket_types import FLAT, BucketType
from gcsperf.service.network import Network, parse_network
from gcsperf.service.request import Request

BURST = 0.1  # A bucket takes this many seconds' worth of requests at once.
# A name takes this many writes before its limit holds. Users of the service report that a burst
# passes, but not how long a one, so the figure is assumed.
NAME_BURST = 10
PAGE = 1000  # One page of a listing holds at most this many names.
EGRESS_PRICE = 0.12 / 2**30  # Dollars for a byte that is read from outside Google Cloud.


@dataclass(frozen=True)
class CostModel:
    """The time and the price of requests, on one network and one type of bucket."""

    network: Network = Network()
    bucket_type: BucketType = FLAT

    @classmethod
    def of(cls, network: str, bucket_type: BucketType = FLAT) -> "CostModel":
        """Returns the costs on the network of that name, or of those figures."""
        return cls(parse_network(network), bucket_type)

    def without_shared_limits(self) -> "CostModel":
        """Returns the costs without the shared limits, which a prediction adds itself."""
        network = replace(self.network, host_read=0, host_write=0)
        bucket_type = replace(self.bucket_type, writes_a_second=math.inf, reads_a_second=math.inf)
        return replace(self, network=network, bucket_type=bucket_type)

    @property
    def has_limits(self) -> bool:
        """Whether the service's limits apply. The network `none` delays nothing at all."""
        return self.network != Network()

    def latency(self, request: Request) -> float:
        """Returns the time to a request's first byte on a good day, on an open connection."""
        network = self.network
        upload = network.upload or network.latency
        download = network.download or network.latency
        if request.kind == "download":
            return (network.range_read if request.stream else 0) or download
        if request.stream:
            return network.open_stream or network.latency
        finalizing = network.finalize if request.is_finalizing else 0
        if request.is_commit:
            return upload + finalizing
        if request.kind == "upload":
            return (network.chunk or upload) + finalizing
        return network.latency

    def time_to_first_byte(self, request: Request) -> float:
        latency = self.latency(request) * request.fault.latency_factor
        connecting = self.network.connect if request.is_first_on_connection else 0
        working = self.time_to_list(request.names) + self._time_to_copy(request)
        return latency + connecting + working + request.fault.stall

    def time_to_list(self, names: float) -> float:
        """Returns the seconds that so many names add to the pages of a listing."""
        return self.network.full_page * names / PAGE

    def _time_to_copy(self, request: Request) -> float:
        """Returns the time of a copy, which moves its bytes only to another location or class."""
        rate = self.network.write_rate if request.is_copied_far else self.network.copy_rate
        return request.copied / (rate or math.inf)

    def time_to_rename(self, objects: int) -> float:
        """Returns the seconds that it takes to rename a real folder with so many objects."""
        return self.network.rename * objects / 1000

    def rate(self, kind: str, streams: int = 1) -> float:
        """Returns each stream's bytes a second, when a host has that many in one direction."""
        if kind == "download":
            own = self.network.read_rate
            shared = self.network.host_read
        elif kind == "upload":
            own = self.network.write_rate
            shared = self.network.host_write
        else:
            return math.inf
        return min(own or math.inf, (shared or math.inf) / streams)

    def seconds(self, kind: str, size: float = 0, streams: int = 1) -> float:
        """Returns the time of `streams` requests side by side, which move `size` bytes in all.

        Each is a plain request of its kind, so an upload creates its object.
        """
        latency = self.latency(Request(kind, is_commit=kind == "upload"))
        return latency + size / streams / self.rate(kind, streams)

    def seconds_in_series(self, kind: str, requests: float, size: float) -> float:
        """Returns the time of that many requests one after another, which move `size` bytes."""
        return requests * self.seconds(kind) + size / self.rate(kind)

    def dollars(self, counts: Mapping[str, float]) -> float:
        class_a, class_b = billed_requests(counts)
        prices = self.bucket_type
        return (class_a * prices.class_a_price + class_b * prices.class_b_price) / 1000


class ServiceQueue:
    """Says how long the service's limits keep each request waiting, given them in their order."""

    def __init__(self, costs: CostModel) -> None:
        self._costs = costs
        self._name_is_idle_at: dict[str, float] = {}
        self._bucket_is_idle_at: dict[tuple[str, bool], float] = {}
        self._stream_is_free_at: dict[int, float] = {}

    def wait(self, request: Request, now: float) -> float:
        if not self._costs.has_limits or request.fault.is_failure:
            return 0
        begins = max(now, self._bucket_has_room_at(request, now))
        if request.is_write:
            begins = max(begins, self._name_has_room_at(request, now))
        if request.stream:
            begins = max(begins, self._stream_is_free_at.get(request.stream, now))
            seconds = request.size / self._costs.rate(request.kind)
            self._stream_is_free_at[request.stream] = begins + seconds
        return begins - now

    def _name_has_room_at(self, request: Request, now: float) -> float:
        interval = self._costs.bucket_type.name_interval
        idle_at = max(self._name_is_idle_at.get(request.path, now), now) + interval
        self._name_is_idle_at[request.path] = idle_at
        return idle_at - NAME_BURST * interval

    def _bucket_has_room_at(self, request: Request, now: float) -> float:
        limits = self._costs.bucket_type
        rate = limits.writes_a_second if request.is_write else limits.reads_a_second
        queue = (request.bucket, request.is_write)
        idle_at = max(self._bucket_is_idle_at.get(queue, now), now) + request.calls / rate
        self._bucket_is_idle_at[queue] = idle_at
        return idle_at - BURST


def billing_class(request: Request) -> str | None:
    """Returns the count that each call in the request is billed under, or None if it is free."""
    is_refused = 400 <= request.status < 500
    is_billed_at_opening = request.is_continuation and request.kind != "list"
    if is_refused or is_billed_at_opening or request.kind == "delete" or request.is_sign_in:
        return None
    return "class_b_requests" if request.kind in ("download", "stat") else "class_a_requests"


def billed_requests(counts: Mapping[str, float]) -> tuple[float, float]:
    """Returns the requests of class A and of class B. Counts that lack those go by their kinds."""
    class_a = sum(counts.get(kind, 0) for kind in ("upload", "list", "other"))
    class_b = sum(counts.get(kind, 0) for kind in ("download", "stat"))
    return counts.get("class_a_requests", class_a), counts.get("class_b_requests", class_b)


def egress_dollars(counts: Mapping[str, float]) -> float:
    return counts.get("bytes_down", 0) * EGRESS_PRICE
