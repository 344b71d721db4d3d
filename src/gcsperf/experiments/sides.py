"""One side of a comparison: what it is made of, and the pytest process that measures it."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from gcsperf.errors import UsageError, WorkloadError, redact
from gcsperf.experiments import TURNS, overlays
from gcsperf.experiments.overlays import Overlay
from gcsperf.gate.outcome import COULD_NOT_JUDGE
from gcsperf.runner import WATCHED
from gcsperf.settings import parse_value

CLEAN_UP_DEADLINE = 120


@dataclass(frozen=True)
class Side:
    name: str
    overlay: Overlay = field(default_factory=Overlay)
    variables: Mapping[str, str] = field(default_factory=dict)
    options: tuple[str, ...] = ()

    @classmethod
    def parse(cls, name: str, spec: str) -> "Side":
        requirements, variables, options = [], {}, []
        for word in parse_value(shlex.split, spec, f"--{name.lower()}"):
            assignment = re.fullmatch(r"([A-Za-z_][\w.]*)=(?!=)(.*)", word, re.DOTALL)
            if word.startswith("--perf-"):
                options.append(word)
            elif word.startswith("-"):
                raise UsageError(f"a side takes only --perf-NAME=VALUE options, not {word}")
            elif assignment and assignment[1].isupper():
                variables[assignment[1]] = assignment[2]
            elif assignment:
                options.append(f"--perf-set={word}")
            else:
                requirements.append(word)
        return cls(name, overlays.prepare(requirements), variables, tuple(options))

    @property
    def path(self) -> list[str]:
        given = {**os.environ, **self.variables}.get("PYTHONPATH", "")
        return [*map(str, self.overlay.folders), *filter(None, given.split(os.pathsep))]

    def package(self, name: str) -> metadata.Distribution | None:
        return next(iter(metadata.distributions(name=name, path=[*self.path, *sys.path])), None)


class Player:
    """A side's pytest, which runs a trial only when it is told to."""

    def __init__(
        self, side: Side, process: "subprocess.Popen[bytes]", link: Connection, log: Path
    ) -> None:
        self.side = side
        self._process, self._link, self._log = process, link, log
        self.event: dict[str, Any] = {}

    def listen(self) -> None:
        """Its ranks have deadlines, so an event or its end is sure to come."""
        try:
            self.event = self._link.recv()
        except (EOFError, ConnectionError):
            raise self._failure() from None

    def tell(self, is_enough: bool) -> None:
        with contextlib.suppress(ConnectionError):
            self._link.send(is_enough)
        self.listen()

    @property
    def is_waiting(self) -> bool:
        return "rows" in self.event

    def finish(self) -> None:
        """A side that could not remove its objects must not pass in silence."""
        if self._process.wait() and "ERROR: " in self._log.read_text(errors="replace"):
            raise self._failure()

    def _failure(self) -> Exception:
        code, said = self._process.wait(), redact(self._log.read_text(errors="replace"))
        causes = re.findall(r"^(?:ERROR: |E   |\w+Error: |.*: error: )(?!usage:)(.+)", said, re.M)
        cause = causes[-1] if causes else (said.strip().splitlines() or ["no output"])[-1]
        if code in (0, 5):
            cause = 'it ran no gcsperf test; is pytest_plugins = ["gcsperf.fixtures"] set?'
        is_usage = code in (0, COULD_NOT_JUDGE, 5)
        return (UsageError if is_usage else WorkloadError)(f"{self.side.name}: {cause}")


@contextlib.contextmanager
def playing(side: Side, arguments: Sequence[str], watched: Sequence[str]) -> Iterator[Player]:
    program = ["pytest"] if _names_tests(arguments) else ["gcsperf", "run"]
    command = [sys.executable, "-P", "-m", *program, "-p", "no:cacheprovider"]
    link, theirs = Pipe()
    ours = {TURNS: str(theirs.fileno()), WATCHED: " ".join(watched)}
    ours |= {"PYTHONPATH": os.pathsep.join(side.path), "GITHUB_STEP_SUMMARY": ""}
    with tempfile.NamedTemporaryFile(prefix="gcsperf-") as log:
        with theirs:
            process = subprocess.Popen(
                [*command, *arguments, *side.options],
                env={**os.environ, **side.variables, **ours, "GCSPERF_SUMMARY": ""},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
            )
        try:
            yield Player(side, process, link, Path(log.name))
        finally:
            process.terminate()  # If it is still going, it cleans up as after Ctrl-C.
            link.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(CLEAN_UP_DEADLINE)
            process.kill()


def _names_tests(arguments: Sequence[str]) -> bool:
    """With no file or folder of tests among the arguments, the five workloads are meant."""
    for before, word in zip(("", *arguments), arguments, strict=False):
        path = Path(word.partition("::")[0])
        is_value = before in ("-k", "-m", "--ignore", "--deselect", "--perf-set")
        if not is_value and (
            path.suffix == ".py" or (os.path.isdir(path) and any(path.rglob("*.py")))
        ):
            return True
    return False
