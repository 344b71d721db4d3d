"""The one way in which a study starts a pytest to measure for it, and tells it what to do."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec

from gcsperf.gate.results.storage import DEFAULT_FOLDER, SELECTION
from gcsperf.studies import script
from gcsperf.studies.scaling.plan import Plan
from gcsperf.studies.sides import git

VARIABLE = "_GCSPERF_ORDERS"
CLEAN_UP_DEADLINE = 120

T = TypeVar("T")


class Rerun(msgspec.Struct, frozen=True):
    """Has a pytest measure its tests with the portable gate, compare nothing, and leave a file."""

    folder: str
    takes_all_trials: bool
    """Whether it takes as many trials as a baseline has, and not the fewest."""

    @property
    def result(self) -> Path:
        return Path(self.folder, "result.json")


class Orders(msgspec.Struct, frozen=True):
    """What a study wants of the pytest that it starts."""

    turns: int = 0
    """For a side of a comparison, the descriptor on which it is told when to measure."""
    scale: Plan | None = None
    """The sizes at which it is to run each test."""
    tune: bool = False
    """Whether it is to take one trial of each test."""
    answers: str = ""
    """The file to which it adds what it has found of each test."""
    rerun: Rerun | None = None
    store_variables: dict[str, str | None] = {}
    """The variables as they were before the study changed them, for the pytest's store."""


class Steered(NamedTuple):
    """A running pytest, and the file that has its output."""

    process: "subprocess.Popen[bytes]"
    log: Path


@dataclass(frozen=True)
class Answered(Generic[T]):
    """What a pytest has answered, its exit code and its output."""

    answers: list[T]
    exit_code: int
    said: str


def answer(orders: Orders, found: msgspec.Struct) -> None:
    """Tells the study what this pytest has found of one test."""
    with open(orders.answers, "ab") as file:
        file.write(msgspec.json.encode(found) + b"\n")


def ask(
    command: Sequence[str],
    orders: Orders,
    kind: type[T],
    variables: Mapping[str, str] | None = None,
    deadline: float | None = None,
    shows_errors: bool = False,
) -> Answered[T]:
    """Runs a pytest to its end. Raises TimeoutExpired if that takes over `deadline` seconds."""
    with tempfile.NamedTemporaryFile(prefix="gcsperf-") as file:
        orders = msgspec.structs.replace(orders, answers=file.name)
        with steered(command, orders, variables, shows_errors=shows_errors) as pytest:
            code = pytest.process.wait(deadline)
            said = pytest.log.read_text(errors="replace")
        return Answered(msgspec.json.Decoder(kind).decode_lines(file.read()), code, said)


def take_orders() -> Orders | None:
    """Returns this pytest's orders, if a study has started it. Its children inherit none."""
    text = os.environ.pop(VARIABLE, "")
    return msgspec.json.decode(text, type=Orders) if text else None


@contextlib.contextmanager
def steered(
    command: Sequence[str],
    orders: Orders,
    variables: Mapping[str, str | None] | None = None,
    cwd: Path | None = None,
    shows_errors: bool = False,
) -> Iterator[Steered]:
    """Starts a pytest. If it still runs when the context ends, it cleans up as after Ctrl-C."""
    # The study writes the summary itself.
    ours = {"GCSPERF_SUMMARY": "", "GITHUB_STEP_SUMMARY": ""}
    ours[VARIABLE] = msgspec.json.encode(orders).decode()
    environment = {**os.environ, **(variables or {}), **ours}
    with tempfile.TemporaryDirectory(prefix="gcsperf-") as scratch:
        log = Path(scratch, "log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*command, "-p", "no:cacheprovider", f"--basetemp={scratch}/pytest"],
                cwd=cwd,
                env={name: value for name, value in environment.items() if value is not None},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=None if shows_errors else output,
                pass_fds=[orders.turns] if orders.turns else [],
            )
        try:
            yield Steered(process, log)
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(CLEAN_UP_DEADLINE)
            process.kill()


def program_for(arguments: Sequence[str], prefers_own_tests: bool = False) -> list[str]:
    """Returns the command that runs the tests which these arguments mean.

    With no file or folder of tests named, those are the suite's, or a repository's own.
    """
    if script.is_in(arguments):
        return [sys.executable, "-P", "-m", "gcsperf", "run"]
    is_asked = (word.endswith(("gcsperf.fixtures", "--perf-tests")) for word in arguments)
    is_own = _names_tests(arguments) or any(is_asked)
    if prefers_own_tests and not any(word.startswith("perf/test_") for word in arguments):
        is_initialized = Path(git.repository() or "", DEFAULT_FOLDER, SELECTION).exists()
        is_own = is_own or is_initialized or git.mentions("gcsperf.fixtures")
    return [sys.executable, "-P", "-m", *(["pytest"] if is_own else ["gcsperf", "run"])]


def _names_tests(arguments: Sequence[str]) -> bool:
    for before, word in zip(("", *arguments), arguments, strict=False):
        path = Path(word.partition("::")[0])
        is_value = before in ("-k", "-m", "--ignore", "--deselect", "--perf-set")
        if not is_value and (
            (path.suffix == ".py" and (path.exists() or path.parent.name != "perf"))
            or (os.path.isdir(path) and any(path.rglob("*.py")))
        ):
            return True
    return False
