"""Finds the call sites that tell one kind of request from another.

In a storage library's own repository every request leaves from one line, which says nothing.
"""

from collections import defaultdict

from msgspec.structs import replace

from gcsperf.tracing.spans import Caller, Trace


def with_telling_sites(trace: Trace) -> Trace:
    """Returns the trace with each call site at the innermost frame of only one kind of request."""
    kinds = defaultdict(set)
    for span in trace.spans:
        for frame in trace.caller(span).stack:
            kinds[frame].add(span.kind)

    def telling(caller: Caller) -> Caller:
        lines = [frame.rpartition(" ")[0] for frame in caller.stack]
        own = (depth for depth, frame in enumerate(caller.stack) if len(kinds[frame]) == 1)
        if not (depth := next(own, 0)):
            return caller
        called = caller.stack[depth - 1].rpartition(" ")[2]
        outer = next(iter(lines[depth + 1 :]), "")
        return replace(caller, site=lines[depth], call=called, within="", outer=outer)

    return replace(trace, callers=list(map(telling, trace.callers)))
