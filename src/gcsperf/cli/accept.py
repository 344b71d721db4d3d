"""Take rows from a stored run into the baseline, with a reason."""

import argparse
import dataclasses
import re

from gcsperf.cli.compare import add_storage_argument, one_run, storage_of
from gcsperf.cli.output import show
from gcsperf.errors import UsageError
from gcsperf.gate import timings, verdicts
from gcsperf.gate.references import Baselines, Stored, has_timings
from gcsperf.report import terminal
from gcsperf.results import writing
from gcsperf.results.record import Row, Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN.json", help="a file, or a run's number or name")
    parser.add_argument("-k", metavar="EXPR", default="", help="only these rows, as in pytest")
    parser.add_argument("--reason", required=True, metavar="TEXT", help="why the change is right")
    add_storage_argument(parser)


def main(arguments: argparse.Namespace) -> int:
    if not (reason := arguments.reason.strip()):
        raise UsageError("--reason is empty; say why the change is right, for the reviewer")
    storage = storage_of(arguments)
    run = one_run(storage, arguments.run)
    rows = [row for row in run.rows if matches(arguments.k, row.name)]
    if not rows:
        raise UsageError(f"{run.path} has no row that matches -k {arguments.k!r}")
    baselines = Baselines(storage.load(), run.machine, picked=run.is_plain)
    changes = [line for row in rows for line in _change(row, run, baselines)]
    accepted = dataclasses.replace(
        run,
        rows=tuple(rows),
        is_baseline=True,
        is_red=False,
        reason=reason,
        changes=tuple(changes),
        retired=(),
    )
    try:
        path = storage.save(reason, writing.encode(accepted))
    except OSError as error:
        raise UsageError(f"nothing was accepted: {error}") from None
    show(*changes, f"accepted {len(rows)} row(s) into {path}; commit it")
    return 0


def _change(row: Row, run: Run, baselines: Baselines) -> list[str]:
    lines = terminal.explain(verdicts.judge(row, baselines.reference(row), len(run.rows)))
    if not has_timings(Stored(row, run)):
        lines += terminal.wrap("counts only: this run has no timings fit for a baseline", 11)
    elif 0 < len(row.trials) < timings.BASELINE_TRIALS:
        lines += terminal.wrap(f"only {len(row.trials)} trials: intervals will be wider", 11)
    return lines


def matches(expression: str, name: str) -> bool:
    """pytest's -k: case-blind substrings, joined by and, or, not and brackets."""
    words = re.findall(r"[()]|[^\s()]+", expression)
    syntax = ("(", ")", "and", "or", "not")
    # Every word of the user's becomes True or False, so nothing of theirs is evaluated.
    code = " ".join(w if w in syntax else str(w.lower() in name.lower()) for w in words)
    try:
        if re.search(r"(True|False|\)) \(|\( \)", code):
            raise SyntaxError
        return bool(eval(code or "True", {"__builtins__": {}}))
    except (SyntaxError, MemoryError, RecursionError):
        raise UsageError(f"-k {expression!r} is no expression; try 'gcsfs and not load'") from None
