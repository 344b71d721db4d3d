"""A conclusion in words: what moved, by how much, how sure, and what changed."""

import math
import os
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from gcsperf.base import units
from gcsperf.gate import parts, trades
from gcsperf.gate.conclusion import Conclusion
from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.gate.results.record import commit_change
from gcsperf.gate.results.work import differences
from gcsperf.gate.verdicts import Judgement
from gcsperf.measure.figures import estimated, growth, modelled
from gcsperf.report import effects, functions, table, traces
from gcsperf.service import costs
from gcsperf.service.request import KINDS

WIDTH = 100
INDENT = 11
MOST_LINES = 4  # With its heading, and a line on the rows that moved alike, a red takes six.
MOST_FIGURES = 4
STRAGGLER = 1.5
MOST_GROUPS = 10
IN_DOUBT = "STILL IN DOUBT"
_ALWAYS_COUNTED = ("regressed", "improved", "unchanged", "inconclusive", "new")


def explain(judgement: Judgement, is_verbose: bool = False) -> list[str]:
    heading = f"{judgement.verdict.upper()}  {traces.printable(judgement.row.name)}"
    if is_verbose or judgement.verdict is not Verdict.REGRESSED:
        return [heading, *wrap(reasons(judgement), indent=INDENT)]
    return [heading, *(" " * INDENT + line for line in in_brief(judgement))]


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
        named = re.findall(r"([^\s(]+\.py):(\d+)", "\n".join(_effects(judgement)))
        lines = (f"{file}:{line}" for file, line in named if os.path.isfile(file))
        moves = ", ".join(each.figure.title for each in moved(judgement)[:1])
        place = cause.place if cause else ""
        groups[place or next(lines, judgement.obstacle or moves or "time")].append(judgement)
    return groups


def not_gated(tests: Mapping[str, Sequence[str]]) -> list[str]:
    """Returns a line for each cause that some tests have no row. `tests` has them by cause."""
    causes = sorted(tests, key=lambda why: -len(tests[why]))
    lines = [f"not gated, as {why}: {some_of(tests[why])}" for why in causes[:MOST_GROUPS]]
    others = [test for why in causes[MOST_GROUPS:] for test in tests[why]]
    return lines + [f"not gated, for other causes: {some_of(others)}"] * bool(others)


def some_of(names: Sequence[str], most: int = 3) -> str:
    """Returns the first few names, and how many more there are."""
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return traces.printable(", ".join(names[:most])) + more


def in_brief(judgement: Judgement) -> list[str]:
    """Returns what moved, its cause and its effect, in at most `MOST_LINES` lines."""
    if judgement.verdict is not Verdict.REGRESSED:
        return reasons(judgement)
    figures = _figures(judgement, MOST_FIGURES)
    effect = (f"effect  {line}" for line in _effects(judgement))
    return ["; ".join(figures), *_cause(judgement), *effect][:MOST_LINES]


def reasons(judgement: Judgement) -> list[str]:
    """Returns all that is known of why a row has its verdict."""
    row = judgement.row
    lines = [*_figures(judgement), *_cause(judgement)]
    lines += [f"effect  {line}" for line in _effects(judgement)]
    if why := row.portable.why_not_alone:
        lines.append(f"judged in the pass, as it fails alone ({why})")
    is_faster = judgement.verdict is Verdict.REGRESSED and _is_faster(judgement)
    if is_faster and judgement.reference.portable:
        lines.append(_cost(judgement))
    return lines


