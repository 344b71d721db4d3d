"""Keeps the store's requests and the program's waits as spans."""

import sys
import time

from gcsperf.base.errors import redact
from gcsperf.service.request import Request
from gcsperf.tracing import call_sites
from gcsperf.tracing.spans import MOST_SPANS, Caller, Span, Trace

NO_ROOM = -1


class Recorder:
    """Collects the spans of one block, up to the `most` that it has room for."""

    def __init__(self, most: int = MOST_SPANS) -> None:
        self._most = most
        self._spans: list[Span] = []
        self._callers = {"[]": 0}
        self._began = time.monotonic()

    @property
    def has_room(self) -> bool:
        return len(self._spans) < self._most

    def add(self, span: Span, caller: str) -> int:
        """Returns the span's index, or NO_ROOM."""
        if not self.has_room:
            return NO_ROOM
        span.real_start = span.real_end = time.monotonic() - self._began
        self._spans.append(span)
        self.name_caller(len(self._spans) - 1, caller)
        return len(self._spans) - 1

    def name_caller(self, index: int, caller: str) -> None:
        if index != NO_ROOM:
            self._spans[index].caller = self._callers.setdefault(caller, len(self._callers))

    def begin(self, request: Request) -> None:
        request.span = self.add(Span(request.kind), request.caller)

    def end(self, request: Request) -> None:
        if request.span != NO_ROOM:
            span = self._spans[request.span]
            span.real_end = time.monotonic() - self._began
            describe(request, span)

    def trace(self) -> Trace:
        callers = [Caller.parse(text) for text in self._callers]
        trace = Trace(self._spans, callers, real_seconds=time.monotonic() - self._began)
        return call_sites.with_telling_sites(trace)


def describe(request: Request, span: Span) -> None:
    """Fills in the span of a request that has ended."""
    span.kind = request.kind
    span.name = sys.intern(redact(request.path.encode(errors="replace").decode()))
    span.start = request.start
    span.end = request.end
    span.after = request.after
    span.size = request.size
    span.offset = request.offset
    span.object_size = request.object_size
    span.status = 0 if request.is_abandoned else request.status
    span.connection = request.connection.number
    span.is_commit = request.is_commit and request.status < 300
    span.is_continuation = request.is_continuation
    span.attempt = request.attempt
    span.is_failed = request.fault.is_failure
    span.repeats = request.repeats
    span.sent_again = request.sent_again
    span.stall = request.fault.stall
    span.latency_factor = request.fault.latency_factor
    span.names = request.names
    span.calls = request.calls
    span.latency = request.latency
