"""What a new baseline changes, for whoever reviews it: in its file, and in baselines.txt."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from gcsperf.base import units
from gcsperf.gate import references, row_times
from gcsperf.gate.conclusion import conclude
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.references import Baselines
from gcsperf.gate.results.record import Row
from gcsperf.gate.results.run import Run
from gcsperf.gate.results.storage import Storage
from gcsperf.gate.verdicts import Judgement
from gcsperf.measure.figures import growth, modelled
from gcsperf.report import reasons, table, terminal
from gcsperf.report.text import printable, wrap

FILE = "baselines.txt"
HEADING = (
    "# A line for each gated row. gcsperf rewrites this at every save; the gate reads the JSON."
)
# What a row ran with, where that is not the usual.
_USUAL = {
    "size": "quick",
    "backend": "embedded",
    "network": "lan",
    "accelerator": "cpu",
    "ranks": "2",
}
MOST_NAMED = 2


def with_its_changes(run: Run, stored: Sequence[Run]) -> Run:
    """Returns the run with what it changes against the baselines that it is to replace.

    A new row has not changed. Nor has one that is first saved with other options, such as another
    size, since both stay gated.
    """
    known = {_label(row.name, old, row) for old in stored if old.is_baseline for row in old.rows}
    judgements = conclude(run, Baselines(stored, run).references(run.rows)).judgements
    changes = []
    moves = {}
    for judgement in judgements:
        row = judgement.row
        if judgement.reference.other_work and _label(row.name, run, row) not in known:
            continue
        if move := _move(judgement):
            moves[row.name] = move
            if judgement.verdict in (Verdict.UNCHANGED, Verdict.NEW):
                changes += wrap([f"MOVED  {row.name}: {move}"])
    for verdict in (Verdict.IMPROVED, Verdict.INCONCLUSIVE, Verdict.UNJUDGED, Verdict.REGRESSED):
        moved = [each for each in judgements if each.row.name in moves]
        changes += terminal.explain_all([each for each in moved if each.verdict is verdict])
    changes += [f"GONE  {name}" for name in run.retired]
    return replace(run, changes=tuple(changes), moves=moves)


def _move(judgement: Judgement) -> str:
    """Returns what moved in a row, such as `modelled time 1.62 s to 2.45 s`."""
    if judgement.reference.other_work:
        return f"other work: {', '.join(judgement.reference.other_work[:MOST_NAMED])}"
    moved = [each for each in reasons.moved(judgement) if each.verdict is not Verdict.INCONCLUSIVE]
    if judgement.time and judgement.time.verdict in (Verdict.REGRESSED, Verdict.IMPROVED):
        moved.insert(0, judgement.time)
    pairs = [(each.figure, each.old, each.new) for each in moved[:MOST_NAMED]]
    return (
        ", ".join(
            f"{figure.title} {units.value(old, figure.unit)} to {units.value(new, figure.unit)}"
            for figure, old, new in pairs
        )
        or judgement.obstacle
    )


def rewrite(storage: Storage) -> Path:
    path = storage.folder / FILE
    path.write_text(text_of(storage.load()), "utf-8", "replace")
    return path


def text_of(stored: Sequence[Run]) -> str:
    """Returns the text of baselines.txt. A row keeps its line until it moves, for a small diff."""
    lines: dict[str, tuple[list[str], str]] = {}
    for run in references.oldest_first(run for run in stored if run.is_baseline):
        for name in run.retired:
            lines = {
                label: line for label, line in lines.items() if label != _label(name, run, None)
            }
        for row in run.rows:
            label = _label(row.name, run, row)
            if row.is_all_zeros:
                lines.pop(label, None)
                continue
            exact = _exact_figures(row)
            move = run.moves.get(row.name)
            if move or label not in lines or lines[label][0] != exact:
                note = f"  # {move} ({run.reason})" if move else ""
                lines[label] = (
                    exact,
                    f"{label}: {', '.join(exact + _other_figures(row, run))}{note}",
                )
    found = (printable(line) for _, (_, line) in sorted(lines.items()))
    return "\n".join([HEADING, *found, ""])


def _label(name: str, run: Run, row: Row | None) -> str:
    """Returns a row's name, with its unusual options and its own workload's settings."""
    profile = references.relevant(run.profile, row) if row else run.profile
    unusual = [
        f"{key}={value}" for key, value in sorted(profile.items()) if _USUAL.get(key) != value
    ]
    return f"{name} ({', '.join(unusual)})" if unusual else name


def _exact_figures(row: Row) -> list[str]:
    found = []
    for figure, word in ((modelled.TIME, "modelled"), (growth.TIME, "predicted")):
        if (seconds := row.typical(figure)) is not None:
            found.append(f"{units.value(seconds, 's')} {word}")
    if requests := table.requests(row):
        found.append(f"{requests:,.0f} requests")
    return found


def _other_figures(row: Row, run: Run) -> list[str]:
    found = []
    if computing := row_times.counted_time(row):
        found.append(f"{units.seconds(computing)} computing")
    if run.timings and (row.trials or row.is_plain):
        found.append(f"{units.seconds(row.stats['median'])} measured")
    return found