def _figures(judgement: Judgement, most: int | None = None) -> list[str]:
    lines = [judgement.obstacle, _time(judgement)]
    lines += [f"--benchmark-compare-fail: {why}" for why in judgement.failed_checks]
    phrases = [*map(_phrase, moved(judgement)), *_mean_read(judgement)]
    more = [f"and {len(phrases) - most} more figure(s)"] if most and phrases[most:] else []
    lines.append(", ".join([*phrases[:most], *more]))
    traded = [each for each in judgement.outcomes if each.passes_as == trades.TRADED]
    if traded := [each for each in traded if not _is_echo(each, judgement)]:
        lines.append(f"in exchange: {', '.join(map(_phrase, traded))}")
    if judgement.verdict is Verdict.REGRESSED and _is_faster(judgement):
        lines.append(f"its time fell, but {', '.join(_titles_of_worse(judgement))} rose")
    return list(filter(None, lines))


def _cause(judgement: Judgement) -> list[str]:
    cause = judgement.row.cause
    if not cause or judgement.verdict is not Verdict.REGRESSED:
        return []
    first, *others = map(traces.printable, cause.lines)
    return [f"cause   {first}", *([f"        {' and '.join(others)}"] if others else [])]


def _effects(judgement: Judgement) -> list[str]:
    row = judgement.row
    lines = []
    if judgement.verdict is Verdict.REGRESSED:
        if _waits_more_than_it_computes(judgement):
            lines += _where(judgement) + functions.explain(judgement)
        else:
            lines += functions.explain(judgement) + _where(judgement)
        lines += _lost_overlap(judgement)
        lines += map(traces.printable, row.growth)
    if row.rank_times and max(row.rank_times) > STRAGGLER * min(row.rank_times):
        lines.append(table.slowest_rank(row))
    return lines


def _waits_more_than_it_computes(judgement: Judgement) -> bool:
    """Returns whether most of the added time is waiting. More requests also compute more."""
    waiting = judgement.on(modelled.TIME)
    if not waiting or waiting.verdict is not Verdict.REGRESSED:
        return False
    whole = judgement.on(estimated.TIME)
    return not whole or 2 * (waiting.new - waiting.old) > whole.new - whole.old


def _lost_overlap(judgement: Judgement) -> list[str]:
    """Returns a line if the estimate rose, though neither the waiting nor the computing did."""
    whole, waiting = judgement.on(estimated.TIME), judgement.on(modelled.TIME)
    if not (whole and waiting and whole.verdict is Verdict.REGRESSED):
        return []
    if 2 * (waiting.new - waiting.old + whole.computing_change) > whole.new - whole.old:
        return []
    most = max(judgement.row.functions, key=lambda function: function.cpu, default=None)
    where = f", most of it at {most.call_site or most.function}" if most else ""
    return [traces.printable(f"a lost overlap: computing no longer runs beside the waiting{where}")]


def _is_faster(judgement: Judgement) -> bool:
    times = filter(None, [judgement.time, judgement.on(modelled.TIME)])
    return {time.verdict for time in times} - {Verdict.UNCHANGED} == {Verdict.IMPROVED}


def _titles_of_worse(judgement: Judgement) -> list[str]:
    worse = (each for each in judgement.outcomes if each.verdict is Verdict.REGRESSED)
    return [outcome.figure.title for outcome in worse] or ["--benchmark-compare-fail"]


def _time(judgement: Judgement) -> str:
    time = judgement.time
    trials = judgement.row.trials
    if not time or time.verdict is Verdict.UNJUDGED:  # The obstacle has said why.
        return ""
    if not (time.ratio and time.interval):
        return _phrase(time)
    low, high = map(units.change, time.interval)
    # The change is at equal machine speed, so the two measured times may tell another story.
    is_adjusted = not math.isclose(time.ratio, time.new / time.old, rel_tol=0.1)
    adjusted = " at equal machine speed" if is_adjusted else ""
    of_trials = f", {len(trials)} trials" if trials else ""
    caveat = f"; {time.caveat}" if time.caveat else ""
    return (
        f"{units.seconds(time.old)} -> {units.seconds(time.new)}   "
        f"{units.change(time.ratio)}{adjusted} ({low} to {high}{of_trials}){caveat}"
    )


