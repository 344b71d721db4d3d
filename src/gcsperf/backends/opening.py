"""From an option to a running backend, whose access has been checked."""

from collections.abc import Iterable

from gcsperf.backends import Backend
from gcsperf.backends.embedded import Embedded
from gcsperf.backends.fake_gcs import FakeGcs
from gcsperf.backends.gcs import Gcs
from gcsperf.backends.lease import SharedRun
from gcsperf.declarations.client import Client
from gcsperf.options import Options


def open_backend(
    options: Options,
    clients: Iterable[Client],
    other_buckets: Iterable[str] = (),
    shared_run: SharedRun | None = None,
) -> Backend:
    """`other_buckets` are those that settings name, which a store that we start must have."""
    if options.backend == "gcs":
        return Gcs(options, clients, shared_run)
    kind = FakeGcs if options.backend == "fake-gcs" else Embedded
    return kind(options, clients, other_buckets, shared_run)
