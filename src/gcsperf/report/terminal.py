"""Puts a conclusion in words: the rows that moved, what has changed, and the tally."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gcsperf.base import units
from gcsperf.gate import ordinary_tests, trades
from gcsperf.gate.conclusion import Conclusion
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.results.run import commit_change
from gcsperf.gate.results.work import differences
from gcsperf.gate.verdicts import Judgement
from gcsperf.measure.figures import growth, modelled
from gcsperf.report import reasons
from gcsperf.report.text import printable, some_of, wrap
from gcsperf.studies.sides.alternation import SideBySide

INDENT = 11
MOST_GROUPS = 10
IN_DOUBT = "STILL IN DOUBT"
_ALWAYS_COUNTED = ("regressed", "improved", "unchanged", "inconclusive", "new")


def explain(judgement: Judgement, is_verbose: bool = False) -> list[str]:
    heading = f"{judgement.verdict.upper()}  {printable(judgement.row.name)}"
    if is_verbose or judgement.verdict is not Verdict.REGRESSED:
        return [heading, *wrap(reasons.in_full(judgement), indent=INDENT)]
    return [heading, *(" " * INDENT + line for line in reasons.in_brief(judgement))]


def explain_all(judgements: Sequence[Judgement], is_verbose: bool = False) -> list[str]:
    """Explains each benchmark, and of the ordinary tests one for each line at fault."""
    benchmarks = (each for each in judgements if not each.row.is_ordinary_test)
    lines = [line for each in benchmarks for line in explain(each, is_verbose)]
    groups = by_line_at_fault([each for each in judgements if each.row.is_ordinary_test])
    largest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    for _, (first, *others) in largest_first[:MOST_GROUPS]:
        lines += explain(first, is_verbose)
        if others:
            names = some_of([each.row.name for each in others], 2)
            lines.append(f"{' ' * INDENT}and {len(others)} more that moved alike: {names}")
    if rest := [place for place, _ in largest_first[MOST_GROUPS:]]:
        tests = sum(len(groups[place]) for place in rest)
        lines += wrap([f"and {tests} more {judgements[0].verdict} test(s), for {some_of(rest)}"])
    return lines


def by_line_at_fault(judgements: Sequence[Judgement]) -> dict[str, list[Judgement]]:
    """Groups rows by their cause, or else by the line of their effect, or else by what moved.

    In a group, a row whose cause was proved comes first.
    """
    groups = defaultdict(list)
    for judgement in sorted(judgements, key=lambda j: not (j.row.cause and j.row.cause.is_proved)):
        cause = judgement.row.cause
        named = re.findall(r"([^\s(]+\.py):(\d+)", "\n".join(reasons.effect_lines(judgement)))
        lines = (f"{file}:{line}" for file, line in named if os.path.isfile(file))
        moves = ", ".join(each.figure.title for each in reasons.moved(judgement)[:1])
        place = cause.place if cause else ""
        groups[place or next(lines, judgement.obstacle or moves or "time")].append(judgement)
    return groups


def not_gated(tests: Mapping[str, Sequence[str]]) -> list[str]:
    """Returns a line for each cause that some tests have no row. `tests` has them by cause."""
    causes = sorted(tests, key=lambda why: -len(tests[why]))
    lines = [f"not gated, as {why}: {some_of(tests[why])}" for why in causes[:MOST_GROUPS]]
    others = [test for why in causes[MOST_GROUPS:] for test in tests[why]]
    return lines + [f"not gated, for other causes: {some_of(others)}"] * bool(others)


def of_two_sides(result: SideBySide) -> list[str]:
    """Returns what each side ran, how they differ, and which tests were not gated."""
    changed = ", ".join(result.differences) or "no recorded version or setting differs"
    return [*result.imported, f"from A to B: {changed}", *not_gated(result.not_gated)]


def changed_since(conclusion: Conclusion) -> list[str]:
    """Returns what is under test and differs from the baselines that were used."""
    run = conclusion.run
    lines = []
    references = (judgement.reference for judgement in conclusion.judgements)
    used = {id(s.run): s.run for each in references for s in (each.timed, each.portable) if s}
    for old in used.values():
        shared = sorted(old.versions.keys() & run.versions.keys())
        changes = differences(*({name: r.versions[name] for name in shared} for r in (old, run)))
        if not (old.plain or run.plain):
            changes += differences(old.variables, run.variables)
        elif not str(run.machine.get("cpu")).startswith(str(old.machine.get("cpu"))):
            changes += differences(*({"cpu": r.machine.get("cpu", "unknown")} for r in (old, run)))
        changes += commit_change(old, run)
        name = f" {old.path.stem}" if old.path else ""
        what = ", ".join(changes) or "no version, variable or commit"
        lines.append(f"changed since the baseline{name}: {what}")
    return wrap(lines)


def background(conclusion: Conclusion, changes: Sequence[str] | None = None) -> list[str]:
    """Returns what changed since the baselines, or else `changes`, and the run's notes."""
    changed = changed_since(conclusion) if changes is None else wrap(changes)
    return changed + wrap(conclusion.notes)


