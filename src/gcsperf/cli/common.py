"""Holds what several commands share: finding the project and its runs, and showing a conclusion."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from gcsperf.base.errors import UsageError
from gcsperf.gate.conclusion import Conclusion
from gcsperf.gate.results.run import Run
from gcsperf.gate.results.storage import DEFAULT_FOLDER, Storage
from gcsperf.report.ending import Ending


def add_storage_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--benchmark-storage",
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


def prepare_files(*files: Path | None) -> None:
    """Makes the folders of a command's outputs, so that a bad one fails before any run."""
    for file in filter(None, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.is_dir():
            raise UsageError(f"{file} is a folder; name a file")


def one_run(storage: Storage, wanted: str) -> Run:
    runs = storage.pick(wanted)
    if len(runs) > 1:
        raise UsageError(f"{wanted} matches {len(runs)} runs; give one's number or path")
    return runs[0]


def show(
    conclusion: Conclusion,
    summary: Path | None,
    is_verbose: bool,
    changes: Sequence[str] | None = None,
) -> int:
    ending = Ending.of(conclusion, changes, is_verbose=is_verbose).published(summary)
    print(*ending.lines, sep="\n")
    return ending.exit_code
