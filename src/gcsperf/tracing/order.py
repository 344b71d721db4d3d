"""Works out which request waited for which.

The virtual clock records this. For a trace taken without it, the real times are used to infer it.
"""

import bisect
from collections import defaultdict
from collections.abc import Iterable

from gcsperf.service.bucket_types import BUCKET_TYPES
from gcsperf.service.costs import CostModel
from gcsperf.service.request import Request
from gcsperf.service.timeline import Timeline
from gcsperf.tracing.spans import SLEEP, Span, Trace

# A store that adds no delay answers requests that were sent together one by one, within about this
# many seconds.
TOGETHER = 0.002


def critical_path(trace: Trace) -> list[int]:
    """Returns the indexes of the chain of spans that let the program finish, in order.

    Each span in the chain waited for the one before it.
    """
    index = trace.last_span
    if index is None or index < 0:
        index = _last_to_end(trace)
    return path_to(index, trace, awaitable(trace.spans))


def path_to(
    index: int, trace: Trace, awaited: list[tuple[float, int]], since: float = -1
) -> list[int]:
    """Returns the chain of spans that ends with that one, as far as they end after `since`."""
    path = []
    while index >= 0 and trace.spans[index].end > since:
        path.append(index)
        span = trace.spans[index]
        index = span.after
        # A polling loop seems to follow only its own last sleep. What it really waits for is the
        # work that ended while it slept.
        is_back_off = index >= 0 and trace.spans[index].is_failed
        is_poll = span.kind == SLEEP and not is_back_off
        if is_poll and (place := bisect.bisect(awaited, (span.end, path[-1]))):
            ended, work = awaited[place - 1]
            if ended > span.start and work < path[-1]:
                index = work
    return path[::-1]


def awaitable(spans: list[Span]) -> list[tuple[float, int]]:
    """Returns the end and index of each request and step that a poll may wait for, sorted.

    Those that follow a sleep are left out, because a heartbeat made them.
    """
    return sorted(
        (span.end, index)
        for index, span in enumerate(spans)
        if span.kind != SLEEP and span.status
        if span.after < 0 or spans[span.after].kind != SLEEP
    )


def _last_to_end(trace: Trace) -> int:
    """Returns the index of the last span that ended within the trace's time, or -1.

    A prefetch that outlives the work is not the end of that work, so it is left out.
    """
    ends = (
        (span.end, index)
        for index, span in enumerate(trace.spans)
        if span.status and span.end <= trace.seconds + 1e-6
    )
    return max(ends, default=(0, -1))[1]


class Busy:
    """This class measures for how long at least one of the given spans was under way."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._starts: list[float] = []
        self._ends: list[float] = []
        for start, end in sorted((span.start, span.end) for span in spans):
            if self._ends and start <= self._ends[-1]:
                self._ends[-1] = max(self._ends[-1], end)
            else:
                self._starts.append(start)
                self._ends.append(end)

    def between(self, start: float, end: float) -> float:
        """Returns the number of busy seconds from `start` to `end`."""
        overlapping = range(bisect.bisect(self._ends, start), bisect.bisect(self._starts, end))
        return sum(min(self._ends[n], end) - max(self._starts[n], start) for n in overlapping)


class InFlight:
    """This class counts how many of the given spans were under way at a time."""

    def __init__(self, spans: Iterable[Span]) -> None:
        spans = list(spans)
        self._starts = sorted(span.start for span in spans)
        self._ends = sorted(span.end for span in spans)

    def at(self, time: float) -> int:
        return bisect.bisect(self._starts, time) - bisect.bisect(self._ends, time)

    def most(self) -> int:
        """Returns the largest number of spans that were under way at once."""
        return max(map(self.at, self._starts), default=0)


def as_measured(trace: Trace) -> Trace:
    """Gives a trace its real times, counted from its first span. It is changed in place."""
    _infer(trace.spans, 0)
    first = trace.spans[0].real_start if trace.spans else 0
    for span in trace.spans:
        span.start = span.real_start - first
        span.end = span.real_end - first
    trace.seconds = max((span.end for span in trace.spans), default=0)
    return trace


def as_modelled(trace: Trace, network: str, why: str) -> Trace:
    """Gives modelled times to the trace of a store that delayed nothing. It is changed in place.

    The requests are priced in the order that their real times suggest. `why` goes into the trace's
    caveat, which says that the model is rough.
    """
    spans = trace.spans = [span for span in trace.spans if span.is_request]
    _infer(spans, TOGETHER)
    timeline = Timeline(CostModel.of(network, BUCKET_TYPES[trace.bucket_type]))
    waiting = defaultdict(list)
    for index, span in enumerate(spans):
        waiting[span.after].append(index)
    answered = -1
    while True:
        for index in waiting.pop(answered, ()):
            span = spans[index]
            span.start = timeline.now
            bucket, _, name = span.name.partition("/")
            timeline.add_request(
                Request(
                    span.kind,
                    bucket,
                    name,
                    size=span.size,
                    is_commit=span.is_commit,
                    names=span.names,
                    span=index,
                )
            )
        event = timeline.advance()
        if not (event and event.request):
            break
        answered = event.request.span
        spans[answered].end = timeline.now
    trace.network = network
    trace.seconds = timeline.now
    trace.caveat = f"the model is rough, from the order of the requests alone: {why}"
    return trace


def _infer(spans: list[Span], gap: float) -> None:
    """Sets each span's `after` to the last span that ended at least `gap` before it started.

    If `gap` is not 0, the previous span on the same connection is taken when that one is later.
    """
    by_end = sorted((span.real_end, n) for n, span in enumerate(spans) if span.status)
    last_on: dict[int, int] = {}
    for index, span in enumerate(spans):
        place = bisect.bisect(by_end, (span.real_start - gap, -1))
        span.after = by_end[place - 1][1] if place else -1
        if gap:
            span.after = max(span.after, last_on.get(span.connection, -1))
            last_on[span.connection] = index
