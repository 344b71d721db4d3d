"""Defines every count of requests and bytes. No other module decides what is counted."""

from collections.abc import Mapping

from gcsperf.service import costs
from gcsperf.service.request import KINDS, Request

Counts = dict[str, int]

NAMES = (
    *KINDS,
    "ranged",  # This counts the downloads that asked for a byte range.
    "layout_lookups",  # This counts the stats that asked for the bucket's type.
    "retries",  # This counts the requests that the service failed, which count nowhere else.
    "refused_requests",  # This counts the errors that were the client's own fault.
    "bytes_up",
    "bytes_down",
    "class_a_requests",  # These two count the requests that are billed.
    "class_b_requests",
)


def empty_counts() -> Counts:
    return dict.fromkeys(NAMES, 0)


def requests(counts: Mapping[str, float]) -> float:
    """Returns the number of requests of all kinds."""
    return sum(counts.get(kind, 0) for kind in KINDS)


def count(request: Request, counts: Counts) -> None:
    """Adds a finished request to `counts`."""
    if request.fault.is_failure:
        counts["retries"] += 1
        return
    counts[request.kind] += 1
    counts["layout_lookups"] += request.is_layout_lookup
    if request.kind == "upload":
        counts["bytes_up"] += request.size
    if request.kind == "download":
        counts["bytes_down"] += request.size
        counts["ranged"] += request.is_ranged
    if is_refusal(request.kind, request.status):
        counts["refused_requests"] += 1
    if billed := costs.billing_class(request):
        counts[billed] += request.calls


def is_refusal(kind: str, status: int) -> bool:
    """Returns whether a status means that the request was refused.

    A 404 for a stat is no refusal: it is a normal answer to a client that asks if an object exists.
    """
    return status >= 400 and (kind, status) != ("stat", 404)
