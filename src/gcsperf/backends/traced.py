"""Runs an unchanged program, against the embedded store or its own real bucket, and traces it."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gcsperf.backends import filling
from gcsperf.backends.admin import Admin
from gcsperf.backends.embedded import start_store, take_trace
from gcsperf.backends.gcs import OVERRIDE, PUBLIC_ENDPOINT
from gcsperf.declarations.client import PROJECT, Client, Target, environment_for
from gcsperf.errors import UsageError
from gcsperf.parsing import Location
from gcsperf.store import CONTROL
from gcsperf.store.control import Clocking, Start
from gcsperf.store.spans import Trace
from gcsperf.tracing import watching

GRACE = 2  # For a program to end by the Ctrl-C that it got from the terminal.


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    variables: Mapping[str, str]
    is_quiet: bool = False

    def run(self, variables: Mapping[str, str]) -> int:
        """Its exit code, or minus the signal that ended it."""
        stream = subprocess.DEVNULL if self.is_quiet else None
        try:
            process = subprocess.Popen(
                self.command,
                env={**os.environ, **self.variables, **variables},
                stdin=stream,
                stdout=stream,
            )
        except OSError as error:
            raise UsageError(
                f"{self.command[0]} cannot be run ({error.strerror}); "
                "write the command as in a shell, such as `-- python train.py`"
            ) from None
        before = signal.signal(signal.SIGTERM, lambda number, frame: process.terminate())
        try:
            while process.returncode is None:
                try:
                    process.wait()
                except KeyboardInterrupt:
                    with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                        process.wait(GRACE)
                    process.send_signal(signal.SIGINT)
        finally:
            signal.signal(signal.SIGTERM, before)
        return process.returncode


def on_the_store(
    program: Program,
    clients: Iterable[Client],
    objects: Sequence[tuple[Location, filling.Objects]],
    network: str,
    patience: float,
) -> tuple[int, Trace]:
    with _open_store() as admin:
        for folder, files in objects:
            filling.fill(admin, folder, files)
        start = Start(network, Clocking(os.getpid(), patience), is_traced=True)
        admin.call("POST", f"{CONTROL}/start", data=msgspec.json.encode(start))
        variables = _pointing(clients, admin.endpoint) | watching.environment([admin.endpoint])
        code = program.run(variables)
        admin.call("POST", f"{CONTROL}/stop", timeout=None)
        return code, take_trace(admin, network)


def watched(program: Program, clients: Iterable[Client], endpoint: str | None) -> tuple[int, Trace]:
    """With no `endpoint`, nothing about its clients or their credentials is changed."""
    urls = [endpoint, PUBLIC_ENDPOINT, *map(os.environ.get, (OVERRIDE, "STORAGE_EMULATOR_HOST"))]
    with tempfile.NamedTemporaryFile(prefix="gcsperf-") as file:
        variables = watching.environment(filter(None, urls), Path(file.name))
        code = program.run(variables | (_pointing(clients, endpoint) if endpoint else {}))
        return code, watching.read(Path(file.name))


def _pointing(clients: Iterable[Client], url: str) -> dict[str, str]:
    return environment_for(clients, Target(url, True), os.environ.get(PROJECT, "gcsperf"))


@contextlib.contextmanager
def _open_store() -> Iterator[Admin]:
    process, endpoint = start_store()
    try:
        with contextlib.closing(Admin(endpoint)) as admin:
            admin.call("POST", f"{CONTROL}/open")
            yield admin
    finally:
        process.kill()
        process.communicate()
