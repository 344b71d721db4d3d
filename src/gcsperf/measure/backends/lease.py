"""Marks a run's folders in a bucket, so that they can be found and removed later.

A marker object says which process owns the folders. The run rewrites it regularly to show that it
is still alive.
"""

import contextlib
import json
import os
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import psutil

from gcsperf.base import parsing, processes
from gcsperf.base.errors import StoreError, UsageError
from gcsperf.base.parsing import Location
from gcsperf.measure.backends import buckets
from gcsperf.measure.backends.access import check_readable, explained
from gcsperf.measure.backends.admin import Admin
from gcsperf.service.bucket_types import FLAT, of_settings

RUNS = "gcsperf-runs"
MARKER = ".gcsperf-run"
HEARTBEAT = 60
SILENT_AND_DEAD = 10 * HEARTBEAT
_RUN_ID = re.compile(r"\d{8}T\d{6}Z-[0-9a-f]{8}")


@dataclass(frozen=True)
class SharedRun:
    """Describes a run on many hosts. The first pytest owns it, and the rest use its folders."""

    run_id: str
    is_abandoned: Callable[[], bool]
    port: int = 0
    """The port that a shared store gave the run, or 0 for the store's usual port."""


class Lease:
    """Holds a run's folders: it keeps their marker fresh, and removes them on release."""

    def __init__(self, admin: Admin, base: Location, shared_run: SharedRun | None = None) -> None:
        self._admin = admin
        self._shared_run = shared_run
        new_id = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:8]}"
        self._id = shared_run.run_id if shared_run else new_id
        self._claims: list[Location] = []
        self._stop = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._written = 0.0
        self.base = base
        self.root = base / RUNS / self._id
        self.warnings = buckets.require(admin, self.root)
        if shared_run:
            with explained(self.root, "read from"):
                marker = admin.on_object("GET", self.root / MARKER, allow=(404,))
            if not marker.ok:
                raise UsageError(
                    f"{admin.endpoint} is not the store that host 0 uses; give all hosts one store"
                )
            return
        with explained(self.root, "write to"):
            self._write_marker()
        self._heart.start()

    def claim(self, folder: Location) -> Location:
        """Returns the run's own subfolder of `folder`, and records it for removal."""
        if (own := folder / f"gcsperf-{self._id}") not in self._claims:
            buckets.require(self._admin, own)
            self._claims.append(own)
            if not self._shared_run:
                self._write_marker()
                # An object in the folder makes it exist, so gcsfuse creates none of its parents.
                self._admin.write(own / MARKER, b"")
        return own

    def release(self, keep: bool = False) -> None:
        """Stops the heartbeat and, unless `keep` is true, removes the run's folders.

        A pytest that joined another's run removes them only if that run was abandoned.
        """
        self._stop.set()
        if self._heart.is_alive():  # Wait for it, or a last heartbeat could bring the marker back.
            self._heart.join()
        if not keep and (not self._shared_run or self._shared_run.is_abandoned()):
            remove_run(self._admin, self.root, self._claims)

    def _write_marker(self) -> None:
        marker = {
            "gcsperf": 1,
            "host": processes.namespace(),
            "pid": os.getpid(),
            "also": list(map(str, self._claims)),
        }
        if not self._admin.is_anonymous:  # The service allows only one write a second to a name.
            time.sleep(max(self._written + 1 - time.monotonic(), 0))
        self._written = time.monotonic()
        self._admin.write(self.root / MARKER, json.dumps(marker | {"born": _born()}).encode())

    def _beat(self) -> None:
        while not self._stop.wait(HEARTBEAT):
            # The marker is rewritten, because patching it would need a wider scope than VMs are
            # usually given.
            with contextlib.suppress(StoreError):
                self._write_marker()


def remove_run(admin: Admin, root: Location, claims: list[Location]) -> None:
    """Removes a run's root folder and the folders that it claimed."""
    # The marker goes last, so that a clean-up that is cut short can be found and finished.
    for folder in (*claims, root):
        admin.remove(folder, spare=(root / MARKER).prefix)
    admin.remove(root)
    if admin.bucket_types.get(root.bucket, FLAT).has_folders:
        admin.remove_empty_folder(Location(root.bucket, root.prefix.rpartition("/")[0]))


@dataclass(frozen=True)
class FoundRun:
    """Describes a run whose folders were found in a bucket."""

    root: Location
    claims: list[Location]
    still_going: str
    """The reason to leave the run alone. It is empty if the run has ended."""


def find_runs(admin: Admin, base: Location) -> Iterator[FoundRun]:
    """Yields the runs under `base`.

    A folder counts as a run only if it has both a run's name and a run's marker.
    """
    check_readable(admin, base)
    layout = admin.call("GET", f"/storage/v1/b/{base.bucket}/storageLayout", allow=(403, 404))
    admin.bucket_types[base.bucket] = of_settings(layout.json() if layout.ok else {})
    for page in admin.pages(base / RUNS, delimiter="/"):
        for prefix in page.get("prefixes") or ():
            root = Location(base.bucket, prefix.rstrip("/"))
            run_id = root.prefix.rpartition("/")[2]
            answer = admin.on_object("GET", root / MARKER, allow=(404,))
            if not (_RUN_ID.fullmatch(run_id) and answer.ok):
                continue
            try:
                marker = json.loads(admin.read(root / MARKER))
                claims = [parsing.location(url) for url in marker["also"]]
                owner = (marker["host"], int(marker["pid"]), marker["born"])
            except (ValueError, KeyError, TypeError):
                continue
            # Both times come from the store, so this machine's clock does not matter.
            now = parsedate_to_datetime(answer.headers["Date"])
            silence = (now - datetime.fromisoformat(answer.json()["updated"])).total_seconds()
            claims = [claim for claim in claims if claim.prefix.endswith(f"gcsperf-{run_id}")]
            yield FoundRun(root, claims, _still_going(*owner, silence))


def _still_going(host: str, pid: int, born: float, silence: float) -> str:
    """Returns why a marker's owner may still be running, or an empty string if it has ended."""
    if host != processes.namespace():
        if silence >= SILENT_AND_DEAD:
            return ""
        left = SILENT_AND_DEAD - max(silence, 0)
        return f"it may be running on another machine; try again in {left / 60:.0f} min"
    with contextlib.suppress(psutil.NoSuchProcess):
        if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE and abs(_born(pid) - born) < 2:
            return f"it is running here, as process {pid}"
    return ""


def _born(pid: int | None = None) -> float:
    """Returns when a process started, in seconds since boot.

    Counting from boot means that setting the clock cannot make a live process look like another.
    """
    return psutil.Process(pid).create_time() - psutil.boot_time()
