"""The verdicts in Markdown. Whatever a user named stands in code, where it stays text."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from gcsperf.gate.findings import WORST_FIRST, Verdict
from gcsperf.gate.outcome import COULD_NOT_JUDGE, PASSED, Outcome
from gcsperf.gate.verdicts import Judgement
from gcsperf.report import terminal


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str) -> str:
    text = " ".join(text.split())
    padding = " " * ("`" in text)
    return f"{_ticks(text, 1)}{padding}{text}{padding}{_ticks(text, 1)}"


def block(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"


def table(judgements: Sequence[Judgement]) -> str:
    lines = [
        "| row | time | MB/s | requests | change (interval) | verdict |",
        "|---|--:|--:|--:|---|---|",
    ]
    for judgement in sorted(judgements, key=lambda judgement: WORST_FIRST.index(judgement.verdict)):
        name = code(judgement.row.name).replace("|", "\\|")
        lines.append(f"| {' | '.join((name, *terminal.cells(judgement)))} |")
    return "\n".join(lines)


def summary(outcome: Outcome | None, evidence: Sequence[str], exit_code: int) -> str:
    if outcome and (regressed := outcome.tally[Verdict.REGRESSED]):
        headline = f"{regressed} of {len(outcome.judgements)} rows regressed"
    elif exit_code == PASSED:
        headline = "no regression" if outcome else "not compared"
    else:
        headline = "could not judge" if exit_code == COULD_NOT_JUDGE else "the run failed"
    parts = [f"## gcsperf: {headline}"]
    parts += [block(evidence)] if evidence else []
    parts += [table(outcome.judgements)] if outcome else []
    return "\n\n".join(parts) + "\n"


def publish(text: str, path: Path | str | None) -> None:
    """To `path`, and to the job's summary under GitHub Actions."""
    job = os.environ.get("GITHUB_STEP_SUMMARY")
    if path and not (job and Path(job).resolve() == Path(path).resolve()):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text, encoding="utf-8", errors="replace")
    if job:
        with open(job, "a", encoding="utf-8", errors="replace") as file:
            file.write(f"{text}\n")
