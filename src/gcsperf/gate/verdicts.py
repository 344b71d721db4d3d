"""One row's verdict, and whether its test has had enough trials."""

from collections.abc import Sequence
from dataclasses import dataclass

from gcsperf.gate import timings
from gcsperf.gate.counts import judge_counts
from gcsperf.gate.findings import WORST_FIRST, Finding, Verdict
from gcsperf.gate.references import Reference
from gcsperf.results.record import Row

DEFAULT_THRESHOLD = 0.1


@dataclass(frozen=True)
class Judgement:
    row: Row
    reference: Reference
    findings: tuple[Finding, ...] = ()
    is_missing: bool = False

    @property
    def verdict(self) -> Verdict:
        if self.is_missing:
            return Verdict.MISSING
        found = {finding.verdict for finding in self.findings}
        return next((verdict for verdict in WORST_FIRST if verdict in found), Verdict.NEW)

    @property
    def time(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.figure == "time"), None)

    @property
    def is_settled_red(self) -> bool:
        return any(f.verdict is Verdict.REGRESSED and not f.wants_more for f in self.findings)


def judge(row: Row, reference: Reference, rows: int) -> Judgement:
    """`rows` is how many rows the run has, each of which could raise a false alarm."""
    findings: list[Finding | None] = []
    if reference.timings:
        old, threshold = reference.timings.row, row.threshold or DEFAULT_THRESHOLD
        findings.append(timings.judge_time(old, row, threshold, rows, reference.history))
        findings += [timings.judge_memory(f, old, row, rows) for f in ("memory", "device_memory")]
    if reference.counts:
        findings += judge_counts(reference.counts.row.counts, row.counts)
    return Judgement(row, reference, tuple(filter(None, findings)))


def missing(row: Row) -> Judgement:
    return Judgement(row, Reference(), is_missing=True)


def enough_to_compare(judgements: Sequence[Judgement], most: int | None) -> bool:
    """Only a suspect gets more than the first trials."""
    taken = len(judgements[0].row.trials)
    if taken >= (most or timings.MOST_TRIALS):
        return True
    if taken < timings.FIRST_TRIALS and any(j.reference.timings for j in judgements):
        return False
    return not any(
        finding.wants_more for j in judgements if not j.is_settled_red for finding in j.findings
    )


def enough_for_baseline(row: Row, most: int | None) -> bool:
    """A disturbed trial is repeated, but a machine that stays busy is not waited for."""
    wanted = max(timings.BASELINE_TRIALS, most or 0)
    calm = len(timings.undisturbed(row.trials))
    return calm >= wanted or len(row.trials) >= wanted + min(calm, wanted // 2)
