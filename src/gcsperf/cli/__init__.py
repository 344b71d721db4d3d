"""The `gcsperf` command. One file for each subcommand."""

import argparse
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

from gcsperf.cli import accept, clean, compare, run, serve, settings
from gcsperf.errors import UsageError
from gcsperf.gate.outcome import COULD_NOT_JUDGE


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    parser = _Parser(prog="gcsperf", description="Gate machine-learning I/O on Cloud Storage.")
    parser.add_argument("--version", action="version", version=metadata.version("gcsperf"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("run", help=run.__doc__)
    for command in (compare, accept, clean, serve, settings):
        name = command.__name__.rpartition(".")[2]
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(main=command.main)
        command.add_arguments(subparser)
    try:
        if words[:1] == ["run"]:  # Its arguments are pytest's, not ours to parse.
            run.main(words[1:])
        parsed = parser.parse_args(words)
        return int(parsed.main(parsed))
    except (UsageError, OSError) as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return COULD_NOT_JUDGE
