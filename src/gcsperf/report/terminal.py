"""The closing table, at 100 columns, and what a failure says."""

import itertools
import textwrap
from collections.abc import Iterator, Sequence

from gcsperf.gate import counts
from gcsperf.gate.findings import Finding, Verdict
from gcsperf.gate.outcome import Outcome
from gcsperf.gate.verdicts import Judgement
from gcsperf.report import units
from gcsperf.results import identity
from gcsperf.results.record import Row, Run
from gcsperf.store.kinds import KINDS

WIDTH = 100
STRAGGLER = 1.5
_NAME = 43
_LABELS = {
    "upload": "uploads",
    "download": "downloads",
    "list": "lists",
    "stat": "stats",
    "delete": "deletes",
    "other": "other requests",
    "bytes_up": "uploaded",
    "bytes_down": "downloaded",
    "memory": "peak memory",
    "device_memory": "peak device memory",
}


def table(judgements: Sequence[Judgement], is_compared: bool = True, hosts: int = 1) -> list[str]:
    judged = ("change (interval)", "verdict") if is_compared else ("", "")
    lines = [_line("row", "time", "MB/s", "requests", *judged)]
    in_order = sorted(judgements, key=lambda judgement: judgement.row.file)
    for file, group in itertools.groupby(in_order, key=lambda judgement: judgement.row.file):
        lines += [file] * bool(file)
        for judgement in group:
            name = f" {judgement.row.short_name}"
            if len(name) > _NAME:
                lines += wrap(name)
                name = ""
            figures = cells(judgement)
            lines.append(_line(name, *figures[:3], *(figures[3:] if is_compared else judged)))
            if hosts > 1 and (slowest := slowest_rank(judgement.row, hosts)):
                lines += [f"   {slowest}"] * (not judgement.is_missing)
    return lines


def cells(judgement: Judgement) -> tuple[str, ...]:
    """Time, throughput, requests, change and verdict."""
    figures = ("", "", "") if judgement.is_missing else _figures(judgement.row)
    return *figures, _change(judgement), _word(judgement.verdict)


def slowest_rank(row: Row, hosts: int = 1) -> str:
    if not (times := row.rank_times):
        return ""
    rank = times.index(max(times))
    host = f" on host {rank * hosts // len(times)}" * (hosts > 1)
    slowest, fastest = units.seconds(max(times)), units.seconds(min(times))
    return f"slowest: rank {rank}{host}, {slowest}; the fastest took {fastest}"


def _line(*texts: str) -> str:
    name, time, rate, requests, change, verdict = texts
    return f"{name:<{_NAME}}{time:>8}{rate:>6}{requests:>9}  {change:<20}{verdict}".rstrip()


def _word(verdict: Verdict) -> str:
    return verdict.upper() if verdict is Verdict.REGRESSED else verdict


def _figures(row: Row) -> tuple[str, str, str]:
    time = row.stats["median"]
    typical = counts.typical(row.counts)
    requests = str(sum(typical.get(kind, 0) for kind in KINDS)) if typical else "-"
    return units.seconds(time), f"{row.payload / time / 1e6:.0f}" if row.payload else "-", requests


def _change(judgement: Judgement) -> str:
    time = judgement.time
    if time is None or time.ratio is None or time.interval is None:
        return "counts only" if judgement.findings else ""
    low, high = map(units.change, time.interval)
    return f"{units.change(time.ratio):>4} ({low}, {high})"


def explain(judgement: Judgement) -> list[str]:
    heading = wrap(f"{judgement.verdict.upper()}  {judgement.row.name}")
    return heading + [piece for line in reasons(judgement) for piece in wrap(line, indent=11)]


def reasons(judgement: Judgement) -> list[str]:
    """What got worse or better, by how much, and how sure."""
    row, time = judgement.row, judgement.time
    lines = []
    if time and time.ratio and time.interval:
        low, high = map(units.change, time.interval)
        trials = f", {len(row.trials)} trials" if row.trials else ""
        lines.append(
            f"{units.seconds(time.old)} -> {units.seconds(time.new)}   "
            f"{units.change(time.ratio)} ({low} to {high}{trials})"
            + (f"; {time.caveat}" if time.caveat else "")
        )
    moved = [f for f in judgement.findings if f is not time and f.verdict is not Verdict.UNCHANGED]
    phrases = [*map(_phrase, moved), *_mean_read(judgement)]
    lines += [", ".join(phrases)] * bool(phrases)
    worse, better = (
        ", ".join(_LABELS.get(f.figure, f.figure) for f in judgement.findings if f.verdict is kind)
        for kind in (Verdict.REGRESSED, Verdict.IMPROVED)
    )
    if worse and time and time.verdict is Verdict.IMPROVED:
        lines.append(f"a trade, and each figure is judged alone. Better: {better}. Worse: {worse}")
    if row.rank_times and max(row.rank_times) > STRAGGLER * min(row.rank_times):
        lines.append(slowest_rank(row))
    return lines


