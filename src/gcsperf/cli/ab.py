"""Judge side B against side A, in trials that take turns. Other arguments are pytest's."""

import argparse
import os

from gcsperf.cli.common import project_root, show
from gcsperf.declarations.options import load_options
from gcsperf.report import terminal
from gcsperf.studies.sides import alternation
from gcsperf.studies.sides.side import Side

SPEC = (
    "a git ref, requirements, wheels or checkouts, VARIABLE=VALUE, setting=VALUE or "
    "--perf-NAME=VALUE, with spaces between; default: the working tree, as installed"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--a", metavar="SPEC", default="", help=SPEC)
    parser.add_argument("--b", metavar="SPEC", default="", help="the same")
    parser.add_argument("--perf-summary", dest="summary", help="a Markdown file")
    parser.set_defaults(for_pytest=[])


def main(arguments: argparse.Namespace) -> int:
    options = load_options(vars(arguments), os.environ, project_root())
    a = Side.parse("A", arguments.a)
    b = Side.parse("B", arguments.b)
    result = alternation.compare(a, b, arguments.for_pytest)
    changes = terminal.of_two_sides(result)
    return show(result.conclusion, options.summary, arguments.verbose, changes)
