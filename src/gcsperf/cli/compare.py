"""Judge one stored run against another, offline."""

import argparse
import os

from msgspec.structs import replace

from gcsperf.cli.common import add_storage_argument, one_run, project_root, show, storage_of
from gcsperf.declarations.options import load_options
from gcsperf.gate.conclusion import Events, conclude
from gcsperf.gate.references import Baselines
from gcsperf.gate.results.record import Row


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a file, or a run's number or name")
    parser.add_argument("new", metavar="NEW", help="the same")
    parser.add_argument("--perf-gate", dest="gate", help="auto, portable or strict")
    parser.add_argument("--perf-threshold", dest="threshold", help="in place of those in NEW")
    parser.add_argument("--perf-summary", dest="summary", help="a Markdown file")
    add_storage_argument(parser)


def main(arguments: argparse.Namespace) -> int:
    options = load_options(vars(arguments), os.environ, project_root())
    storage = storage_of(arguments)
    old = one_run(storage, arguments.old)
    new = one_run(storage, arguments.new)
    is_overridden = arguments.threshold or os.environ.get("GCSPERF_THRESHOLD")

    def with_threshold(row: Row) -> Row:
        timed, modelled = (None, None) if is_overridden else (row.threshold, row.portable.threshold)
        portable = replace(row.portable, threshold=options.threshold_for(row.name, modelled))
        return replace(row, threshold=options.threshold_for(row.name, timed), portable=portable)

    rows = tuple(map(with_threshold, new.rows))
    new = replace(new, rows=rows, timings=options.wants_timings)
    references = Baselines([old], new, picked=True).references(rows)
    gone = [row for row in old.rows if row.name not in references and row.test not in new.broken]
    is_unexplained = new.red and gone and not new.broken
    doubt = f"{arguments.new} went red and lacks rows, so a test may have broken; run it again"
    events = Events(gone=gone, refusals=[doubt] if is_unexplained else [])
    return show(
        conclude(new, references, events, options.gate == "strict"),
        options.summary,
        arguments.verbose,
    )
