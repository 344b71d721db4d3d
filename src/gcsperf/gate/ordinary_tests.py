"""Judges an ordinary test in its parts, so that work which only moves is no regression or gain."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec.structs import replace

from gcsperf.declarations.figure import Figure
from gcsperf.gate import verdicts
from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.gate.references import Reference, Stored
from gcsperf.gate.results.record import CALL, SHARED, Row, TrialRecord
from gcsperf.gate.results.run import Run, short_names
from gcsperf.gate.rules.portable import BLOCK_ERROR, SHARE_OF_TIME
from gcsperf.gate.verdicts import Judgement
from gcsperf.measure.figures import estimated, modelled

MOVED = "it only moved"
_MAY_BE_WORSE = (Verdict.REGRESSED, Verdict.INCONCLUSIVE)
_Outcomes = Mapping[str, Outcome]


def judge(row: Row, run: Run, reference: Reference) -> Judgement:
    """Returns the judgement of an ordinary test, or of a row that such tests share."""
    baseline = reference.portable
    assert baseline is not None
    old, new = _taken_alike(baseline.row, row)

    def judged(view: Callable[[Row], Row]) -> Judgement:
        stored = Stored(view(old), baseline.run)
        alike = dataclasses.replace(reference, portable=stored, same_python=None)
        return verdicts.judge(view(new), run, alike)

    def outcomes(view: Callable[[Row], Row]) -> _Outcomes:
        return {each.figure.name: each for each in judged(view).outcomes}

    whole = judged(lambda each: each)
    found = {each.figure.name: each for each in whole.outcomes}
    if any(CALL in trial.parts for each in (old, new) for trial in each.portable.trials):
        found = _with_rises_of_the_call(found, outcomes(_call))
    if any(each.verdict is not Verdict.UNCHANGED for each in found.values()):
        found = _without_moves(found, outcomes(lambda each: _adding(each, [SHARED], 1)))
        if edited := _edited(old, new):
            rest = outcomes(lambda each: _adding(each, edited, -1))
            found = _without_new_set_up(found, rest, edited)
    if new.portable.is_only_the_pass:
        found = {name: _from_one_trial(each) for name, each in found.items()}
    if baseline.run.python == run.python:  # Another Python's own modules import other ones.
        found |= _new_imports(row, baseline.row, baseline.run)
    return dataclasses.replace(whole, row=row, reference=reference, outcomes=tuple(found.values()))


def _taken_alike(old: Row, new: Row) -> tuple[Row, Row]:
    """Returns both rows as they ran alone, or else both as they ran in their passes."""
    if old.portable.is_only_the_pass or new.portable.is_only_the_pass:
        return old.as_in_the_pass() or old, new.as_in_the_pass() or new
    return old, new


def _with_trials(row: Row, change: Callable[[TrialRecord], dict[str, tuple[float, ...]]]) -> Row:
    trials = tuple(replace(trial, figures=change(trial)) for trial in row.portable.trials)
    return replace(row, portable=replace(row.portable, trials=trials))


def _part(trial: TrialRecord, name: str) -> dict[str, float]:
    """Returns a part's figures, with the two times that follow from its others."""
    own = trial.parts.get(name, {})
    waiting = own.get(modelled.TIME.name, 0)
    return {
        modelled.UNTIL_QUIET.name: waiting,
        estimated.TIME.name: waiting + own.get("cpu", 0),
        **own,
    }


def _call(row: Row) -> Row:
    """Returns the row without its fixtures. A trial with no such part is all call."""

    def of_the_call(trial: TrialRecord) -> dict[str, tuple[float, ...]]:
        call = _part(trial, CALL)
        return (
            {n: (call.get(n, 0),) for n in trial.figures} if CALL in trial.parts else trial.figures
        )

    return _with_trials(row, of_the_call)


def _adding(row: Row, parts: Collection[str], sign: int) -> Row:
    """Returns the row with those parts added, or with the sign -1 taken off."""

    def summed(trial: TrialRecord) -> dict[str, tuple[float, ...]]:
        figures = dict(trial.figures)
        for part in parts:
            for name, value in _part(trial, part).items():
                if name in figures:
                    figures[name] = tuple(each + sign * value for each in figures[name])
        return figures

    return _with_trials(row, summed)


def _change(outcome: Outcome) -> float:
    return outcome.new - outcome.old


def _with_rises_of_the_call(whole: _Outcomes, call: _Outcomes) -> dict[str, Outcome]:
    """Finds the rises that slow fixtures would hide, and that they have not made up for."""
    found = dict(whole)
    for name, own in call.items():
        is_hidden = name in whole and whole[name].verdict is Verdict.UNCHANGED
        if (
            is_hidden
            and own.verdict is Verdict.REGRESSED
            and 2 * _change(whole[name]) > _change(own)
        ):
            found[name] = dataclasses.replace(own, caveat="in its call")
    return found


