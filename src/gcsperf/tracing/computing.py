"""Finds computing that takes longer than all the waiting."""

from collections.abc import Iterator

from gcsperf.base import units
from gcsperf.tracing.evidence import Evidence, Finding
from gcsperf.tracing.spans import COMPUTE

LEAST = 1.0  # Seconds.


def computing_outweighs_requests(evidence: Evidence) -> Iterator[Finding]:
    trace = evidence.trace
    # In a program with steps, the CPU has done the accelerator's work.
    if not trace.usage or any(span.kind == COMPUTE for span in trace.spans):
        return
    seconds = trace.usage.cpu_seconds - trace.usage.import_seconds
    if seconds > max(trace.seconds, LEAST):
        what = f"{units.seconds(seconds)} of CPU time on this machine, apart from imports"
        fix = "find the function with a profiler, or with --perf-trace in a benchmark"
        yield Finding("computing", what, _longest_pause(evidence), seconds, fix, is_priced=False)


def _longest_pause(evidence: Evidence) -> str:
    """Returns where the program went longest without a request, by the real clock."""
    trace = evidence.trace
    assert trace.usage is not None
    requests = [span for span in trace.spans if span.is_request]
    if not requests:
        return "a stretch with no request"
    # The imports mostly come before the first request.
    pauses = [(requests[0].real_start - trace.usage.import_seconds, "before", requests[0])]
    last = requests[0]
    for span in requests[1:]:
        pauses.append((span.real_start - last.real_end, "before", span))
        last = max(last, span, key=lambda each: each.real_end)
    pauses.append((trace.real_seconds - last.real_end, "after", last))
    _, side, span = max(pauses, key=lambda pause: pause[0])
    return f"the stretch {side} {evidence.place(span) or span.name}"
