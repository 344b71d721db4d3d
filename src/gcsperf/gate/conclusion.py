"""Turns a run and its references into verdicts, warnings and the exit code.

pytest, `compare`, `accept`, `report`, `ab` and `bisect` all call `conclude`, so they cannot
disagree. The gate never passes in silence.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gcsperf.base.errors import COULD_NOT_JUDGE, FAILED, PASSED
from gcsperf.gate import ordinary_tests, trades, verdicts, warnings
from gcsperf.gate.excuses import SAVE, Excuse
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.references import Reference
from gcsperf.gate.results.record import Row
from gcsperf.gate.results.run import Run
from gcsperf.gate.verdicts import Judgement


@dataclass(frozen=True)
class Events:
    """Records what happened in a run besides its rows."""

    gone: Sequence[Row] = ()
    """Baseline rows that the code no longer yields."""
    inapplicable: Sequence[Row] = ()
    """Baseline rows whose test does not apply to this kind of run."""
    unmeasured: Sequence[Row] = ()
    """Baseline rows whose test is there and selected, and gave no row."""
    why_unmeasured: Mapping[str, str] = field(default_factory=dict)
    """By test, the reason, if it is not that the test has stopped calling `measure`."""
    errors: Sequence[str] = ()
    refusals: Sequence[str] = ()
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()
    status: int = PASSED
    """The exit code of pytest itself, if something other than a verdict caused it."""


class Accepted(NamedTuple):
    """A row that has regressed against the base branch's baseline, and has a new baseline."""

    judgement: Judgement
    reason: str


@dataclass(frozen=True)
class Conclusion:
    """Holds all that the gate says about a run."""

    run: Run
    is_compared: bool
    judgements: Sequence[Judgement]
    warnings: Sequence[str]
    problems: Sequence[str]
    """Why the gate could not judge."""
    errors: Sequence[str]
    exit_code: int
    notes: Sequence[str] = ()
    """What holds on every such run, and so is no news on a green one."""
    accepted: Sequence[Accepted] = ()

    @property
    def is_uneventful(self) -> bool:
        """Whether the run passed a comparison in which every row was unchanged."""
        is_unchanged = set(self.tally) == {Verdict.UNCHANGED}
        return is_unchanged and self.exit_code == PASSED and not self.accepted

    @property
    def tally(self) -> Counter[Verdict]:
        return Counter(judgement.verdict for judgement in self.judgements)

    def having(self, verdict: Verdict) -> list[Judgement]:
        return [judgement for judgement in self.judgements if judgement.verdict is verdict]


def conclude(
    run: Run,
    references: Mapping[str, Reference] | None,
    events: Events = Events(),
    strict: bool = False,
    checks: Sequence[verdicts.Check] = (),
) -> Conclusion:
    """Returns the conclusion on a run. With no `references`, nothing was to be compared."""
    judgements = [Judgement(row, Reference()) for row in run.rows]
    problems = []
    warned = []
    notes = list(events.notes)
    if references is not None:
        judgements = _judge_all(run, references, events, checks)
        # A broken test explains itself, and better than "nothing was compared" would.
        if run.rows or not (run.broken or events.errors or events.refusals or events.status):
            problems = list(_problems(run, judgements, events.gone))
            problems += _strict_problems(judgements) if strict else ()
        warned = list(warnings.of_comparison(run, judgements))
        notes += warnings.of_wall_time(run, judgements)
    warned += [*events.warnings, *warnings.of_run(run)]
    is_regressed = any(judgement.verdict is Verdict.REGRESSED for judgement in judgements)
    if events.status:
        code = events.status
    elif is_regressed or run.broken or events.errors:
        code = FAILED
    elif problems or events.refusals:
        code = COULD_NOT_JUDGE
    else:
        code = PASSED
    errors = [*events.refusals, *events.errors]
    is_compared = references is not None
    return Conclusion(run, is_compared, judgements, warned, problems, errors, code, notes)


