"""Take rows from a stored run into the baseline, with a reason."""

import argparse
import importlib
import re
from collections.abc import Sequence

from msgspec.structs import replace

from gcsperf.base.errors import UsageError
from gcsperf.cli.common import add_storage_argument, one_run, storage_of
from gcsperf.gate.conclusion import conclude
from gcsperf.gate.effort import baseline_trials
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.references import Baselines, Stored
from gcsperf.gate.results import writing
from gcsperf.gate.results.record import Row
from gcsperf.gate.results.run import Run
from gcsperf.report import review
from gcsperf.report.text import wrap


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
    rows = tuple(row for row in run.rows if not arguments.k or matches(arguments.k, row.name))
    if not rows:
        raise UsageError(f"{run.path} has no row that matches -k {arguments.k!r}")
    stored = storage.load()
    rows = _that_moved(replace(run, rows=rows), stored)
    if not rows:
        print("nothing was accepted, as every such row is like its baseline")
        return 0
    run = replace(run, rows=rows, broken=(), is_cut_short=False)
    accepted = replace(run, kind="baseline", red=False, reason=reason, retired=())
    accepted = review.with_its_changes(accepted, stored)
    caveats = (line for row in rows for line in _caveat(row, run))
    accepted = replace(accepted, changes=(*accepted.changes, *caveats))
    try:
        path = storage.save(reason, writing.encode(accepted))
        text = review.rewrite(storage)
    except OSError as error:
        raise UsageError(f"nothing was accepted: {error}") from None
    print(
        *accepted.changes,
        f"accepted {len(rows)} row(s) into {path}; commit it with {text}",
        sep="\n",
    )
    return 0


def _that_moved(run: Run, stored: Sequence[Run]) -> tuple[Row, ...]:
    """Returns the rows whose baseline will not do. The others keep theirs, with its trials."""
    judgements = conclude(run, Baselines(stored, run).references(run.rows)).judgements
    return tuple(
        each.row
        for each in judgements
        if each.verdict is not Verdict.UNCHANGED
        or any(outcome.passes_as for outcome in each.outcomes)
        or (Stored(each.row, run).has_timings and not each.reference.timed)
    )


def _caveat(row: Row, run: Run) -> list[str]:
    if not Stored(row, run).has_timings:
        why = "portable figures only: this run has no timings fit for a baseline"
    elif 0 < len(row.trials) < baseline_trials(row):
        why = f"only {len(row.trials)} trials: intervals will be wider"
    else:
        return []
    return wrap([f"{row.name}: {why}"])


def matches(expression: str, name: str) -> bool:
    """Returns whether a name matches the expression, as pytest's -k would decide.

    The expression holds case-insensitive substrings, joined by and, or, not and brackets.
    """
    grammar = importlib.import_module("_pytest.mark.expression")  # Slow, so only when it is used.

    def truth(word: re.Match[str]) -> str:
        # A row's name may hold characters that pytest allows in no word.
        return word[0] if word[0] in ("and", "or", "not") else str(word[0].lower() in name.lower())

    try:
        compiled = grammar.Expression.compile(re.sub(r"[^\s()]+", truth, expression))
    except (SyntaxError, RecursionError):
        raise UsageError(f"-k {expression!r} is no expression; try 'load and not async'") from None
    return bool(compiled.evaluate(lambda word: word == "True"))
