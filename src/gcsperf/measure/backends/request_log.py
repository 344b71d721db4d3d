"""Reads the requests to a real bucket from the log that the hooks in its clients write.

Every process appends to one file, so loader workers are counted with their rank.
"""

import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import msgspec

from gcsperf.service import counting
from gcsperf.service.request import Fault, Request
from gcsperf.store import recorder
from gcsperf.store.http import paths
from gcsperf.tracing import call_sites, order
from gcsperf.tracing.spans import MOST_SPANS, Caller, Span, Trace

QUIET = 0.05
LONGEST_DRAIN = 10


class _Line(msgspec.Struct):
    """Holds what was known of a request when its line of the log was written."""

    id: str
    method: str
    path: str
    query: dict[str, str]
    caller: str
    start: float
    end: float
    connection: int
    range: str = ""
    sent: int = 0
    status: int = 0
    content_range: str = ""
    received: int = 0
    is_broken: bool = False
    kind: str = ""
    """The request's kind, if it is a step in a gRPC call. Its path is then `/bucket/name`."""
    is_continuation: bool = False
    is_layout_lookup: bool = False


class RequestLog:
    def __init__(self, path: Path) -> None:
        path.touch()
        self.path = path
        self.total: Counter[str] = Counter()
        """The counts of all the requests that `take` has returned so far."""
        self._offset = 0
        self._taken_at = 0.0

    def take(self) -> Trace:
        """Waits until the clients are quiet, and returns the requests begun since the last call."""
        self._wait_until_quiet()
        with self.path.open("rb") as file:
            file.seek(self._offset)
            # A process may still be writing the last line.
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole + newline)
        lines = msgspec.json.Decoder(_Line).decode_lines(whole)
        latest = {line.id: line for line in lines if line.start >= self._taken_at}
        self._taken_at = max((line.end for line in lines), default=self._taken_at)
        trace = _trace(sorted(latest.values(), key=lambda line: line.start))
        self.total.update(trace.counts)
        return trace

    def _wait_until_quiet(self) -> None:
        give_up = time.monotonic() + LONGEST_DRAIN
        size = -1
        while size != self.path.stat().st_size and time.monotonic() < give_up:
            size = self.path.stat().st_size
            time.sleep(QUIET)


def _trace(lines: Iterable[_Line]) -> Trace:
    counts = counting.empty_counts()
    spans: list[Span] = []
    callers: dict[str, int] = {}
    for line in lines:
        request = _request(line)
        counting.count(request, counts)
        if len(spans) < MOST_SPANS:
            span = Span(request.kind, real_start=line.start, real_end=line.end)
            span.caller = callers.setdefault(line.caller, len(callers))
            recorder.describe(request, span)
            spans.append(span)
    trace = Trace(spans, list(map(Caller.parse, callers)), counts)
    return order.as_measured(call_sites.with_telling_sites(trace))


def _request(line: _Line) -> Request:
    request = paths.parse(line.method, line.path, line.query, line.range)
    if line.kind:
        request.kind = line.kind
        request.is_continuation = line.is_continuation
        request.is_ranged = bool(line.range)
        request.is_layout_lookup = line.is_layout_lookup
    request.status = line.status
    request.connection.number = line.connection
    request.is_commit = paths.may_commit(request, line.query) and line.status in (200, 201)
    request.is_commit &= not line.is_continuation
    if line.is_broken or line.status in (408, 429) or line.status >= 500:
        request.fault = Fault(status=line.status, is_reset=line.is_broken)
    if request.kind == "upload":
        request.size = line.sent
    elif request.kind == "download" and line.status in (200, 206):
        request.size = line.received
        paths.note_range(request, line.content_range)
    return request