def _without_moves(own: _Outcomes, needed: _Outcomes) -> dict[str, Outcome]:
    """Lets a change pass that the rows which the test needs have made up for."""
    found = dict(own)
    for name, outcome in own.items():
        in_all = needed.get(name)
        if outcome.verdict is Verdict.UNCHANGED or not in_all or in_all.verdict is outcome.verdict:
            continue
        if _change(outcome) and _change(in_all) / _change(outcome) < 0.5:
            found[name] = outcome.passing_as(MOVED)
    return found


def _new_imports(row: Row, old: Row, baseline: Run) -> dict[str, Outcome]:
    """Returns an outcome if a call spends much on modules that the baseline never imported."""
    known = set(baseline.modules)
    new = {
        name: cpu for name, cpu in row.imports.items() if not known.issuperset(short_names([name]))
    }
    call = _call(old)
    computing = min((cpu for each in call.portable.trials for cpu in each.values("cpu")), default=0)
    figure = estimated.NEW_IMPORTS
    bound = max(
        BLOCK_ERROR,
        figure.tolerance.around(computing),
        SHARE_OF_TIME * (call.typical(modelled.TIME) or 0),
    )
    if not (known and old.has_requests) or sum(new.values()) <= bound:
        return {}
    most = max(new, key=new.__getitem__)
    return {figure.name: Outcome(figure, Verdict.REGRESSED, 0, sum(new.values()), caveat=most)}


def _edited(old: Row, new: Row) -> list[str]:
    """Returns the row's fixtures that are new, or whose own source has changed."""
    return [name for name, digest in new.sources.items() if old.sources.get(name) != digest]


def _without_new_set_up(
    own: _Outcomes, rest: _Outcomes, edited: Sequence[str]
) -> dict[str, Outcome]:
    """Lets a rise pass that lies wholly in the edited fixtures. `rest` is without those."""
    found = dict(own)
    for name, outcome in own.items():
        is_elsewhere = name in rest and rest[name].verdict in _MAY_BE_WORSE
        if (
            outcome.verdict in _MAY_BE_WORSE
            and not is_elsewhere
            and outcome.caveat != "in its call"
        ):
            found[name] = outcome.passing_as(f"new set-up in {' and '.join(edited)}")
    return found


def _from_one_trial(outcome: Outcome) -> Outcome:
    """Returns the outcome of a noisy figure as in doubt, if it moved. One pass cannot tell more."""
    outcome = dataclasses.replace(outcome, wants_more=False)
    if outcome.figure.of_rounds != "least" or outcome.verdict is Verdict.UNCHANGED:
        return outcome
    if outcome.verdict is Verdict.IMPROVED:
        return dataclasses.replace(outcome, verdict=Verdict.UNCHANGED)
    return dataclasses.replace(outcome, verdict=Verdict.INCONCLUSIVE, caveat="in one pass")


def with_moves_into_shared_rows(judgements: Sequence[Judgement]) -> list[Judgement]:
    """Lets shared rows change by as much as has moved between them and the tests."""
    # By figure, and by whether it has left the tests.
    moved: dict[tuple[Figure, bool], float] = defaultdict(float)
    files = set()
    for judgement in judgements:
        for outcome in (each for each in judgement.outcomes if each.passes_as == MOVED):
            key = (outcome.figure, _change(outcome) < 0)
            moved[key] = max(moved[key], abs(_change(outcome)))
            files.add(judgement.row.file)
    # What has gone into a new fixture explains no rise in another.
    other_files = {each.row.file for each in judgements if not each.row.is_shared} - files
    for row in (each.row for each in judgements if each.verdict is Verdict.NEW):
        if row.is_shared and row.file not in other_files:
            for key in [each for each in moved if each[1]]:
                moved[key] = max(moved[key] - (row.typical(key[0]) or 0), 0)

    def settled(outcome: Outcome) -> Outcome:
        key = (outcome.figure, _change(outcome) > 0)
        rest = abs(_change(outcome)) - moved[key]
        if outcome.verdict is Verdict.UNCHANGED or not moved[key] or rest > outcome.bound:
            return outcome
        moved[key] = max(-rest, 0)
        return outcome.passing_as(MOVED)

    return [
        dataclasses.replace(each, outcomes=tuple(map(settled, each.outcomes)))
        if each.row.is_shared
        else each
        for each in judgements
    ]
