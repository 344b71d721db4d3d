"""Checks, before the first trial, whether the run can be compared with any baseline."""

from collections.abc import Mapping
from typing import Any

from gcsperf.gate import verdicts
from gcsperf.gate.excuses import SAVE
from gcsperf.gate.references import Baselines, Stored
from gcsperf.gate.results.record import MODEL
from gcsperf.gate.results.run import Run
from gcsperf.gate.results.work import BUCKET_TYPE, FAULTS, differences


def refusal(
    run: Run, baselines: Baselines, work: Mapping[str, Mapping[str, Any]], timings_for: str = ""
) -> str | None:
    """Returns why nothing could be compared, if that is so.

    `work` has what is known of each test's work. `timings_for` names an option that needs timings.
    """
    named = [stored for stored in baselines.of_tests(work) if _is_of_this_model(stored)]
    changes = [_changes(stored, work[stored.row.test]) for stored in named]
    alike = [stored for stored, changed in zip(named, changes, strict=True) if not changed]
    timed = [stored for stored in alike if run.timings and stored.has_timings]
    if any(map(baselines.gates_timings, timed)):
        return None
    for stored in timed:
        changed = baselines.machine_changes(stored.run)
        if len(changed) == 1 and changed[0].startswith("workers "):
            return (
                f"the timing baseline was saved with {stored.run.machine['workers']} worker(s) "
                f"and this run has {run.machine['workers']}, so no timing could be compared; "
                "match its -n, or pass --perf-gate=portable"
            )
    fix = f"save a baseline with {SAVE}"
    if any(map(_has_portable_figure, alike)):
        return (
            f"{timings_for} needs a timing baseline for this machine; {fix}"
            if timings_for
            else None
        )
    if not baselines.runs:
        why = "the storage holds no baseline (autosaves and red runs are not one)"
    elif not named:
        why = "no baseline has any of the selected tests"
    elif not alike:
        nearest = min(changes, key=len)
        why = f"the baseline did other work ({', '.join(nearest)})"
    elif timed:
        changed = baselines.machine_changes(timed[0].run)
        why = f"the baseline is of another machine ({', '.join(changed)})"
    else:
        why = "these tests have no portable figure, and no timing baseline is in use"
    return f"nothing could be compared: {why}; {fix}"


def outdated(run: Run, baselines: Baselines, work: Mapping[str, Mapping[str, Any]]) -> list[Stored]:
    """Returns the baselines of an earlier model that this run needs, and that nothing replaces."""
    alike = [each for each in baselines.of_tests(work) if not _changes(each, work[each.row.test])]

    def serves(stored: Stored) -> set[tuple[str, bool]]:
        is_for_timings = run.timings and baselines.gates_timings(stored)
        return {(stored.row.test, False), (stored.row.test, is_for_timings)}

    replaced = {use for stored in alike if _is_of_this_model(stored) for use in serves(stored)}
    return [stored for stored in alike if serves(stored) - replaced]


def _is_of_this_model(stored: Stored) -> bool:
    return stored.row.model == MODEL or stored.run.plain


def _changes(stored: Stored, known: Mapping[str, Any]) -> list[str]:
    old = {key: stored.row.work.get(key, value) for key, value in known.items()}
    new = dict(known)
    # A work identity leaves these keys out when they have their usual values.
    usual = {FAULTS: "none"} | (
        {} if str(known.get("backend")).startswith("gcs") else {BUCKET_TYPE: "flat"}
    )
    for key, value in usual.items() if "backend" in known else ():
        old[key] = stored.row.work.get(key, value)
        new.setdefault(key, value)
    return differences(old, new)


def _has_portable_figure(stored: Stored) -> bool:
    return any(f.portable and stored.row.values(f) for f in verdicts.figures_of(stored.run))
