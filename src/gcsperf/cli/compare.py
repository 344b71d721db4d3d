"""Judge one stored run against another, offline."""

import argparse
import dataclasses
import os
from pathlib import Path

from gcsperf.cli.output import show
from gcsperf.errors import UsageError
from gcsperf.gate import verdicts
from gcsperf.gate.outcome import Outcome, likely_renamed
from gcsperf.gate.references import Baselines
from gcsperf.report import markdown, terminal
from gcsperf.results.record import Run
from gcsperf.results.storage import DEFAULT_FOLDER, Storage
from gcsperf.settings import load_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a file, or a run's number or name")
    parser.add_argument("new", metavar="NEW", help="the same")
    parser.add_argument("--perf-gate", "--gate", dest="gate", help="auto, counts or strict")
    parser.add_argument(
        "--perf-threshold", "--threshold", dest="threshold", help="in place of those in NEW"
    )
    parser.add_argument("--perf-summary", "--summary", dest="summary", help="a Markdown file")
    add_storage_argument(parser)


def add_storage_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--benchmark-storage",
        "--storage",
        dest="storage",
        metavar="FOLDER",
        type=lambda text: Path(text.removeprefix("file://")),
        help="where runs are kept (default: baselines/ beside the nearest pyproject.toml)",
    )


def project_root() -> Path:
    here = Path.cwd()
    marks = ("pyproject.toml", "pytest.ini", DEFAULT_FOLDER)
    folders = (here, *here.parents)
    return next((f for f in folders if any((f / mark).exists() for mark in marks)), here)


def storage_of(arguments: argparse.Namespace) -> Storage:
    return Storage(arguments.storage or project_root() / DEFAULT_FOLDER)


def one_run(storage: Storage, wanted: str) -> Run:
    runs = storage.pick(wanted)
    if len(runs) > 1:
        raise UsageError(f"{wanted} matches {len(runs)} runs; give one's number or path")
    return runs[0]


def main(arguments: argparse.Namespace) -> int:
    options = load_options(vars(arguments), os.environ, project_root())
    storage = storage_of(arguments)
    old, new = one_run(storage, arguments.old), one_run(storage, arguments.new)
    baselines = Baselines([old], new.machine, picked=True, use_timings=options.gate != "counts")
    is_overridden = arguments.threshold or os.environ.get("GCSPERF_THRESHOLD")
    judged = []
    for row in new.rows:
        stored = None if is_overridden else row.threshold
        row = dataclasses.replace(row, threshold=options.threshold_for(row.name, stored))
        judged.append(verdicts.judge(row, baselines.reference(row), len(new.rows)))
    names = {row.name for row in new.rows}
    absent = [verdicts.missing(row) for row in old.rows if row.name not in names]
    outcome = Outcome([*judged, *absent], options.gate == "strict", likely_renamed(absent, judged))
    evidence = terminal.evidence(outcome, terminal.changed_since(outcome.judgements, new))
    hosts = hosts if isinstance(hosts := new.machine.get("hosts"), int) else 1
    show(*terminal.table(outcome.judgements, hosts=hosts), "", *evidence)
    markdown.publish(markdown.summary(outcome, evidence, outcome.exit_code), options.summary)
    return outcome.exit_code
