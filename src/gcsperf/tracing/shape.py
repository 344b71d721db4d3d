"""Summarizes a trace as a shape, which fits in a baseline yet shows what changed and where."""

import json
import math
import re
from collections import Counter, defaultdict
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from gcsperf.tracing import findings, order
from gcsperf.tracing.evidence import Evidence, Finding, example, seconds
from gcsperf.tracing.spans import SLEEP, Trace

STORED_BYTES = 2000
TICKS = 1000  # A bar's start and end are given in thousandths of the whole time.
MOST_RANKS = 8
LONGEST_NAME = 60
# A trial's objects are in folders that the run creates, whose names change with every run.
_RUNS_FOLDER = re.compile(r".*/(trial|data)\d{5}(/round\d{4})?(/|$)")

Count = Annotated[int, Meta(ge=0, le=2**62)]
Seconds = Annotated[float, Meta(ge=0, le=1e30)]
Sizes = dict[Count, Count]
"""A histogram of requests by size.

Each key counts the requests that moved at least that many bytes, and under four times as many. The
key 0 counts those under 1 KiB.
"""


class Step(Struct, frozen=True, array_like=True):
    """A step sums up the requests of one kind and call site.

    Its `count` and `seconds` cover only the requests on the critical path.
    """

    kind: str
    site: str
    call: str
    count: Count
    seconds: Seconds
    within: str = ""
    total: Count = 0
    """The number of requests, including those off the critical path. Format 2 did not store it."""
    outer: str = ""
    example: str = ""
    """The name of one of the objects that the requests were for."""


class Bar(Struct, frozen=True, array_like=True):
    """A bar in the waterfall chart shows one request, or several that follow each other."""

    rank: int
    kind: str
    start: Count
    end: Count
    count: Count
    is_critical: bool


class Shape(Struct, frozen=True, omit_defaults=True):
    """A shape summarizes one trace: its request sizes, steps, findings and waterfall chart."""

    seconds: Seconds
    is_modelled: bool = True
    reads: Sizes = {}
    writes: Sizes = {}
    objects_read: Count = 0
    """The number of different objects that were read. Formats before 4 did not store it."""
    in_flight: Count = 0
    """The largest number of requests that were under way at once."""
    path: tuple[Step, ...] = ()
    """The steps, longest first. Those that are wholly off the critical path come last."""
    has_every_step: bool = False
    findings: tuple[Finding, ...] = ()
    bars: tuple[Bar, ...] = ()


def whole(trace: Trace) -> Shape:
    """Returns a trace's shape with every step and finding, and without bars."""
    return _without_bars(Evidence(trace))


def brief(trace: Trace) -> Shape:
    """Returns a trace's shape, cut down to `STORED_BYTES`."""
    evidence = Evidence(trace)
    shape = _without_bars(evidence)
    first = [replace(f, what=f.pattern, cost=_short(f.cost)) for f in shape.findings[:1]]
    steps = shape.path
    for most_steps, most_bars in ((12, 32), (12, 16), (12, 8), (8, 8), (5, 8), (3, 8), (3, 0)):
        bars = _bars(evidence, most_bars) if most_bars else ()
        shape = replace(shape, path=steps[:most_steps], findings=tuple(first), bars=bars)
        shape = replace(shape, has_every_step=len(steps) <= most_steps)
        if _bytes(shape) < STORED_BYTES:
            return shape
    return replace(shape, path=(), findings=(), has_every_step=False)


def _bytes(shape: Shape) -> int:
    return len(json.dumps(msgspec.to_builtins(shape)))


def _without_bars(evidence: Evidence) -> Shape:
    trace = evidence.trace
    return Shape(
        seconds=_short(trace.seconds),
        is_modelled=bool(trace.network),
        reads=_sizes(trace, "download"),
        writes=_sizes(trace, "upload"),
        objects_read=len({s.name for s in trace.spans if s.kind == "download" and s.size}),
        in_flight=order.InFlight(span for span in trace.spans if span.is_request).most(),
        path=_steps(evidence),
        has_every_step=True,
        findings=tuple(findings.find(evidence)),
    )


def _steps(evidence: Evidence) -> tuple[Step, ...]:
    trace = evidence.trace
    every = defaultdict(list)
    on_path = defaultdict(list)
    for index, span in enumerate(trace.spans):
        caller = trace.caller(span)
        key = (span.kind, caller.site, caller.call, caller.within)
        if index in evidence.on_path:
            on_path[key].append(span)
        # Sleeps off the critical path are left out, because idle threads have timers too.
        if index in evidence.on_path or span.kind != SLEEP:
            every[key].append(span)
    steps = []
    for key, spans in every.items():
        kind, site, call, within = key
        own = on_path[key]
        first = (own or spans)[0]
        name = _RUNS_FOLDER.sub("", example([*own, *spans]))
        name = name if len(name) <= LONGEST_NAME else f"...{name[-LONGEST_NAME:]}"
        time = _short(seconds(own))
        outer = trace.caller(first).outer
        steps.append(Step(kind, site, call, len(own), time, within, len(spans), outer, name))
    return tuple(sorted(steps, key=lambda step: (-step.seconds, -step.total)))


def _sizes(trace: Trace, kind: str) -> Sizes:
    sizes = (span.size for span in trace.spans if span.kind == kind and span.size)
    floors = (4 ** ((size.bit_length() - 1) // 2) if size >= 1024 else 0 for size in sizes)
    return dict(sorted(Counter(floors).items()))


def _bars(evidence: Evidence, most: int) -> tuple[Bar, ...]:
    trace = evidence.trace
    groups = defaultdict(list)
    ranks = [trace.caller(span).rank for span in evidence.path]
    shown = list(dict.fromkeys([*ranks, *sorted(c.rank for c in trace.callers)]))[:MOST_RANKS]
    for index, span in enumerate(trace.spans):
        rank = trace.caller(span).rank
        is_idle_timer = span.kind == SLEEP and index not in evidence.on_path
        if rank in shown and span.start <= trace.seconds and not is_idle_timer:
            groups[rank, span.kind, index in evidence.on_path].append(span)
    each = max(math.ceil(sum(map(len, groups.values())) / most), 1)
    bars = []
    scale = TICKS / (trace.seconds or 1)
    for (rank, kind, is_critical), spans in groups.items():
        for first in range(0, len(spans), each):
            part = spans[first : first + each]
            start = part[0].start
            end = max(span.end for span in part)
            ends = round(start * scale), min(round(end * scale), TICKS)
            bars.append(Bar(rank, kind, *ends, len(part), is_critical))
    return tuple(sorted(bars, key=lambda bar: (bar.rank, bar.start, bar.end)))


def _short(value: float) -> float:
    return float(f"{value:.4g}")
