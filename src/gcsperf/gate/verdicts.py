"""One row's verdict, and whether its test has had enough trials."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from gcsperf import figures
from gcsperf.declarations.figure import Counted, Figure, Noisy, Steady, Timed
from gcsperf.figures import modelled
from gcsperf.gate.outcomes import WORST_FIRST, Outcome, Verdict
from gcsperf.gate.references import Reference, Stored
from gcsperf.gate.rules import counted, exact, noisy, plain, steady, timed
from gcsperf.results.record import Row, Run

DEFAULT_THRESHOLD = 0.1

Check = Callable[[Mapping[str, Any], Mapping[str, Any]], str | None]
"""One of --benchmark-compare-fail's rules. From new and old statistics, to why it fails."""


@dataclass(frozen=True)
class Judgement:
    row: Row
    reference: Reference
    outcomes: tuple[Outcome, ...] = ()
    lost: tuple[str, ...] = ()
    """What the baseline has and the row does not."""
    failed_checks: tuple[str, ...] = ()
    is_missing: bool = False

    @property
    def verdict(self) -> Verdict:
        if self.is_missing:
            return Verdict.MISSING
        found = {outcome.verdict for outcome in self.outcomes}
        if self.failed_checks:
            found.add(Verdict.REGRESSED)
        if self.obstacle:
            found.add(Verdict.UNJUDGED)
        return next((verdict for verdict in WORST_FIRST if verdict in found), Verdict.NEW)

    @property
    def obstacle(self) -> str:
        """Why the row cannot be judged until the change is accepted."""
        old = "side A" if self.reference.took_turns else "its baseline"
        if changes := self.reference.other_work:
            return f"{old} did other work ({', '.join(changes[:4])})"
        if not self.lost:
            return ""
        why = f" ({self.row.portable.unclocked})" if modelled.TIME.title in self.lost else ""
        return f"{old} has {' and '.join(self.lost)}, and it has none{why}"

    def on(self, figure: Figure) -> Outcome | None:
        return next((found for found in self.outcomes if found.figure is figure), None)

    @property
    def time(self) -> Outcome | None:
        return self.on(figures.TIME)

    @property
    def is_suspect(self) -> bool:
        """Its time is inconclusive, though the whole interval lies above the threshold."""
        time, limit = self.time, 1 + (self.row.threshold or DEFAULT_THRESHOLD)
        if not (time and time.interval and self.verdict is Verdict.INCONCLUSIVE):
            return False
        return time.verdict is Verdict.INCONCLUSIVE and time.interval[0] > limit

    @property
    def is_settled_red(self) -> bool:
        return any(f.verdict is Verdict.REGRESSED and not f.wants_more for f in self.outcomes)


def figures_of(*runs: Run) -> list[Figure]:
    """Of two declarations with one name, the later run's."""
    others = {figure.name: figure for run in runs for figure in run.figures}
    return [*figures.BUILT_IN, *others.values()]


def judge(row: Row, run: Run, reference: Reference, checks: Sequence[Check] = ()) -> Judgement:
    outcomes, lost = [], []
    if not (row.trials or row.is_plain):  # It was not timed, and so has lost no timing.
        reference = dataclasses.replace(reference, timed=None)
    old_runs = (stored.run for stored in (reference.portable, reference.timed) if stored)
    for figure in figures_of(*old_runs, run):
        stored = reference.portable if figure.portable else reference.timed
        if not stored or not (figure is figures.TIME or _is_comparable(figure, stored.row, row)):
            continue
        if (
            isinstance(figure.rule, Counted)
            and _has_requests(stored.row)
            and not _has_requests(row)
        ):
            lost.append("requests")
        elif figure is not figures.TIME and not row.values(figure):
            lost.append(_loss(figure, row))
        else:
            outcomes.append(_apply(figure, stored, row, run, reference))
    failed = [check(row.stats, reference.timed.row.stats) for check in checks if reference.timed]
    return Judgement(
        row, reference, tuple(outcomes), tuple(dict.fromkeys(lost)), tuple(filter(None, failed))
    )


def _is_comparable(figure: Figure, old: Row, new: Row) -> bool:
    if figure in figures.CLOCKED and new.portable.network != old.portable.network:
        return False  # Another network was modelled, or this kind of run models none.
    is_of_the_pass = isinstance(figure.rule, Steady)
    return bool(old.values(figure)) and not (
        is_of_the_pass and new.trials and not new.portable.trials
    )


def _has_requests(row: Row) -> bool:
    return any(counted.typical(row.counts).values())


def _loss(figure: Figure, row: Row) -> str:
    if figure in figures.CLOCKED and row.portable.unclocked:
        return modelled.TIME.title
    return "counts" if isinstance(figure.rule, Counted) else figure.title


def _apply(figure: Figure, stored: Stored, row: Row, run: Run, reference: Reference) -> Outcome:
    old, rule = stored.row, figure.rule
    # A retry repeats its request and waits by the real clock, so the round shows nothing exactly.
    is_retried = any(counts.get("retries") for counts in (*old.counts, *row.counts))
    match rule:
        case Timed():
            threshold = row.threshold or DEFAULT_THRESHOLD
            if not (old.trials and row.trials):
                return plain.judge(old, row, threshold)
            if reference.took_turns:
                return timed.judge_pairs(old, row, threshold)
            if stored.run.probe != run.probe:  # Its seconds would mean another amount of work.
                old = replace(old, trials=tuple(replace(t, probes=()) for t in old.trials))
            return timed.judge(old, row, threshold, reference.history)
        case Counted():
            is_clocked = old.portable.is_clocked and row.portable.is_clocked
            if is_retried or not is_clocked or old.portable.network != row.portable.network:
                return counted.judge(figure, rule, old, row)
            return steady.judge(figure, rule if figure.unit == "B" else Steady(), old, row)
        case Steady():
            if figure is modelled.TIME and row.portable.threshold:
                rule = Steady(row.portable.threshold, rule.amount)
            found = steady.judge(figure, rule, old, row)
            if is_retried and figure in figures.CLOCKED and found.verdict is not Verdict.UNCHANGED:
                doubt = "requests were retried"
                return Outcome(figure, Verdict.INCONCLUSIVE, found.old, found.new, caveat=doubt)
            return found
        case Noisy():
            return noisy.judge(figure, rule, old, row)
    return exact.judge(figure, old, row)
