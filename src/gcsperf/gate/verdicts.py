"""Gives one row its verdict, by comparing each figure under its rule or excusing it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gcsperf.declarations.figure import Figure, Noisy
from gcsperf.gate.comparison import Comparison
from gcsperf.gate.constants import DEFAULT_THRESHOLD
from gcsperf.gate.excuses import Excuse, excuse_for
from gcsperf.gate.outcomes import WORST_FIRST, Outcome, Verdict
from gcsperf.gate.references import Reference
from gcsperf.gate.results.record import BLOCK, IMPORT, SHARED, Row
from gcsperf.gate.results.run import Run
from gcsperf.gate.rules import noisy, portable, timed
from gcsperf.measure import figures
from gcsperf.service.request import KINDS

Check = Callable[[Mapping[str, Any], Mapping[str, Any]], str | None]
"""A rule of --benchmark-compare-fail. It takes new and old statistics, and says why they fail."""


@dataclass(frozen=True)
class Judgement:
    """Holds a row, with the outcome of each of its figures."""

    row: Row
    reference: Reference
    outcomes: tuple[Outcome, ...] = ()
    excused: Mapping[Figure, Excuse] = field(default_factory=dict)
    obstacle: str = ""
    """Why the row cannot be judged until a person has accepted the change."""
    failed_checks: tuple[str, ...] = ()
    is_missing: bool = False
    """Whether the run lacks the row. `row` is then the baseline's."""

    @property
    def verdict(self) -> Verdict:
        if self.is_missing:
            return Verdict.UNJUDGED if self.obstacle else Verdict.MISSING
        found = {outcome.verdict for outcome in self.outcomes}
        if self.failed_checks:
            found.add(Verdict.REGRESSED)
        if self.obstacle:
            found.add(Verdict.UNJUDGED)
        return next((verdict for verdict in WORST_FIRST if verdict in found), Verdict.NEW)

    def on(self, figure: Figure) -> Outcome | None:
        return next((found for found in self.outcomes if found.figure.name == figure.name), None)

    @property
    def time(self) -> Outcome | None:
        return self.on(figures.TIME)

    @property
    def is_suspect(self) -> bool:
        """Returns whether the time is inconclusive, though its whole interval is over the limit."""
        time = self.time
        if not (time and time.interval and self.verdict is Verdict.INCONCLUSIVE):
            return False
        limit = 1 + (self.row.threshold or DEFAULT_THRESHOLD)
        return time.verdict is Verdict.INCONCLUSIVE and time.interval[0] > limit

    @property
    def is_settled_red(self) -> bool:
        """Returns whether a figure regressed, and no further trial could change that."""
        worse = [outcome for outcome in self.outcomes if outcome.verdict is Verdict.REGRESSED]
        return any(not outcome.wants_more for outcome in worse)


def figures_of(*runs: Run) -> list[Figure]:
    """Returns every figure that these runs know. Of two with one name, the later run's stands."""
    others = {figure.name: figure for run in runs for figure in run.figures}
    return [*figures.BUILT_IN, *others.values()]


def _figures_at_stake(row: Row, run: Run, reference: Reference) -> list[Figure]:
    """Returns the figures that the row has, or that a baseline of it has."""
    baselines = [stored for stored in (reference.portable, reference.timed) if stored]
    at_stake = []
    # The computing of a file's import, or of a test that uses no storage, is none of our business.
    old = reference.portable.row if reference.portable else row
    is_only_waiting = row.work.get(BLOCK) == IMPORT or (
        row.is_ordinary_test and not old.has_requests
    )
    for figure in figures_of(*(stored.run for stored in baselines), run):
        baseline = reference.baseline_for(figure) or reference.portable
        if is_only_waiting and figure.group not in ("model", "counts"):
            continue
        if row.has(figure) or (baseline and baseline.row.has(figure)):
            at_stake.append(figure)
    return at_stake


def judge(row: Row, run: Run, reference: Reference, checks: Sequence[Check] = ()) -> Judgement:
    """Returns a row's judgement. It is unjudged unless each figure is compared or excused."""
    outcomes: list[Outcome] = []
    excused = {}
    lost = []
    for figure in _figures_at_stake(row, run, reference):
        baseline = reference.baseline_for(figure)
        if excuse := excuse_for(figure, row, run, reference):
            excused[figure] = excuse
        elif baseline and _are_comparable(figure, baseline.row, row):
            outcomes.append(_apply_its_rule(Comparison(figure, baseline, row, run, reference)))
        else:
            lost.append(figure)
    failures = []
    if reference.timed and (row.trials or row.is_plain):
        failures = [check(row.stats, reference.timed.row.stats) for check in checks]
    obstacle = _obstacle(row, reference, outcomes, lost)
    failed_checks = tuple(filter(None, failures))
    return Judgement(row, reference, tuple(outcomes), excused, obstacle, failed_checks)


def _obstacle(
    row: Row, reference: Reference, outcomes: Sequence[Outcome], lost: Sequence[Figure]
) -> str:
    """Returns why the row cannot be judged, or an empty string if it can."""
    old = "side A" if reference.took_turns else "its baseline"
    if reference.other_work:
        return f"{old} did other work ({', '.join(reference.other_work[:4])})"
    if lost:
        return f"{old} {_what_is_lost(row, reference, lost)}"
    if reference.is_saved and not outcomes:
        return f"{old} has none of the figures that this run has"
    return next((each.caveat for each in outcomes if each.verdict is Verdict.UNJUDGED), "")


def _what_is_lost(row: Row, reference: Reference, lost: Sequence[Figure]) -> str:
    new = row.portable
    old_network = reference.portable.row.portable.network if reference.portable else ""
    is_clock_lost = any(figure.depends_on == "network" for figure in lost)
    if is_clock_lost and new.is_clocked and old_network != new.network:
        return f"modelled the network {old_network}, and this run {new.network}"
    titles = []
    for figure in lost:
        if figure.depends_on == "clock":
            titles.append("requests")
        elif figure.depends_on == "network" and not new.is_clocked:
            titles.append("modelled time")
        else:
            titles.append(figure.title)
    why = f" ({new.unclocked})" if is_clock_lost and new.unclocked else ""
    return f"has {' and '.join(dict.fromkeys(titles))}, and it has none{why}"


def _apply_its_rule(comparison: Comparison) -> Outcome:
    figure = comparison.figure
    if figure is figures.TIME:
        return timed.judge(comparison)
    if not figure.portable and isinstance(figure.rule, Noisy):
        return noisy.judge(comparison)
    outcome = portable.judge(comparison)
    if outcome.verdict is Verdict.UNCHANGED and figure is figures.estimated.DELAYED_TIME:
        doubt = "it has no modelled time, so only a large change shows"
        return replace(outcome, verdict=Verdict.INCONCLUSIVE, caveat=doubt)
    return outcome


def _are_comparable(figure: Figure, old: Row, new: Row) -> bool:
    if figure.depends_on == "network" and old.portable.network != new.portable.network:
        return False
    # A client that makes no request at all has most likely gone to another store.
    if figure.depends_on == "clock" and old.has_requests and not _reaches_the_store(new):
        return False
    return new.has(figure)


def _reaches_the_store(row: Row) -> bool:
    shared = (trial.parts.get(SHARED, {}) for trial in row.portable.trials)
    return row.has_requests or any(kind in each for each in shared for kind in KINDS)
