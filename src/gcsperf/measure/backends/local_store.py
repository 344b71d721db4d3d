"""Starts and controls the embedded store, on a free loopback port or at `--perf-endpoint`."""

import contextlib
import dataclasses
import http.client
import json
import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from urllib.parse import urlsplit

import msgspec

from gcsperf.base import processes
from gcsperf.base.errors import StoreError, UsageError, WorkloadError
from gcsperf.declarations.client import Client
from gcsperf.declarations.options import Options
from gcsperf.measure.backends import filling
from gcsperf.measure.backends.admin import TIMEOUT, Admin
from gcsperf.measure.backends.lease import SharedRun
from gcsperf.measure.backends.pointing import Pointing
from gcsperf.service.bucket_types import BucketType
from gcsperf.simulation import library
from gcsperf.simulation.control import Start, Tally
from gcsperf.simulation.startup import Hooks
from gcsperf.store import CONTROL, SECRET_HEADER
from gcsperf.tracing import order
from gcsperf.tracing.spans import Trace

log = logging.getLogger(__name__)

FROZEN_AFTER = 3  # The seconds for which a store must not answer, once something has gone wrong.


class Liveness:
    """Notices that a store on this network has died or frozen."""

    def __init__(self, endpoint: str) -> None:
        self._endpoint = endpoint
        url = urlsplit(endpoint)
        self._address = (url.hostname, url.port or (443 if url.scheme == "https" else 80))
        self._next_check = 0.0
        self._frozen = ""

    def check(self) -> None:
        """Raises WorkloadError within a second or so of nothing listening at the address."""
        if self._frozen:
            raise WorkloadError(self._frozen)
        if time.monotonic() >= self._next_check:
            try:
                socket.create_connection(self._address, timeout=10).close()
            except OSError as error:
                raise WorkloadError(f"the store at {self._endpoint} has died ({error})") from None
            self._next_check = time.monotonic() + 1

    def require_an_answer(self) -> None:
        """Raises WorkloadError if the store takes a connection, and then says nothing."""
        self.check()
        with contextlib.suppress(ConnectionError), socket.create_connection(self._address) as link:
            link.settimeout(FROZEN_AFTER)
            link.sendall(f"POST {CONTROL}/seen HTTP/1.0\r\n\r\n".encode())
            try:
                link.recv(1)
            except TimeoutError:
                self._frozen = f"the store at {self._endpoint} has frozen, and answers nothing"
        self.check()


