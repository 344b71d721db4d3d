"""The trace of a real bucket, from the file that the clients' hooks write."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from gcsperf.store import spans
from gcsperf.store.kinds import kind_of
from gcsperf.store.spans import MOST_SPANS, Caller, Span, Trace
from gcsperf.tracing import order


class Watched(msgspec.Struct):
    method: str
    path: str
    query: dict[str, str]
    caller: Caller
    start: float
    end: float
    status: int = 0
    range: str = ""
    sent: int = 0
    received: int = 0
    connection: int = 0


def environment(urls: Iterable[str], file: Path | None = None) -> dict[str, str]:
    """For the hooks. Without a file they tell the store, which keeps the spans itself."""
    variables = {"_GCSPERF_TRACED_HOSTS": " ".join(urlsplit(url).netloc for url in urls)}
    return variables | ({"_GCSPERF_TRACE_FILE": str(file)} if file else {})


def read(file: Path) -> Trace:
    found: list[Span] = []
    callers: dict[Caller, int] = {}
    counts: Counter[str] = Counter()
    with file.open("rb") as lines:
        for line in lines:
            if not line.endswith(b"\n"):  # Its process is still writing it.
                break
            watched = msgspec.json.decode(line, type=Watched)
            span = _span(watched)
            counts[span.kind] += 1
            counts["bytes_up" if span.kind == "upload" else "bytes_down"] += span.size
            if len(found) < MOST_SPANS:
                span.caller = callers.setdefault(watched.caller, len(callers))
                found.append(span)
    found.sort(key=lambda span: span.real_start)
    return order.as_measured(Trace(found, list(callers), dict(counts)))


def _span(watched: Watched) -> Span:
    kind = kind_of(watched.method, watched.path, watched.query)
    span = Span(kind, spans.name_of(watched.path, watched.query), connection=watched.connection)
    span.real_start, span.real_end = watched.start, watched.end
    if kind == "upload":
        span.size = watched.sent
    elif kind == "download" and watched.status in (200, 206):
        span.size = watched.received
    spans.describe(span, watched.query, watched.status, watched.range)
    return span
