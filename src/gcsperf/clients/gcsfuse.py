"""A real gcsfuse mount of the run's buckets: the machine's own, or one made for a test."""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import psutil

from gcsperf import model as models
from gcsperf.backends import Backend
from gcsperf.backends.lease import MARKER
from gcsperf.declarations.client import Client
from gcsperf.errors import WorkloadError

PR_SET_PDEATHSIG = 1
MOUNT_DEADLINE = 30

CLIENT = Client("gcsfuse", programs=("gcsfuse",))


def is_mounted(root: Path, bucket: str) -> bool:
    """A plain directory is never a mount. `root` itself is one when it mounts every bucket."""
    places = {str(root.resolve()), str((root / bucket).resolve())}
    return any(
        mount.mountpoint in places and mount.fstype.startswith("fuse")
        for mount in psutil.disk_partitions(all=True)
    )


def why_unavailable(root: Path, bucket: str | None) -> str | None:
    """`bucket` is None for a store that the run starts, which no standing mount can show."""
    if bucket and is_mounted(root, bucket):
        return None
    if not shutil.which("gcsfuse"):
        return f"no bucket is mounted under {root}, and gcsfuse is not on the PATH"
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        return "gcsfuse cannot mount without access to /dev/fuse"
    return None


@contextlib.contextmanager
def mounted(backend: Backend, root: Path, other_buckets: Iterable[str]) -> Iterator[Path]:
    """The folder under which each bucket stands by its name."""
    buckets = {backend.root.bucket, *other_buckets}
    # The marker shows that a standing mount is of this very store.
    marker = root / backend.root.bucket / backend.root.prefix / MARKER
    if all(is_mounted(root, bucket) for bucket in buckets) and os.path.exists(marker):
        yield root
        return
    if reason := why_unavailable(root, None):
        raise WorkloadError(f"{root} does not show {backend.root}: {reason}")
    # Only ever rmdir here: removing a tree under a live mount would empty the bucket.
    root = Path(tempfile.mkdtemp(prefix="gcsperf-mount-"))
    with contextlib.ExitStack() as stack:
        stack.callback(root.rmdir)
        for bucket in buckets:
            (root / bucket).mkdir()
            stack.callback((root / bucket).rmdir)
            stack.enter_context(_mount(backend, bucket, root))
        yield root


@contextlib.contextmanager
def _mount(backend: Backend, bucket: str, root: Path) -> Iterator[None]:
    options = ["--foreground", "--implicit-dirs"]
    if backend.admin.is_anonymous:
        options += ["--anonymous-access", "--enable-hns=false", "--disable-autoconfig"]
        options += ["--custom-endpoint", f"{backend.admin.endpoint}/storage/v1/"]
    prctl = ctypes.CDLL(None).prctl
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            ["gcsfuse", *options, bucket, root / bucket],
            env=os.environ | backend.environment(models.NEWEST),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            # It unmounts on SIGTERM, which it gets even if pytest is killed.
            preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM),
        )
        try:
            give_up = time.monotonic() + MOUNT_DEADLINE
            while not is_mounted(root, bucket):
                if process.poll() is not None or time.monotonic() > give_up:
                    log.seek(0)
                    raise WorkloadError(f"gcsfuse did not mount {bucket}:\n{log.read()[-1500:]}")
                time.sleep(0.02)
            yield
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()
            process.wait()
            if is_mounted(root, bucket):
                fusermount = shutil.which("fusermount3") or shutil.which("fusermount")
                detach = [fusermount, "-uz"] if fusermount else ["umount", "-l"]
                subprocess.run([*detach, root / bucket], check=False)
