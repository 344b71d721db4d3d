"""Keeps the store's requests as spans."""

import sys
import time
from collections import Counter

import msgspec
from aiohttp import web

from gcsperf.store import spans
from gcsperf.store.spans import MOST_SPANS, Caller, Span, Trace

CALLER_HEADER = "X-Gcsperf-Caller"


class Recorder:
    def __init__(self) -> None:
        self._spans: list[Span] = []
        self._callers = {"[]": 0}
        self._counts: Counter[str] = Counter()
        self._began = time.monotonic()

    def add(self, span: Span, request: web.Request) -> int:
        """Its index, or -1 if there is no room for it."""
        span.real_start = span.real_end = time.monotonic() - self._began
        if len(self._spans) == MOST_SPANS:
            return -1
        told = request.headers.get(CALLER_HEADER, "[]")
        span.caller = self._callers.setdefault(told, len(self._callers))
        self._spans.append(span)
        return len(self._spans) - 1

    def begin(self, request: web.Request, connection: int) -> tuple[Span, int]:
        span = Span(request["kind"], connection=connection)
        span.name = sys.intern(spans.name_of(request.rel_url.raw_path, request.query))
        self._counts[span.kind] += 1
        return span, self.add(span, request)

    def end(self, span: Span, request: web.Request, answer: web.StreamResponse) -> None:
        span.real_end = time.monotonic() - self._began
        span.size = request["received"] or request.get("sent", 0)
        self._counts["bytes_up" if span.kind == "upload" else "bytes_down"] += span.size
        if name := request.get("object"):  # Some uploads name it only in their body.
            span.name = sys.intern(spans.name_of(request.rel_url.raw_path, {"name": name}))
        status = 0 if request.get("is_abandoned") else answer.status
        spans.describe(span, request.query, status, answer.headers.get("Content-Range", ""))

    def trace(self) -> Trace:
        return Trace(self._spans, list(map(_caller, self._callers)), dict(self._counts))


def _caller(told: str) -> Caller:
    try:
        return msgspec.json.decode(told, type=Caller)
    except (msgspec.DecodeError, UnicodeError):  # Anyone may send that header to `gcsperf serve`.
        return Caller()
