"""Builds the page of `gcsperf trace`, on which trace.js draws the spans."""

from collections.abc import Sequence
from typing import Any

from gcsperf.base import units
from gcsperf.report import templates, traces
from gcsperf.report.idle import TITLES
from gcsperf.report.text import printable
from gcsperf.service.request import KINDS
from gcsperf.tracing import order
from gcsperf.tracing.idle import Idle
from gcsperf.tracing.shape import Shape
from gcsperf.tracing.spans import COMPUTE, SLEEP, Trace

_KINDS = (*KINDS, SLEEP, COMPUTE)


def render(trace: Trace, shape: Shape, lines: Sequence[str], idle: Idle | None = None) -> str:
    findings = [
        {
            "pattern": finding.pattern,
            "place": finding.place,
            "cost": traces.cost(finding, shape),
            "what": printable(finding.what),
            "fix": traces.fix(finding, shape),
        }
        for finding in shape.findings
    ]
    time = f"{units.value(trace.seconds, 's')} {'modelled' if shape.is_modelled else 'measured'}"
    split = (
        [
            (
                TITLES[kind],
                units.value(seconds, "s"),
                seconds / idle.whole,
                "; ".join(idle.places.get(kind, ())),
            )
            for kind, seconds in idle.seconds.items()
        ]
        if idle
        else []
    )
    return templates.render(
        "trace.html",
        idle_share=idle and idle.share,
        split=split,
        headline=f"{traces.requests(trace):,} requests in {time}",
        shape=shape,
        lines=lines,
        findings=findings,
        kinds=[kind for kind in _KINDS if any(span.kind == kind for span in trace.spans)],
        spans=_columns(trace),
    )


def _columns(trace: Trace) -> dict[str, Any]:
    """Returns the spans to draw, as one list for each field, which is how trace.js reads them."""
    on_path = set(order.critical_path(trace))
    # Libraries' idle threads sleep too, and showing that would bury the program's own sleeps.
    shown = [
        (index, span)
        for index, span in enumerate(trace.spans)
        if span.kind != SLEEP or index in on_path or span.after in on_path or span.after < 0
        if span.kind != SLEEP or trace.caller(span).site
    ]
    spans = [span for _, span in shown]
    names = {name: number for number, name in enumerate(dict.fromkeys(s.name for s in spans))}
    return {
        "seconds": trace.seconds,
        "kinds": _KINDS,
        "names": list(map(printable, names)),
        "callers": [[caller.rank, caller.place] for caller in trace.callers],
        "kind": [_KINDS.index(span.kind) for span in spans],
        "name": [names[span.name] for span in spans],
        "caller": [span.caller for span in spans],
        "start": [round(span.start, 6) for span in spans],
        "end": [round(span.end, 6) for span in spans],
        "size": [span.size for span in spans],
        "offset": [span.offset for span in spans],
        "status": [span.status for span in spans],
        "attempt": [span.attempt for span in spans],
        "critical": [int(index in on_path) for index, _ in shown],
    }