def moved(judgement: Judgement) -> list[Outcome]:
    """Returns the figures that changed, but for wall time and for those that only echo another."""
    found = [each for each in judgement.outcomes if each.verdict is not Verdict.UNCHANGED]
    return [each for each in found if each is not judgement.time and not _is_echo(each, judgement)]


def _is_echo(outcome: Outcome, judgement: Judgement) -> bool:
    """Returns whether a figure of the first round, or until quiet, moved as the rounds did."""
    if outcome.figure in (modelled.UNTIL_QUIET, modelled.FIRST_ROUND_TIME):
        usual = [judgement.on(modelled.TIME)]
    elif outcome.figure in functions.OF_LATER_ROUNDS:
        later = judgement.on(functions.OF_LATER_ROUNDS[outcome.figure])
        has_moved = later and (later.verdict, later.passes_as) == (
            outcome.verdict,
            outcome.passes_as,
        )
        return bool(has_moved)
    elif outcome.figure is modelled.FIRST_ROUND_REQUESTS:
        usual = [each for each in judgement.outcomes if each.figure.name in KINDS]
    else:
        return False
    change = sum(each.new - each.old for each in usual if each)
    return math.isclose(outcome.new - outcome.old, change, rel_tol=0.05)


def _where(judgement: Judgement) -> list[str]:
    """Returns what the traces tell of a regression. They know nothing of computing or memory."""
    worse = (each for each in judgement.outcomes if each.verdict is Verdict.REGRESSED)
    if not any(each.figure.group in ("time", "model", "counts") for each in worse):
        return []
    row = judgement.row
    baseline = judgement.reference.portable
    old = baseline.row if baseline else None
    first_round = judgement.on(modelled.FIRST_ROUND_TIME)
    is_worse = first_round and first_round.verdict is Verdict.REGRESSED
    if row.first_trace and is_worse and first_round in moved(judgement):
        first = (old.first_trace or old.trace) if old else None
        return [f"in the first round, {each}" for each in effects.explain(first, row.first_trace)]
    return effects.explain(old.trace if old else None, row.trace) if row.trace else []


def _cost(judgement: Judgement) -> str:
    assert judgement.reference.portable is not None
    old = judgement.reference.portable.row.typical_counts
    new = judgement.row.typical_counts
    prices = costs.CostModel()
    requests = 1000 * (prices.dollars(new) - prices.dollars(old))
    egress = 1000 * (costs.egress_dollars(new) - costs.egress_dollars(old))
    text = f"1,000 rounds cost {units.dollars(requests)} in requests"
    return f"{text}, and {units.dollars(egress)} if reads leave Google Cloud" if egress else text


def _phrase(outcome: Outcome) -> str:
    old, new = (units.value(each, outcome.figure.unit) for each in (outcome.old, outcome.new))
    if old == new and outcome.old != outcome.new:  # Three digits would hide the change.
        old, new = (
            f"{each:,.9g} {outcome.figure.unit}".strip() for each in (outcome.old, outcome.new)
        )
    caveat = f" ({outcome.caveat})" if outcome.caveat else ""
    return f"{outcome.figure.title} {old} -> {new}{caveat}"


def _mean_read(judgement: Judgement) -> list[str]:
    found = {outcome.figure.name: outcome for outcome in judgement.outcomes}
    reads = found.get("download")
    size = found.get("bytes_down")
    if not (reads and size and reads.old and reads.new) or reads.verdict is Verdict.UNCHANGED:
        return []
    before = units.size(size.old / reads.old)
    after = units.size(size.new / reads.new)
    return [f"mean read {before} -> {after}"] if before != after else []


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
            if each.passes_as not in ("", parts.MOVED, trades.TRADED)
        )
        if first := next(passed, None):
            rises[first.passes_as].append(f"{judgement.row.name} ({_phrase(first)})")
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


def wrap(texts: Iterable[str], indent: int = 0) -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, " " * indent, " " * (indent or 4), break_on_hyphens=False)
    return [line for text in texts for line in wrapper.wrap(text)]
