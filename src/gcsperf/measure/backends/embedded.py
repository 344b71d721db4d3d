"""Implements the embedded backend: gcsperf's own store, with a folder that belongs to the run."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from gcsperf.base.errors import StoreError, UsageError, WorkloadError
from gcsperf.base.parsing import Location
from gcsperf.declarations.client import Client
from gcsperf.declarations.options import Options
from gcsperf.measure.backends import kept_objects
from gcsperf.measure.backends.lease import Lease, SharedRun
from gcsperf.measure.backends.local_store import LocalStore
from gcsperf.service.bucket_types import BucketType
from gcsperf.store import CONTROL

# No real bucket's name may begin with "goog", so a client that goes astray finds nothing.
DEFAULT_BUCKET = Location("goog-gcsperf")


class Embedded(LocalStore):
    """Implements Backend on a store that the run starts, or on one that `gcsperf serve` runs."""

    counts_every_client = True

    def __init__(
        self,
        options: Options,
        clients: Iterable[Client] = (),
        other_buckets: Iterable[str] = (),
        shared_run: SharedRun | None = None,
        upstream: str | None = None,
    ) -> None:
        super().__init__(options, clients, "gcsperf", shared_run, upstream)
        self._is_lasting = options.endpoint is not None
        self._can_change_type = self.process is not None and upstream is None
        base = (options.bucket if self._is_lasting else None) or DEFAULT_BUCKET
        # On a store that outlives the run, a bucket that the user named must already be there.
        made = [] if options.bucket and self._is_lasting else [base.bucket]
        self._buckets = {*made, *(() if self._is_lasting else other_buckets)}
        try:
            self._make_buckets()
            self._lease = Lease(self.admin, base, shared_run)
            self.use_bucket_type(options.bucket_kind)
        except BaseException:
            self.stop()
            raise

    def _make_buckets(self) -> None:
        try:
            self.admin.call("POST", f"{CONTROL}/stop")
            for bucket in self._buckets:
                self.admin.call("POST", "/storage/v1/b", allow=(409,), json={"name": bucket})
        except StoreError as error:
            raise UsageError(f"the store made no bucket: {error}") from None

    @property
    def root(self) -> Location:
        return self._lease.root

    @property
    def bucket_type(self) -> BucketType:
        return self.admin.bucket_types[self.root.bucket]

    def use_bucket_type(self, wanted: BucketType) -> bool:
        if self._can_change_type and wanted is not self.bucket_type:
            self._control(f"bucket_type?name={wanted.name}")
            self.admin.bucket_types = dict.fromkeys(self._buckets, wanted)
        return wanted is self.bucket_type

    def claim(self, folder: Location) -> Location:
        return self._lease.claim(folder)

    def close(self) -> list[str]:
        try:
            self.check()
            if not self._is_lasting:
                self.stop_counting(is_aborted=True)
            self._lease.release(self._options.keep)
            if self._is_lasting:
                return [f"objects kept under {self.root}"] if self._options.keep else []
            return self._copy_out()
        except WorkloadError:
            self._lease.release(keep=True)
            if self._is_lasting:
                raise
            return []  # Its objects died with it.
        finally:
            self.stop()

    def _copy_out(self) -> list[str]:
        """Copies out what must outlive the run, such as metrics, before the store ends."""
        left = [
            Location(bucket, item["name"])
            for bucket in self._buckets
            for item in self.admin.objects(Location(bucket))
            if not item["name"].endswith("/") or int(item["size"])
        ]
        if not left:
            return []
        try:
            folder = Path(tempfile.mkdtemp(prefix="gcsperf-kept-"))
            kept_objects.write(left, self.admin.read, folder)
        except OSError as error:
            return [f"the local store ends with the run, and its objects were not copied: {error}"]
        return [f"the local store ends with the run; the objects to keep are copied to {folder}"]
