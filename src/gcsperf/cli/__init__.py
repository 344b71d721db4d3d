"""Defines the `gcsperf` command. Each subcommand has its own file."""

import argparse
import contextlib
import io
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

from gcsperf.base import logs, signals
from gcsperf.base.errors import COULD_NOT_JUDGE, FAILED, INTERRUPTED, UsageError, WorkloadError
from gcsperf.cli import (
    ab,
    accept,
    bisect,
    clean,
    compare,
    doctor,
    init,
    network,
    output,
    report,
    run,
    scale,
    serve,
    settings,
    trace,
    tune,
)
from gcsperf.studies import script


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack a name's letters.
    with output.outliving_readers():
        return _run(list(sys.argv[1:] if arguments is None else arguments))


def _run(words: list[str]) -> int:
    parser = _Parser(prog="gcsperf", description="Gate machine-learning I/O on Cloud Storage.")
    parser.add_argument("--version", action="version", version=metadata.version("gcsperf"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    passing_on = {"run": run, "doctor": doctor}  # Their arguments are pytest's, not ours to parse.
    for name, module in passing_on.items():
        commands.add_parser(name, help=module.__doc__)
    about_runs = (compare, accept, report, ab, bisect)
    for command in (init, trace, tune, scale, *about_runs, network, clean, serve, settings):
        name = command.__name__.rpartition(".")[2]
        subparser = commands.add_parser(
            name, help=command.__doc__, description=command.__doc__, allow_abbrev=False
        )
        subparser.add_argument("-v", "--verbose", action="store_true", help="log each step")
        subparser.set_defaults(main=command.main)
        command.add_arguments(subparser)
    try:
        if words and words[0] in passing_on:
            passing_on[words[0]].main(words[1:])
        # What follows two dashes may be a command, with options that look like ours.
        dashes = words.index("--") if words[:1] != ["trace"] and "--" in words else len(words)
        parsed, rest = parser.parse_known_args(words[:dashes])
        parsed.after_dashes = words[dashes + 1 :]
        if (rest or parsed.after_dashes) and "for_pytest" not in parsed:
            parser.parse_args(words)
        is_tuned = words[:1] == ["tune"]  # It runs a command itself.
        parsed.for_pytest = rest if is_tuned else script.for_pytest([*rest, *words[dashes:]])
        logging = logs.shown() if parsed.verbose else contextlib.nullcontext()
        with logging, signals.ending_like_ctrl_c():
            return int(parsed.main(parsed))
    except (UsageError, OSError) as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return COULD_NOT_JUDGE
    except WorkloadError as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
