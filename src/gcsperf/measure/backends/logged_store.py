"""Watches a store that gcsperf does not run, through a log that hooks in its clients write."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from gcsperf.declarations.client import Client
from gcsperf.declarations.options import Options
from gcsperf.measure.backends.admin import Admin
from gcsperf.measure.backends.local_store import Liveness
from gcsperf.measure.backends.pointing import Pointing
from gcsperf.measure.backends.request_log import RequestLog
from gcsperf.service.bucket_types import BucketType
from gcsperf.simulation.control import Start, Tally
from gcsperf.simulation.startup import Hooks
from gcsperf.tracing.spans import Trace

PUBLIC_ENDPOINT = "https://storage.googleapis.com"
OVERRIDE = "API_ENDPOINT_OVERRIDE"  # google-cloud-storage's own, for a private endpoint.


class LoggedStore:
    """Implements Store for a real bucket, or for a local stand-in at `--perf-endpoint`."""

    why_no_clock = "a real bucket has no virtual clock"

    def __init__(
        self,
        options: Options,
        clients: Iterable[Client],
        admin: Admin,
        project: str,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        """Sets up the log. A real bucket's clients get `variables`, or else stay as they are."""
        self.admin = admin
        self._options = options
        self._variables = dict(variables or {})
        self._liveness = self._pointing = None
        if options.endpoint:
            self._liveness = Liveness(options.endpoint)
            self._pointing = Pointing(admin, clients, options.credentials == "own", project)
        self._scratch = tempfile.TemporaryDirectory(prefix="gcsperf-")
        self._log = RequestLog(Path(self._scratch.name, "requests"))
        self._trace = Trace()

    @property
    def url(self) -> str:
        return self.admin.endpoint

    @property
    def bucket_type(self) -> BucketType:
        return self._options.bucket_kind

    def environment(self, as_an_emulator: bool = False) -> dict[str, str]:
        if not self._pointing:
            return self._variables
        return self._pointing.environment(self.bucket_type, as_an_emulator)

    def hooks(self, is_portable: bool) -> Hooks:
        named = map(os.environ.get, (OVERRIDE, "STORAGE_EMULATOR_HOST"))
        urls = filter(None, [self.url, PUBLIC_ENDPOINT, *named])
        return Hooks(
            stores=tuple(urlsplit(url).netloc for url in urls),
            request_log=str(self._log.path),
            grpc_store=self._pointing.grpc_store if self._pointing else "",
            signs_in=not self.admin.is_anonymous,
        )

    def check(self) -> None:
        if self._liveness:
            self._liveness.check()

    def require_an_answer(self) -> None:
        if self._liveness:
            self._liveness.require_an_answer()

    def unclosed_streams(self) -> list[str]:
        return []

    def requests_seen(self) -> None:
        return None

    def start_counting(self, start: Start) -> str:
        self._log.take()
        return ""

    def stop_counting(self, is_aborted: bool = False) -> Tally:
        self._trace = self._log.take()
        # If no request was seen, the client may be one whose requests cannot be seen from here.
        return Tally(self._trace.counts if self._trace.spans else None)

    def trace(self) -> Trace:
        return self._trace

    def stop(self) -> None:
        self._scratch.cleanup()
        self.admin.close()
        if self._pointing:
            self._pointing.close()