def _judge_all(
    run: Run, references: Mapping[str, Reference], events: Events, checks: Sequence[verdicts.Check]
) -> list[Judgement]:
    judged = (
        ordinary_tests.judge(row, run, references[row.name])
        if row.is_ordinary_test and references[row.name].portable
        else verdicts.judge(row, run, references[row.name], checks)
        for row in run.rows
    )
    judgements = trades.allow(list(judged))
    judgements = ordinary_tests.with_moves_into_shared_rows(judgements)
    for row in (*events.gone, *events.inapplicable):
        judgements.append(Judgement(row, Reference(), is_missing=True))
    for row in events.unmeasured:
        obstacle = "its test is there, and has stopped calling `measure`"
        if why := events.why_unmeasured.get(row.test):
            obstacle = f"its test is there and gave no row, as {why}"
        judgements.append(Judgement(row, Reference(), obstacle=obstacle, is_missing=True))
    return judgements


def _problems(run: Run, judgements: Sequence[Judgement], gone: Sequence[Row]) -> Iterator[str]:
    of_tests = [each for each in judgements if not each.row.is_shared] or judgements
    is_any_compared = any(judgement.outcomes for judgement in of_tests)
    if unjudged := [judgement for judgement in judgements if judgement.obstacle]:
        first = unjudged[0]
        others = f" (and {len(unjudged) - 1} more)" if unjudged[1:] else ""
        yield f"{first.row.name}{others}: {first.obstacle}{_way_to_accept(first, judgements)}"
    elif not is_any_compared:
        yield f"nothing was compared; save a baseline with {SAVE}"
    if run.is_cut_short:
        yield "the run was cut short, so it lacks rows; run it again"
    new = [judgement.row for judgement in judgements if judgement.verdict is Verdict.NEW]
    # Ordinary tests come and go all the time.
    new = [row for row in new if not row.is_ordinary_test]
    gone = [row for row in gone if not row.is_ordinary_test]
    for old in gone if is_any_compared else ():
        if any(row.file == old.file or row.short_name == old.short_name for row in new):
            yield (
                f"{old.name} is gone and a new test has no baseline, as after a rename; "
                f"compare before renaming, then save with {SAVE}"
            )
            break


def _way_to_accept(unjudged: Judgement, judgements: Sequence[Judgement]) -> str:
    if any(outcome.verdict is Verdict.UNJUDGED for outcome in unjudged.outcomes):
        return ""  # The figure's rule has already said what to do.
    if any(judgement.reference.took_turns for judgement in judgements):
        way = "change the benchmark in a commit of its own, and leave it out with -k there"
    else:
        way = f"accept it by running with {SAVE} in place of --benchmark-compare"
    return f"; if that is meant, {way}"


def _strict_problems(judgements: Sequence[Judgement]) -> Iterator[str]:
    comes_and_goes = (Verdict.NEW, Verdict.MISSING)
    tally = Counter(
        each.verdict
        for each in judgements
        if not (each.row.is_ordinary_test and each.verdict in comes_and_goes)
    )
    compared = [judgement for judgement in judgements if judgement.outcomes]
    untimed = [each for each in compared if not (each.time or each.row.is_only_modelled)]
    faults = {
        "are new": tally[Verdict.NEW],
        "are missing": tally[Verdict.MISSING],
        "have no timing baseline for this machine": len(untimed),
    }
    if tally[Verdict.INCONCLUSIVE] > len(compared) / 4:
        faults["are inconclusive, over a quarter"] = tally[Verdict.INCONCLUSIVE]
    for (titles, _), rows in warnings.excuses(
        compared, but_for=[Excuse.NO_TIMING_BASELINE]
    ).items():
        faults[f"were not compared on {titles}"] = rows
    yield from (f"strict: {rows} row(s) {fault}" for fault, rows in faults.items() if rows)
