"""From a run and its references to verdicts, warnings and the exit code.

pytest, `compare`, `accept`, `report`, `ab` and `bisect` all call `conclude`, so they cannot
disagree. The gate never passes in silence.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gcsperf.errors import COULD_NOT_JUDGE, FAILED, PASSED
from gcsperf.gate import trades, verdicts, warnings
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.references import Reference
from gcsperf.gate.verdicts import Judgement
from gcsperf.gate.warnings import SAVE
from gcsperf.results.record import Row, Run


@dataclass(frozen=True)
class Events:
    """What happened in a run besides its rows."""

    gone: Sequence[Row] = ()
    """Baseline rows that the code no longer yields."""
    skipped: Sequence[Row] = ()
    """Baseline rows whose test is there, and did not run."""
    broken: Sequence[str] = ()
    """Tests that failed for another reason than their verdict."""
    errors: Sequence[str] = ()
    refusals: Sequence[str] = ()
    notes: Sequence[str] = ()
    status: int = PASSED
    """pytest's own exit code, where that is for something else than our verdicts."""


@dataclass(frozen=True)
class Conclusion:
    run: Run
    is_compared: bool
    judgements: Sequence[Judgement]
    warnings: Sequence[str]
    problems: Sequence[str]
    """Why the gate could not judge."""
    errors: Sequence[str]
    exit_code: int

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
    """With no `references`, nothing was to be compared."""
    judgements = [Judgement(row, Reference()) for row in run.rows]
    problems, warned = [], []
    if references is not None:
        judgements = [verdicts.judge(row, run, references[row.name], checks) for row in run.rows]
        judgements = trades.allow(judgements)
        absent = (*events.gone, *events.skipped)
        judgements += [Judgement(row, Reference(), is_missing=True) for row in absent]
        # A broken test explains itself, and better than "nothing was compared" would.
        if run.rows or not (events.broken or events.errors or events.refusals or events.status):
            problems = list(_problems(judgements, events.gone, strict))
        warned = list(warnings.of_comparison(run, judgements))
    warned += [*events.notes, *warnings.of_run(run, events.broken)]
    is_regressed = any(judgement.verdict is Verdict.REGRESSED for judgement in judgements)
    if events.status:
        code = events.status
    elif is_regressed or events.broken or events.errors:
        code = FAILED
    else:
        code = COULD_NOT_JUDGE if problems or events.refusals else PASSED
    errors = [*events.refusals, *events.errors]
    return Conclusion(run, references is not None, judgements, warned, problems, errors, code)


def _problems(judgements: Sequence[Judgement], gone: Sequence[Row], strict: bool) -> Iterator[str]:
    tally = Counter(judgement.verdict for judgement in judgements)
    compared = [judgement for judgement in judgements if judgement.outcomes]
    new = [judgement.row for judgement in judgements if judgement.verdict is Verdict.NEW]
    if obstacles := [judgement for judgement in judgements if judgement.obstacle]:
        others = f" (and {len(obstacles) - 1} more)" if obstacles[1:] else ""
        fix = f"accept it by running with {SAVE} in place of --benchmark-compare"
        if obstacles[0].reference.took_turns:
            fix = "change the benchmark in a commit of its own, and leave it out with -k there"
        yield f"{obstacles[0].row.name}{others}: {obstacles[0].obstacle}; if that is meant, {fix}"
    elif not compared:
        yield f"nothing was compared; save a baseline with {SAVE}"
    for old in gone if compared else ():
        if any(row.file == old.file or row.short_name == old.short_name for row in new):
            yield (
                f"{old.name} is gone and a new test has no baseline, as after a rename; "
                f"compare before renaming, then save with {SAVE}"
            )
            break
    if strict:
        faults = {
            "are new": tally[Verdict.NEW],
            "are missing": tally[Verdict.MISSING],
            "have no timing baseline for this machine": len([j for j in compared if not j.time]),
        }
        if tally[Verdict.INCONCLUSIVE] > len(compared) / 4:
            faults["are inconclusive, over a quarter"] = tally[Verdict.INCONCLUSIVE]
        yield from (f"strict: {rows} row(s) {fault}" for fault, rows in faults.items() if rows)
