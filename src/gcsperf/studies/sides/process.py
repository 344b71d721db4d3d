"""The pytest process that measures one side."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from msgspec.structs import replace

from gcsperf.base.errors import COULD_NOT_JUDGE, PASSED, UsageError, WorkloadError, redact
from gcsperf.gate.effort import Wanted
from gcsperf.studies import steering
from gcsperf.studies.sides import messages
from gcsperf.studies.sides.side import Side

NO_TESTS = 5  # pytest's exit code.


class SideProcess:
    """A side's pytest, which runs a trial only when it is told to."""

    def __init__(
        self, side: Side, process: "subprocess.Popen[bytes]", link: Connection, log: Path
    ) -> None:
        self.side = side
        self._process = process
        self._link = link
        self._log = log

    def listen(self) -> messages.Message:
        """Returns its next message. Its ranks have deadlines, so one is sure to come."""
        if message := self._receive():
            return message
        # It ended before our plugin could speak, so only its output can tell why.
        code = self._process.wait()
        said = redact(self._log.read_text(errors="replace")[-4000:])
        lines = [line for line in said.splitlines() if line.strip() and line[:2] != "  "]
        errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR: ")]
        cause = (errors or lines or [f"it exited with {code}, and said nothing"])[-1]
        if code < 0:
            hint = " (out of memory?)" if code == -signal.SIGKILL else ""
            cause = f"it was killed by {signal.Signals(-code).name}{hint}"
        if code in (PASSED, NO_TESTS) or "fixture 'measure' not found" in said:
            cause = "it ran no gcsperf test; name a benchmark, or add --perf-tests"
        is_usage = code in (PASSED, COULD_NOT_JUDGE, NO_TESTS)
        raise (UsageError if is_usage else WorkloadError)(f"{self.side.title}: {cause}")

    def send(self, order: list[str] | Wanted | None) -> None:
        with contextlib.suppress(ConnectionError):  # The next wait for a message tells why.
            self._link.send(order)

    def tell(self, kind: Wanted | None) -> messages.Message:
        self.send(kind)
        return self.listen()

    def finish(self) -> None:
        """Waits for its end. Raises if it could not remove its objects."""
        self._receive()
        self._process.wait()

    def _receive(self) -> messages.Message | None:
        try:
            message: messages.Message = self._link.recv()
        except (EOFError, ConnectionError):
            return None
        if isinstance(message, messages.Refused | messages.Failed):
            error = UsageError if isinstance(message, messages.Refused) else WorkloadError
            raise error(f"{self.side.title}: {message.reason}")
        return message


def started(
    side: Side, command: Sequence[str], orders: steering.Orders
) -> contextlib.AbstractContextManager[steering.Steered]:
    """Returns the context of a pytest that has the side's code, packages and variables."""
    variables = {**side.variables, "PYTHONPATH": os.pathsep.join(side.path)}
    # The store is the instrument, and must be the same for both sides.
    orders = replace(orders, store_variables={name: os.environ.get(name) for name in variables})
    if side.tree:
        command = list(map(side.tree.argument, command))
        variables["PYTHONDONTWRITEBYTECODE"] = "1"
    cwd = side.tree.cwd if side.tree else None
    return steering.steered([*command, *side.options], orders, variables, cwd)


@contextlib.contextmanager
def running(side: Side, arguments: Sequence[str]) -> Iterator[SideProcess]:
    """Starts a side's pytest, and ends it with the context."""
    command = [*steering.program_for(arguments, bool(side.tree)), *arguments]
    link, theirs = Pipe()
    with theirs, started(side, command, steering.Orders(turns=theirs.fileno())) as pytest, link:
        theirs.close()
        yield SideProcess(side, pytest.process, link, pytest.log)
