"""One side of a comparison: what it is made of, and the pytest process that measures it."""

import contextlib
import json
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

from gcsperf.errors import COULD_NOT_JUDGE, PASSED, UsageError, WorkloadError, redact
from gcsperf.experiments import TURNS, messages, overlays
from gcsperf.experiments.overlays import Overlay
from gcsperf.parsing import parse_value
from gcsperf.runner import WATCHED
from gcsperf.runner.measured import Pass
from gcsperf.store import OWN_ENVIRONMENT

CLEAN_UP_DEADLINE = 120
NO_TESTS = 5  # pytest's exit code.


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


class SideProcess:
    """A side's pytest, which runs a trial only when it is told to."""

    def __init__(
        self, side: Side, process: "subprocess.Popen[bytes]", link: Connection, log: Path
    ) -> None:
        self.side = side
        self._process, self._link, self._log = process, link, log

    def listen(self) -> messages.Message:
        """Its ranks have deadlines, so a message or its end is sure to come."""
        if message := self._receive():
            return message
        # It ended before our plugin could speak, so only its output can tell why.
        code, said = self._process.wait(), redact(self._log.read_text(errors="replace")[-4000:])
        lines = [line for line in said.splitlines() if line.strip() and line[:2] != "  "]
        cause = (lines or ["no output"])[-1]
        if code in (PASSED, NO_TESTS) or "fixture 'measure' not found" in said:
            cause = 'it ran no gcsperf test; is pytest_plugins = ["gcsperf.fixtures"] set?'
        is_usage = code in (PASSED, COULD_NOT_JUDGE, NO_TESTS)
        raise (UsageError if is_usage else WorkloadError)(f"{self.side.name}: {cause}")

    def tell(self, kind: Pass | None) -> messages.Message:
        with contextlib.suppress(ConnectionError):
            self._link.send(kind)
        return self.listen()

    def finish(self) -> None:
        """A side that could not remove its objects must not pass in silence."""
        self._receive()
        self._process.wait()

    def _receive(self) -> messages.Message | None:
        try:
            message: messages.Message = self._link.recv()
        except (EOFError, ConnectionError):
            return None
        if isinstance(message, messages.Refused | messages.Failed):
            error = UsageError if isinstance(message, messages.Refused) else WorkloadError
            raise error(f"{self.side.name}: {message.reason}")
        return message


def store_environment(side: Side) -> dict[str, str | None]:
    """Undoes what the side sets: the store is the instrument, and must be the same for both."""
    return {name: os.environ.get(name) for name in ("PYTHONPATH", *side.variables)}


@contextlib.contextmanager
def running(side: Side, arguments: Sequence[str], watched: Sequence[str]) -> Iterator[SideProcess]:
    command = [*program_for(arguments), "-p", "no:cacheprovider"]
    link, theirs = Pipe()
    ours = {TURNS: str(theirs.fileno()), WATCHED: " ".join(watched)}
    ours |= {"PYTHONPATH": os.pathsep.join(side.path), "GITHUB_STEP_SUMMARY": ""}
    ours[OWN_ENVIRONMENT] = json.dumps(store_environment(side))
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
            yield SideProcess(side, process, link, Path(log.name))
        finally:
            process.terminate()  # If it is still going, it cleans up as after Ctrl-C.
            link.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(CLEAN_UP_DEADLINE)
            process.kill()


def program_for(arguments: Sequence[str]) -> list[str]:
    program = ["pytest"] if _names_tests(arguments) else ["gcsperf", "run"]
    return [sys.executable, "-P", "-m", *program]


def _names_tests(arguments: Sequence[str]) -> bool:
    """With no file or folder of tests among the arguments, the suite is meant."""
    for before, word in zip(("", *arguments), arguments, strict=False):
        path = Path(word.partition("::")[0])
        is_value = before in ("-k", "-m", "--ignore", "--deselect", "--perf-set")
        if not is_value and (
            (path.suffix == ".py" and (path.exists() or path.parent.name != "perf"))
            or (os.path.isdir(path) and any(path.rglob("*.py")))
        ):
            return True
    return False
