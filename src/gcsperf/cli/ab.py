"""Judge side B against side A, in trials that take turns. Other arguments are pytest's."""

import argparse
import os

from gcsperf.cli.compare import project_root
from gcsperf.cli.output import show
from gcsperf.experiments import alternation
from gcsperf.experiments.sides import Side
from gcsperf.gate.outcome import FAILED
from gcsperf.report import markdown, terminal
from gcsperf.settings import load_options

SPEC = (
    "requirements, wheels or checkouts, VARIABLE=VALUE, setting=VALUE or --perf-NAME=VALUE, "
    "with spaces between; default: as installed"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--a", metavar="SPEC", default="", help=SPEC)
    parser.add_argument("--b", metavar="SPEC", default="", help="the same")
    parser.add_argument("--perf-summary", dest="summary", help="a Markdown file")
    parser.set_defaults(for_pytest=[])


def main(arguments: argparse.Namespace) -> int:
    options = load_options(vars(arguments), os.environ, project_root())
    a, b = Side.parse("A", arguments.a), Side.parse("B", arguments.b)
    result = alternation.compare(a, b, arguments.for_pytest)
    outcome, changed = result.outcome, ", ".join(result.differences)
    context = [
        *result.imported,
        f"from A to B: {changed or 'no recorded version or setting differs'}",
    ]
    lines = terminal.evidence(outcome, context) if outcome.judgements or not result.broken else []
    lines += [line for cause in result.broken for line in terminal.wrap(f"BROKEN  {cause}")]
    code = FAILED if result.broken else outcome.exit_code
    show(*terminal.table(outcome.judgements), "", *lines)
    markdown.publish(markdown.summary(outcome, lines, code), options.summary)
    return code
