"""Finds the time that a program spends waiting on its own timers."""

from collections.abc import Iterator

from gcsperf.base import units
from gcsperf.tracing import order, retries
from gcsperf.tracing.evidence import Evidence, Finding, seconds
from gcsperf.tracing.spans import SLEEP, Span

LAUNCHERS = ("torch/distributed/", "accelerate/commands/")
FEWEST_STEPS = 4


def sleeps_on_the_critical_path(evidence: Evidence) -> Iterator[Finding]:
    """Finds the call sites whose sleeps delay the program.

    Time during which a request or a step was under way does not count, because the program would
    have had to wait for that anyway.
    """
    work = order.Busy(span for span in evidence.trace.spans if span.kind != SLEEP)
    back_offs = {id(sleep) for sleep, _ in retries.back_offs(evidence)}
    sleeps = (span for span in evidence.path if span.kind == SLEEP and id(span) not in back_offs)
    callers = ((span, evidence.trace.caller(span)) for span in sleeps)
    # A launcher's wait for its ranks delays nothing.
    own = (span for span, by in callers if by.site and not by.within.startswith(LAUNCHERS))
    for place, spans in evidence.by_place(own):
        idle = seconds(spans) - sum(work.between(span.start, span.end) for span in spans)
        idle = min(idle, evidence.share(spans))
        longest = units.seconds(max(span.seconds for span in spans))
        what = f"{len(spans):,} wait(s) that a timer ended, of up to {longest}"
        fix = "wait for the event itself, with a future, a queue or a condition; or sleep less"
        if evidence.trace.caller(spans[0]).within:  # It is a library's line that waits.
            fix = ""
        elif _may_be_steps(evidence, spans):
            what += f"; if they stand for training steps, add --step-time={spans[0].seconds:.4g}"
            fix = ""
        yield Finding("sleeping", what, place, idle, fix)


def _may_be_steps(evidence: Evidence, sleeps: list[Span]) -> bool:
    """Returns whether sleeps are all of one length, and are not those of a poll."""
    lengths = {round(span.seconds, 4) for span in sleeps}
    before = [evidence.trace.spans[span.after] for span in sleeps if span.after >= 0]
    asked = {span.name for span in before if span.is_request}
    is_a_poll = len(asked) == 1 and all(span.kind in ("stat", "list") for span in before)
    return len(sleeps) >= FEWEST_STEPS and len(lengths) == 1 and not is_a_poll