class LocalStore:
    """Implements a Store that counts, traces and delays the requests itself."""

    def __init__(
        self,
        options: Options,
        clients: Iterable[Client],
        project: str,
        shared_run: SharedRun | None = None,
        upstream: str | None = None,
    ) -> None:
        """Starts or joins a store. With `upstream`, it is only a front for that fake-gcs-server."""
        self.port = 0
        self.why_no_clock = library.why_unsupported()
        self.process = None
        self._options = options
        # A store that several hosts share counts for all of them, and only the first host asks for
        # the counts.
        self._is_counting = not shared_run or upstream is not None
        self._held = contextlib.ExitStack()
        self._link: http.client.HTTPConnection | None = None
        if options.endpoint and not upstream:
            self.admin = Admin(options.endpoint)
            self._take_port(shared_run)
        else:
            self.process, endpoint = start_store(options, upstream)
            self.admin = Admin(endpoint)
        self.admin.is_embedded = upstream is None and not shared_run
        self._liveness = [Liveness(url) for url in (self.admin.endpoint, upstream) if url]
        log.info("the store is at %s", self.admin.endpoint)
        self._pointing = Pointing(self.admin, clients, options.credentials == "own", project)
        self._held.callback(self._pointing.close)

    def _take_port(self, shared_run: SharedRun | None) -> None:
        """Borrows a port of a running store. Each port counts separately, so runs never mix."""
        try:
            port = shared_run.port if shared_run else 0
            if not shared_run:
                answer = self.admin.call("POST", f"{CONTROL}/port", stream=True)
                port = int(self._held.enter_context(answer).headers["X-Port"])
                if answer.headers["X-Namespace"] != processes.namespace():
                    self.why_no_clock = (
                        "the store is on another machine, and cannot see the clients"
                    )
        except StoreError as error:
            if error.status is None:
                raise UsageError(f"{error}; start one with `gcsperf serve`") from None
            raise UsageError(
                f"{self.admin.endpoint} is not a `gcsperf serve` store; "
                "for fake-gcs-server, add --perf-backend=fake-gcs"
            ) from None
        if port:
            url = urlsplit(self.admin.endpoint)
            host = url.netloc.removesuffix(f":{url.port}")
            self.admin.endpoint = f"{url.scheme}://{host}:{port}"
        self.port = port

    @property
    def url(self) -> str:
        return self.admin.endpoint

    @property
    def bucket_type(self) -> BucketType:
        return self._options.bucket_kind

    def serve_any_bucket(self) -> None:
        """Makes every bucket exist, with the type that the options name."""
        self._control("open")
        self._control(f"bucket_type?name={self.bucket_type.name}")

    def empty(self, bucket_type: BucketType) -> None:
        """Removes every bucket, for a test that names its own. New ones get that type."""
        self._options = dataclasses.replace(self._options, bucket_type=bucket_type.name)
        secret = {SECRET_HEADER: filling.SECRET}
        self.admin.call("POST", f"{CONTROL}/reset?type={bucket_type.name}", headers=secret)

    def environment(self, as_an_emulator: bool = False) -> dict[str, str]:
        return self._pointing.environment(self.bucket_type, as_an_emulator)

    def hooks(self, is_portable: bool) -> Hooks:
        stores = (urlsplit(self.url).netloc,) if is_portable else ()
        return Hooks(stores, grpc_store=self._pointing.grpc_store)

    def check(self) -> None:
        if self.process and (code := self.process.poll()) is not None:
            raise WorkloadError(f"the store has died (exit code {code}; out of memory?)")
        for liveness in self._liveness:
            liveness.check()

    def require_an_answer(self) -> None:
        self.check()
        for liveness in self._liveness:
            liveness.require_an_answer()

    def unclosed_streams(self) -> list[str]:
        return json.loads(self._control("unclosed")) if self._is_counting else []

    def requests_seen(self) -> int | None:
        return int(self._control("seen")) if self._is_counting else None

    def start_counting(self, start: Start) -> str:
        if not self._is_counting:
            return ""
        return self._control("start", msgspec.json.encode(start)).decode()

    def stop_counting(self, is_aborted: bool = False) -> Tally:
        if not self._is_counting:
            return Tally()
        answer = self._control("stop?aborted" if is_aborted else "stop")
        return msgspec.json.decode(answer, type=Tally)

    def trace(self) -> Trace:
        if not self._is_counting:
            return Trace()
        trace = msgspec.msgpack.decode(self._control("trace"), type=Trace)
        if trace.network:
            return trace
        why = trace.caveat or "the virtual clock did not run"
        return order.as_modelled(trace, self._options.modelled_network, why)

    def _control(self, call: str, body: bytes = b"") -> bytes:
        """Makes a control call. A pass makes thousands, so it spares the cost of `requests`."""
        url = urlsplit(self.url)
        # It answers once the clients are quiet, or have used up the clock's patience.
        patience = max(self._options.deadline, TIMEOUT[1])
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        link = self._link = self._link or kind(url.netloc, timeout=patience)
        try:
            link.request("POST", f"{url.path}{CONTROL}/{call}", body)
            answer = link.getresponse()
            text = answer.read()
        except BaseException as error:
            link.close()  # It opens again at the next call.
            if isinstance(error, OSError | http.client.HTTPException):
                kind_of_error = type(error).__name__
                raise StoreError(
                    f"the store at {self.url} does not answer ({kind_of_error})"
                ) from None
            raise
        if answer.status >= 400:
            raise StoreError(f"POST {CONTROL}/{call}: {answer.status}", answer.status)
        return text

    def stop(self) -> None:
        self.admin.close()
        self._held.close()
        if self._link:
            self._link.close()
        if self.process and self.process.returncode is None:
            self.process.kill()
            self.process.communicate()


def start_store(
    options: Options, upstream: str | None = None
) -> tuple["subprocess.Popen[bytes]", str]:
    """Starts a store, which ends with this process. Returns its process and its address."""
    variables = {**os.environ, **options.store_variables}
    if not upstream:  # It calls nobody, and aiohttp would read the system's certificates on import.
        variables |= {"SSL_CERT_FILE": os.devnull, "SSL_CERT_DIR": os.devnull}
    # Bound here, so that the port is known at once and nobody else can take it.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = [str(listener.fileno()), *filter(None, [upstream])]
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "gcsperf.simulation.server", *arguments],
            env={name: value for name, value in variables.items() if value is not None},
            stdin=subprocess.PIPE,
            bufsize=0,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C must leave it up for the clean-up.
        )
        assert process.stdin is not None
        process.stdin.write(f"{filling.SECRET}\n".encode())
        return process, f"http://127.0.0.1:{listener.getsockname()[1]}"