def evidence(
    conclusion: Conclusion, background: Sequence[str] = (), is_verbose: bool = False
) -> list[str]:
    """Returns all that follows the table."""
    lines = []
    judgements = conclusion.judgements
    tally = conclusion.tally
    for verdict in (Verdict.IMPROVED, Verdict.INCONCLUSIVE, Verdict.UNJUDGED, Verdict.REGRESSED):
        lines += explain_all(conclusion.having(verdict), is_verbose)
    for reason in dict.fromkeys(each.reason for each in conclusion.accepted):
        accepted = [each.judgement for each in conclusion.accepted if each.reason == reason]
        lines += wrap([f"ACCEPTED against the base branch's baseline, as: {reason}"])
        lines += explain_all(accepted, is_verbose)
    lines += wrap(_new_set_up(judgements))
    lines += background
    lines += wrap(conclusion.warnings)
    if judgements and conclusion.is_compared:
        shown = dict.fromkeys([*map(Verdict, _ALWAYS_COUNTED), *tally])
        counts = ", ".join(f"{tally[verdict]} {verdict}" for verdict in shown)
        lines.append(f"{counts}; compared: {_what_was_compared(judgements)}")
    elif judgements:
        lines.append("not compared: add --benchmark-compare to judge these rows")
    lines += wrap(f"CANNOT JUDGE: {problem}" for problem in conclusion.problems)
    return lines + [f"ERROR: {error}" for error in conclusion.errors]


def _new_set_up(judgements: Sequence[Judgement]) -> list[str]:
    """Lists the rises that pass because they lie in a fixture that was edited."""
    rises = defaultdict(list)
    for judgement in judgements:
        passed = (
            each
            for each in judgement.outcomes
            if each.passes_as not in ("", ordinary_tests.MOVED, trades.TRADED)
        )
        if first := next(passed, None):
            rises[first.passes_as].append(f"{judgement.row.name} ({reasons.phrase(first)})")
    return [f"{why}, whose source was edited: {some_of(rows)}" for why, rows in rises.items()]


def _what_was_compared(judgements: Sequence[Judgement]) -> str:
    rows = Counter({"on timings": 0, "on modelled time": 0})
    for judgement in judgements:
        bases = {
            "on timings": judgement.time,
            "on modelled time": judgement.on(modelled.TIME),
            "on predicted growth": judgement.on(growth.TIME),
        }
        found = [basis for basis, outcome in bases.items() if outcome]
        rows.update(found or ["on counts and resources alone"] * bool(judgement.outcomes))
    return ", ".join(f"{count} {basis}" for basis, count in rows.items())


def doubts(conclusion: Conclusion) -> list[str]:
    """Returns a last line, where a green exit code would hide a large suspect."""
    times = {j.row.name: j.time for j in conclusion.judgements if j.time and j.is_suspect}
    if not times:
        return []
    name = max(times, key=lambda name: times[name].ratio or 0)
    more = f", and {len(times) - 1} more row(s)" if len(times) > 1 else ""
    change = units.change(times[name].ratio or 1)
    caveat = times[name].caveat
    return [f"{IN_DOUBT}: {name} measured {change}{more}; {caveat}. Run it on an idle machine"]
