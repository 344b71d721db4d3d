"""Which request waited for which. The virtual clock knows, and off it the real times tell."""

import bisect
from collections import defaultdict
from collections.abc import Iterable

from gcsperf.network import modelled
from gcsperf.store.spans import Span, Trace
from gcsperf.store.timeline import Timeline, Wait

# With no delay, requests that were sent together are answered one by one within about this.
TOGETHER = 0.002


def critical_path(trace: Trace) -> list[int]:
    """The chain of spans that ends last. Prefetches that outlive the work are not its end."""
    spans, path = trace.spans, []
    ends = (n for n, span in enumerate(spans) if span.status and span.end <= trace.seconds + 1e-6)
    index = max(ends, key=lambda n: (spans[n].end, n), default=-1)
    while index >= 0:
        path.append(index)
        index = spans[index].after
    return path[::-1]


class InFlight:
    """How many of some spans were under way at a time."""

    def __init__(self, spans: Iterable[Span]) -> None:
        spans = list(spans)
        self._starts = sorted(span.start for span in spans)
        self._ends = sorted(span.end for span in spans)

    def at(self, time: float) -> int:
        return bisect.bisect(self._starts, time) - bisect.bisect(self._ends, time)

    def most(self) -> int:
        return max(map(self.at, self._starts), default=0)


def as_measured(trace: Trace) -> Trace:
    _infer(trace.spans, 0)
    first = trace.spans[0].real_start if trace.spans else 0
    for span in trace.spans:
        span.start, span.end = span.real_start - first, span.real_end - first
    trace.seconds = max((span.end for span in trace.spans), default=0)
    return trace


def as_modelled(trace: Trace, network: str, why: str) -> Trace:
    """Price the requests of a store that delayed nothing, in the order that they seemed to have."""
    spans, timeline = trace.spans, Timeline(modelled(network))
    _infer(spans, TOGETHER)
    waiting = defaultdict(list)
    for index, span in enumerate(spans):
        waiting[span.after].append(index)
    answered = -1
    while True:
        for index in waiting.pop(answered, ()):
            spans[index].start = timeline.now
            timeline.request(Wait(spans[index].kind, "", spans[index].size, span=index))
        if not timeline:
            break
        answered = timeline.advance().span
        spans[answered].end = timeline.now
    trace.network, trace.seconds = network, timeline.now
    trace.caveat = f"the model is rough, from the order of the requests alone: {why}"
    return trace


def _infer(spans: list[Span], gap: float) -> None:
    """Each follows the last that had ended `gap` before it, or the last on its own connection."""
    by_end = sorted((span.real_end, n) for n, span in enumerate(spans) if span.status)
    last_on: dict[int, int] = {}
    for index, span in enumerate(spans):
        place = bisect.bisect(by_end, (span.real_start - gap, -1))
        span.after = by_end[place - 1][1] if place else -1
        if gap:
            span.after = max(span.after, last_on.get(span.connection, -1))
            last_on[span.connection] = index
