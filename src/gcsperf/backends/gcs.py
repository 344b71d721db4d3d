"""A real bucket. With `--perf-endpoint`, the same code runs against a local store."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from gcsperf import prices
from gcsperf.backends import credentials
from gcsperf.backends.admin import Admin
from gcsperf.backends.embedded import Pulse
from gcsperf.backends.lease import Guest, Lease
from gcsperf.backends.ledger import Ledger
from gcsperf.declarations.client import Client, Target, environment_for
from gcsperf.errors import UsageError
from gcsperf.options import Options
from gcsperf.parsing import Location
from gcsperf.store.control import Start, Tally
from gcsperf.store.spans import Trace
from gcsperf.tracing import watching

PUBLIC_ENDPOINT = "https://storage.googleapis.com"
OVERRIDE = "API_ENDPOINT_OVERRIDE"  # google-cloud-storage's own, for a private endpoint.


class Gcs:
    counts_every_client = False
    port = 0
    why_no_clock = "a real bucket has no virtual clock"

    def __init__(self, options: Options, clients: Iterable[Client], guest: Guest | None) -> None:
        base = bucket_of(options)
        self._keep = options.keep
        self._pulse = Pulse(options.endpoint) if options.endpoint else None
        self.admin, target, project = connect(options)
        self.environment = environment_for(clients, target, project)
        self._scratch = tempfile.TemporaryDirectory(prefix="gcsperf-")
        self._ledger = Ledger(Path(self._scratch.name, "ledger"), self.admin.endpoint)
        self.environment |= self._ledger.environment
        self._watched = Path(self._scratch.name, "watched")
        self.tracing = watching.environment([self.admin.endpoint], self._watched)
        if not target.is_local:
            self.environment[credentials.VARIABLE] = "1"
        self._lease = Lease(self.admin, base, guest)

    @property
    def url(self) -> str:
        return self.admin.endpoint

    @property
    def root(self) -> Location:
        return self._lease.root

    def claim(self, folder: Location) -> Location:
        return self._lease.claim(folder)

    def check(self) -> None:
        if self._pulse:
            self._pulse.check()

    def requests_seen(self) -> None:
        return None

    def start_counting(self, start: Start) -> None:
        self._ledger.take()
        self._watched.write_bytes(b"")

    def trace(self) -> Trace:
        return watching.read(self._watched)

    def stop_counting(self) -> Tally:
        counts = self._ledger.take()
        # No request seen may mean a client whose requests cannot be seen from here.
        return Tally(counts if any(counts.values()) else None)

    def close(self) -> list[str]:
        with self._scratch:
            self._lease.release(self._keep)
            self._ledger.take()
        self.admin.close()
        total = self._ledger.total + self.admin.counts
        (class_a, class_b), cost = prices.classes(total), prices.of_requests(total)
        notes = [
            f"requests cost about ${cost:.4f} ({class_a:,} class A, {class_b:,} class B); "
            f"{total['bytes_down'] / 1e9:.2f} GB was read, which costs "
            f"${prices.of_egress(total):.2f} more from outside Google Cloud; "
            f"{total['bytes_up'] / 1e9:.2f} GB was written",
            *self._lease.warnings,
        ]
        kept = f"objects kept under {self.root}; `gcsperf clean {self._lease.base}` removes them"
        return [*notes, kept] if self._keep else notes


def bucket_of(options: Options) -> Location:
    if options.bucket is None:
        raise UsageError("--perf-backend=gcs needs a bucket; add --perf-bucket=gs://NAME/PREFIX")
    return options.bucket


def connect(options: Options) -> tuple[Admin, Target, str]:
    """Our own connection, and the store and the project for the ranks' clients."""
    if options.endpoint:  # A token is never sent to a local store.
        return Admin(options.endpoint), Target(options.endpoint, is_local=True), "gcsperf"
    if os.environ.get("STORAGE_EMULATOR_HOST"):
        raise UsageError(
            "STORAGE_EMULATOR_HOST would send the clients to an emulator; "
            "unset it, or give its address as --perf-endpoint"
        )
    from google.auth.transport.requests import AuthorizedSession

    found, project = credentials.find()
    override = os.environ.get(OVERRIDE, "").rstrip("/") or None
    admin = Admin(override or PUBLIC_ENDPOINT, AuthorizedSession(found))
    # The clients insist on a project, though no call on an object uses it.
    return admin, Target(override, is_local=False), options.project or project or "none"
