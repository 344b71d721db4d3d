"""One row's verdict, and whether its test has had enough trials."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from gcsperf import figures
from gcsperf.declarations.figure import Counted, Figure, Noisy, Timed
from gcsperf.gate.findings import WORST_FIRST, Finding, Verdict
from gcsperf.gate.references import Reference, Stored
from gcsperf.gate.rules import counted, noisy, steady, timed
from gcsperf.results.record import Row, Run

DEFAULT_THRESHOLD = 0.1

Check = Callable[[Mapping[str, Any], Mapping[str, Any]], str | None]
"""One of --benchmark-compare-fail's rules. From new and old statistics, to why it fails."""


@dataclass(frozen=True)
class Judgement:
    row: Row
    reference: Reference
    findings: tuple[Finding, ...] = ()
    lost: tuple[str, ...] = ()
    """What the baseline has and the row does not."""
    failed_checks: tuple[str, ...] = ()
    is_missing: bool = False

    @property
    def verdict(self) -> Verdict:
        if self.is_missing:
            return Verdict.MISSING
        found = {finding.verdict for finding in self.findings}
        if self.failed_checks:
            found.add(Verdict.REGRESSED)
        if self.obstacle:
            found.add(Verdict.UNJUDGED)
        return next((verdict for verdict in WORST_FIRST if verdict in found), Verdict.NEW)

    @property
    def obstacle(self) -> str:
        """Why the row cannot be judged until the change is accepted."""
        if changes := self.reference.other_work:
            return f"its baseline did other work ({', '.join(changes[:4])})"
        return f"its baseline has {' and '.join(self.lost)}, and it has none" if self.lost else ""

    @property
    def time(self) -> Finding | None:
        return next((found for found in self.findings if found.figure is figures.TIME), None)

    @property
    def is_settled_red(self) -> bool:
        return any(f.verdict is Verdict.REGRESSED and not f.wants_more for f in self.findings)


def figures_of(*runs: Run) -> list[Figure]:
    """Of two declarations with one name, the later run's."""
    others = {figure.name: figure for run in runs for figure in run.figures}
    return [*figures.BUILT_IN, *others.values()]


def judge(row: Row, run: Run, reference: Reference, checks: Sequence[Check] = ()) -> Judgement:
    findings, lost = [], []
    old_runs = (stored.run for stored in (reference.portable, reference.timed) if stored)
    for figure in figures_of(*old_runs, run):
        stored = reference.portable if figure.portable else reference.timed
        if not stored or not (figure is figures.TIME or stored.row.values(figure.name)):
            continue
        if (
            isinstance(figure.rule, Counted)
            and _has_requests(stored.row)
            and not _has_requests(row)
        ):
            lost.append("requests")
        elif figure is not figures.TIME and not row.values(figure.name):
            lost.append("counts" if isinstance(figure.rule, Counted) else figure.title)
        elif finding := _apply(figure, stored, row, run, reference.history):
            findings.append(finding)
    failed = [check(row.stats, reference.timed.row.stats) for check in checks if reference.timed]
    return Judgement(
        row, reference, tuple(findings), tuple(dict.fromkeys(lost)), tuple(filter(None, failed))
    )


def _has_requests(row: Row) -> bool:
    return any(counted.typical(row.counts).values())


def _apply(
    figure: Figure, stored: Stored, row: Row, run: Run, history: Sequence[Row] | None
) -> Finding | None:
    old, rows = stored.row, run.planned_rows or len(run.rows)
    match figure.rule:
        case Timed():
            if stored.run.probe != run.probe:  # Its seconds would mean another amount of work.
                old = replace(old, trials=tuple(replace(t, probes=()) for t in old.trials))
            return timed.judge(old, row, row.threshold or DEFAULT_THRESHOLD, rows, history)
        case Counted():
            return counted.judge(figure, figure.rule, old, row)
        case Noisy():
            return noisy.judge(figure, figure.rule, old, row, rows)
    return steady.judge(figure, old, row)


def enough_to_compare(judgements: Sequence[Judgement], most: int | None) -> bool:
    """Only a suspect gets more than the first trials."""
    taken = len(judgements[0].row.trials)
    if taken >= (most or timed.MOST_TRIALS):
        return True
    if taken < timed.FIRST_TRIALS and any(j.reference.timed for j in judgements):
        return False
    return not any(
        finding.wants_more for j in judgements if not j.is_settled_red for finding in j.findings
    )


def enough_for_baseline(row: Row, most: int | None) -> bool:
    """A disturbed trial is repeated, but a machine that stays busy is not waited for."""
    wanted = max(timed.BASELINE_TRIALS, most or 0)
    calm = len(timed.undisturbed(row.trials))
    return calm >= wanted or len(row.trials) >= wanted + min(calm, wanted // 2)
