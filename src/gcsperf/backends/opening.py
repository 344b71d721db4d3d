"""From an option to a running backend, whose access has been checked."""

from collections.abc import Iterable

from gcsperf.backends import Backend
from gcsperf.backends.embedded import Embedded
from gcsperf.backends.fake_gcs import FakeGcs
from gcsperf.backends.gcs import Gcs
from gcsperf.backends.lease import Guest
from gcsperf.settings import Options


def open_backend(
    options: Options, other_buckets: Iterable[str] = (), guest: Guest | None = None
) -> Backend:
    """`other_buckets` are those that settings name, which a store that we start must have."""
    if options.backend == "gcs":
        return Gcs(options, guest)
    return (FakeGcs if options.backend == "fake-gcs" else Embedded)(options, other_buckets, guest)
