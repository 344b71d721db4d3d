"""Whether this machine has what a test needs, known before anything is allocated."""

import contextlib
import platform
from pathlib import Path

import psutil
from packaging.specifiers import SpecifierSet

from gcsperf.declarations.client import Client, installed
from gcsperf.declarations.workload import Case, Workload
from gcsperf.errors import UsageError

GIB = 2**30
LIBRARIES = GIB // 4  # What each rank adds to the pages that it shares with the forkserver.


def why_not(workload: Workload, client: Client | None, case: Case) -> str | None:
    """Why the test does not apply here, if it does not."""
    python = platform.python_version()
    if client and not SpecifierSet(client.python).contains(python, prereleases=True):
        return f"{client.name} needs Python {client.python}, and this is {python}"
    for package in (*workload.packages, *(client.packages if client else ())):
        if not installed(package):
            return f"{package} is not installed; run `pip install {package}`"
    if case.options.accelerator not in workload.devices:
        return f"{workload.name} runs only on {' or '.join(workload.devices)}"
    return workload.why_not(case) if workload.why_not else None


def require_memory(test: str, workload: Workload, case: Case, available: int) -> None:
    needed = workload.memory(case) + case.ranks * LIBRARIES if workload.memory else 0
    if needed > available:
        lower = f"lower {workload.name}.{workload.sized_by} with --perf-set, or "
        raise UsageError(
            f"{test} needs about {needed / GIB:,.1f} GiB of memory and {available / GIB:.1f} GiB "
            f"is free; {lower if workload.sized_by else ''}leave it out with -k"
        )


def available_memory() -> int:
    available = psutil.virtual_memory().available
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # "max" means no limit.
            available = min(available, int(Path(limit).read_text()))
    return available