def _phrase(finding: Finding) -> str:
    is_size = finding.figure.endswith("memory") or finding.figure.startswith("bytes")
    old, new = (units.size(v) if is_size else f"{v:.0f}" for v in (finding.old, finding.new))
    caveat = f" ({finding.caveat})" if finding.caveat else ""
    return f"{_LABELS.get(finding.figure, finding.figure)} {old} -> {new}{caveat}"


def _mean_read(judgement: Judgement) -> list[str]:
    found = {finding.figure: finding for finding in judgement.findings}
    reads, size = found.get("download"), found.get("bytes_down")
    if not (reads and size and reads.old and reads.new) or reads.verdict is Verdict.UNCHANGED:
        return []
    return [f"mean read {units.size(size.old / reads.old)} -> {units.size(size.new / reads.new)}"]


def changed_since(judgements: Sequence[Judgement], run: Run) -> list[str]:
    """What is under test and differs from the baselines that were used."""
    used = {
        id(stored.run): stored.run
        for judgement in judgements
        for stored in (judgement.reference.timings, judgement.reference.counts)
        if stored
    }
    lines = []
    for old in used.values():
        shared = old.versions.keys() & run.versions.keys()
        changes = identity.differences(
            *({name: side.versions[name] for name in sorted(shared)} for side in (old, run))
        )
        if not (old.is_plain or run.is_plain):
            changes += identity.differences(old.variables, run.variables)
        elif not str(run.machine.get("cpu")).startswith(str(old.machine.get("cpu"))):
            cpus = ({"cpu": side.machine.get("cpu", "unknown")} for side in (old, run))
            changes += identity.differences(*cpus)
        commits = [str((side.stock.get("commit_info") or {}).get("id"))[:8] for side in (old, run)]
        changes += [f"commit {commits[0]} -> {commits[1]}"] * (commits[0] != commits[1])
        name = f" {old.path.stem}" if old.path else ""
        what = ", ".join(changes) or "no version, variable or commit"
        lines += wrap(f"changed since the baseline{name}: {what}")
    return lines


def evidence(outcome: Outcome, changes: Sequence[str]) -> list[str]:
    lines = []
    for verdict in (Verdict.IMPROVED, Verdict.INCONCLUSIVE, Verdict.REGRESSED):
        for judgement in outcome.judgements:
            lines += explain(judgement) if judgement.verdict is verdict else []
    lines += [piece for line in changes for piece in wrap(line)]
    lines += [piece for note in _notes(outcome) for piece in wrap(note)]
    tally = outcome.tally
    shown = [verdict for verdict in Verdict if verdict is not Verdict.MISSING or tally[verdict]]
    lines.append(", ".join(f"{tally[verdict]} {verdict}" for verdict in shown))
    lines.append(
        f"compared: {outcome.on_timings} on timings, {outcome.on_counts_alone} on counts alone"
    )
    return lines + [piece for p in outcome.problems() for piece in wrap(f"CANNOT JUDGE: {p}")]


def _notes(outcome: Outcome) -> Iterator[str]:
    causes = [j.reference.why_not for j in outcome.judgements if j.reference.why_not]
    for reason in dict.fromkeys(causes):
        yield f"{causes.count(reason)} row(s) not compared on timings: {reason}"
    weak = [j.time for j in outcome.judgements if j.time and j.time.caveat.startswith("weak")]
    if weak:
        yield f"{len(weak)} plain row(s) have {max(finding.caveat for finding in weak)}"
    has_baseline = any(j.reference.history is not None for j in outcome.judgements)
    if outcome.tally[Verdict.IMPROVED] and has_baseline:
        yield "save a new baseline for the improved rows: a stale one hides the next regression"


def wrap(text: str, indent: int = 0) -> list[str]:
    return textwrap.wrap(
        text,
        WIDTH,
        initial_indent=" " * indent,
        subsequent_indent=" " * (indent or 4),
        break_on_hyphens=False,
    )
