"""Describes a command under study, and parses the options that go with it."""

import argparse
import dataclasses
import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from gcsperf.base import parsing
from gcsperf.base.errors import UsageError
from gcsperf.base.parsing import parse_value
from gcsperf.studies import sources
from gcsperf.tracing import idle

if TYPE_CHECKING:  # The offline commands must not wait for an HTTP library to load.
    from gcsperf.measure.command import Command
    from gcsperf.measure.conditions import Conditions
    from gcsperf.measure.trial import Trial

OPTION = "--perf-command"
"""The option in which a script reaches a pytest."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sources.add_argument(parser)
    parser.add_argument(
        "--mount",
        dest="mount_at",
        nargs="?",
        const=Path("/gcs"),
        type=Path,
        metavar="DIR",
        help="show every bucket as a folder under DIR (default: /gcs)",
    )
    parser.add_argument(
        "--step-time", metavar="SECONDS", help="how long the accelerator takes for a training step"
    )


@dataclass(frozen=True)
class Script:
    """A command, and what it is run with."""

    words: tuple[str, ...]
    sources: tuple[str, ...] = ()
    mount: Path | None = None
    step_time: float = 0

    @classmethod
    def of(cls, words: Sequence[str], arguments: argparse.Namespace) -> "Script":
        given = arguments.step_time
        step_time = 0 if given is None else parse_value(parsing.positive, given, "--step-time")
        return cls(tuple(words), tuple(arguments.sources), arguments.mount_at, step_time)

    @classmethod
    def parse(cls, option: str) -> "Script":
        """Returns the script in the value of `OPTION`."""
        script, _ = _split(parse_value(shlex.split, option, OPTION))
        if not script:
            raise UsageError(f"{OPTION} has no command; write `gcsperf run -- python train.py`")
        return script

    @property
    def as_an_option(self) -> str:
        """The script as one argument of pytest's, which holds in any folder."""
        words = [
            f"--from={os.path.join(os.getcwd(), os.path.expanduser(each))}" for each in self.sources
        ]
        words += [f"--mount={self.mount.absolute()}"] if self.mount else []
        words += [f"--step-time={self.step_time}"] if self.step_time else []
        return f"{OPTION}={shlex.join([*words, '--', *self.words])}"

    @property
    def name(self) -> str:
        """The command without the folder of its program, which differs between machines."""
        return shlex.join([os.path.basename(self.words[0]), *self.words[1:]])

    def command(self) -> "Command":
        from gcsperf.measure.command import Command

        objects = list(map(sources.parse, self.sources))
        return Command(self.words, objects, self.mount, step_time=self.step_time)


def run_with_steps(
    command: "Command", conditions: "Conditions", step_time: float
) -> "tuple[Trial, Command]":
    """Returns a trial whose trace has each step once, and the command for any further trial."""
    from gcsperf.measure.run import run

    trial = run(command, conditions)
    # A script may well exit with 0 then. Only a run that the user watches shows its trace so far.
    if trial.is_interrupted and command.is_quiet:
        raise KeyboardInterrupt
    if step_time:
        idle.mark_steps(trial.trace, step_time)
    is_whole = not (trial.exit_code or trial.is_interrupted)
    if command.step_time and is_whole and idle.has_steps_twice(trial.trace):
        print("gcsperf: it has steps of its own; running it with only those", file=sys.stderr)
        own = dataclasses.replace(command, step_time=0, is_quiet=True)
        return run_with_steps(own, conditions, step_time)
    return trial, command


def is_a_command(after_dashes: Sequence[str]) -> bool:
    """Returns whether the words after `--` are a command, and not pytest's arguments."""
    word = after_dashes[0] if after_dashes else "pytest"
    is_path = word.partition("::")[0].endswith(".py") or os.path.isdir(word)
    return not (word == "pytest" or word.startswith("-") or (is_path and not shutil.which(word)))


def for_pytest(arguments: Sequence[str]) -> list[str]:
    """Returns a study's arguments as pytest takes them: any `-- COMMAND` becomes one option."""
    script, others = _split(arguments)
    return [*others, script.as_an_option] if script else others


def is_in(arguments: Sequence[str]) -> bool:
    return any(word.startswith(f"{OPTION}=") for word in arguments)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def _split(arguments: Sequence[str]) -> tuple[Script | None, list[str]]:
    dashes = arguments.index("--") if "--" in arguments else len(arguments)
    parser = _Parser(add_help=False, allow_abbrev=False)
    add_arguments(parser)
    given, others = parser.parse_known_args(arguments[:dashes])
    words = arguments[dashes + 1 :]
    if is_a_command(words):
        return Script.of(words, given), others
    if given.sources or given.mount_at or given.step_time:
        raise UsageError("--from, --mount and --step-time are for a command, which follows `--`")
    return None, [*others, *(words[1:] if list(words[:1]) == ["pytest"] else words)]
