"""Defines `Evidence`, which the patterns examine, and `Finding`, which they report."""

import functools
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from gcsperf.service.bucket_types import BUCKET_TYPES
from gcsperf.service.costs import CostModel
from gcsperf.tracing import order
from gcsperf.tracing.spans import SLEEP, Span, Trace

MANY = 8  # It takes at least this many requests to make a pattern.
LARGE = 32 * 2**20
STREAMS = 8  # The saving for a large transfer assumes this many streams.
AT_ONCE = 16  # The saving for many small objects assumes this many requests at once.
SMALL = 2**20
GCSFS = "python-gcsfs"  # Its User-Agent.


class Finding(Struct, frozen=True, omit_defaults=True):
    """A finding describes one wasteful pattern at one call site, with its cost and its fix."""

    pattern: str
    what: str
    place: str
    """The call site, if the client reported it."""
    cost: float
    """The number of seconds that the fix would save."""
    fix: str
    """It is empty if no advice fits."""
    is_priced: bool = True
    """Whether the trace's time includes the cost. If not, the real service would add it."""
    is_a_risk: bool = False
    """Whether the finding is reported however little it cost this time."""
    is_promised: bool = True
    """Whether `cost` is an estimate of what this very fix saves."""
    is_of_many_objects: bool = False
    """Whether it is about small requests to many objects, which no fix for one file mends."""
    setting: str = ""
    """A `NAME=VALUE` for the environment that may mend it with no change to the code."""
    seconds_with_setting: float | None = None
    """The modelled time of a run with that setting, if one was made."""


class Evidence:
    """This class holds a trace with what all patterns need: its critical path and cost model."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.costs = CostModel.of(trace.network or "gcs", BUCKET_TYPES[trace.bucket_type])
        indexes = order.critical_path(trace)
        self.on_path = set(indexes)
        self.path = [trace.spans[index] for index in indexes]
        self._shares: dict[int, float] = {}
        """By the id of each span on the path, the seconds of the whole that are its alone."""
        reached = 0.0
        for span in self.path:
            end = max(min(span.end, trace.seconds), reached)
            self._shares[id(span)] = max(end - max(span.start, reached), 0)
            reached = end
        self.ranks = max((caller.ranks for caller in trace.callers), default=1)
        self._places = [caller.place for caller in trace.callers]
        own = defaultdict(list)
        for span in trace.spans:
            own[trace.caller(span).rank, span.kind].append(span)
        self._in_flight = {key: order.InFlight(spans) for key, spans in own.items()}

    def place(self, span: Span) -> str:
        """Returns the call site that made the span."""
        return self._places[span.caller]

    def by_place(self, spans: Iterable[Span]) -> Iterator[tuple[str, list[Span]]]:
        """Groups spans by call site, and returns each call site with its spans."""
        groups = defaultdict(list)
        for span in spans:
            groups[self.place(span)].append(span)
        return iter(groups.items())

    def share(self, spans: Iterable[Span]) -> float:
        """Returns the seconds that the spans take up on the critical path."""
        return sum(self._shares.get(key, 0) for key in set(map(id, spans)))

    def saving(self, spans: Sequence[Span], after: float = 0) -> float:
        """Returns the seconds that are saved if the spans take only `after` seconds in all.

        What other lines did beside them, such as a training step, still takes its time.
        """
        own = [span for span in spans if id(span) in self._shares]
        sites = {self.trace.caller(span).site for span in own}
        names = {span.name for span in own}
        others = order.Busy(
            span
            for span in self._off_path
            if span.name not in names and self.trace.caller(span).site not in sites
        )
        beside = sum(others.between(span.start, span.end) for span in own)
        return max(self.share(own) - max(after, beside), 0)

    @functools.cached_property
    def _off_path(self) -> list[Span]:
        """Returns the user's requests and steps that ran to their end beside the critical path."""
        trace = self.trace
        return [
            span
            for span in trace.spans
            if id(span) not in self._shares and span.kind != SLEEP
            if span.status and span.end <= trace.seconds and trace.caller(span).site
        ]

    def latency(self, span: Span) -> float:
        """Returns the seconds that a request takes on a good day if it moves nothing."""
        return min(span.latency or self.costs.seconds(span.kind), span.seconds)

    def are_in_series(self, spans: Iterable[Span]) -> bool:
        """Returns whether the spans ran one at a time.

        They did if the median span had no other span of the same kind and rank running beside it.
        """
        beside = (
            self._in_flight[self.trace.caller(s).rank, s.kind].at((s.start + s.end) / 2)
            for s in spans
        )
        return statistics.median_low(beside) <= 1


def seconds(spans: Iterable[Span]) -> float:
    """Returns the sum of the spans' durations."""
    return sum(span.seconds for span in spans)


def example(spans: Iterable[Span]) -> str:
    """Returns the name of an object, or else a folder, that the spans found. It may be empty."""
    found = [span for span in spans if 200 <= span.status < 400]
    objects = (span for span in found if span.kind != "list" and not span.name.endswith("/"))
    folders = (span for span in found if span.names)
    return next((span.name for span in itertools.chain(objects, folders)), "")


def such_as(spans: Iterable[Span]) -> str:
    """Returns the words that add an example to a finding, if there is one."""
    return f", such as {name}" if (name := example(spans)) else ""


def in_waves(seconds: float, objects: int) -> float:
    """Returns the time of work on so many objects, `AT_ONCE` at a time, from its time in series."""
    return seconds * math.ceil(objects / AT_ONCE) / objects


def at_once(count: int) -> str:
    """Returns how many of so many requests a fix would make together, in words."""
    return f"{AT_ONCE} at a time" if count > AT_ONCE else f"all {count} at once"
