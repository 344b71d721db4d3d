"""Writes the warnings about a run: what a reader should know, though it changes no verdict."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from gcsperf.gate.excuses import SAVE, Excuse
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.results.run import Run
from gcsperf.gate.rules import timed
from gcsperf.gate.verdicts import Judgement

MOST_WAVERING = 10


def of_comparison(run: Run, judgements: Sequence[Judgement]) -> Iterator[str]:
    compared = [judgement for judgement in judgements if judgement.outcomes]
    for (titles, reason), rows in excuses(
        [each for each in judgements if _has_a_baseline(each)]
    ).items():
        yield f"{rows} row(s) not compared on {titles}: {reason}"
    if weak := [each.time for each in compared if each.time and _has_a_plain_side(each)]:
        yield f"{len(weak)} plain row(s) have {max(outcome.caveat for outcome in weak)}"
    yield from _wavering(compared)
    yield from _perhaps_renamed(judgements)
    if all(judgement.reference.took_turns for judgement in compared):
        return  # There is no baseline to save.
    if any(judgement.verdict is Verdict.IMPROVED for judgement in judgements):
        yield "save a new baseline for the improved rows: a stale one hides the next regression"


def of_wall_time(run: Run, judgements: Sequence[Judgement]) -> Iterator[str]:
    """Yields how to gate wall time, if some row was compared without it."""
    stored = [each for each in judgements if each.outcomes and not each.reference.took_turns]
    if run.timings and any(not (each.time or each.row.is_only_modelled) for each in stored):
        yield f"to gate wall time on this machine too, run once with {SAVE}"


def excuses(
    judgements: Sequence[Judgement], but_for: Collection[Excuse] = ()
) -> Counter[tuple[str, str]]:
    """Returns how many rows went without which figures, and for which reason."""
    rows: Counter[tuple[str, str]] = Counter()
    for judgement in judgements:
        titles = defaultdict(list)
        for figure, excuse in judgement.excused.items():
            detail = judgement.reference.why_untimed if excuse is Excuse.NO_TIMING_BASELINE else ""
            if excuse not in but_for:
                titles[detail or excuse.value].append(figure.title)
        rows.update((", ".join(names), reason) for reason, names in titles.items())
    return rows


def _has_a_baseline(judgement: Judgement) -> bool:
    reference = judgement.reference
    return bool(reference.portable or reference.timed or reference.why_untimed)


def _wavering(judgements: Sequence[Judgement]) -> Iterator[str]:
    """Names the baselines that waver, once for a test, as a part repeats its test's counts."""
    rows: dict[tuple[str, str], str] = {}
    for judgement in judgements:
        if first := next((each for each in judgement.outcomes if each.wavering), None):
            rows.setdefault((judgement.row.test, first.wavering), judgement.row.name)
    for (_, wavering), name in list(rows.items())[:MOST_WAVERING]:
        yield f"{name}: {wavering}"
    if len(rows) > MOST_WAVERING:
        yield f"the baselines of {len(rows) - MOST_WAVERING} more row(s) waver"


def _perhaps_renamed(judgements: Sequence[Judgement]) -> Iterator[str]:
    """Yields a line if an ordinary test with requests is gone, and another in its file is new."""
    tests = [each for each in judgements if each.row.is_ordinary_test and each.row.has_requests]
    new = {each.row.file: each.row for each in tests if each.verdict is Verdict.NEW}
    for old in (each.row for each in tests if each.verdict is Verdict.MISSING):
        if row := new.get(old.file):
            yield (
                f"{old.name} is gone and {row.short_name} is new; "
                "a renamed test is not compared, so rename it in a change of its own"
            )
            break


def _has_a_plain_side(judgement: Judgement) -> bool:
    stored = judgement.reference.timed
    return judgement.row.is_plain or bool(stored and stored.row.is_plain)


def of_run(run: Run) -> Iterator[str]:
    for why, rows in Counter(row.portable.unclocked for row in run.rows).items():
        if why:
            yield f"{rows} row(s) have no modelled time: {why}"
    for test in dict.fromkeys(row.test for row in run.rows if row.is_silent):
        yield f"{test} has a bucket and made no request; its client may have gone elsewhere"
    busy = [row for row in run.rows if 2 * len(timed.undisturbed(row.trials)) < len(row.trials)]
    if busy and run.timings:
        advice = "; save again when it is idle, as this baseline is slow" if run.reason else ""
        yield f"something else was using this machine during {len(busy)} row(s){advice}"
    for test, reason in run.known_failures.items():
        yield f"{test} fails, as is known: {reason}"
    if run.broken:
        yield f"{len(run.broken)} test(s) broke and have no row, such as {run.broken[0]}"
