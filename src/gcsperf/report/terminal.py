"""A conclusion in words: what moved, by how much, how sure, and what changed."""

import textwrap
from collections.abc import Iterable, Sequence

from gcsperf import prices, units
from gcsperf.figures import modelled
from gcsperf.gate.conclusion import Conclusion
from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.gate.rules import counted
from gcsperf.gate.verdicts import Judgement
from gcsperf.report import table, traces
from gcsperf.results.record import commit_change
from gcsperf.results.work import differences

WIDTH = 100
STRAGGLER = 1.5
IN_DOUBT = "STILL IN DOUBT"
_ALWAYS_COUNTED = ("regressed", "improved", "unchanged", "inconclusive", "new")


def explain(judgement: Judgement) -> list[str]:
    heading = wrap([f"{judgement.verdict.upper()}  {judgement.row.name}"])
    return heading + wrap(reasons(judgement), indent=11)


def reasons(judgement: Judgement) -> list[str]:
    row, time = judgement.row, judgement.time
    lines = [judgement.obstacle]
    if time and time.ratio and time.interval:
        low, high = map(units.change, time.interval)
        trials = f", {len(row.trials)} trials" if row.trials else ""
        lines.append(
            f"{units.seconds(time.old)} -> {units.seconds(time.new)}   "
            f"{units.change(time.ratio)} ({low} to {high}{trials})"
            + (f"; {time.caveat}" if time.caveat else "")
        )
    elif time:
        lines.append(_phrase(time))
    lines += [f"--benchmark-compare-fail: {why}" for why in judgement.failed_checks]
    moved = [f for f in judgement.outcomes if f is not time and f.verdict is not Verdict.UNCHANGED]
    lines.append(", ".join([*map(_phrase, moved), *_mean_read(judgement)]))
    worse, better = (
        ", ".join(found.figure.title for found in judgement.outcomes if found.verdict is verdict)
        for verdict in (Verdict.REGRESSED, Verdict.IMPROVED)
    )
    if traded := [outcome for outcome in judgement.outcomes if outcome.is_traded]:
        lines.append(f"in exchange: {', '.join(map(_phrase, traded))}; {_cost(judgement)}")
    if worse and any(
        f and f.verdict is Verdict.IMPROVED for f in (time, judgement.on(modelled.TIME))
    ):
        lines.append(f"faster, and no trade that the gate allows. Better: {better}. Worse: {worse}")
    if row.trace and judgement.verdict is Verdict.REGRESSED:
        stored = judgement.reference.portable
        lines += traces.changes(stored.row.trace if stored else None, row.trace)
    if row.rank_times and max(row.rank_times) > STRAGGLER * min(row.rank_times):
        lines.append(table.slowest_rank(row))
    return list(filter(None, lines))


def _cost(judgement: Judgement) -> str:
    assert judgement.reference.portable is not None
    old, new = (
        counted.typical(row.counts) for row in (judgement.reference.portable.row, judgement.row)
    )
    requests, egress = ((of(new) - of(old)) * 1000 for of in (prices.of_requests, prices.of_egress))
    text = f"1,000 rounds cost {units.dollars(requests)} in requests"
    return f"{text}, and {units.dollars(egress)} if reads leave Google Cloud" if egress else text


def _phrase(outcome: Outcome) -> str:
    old, new = (units.value(each, outcome.figure.unit) for each in (outcome.old, outcome.new))
    caveat = f" ({outcome.caveat})" if outcome.caveat else ""
    return f"{outcome.figure.title} {old} -> {new}{caveat}"


def _mean_read(judgement: Judgement) -> list[str]:
    found = {outcome.figure.name: outcome for outcome in judgement.outcomes}
    reads, size = found.get("download"), found.get("bytes_down")
    if not (reads and size and reads.old and reads.new) or reads.verdict is Verdict.UNCHANGED:
        return []
    return [f"mean read {units.size(size.old / reads.old)} -> {units.size(size.new / reads.new)}"]


def changed_since(conclusion: Conclusion) -> list[str]:
    """What is under test and differs from the baselines that were used."""
    run, lines = conclusion.run, []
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


def evidence(conclusion: Conclusion, changes: Sequence[str] | None = None) -> list[str]:
    """All that follows the table. `changes` stand in for what changed since the baselines."""
    lines, judgements, tally = [], conclusion.judgements, conclusion.tally
    for verdict in (Verdict.IMPROVED, Verdict.INCONCLUSIVE, Verdict.UNJUDGED, Verdict.REGRESSED):
        lines += [line for judgement in conclusion.having(verdict) for line in explain(judgement)]
    lines += changed_since(conclusion) if changes is None else wrap(changes)
    lines += wrap(conclusion.warnings)
    if judgements and conclusion.is_compared:
        shown = dict.fromkeys([*map(Verdict, _ALWAYS_COUNTED), *tally])
        lines.append(", ".join(f"{tally[verdict]} {verdict}" for verdict in shown))
        timed = [j for j in judgements if j.time]
        clocked = [j for j in judgements if j.on(modelled.TIME)]
        others = [j for j in judgements if j.outcomes and not (j.time or j.on(modelled.TIME))]
        lines.append(
            f"compared: {len(timed)} on timings, {len(clocked)} on modelled time, "
            f"{len(others)} on neither"
        )
    elif judgements:
        lines.append("not compared: add --benchmark-compare to judge these rows")
    lines += wrap(f"CANNOT JUDGE: {problem}" for problem in conclusion.problems)
    return lines + [f"ERROR: {error}" for error in conclusion.errors]


def doubts(conclusion: Conclusion) -> list[str]:
    """The last line, where a green exit code would hide a large suspect."""
    times = {j.row.name: j.time for j in conclusion.judgements if j.time and j.is_suspect}
    if not times:
        return []
    name = max(times, key=lambda name: times[name].ratio or 0)
    more = f", and {len(times) - 1} more row(s)" if len(times) > 1 else ""
    change, caveat = units.change(times[name].ratio or 1), times[name].caveat
    return [f"{IN_DOUBT}: {name} measured {change}{more}; {caveat}. Run it on an idle machine"]


def wrap(texts: Iterable[str], indent: int = 0) -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, " " * indent, " " * (indent or 4), break_on_hyphens=False)
    return [line for text in texts for line in wrapper.wrap(text)]
