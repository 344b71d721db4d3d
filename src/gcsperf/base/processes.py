"""What Linux tells of processes, and how those that a program leaves behind are ended."""

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import socket
import sys
import time
from collections.abc import Iterator
from io import FileIO
from pathlib import Path
from typing import Any

import psutil

PROC = Path("/proc")
PR_SET_CHILD_SUBREAPER = 36
GRACE = 2  # Seconds, from SIGTERM to SIGKILL.
_MEMORY = re.compile(rb"^(Vm\w+|Rss\w+):\s*(\d+) kB", re.MULTILINE)


def threads(pid: int) -> list[str]:
    try:
        return os.listdir(f"{PROC}/{pid}/task")
    except (FileNotFoundError, ProcessLookupError):  # It has ended.
        return []


def children(pid: int) -> list[int]:
    lists = (_read(thread, "children", 2**16) for thread in threads(pid))
    return [int(child) for listed in lists for child in listed.split()]


def family(root: int) -> dict[int, list[str]]:
    """Returns a process and all below it, with their threads. psutil would read every process."""
    found = {}
    waiting = [root]
    while waiting:
        pid = waiting.pop()
        found[pid] = threads(pid)
        for thread in found[pid]:
            with (
                contextlib.suppress(FileNotFoundError, ProcessLookupError),
                open(f"{PROC}/{pid}/task/{thread}/children", "rb", buffering=0) as file,
            ):
                waiting += map(int, file.read().split())
    return found


def _read(thread: int | str, file: str, size: int = 1024) -> bytes:
    """Returns the start of one of a thread's files, or nothing if the thread has ended."""
    try:
        with FileIO(f"{PROC}/{thread}/task/{thread}/{file}") as stream:  # A test may mock `open`.
            return stream.read(size)
    except OSError:
        return b""


def is_alive(thread: int) -> bool:
    state = _read(thread, "stat").rpartition(b") ")[2][:1]
    return state not in (b"", b"Z", b"X")


def process_and_parent(thread: int) -> list[int]:
    """Returns the ids of a thread's process and of that one's parent, or none if it has ended."""
    return list(map(int, re.findall(rb"^(?:Tgid|PPid):\s*(\d+)", _read(thread, "status"), re.M)))


def name(thread: int) -> str:
    return _read(thread, "comm").decode(errors="replace").strip() or "a thread"


def waiting_in(thread: int | str) -> bytes:
    """Returns the kernel's function in which the thread sleeps."""
    return _read(thread, "wchan")


def waits_on_a_standard_stream(thread: int | str) -> bool:
    """Returns whether a thread is in a system call on its standard input, output or error."""
    call = _read(thread, "syscall").split()
    return call[1:2] in ([b"0x0"], [b"0x1"], [b"0x2"]) and b"pipe" in waiting_in(thread)


def memory(pid: int | str) -> dict[str, int]:
    """Returns a process's memory in bytes, by Linux's own names. Empty if it has ended."""
    lines = _MEMORY.findall(_read(os.getpid() if pid == "self" else pid, "status", 4096))
    return {name.decode(): int(size) * 1024 for name, size in lines}


def namespace() -> str:
    """Returns a digest that is equal where process ids mean the same. It hides the host's name."""
    try:
        boot = (PROC / "sys/kernel/random/boot_id").read_text() + os.readlink(PROC / "self/ns/pid")
    except OSError:
        boot = f"{psutil.boot_time()}"
    return hashlib.sha256(f"{socket.gethostname()} {boot}".encode()).hexdigest()[:16]


def cpu_time(pid: int) -> int:
    """Returns the CPU time of all of a process's threads in nanoseconds, or 0 if it is gone."""
    try:
        return time.clock_gettime_ns(~pid << 3 | 2)  # As clock_getcpuclockid(3) numbers its clock.
    except OSError:
        return 0


def mapped_files(pid: int) -> str:
    """Returns Linux's list of what a process has mapped. It is empty if the process has ended."""
    try:
        return (PROC / f"{pid}/maps").read_text(errors="replace")
    except OSError:
        return ""


def signal_thread(pid: int, thread: int, number: int) -> None:
    """Sends a signal to one thread of a process, if that thread still exists."""
    _c_library().tgkill(pid, thread, number)


@functools.cache
def _c_library() -> Any:
    return ctypes.CDLL(None)


def available_memory() -> int:
    """Returns the bytes that are free, within the limit of a container."""
    available = psutil.virtual_memory().available
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # "max" means no limit.
            available = min(available, int(Path(limit).read_text()))
    return available


def adopt_orphans(is_wanted: bool = True) -> None:
    """Makes each process below this one whose parent ends a child of this one."""
    if sys.platform == "linux":
        _c_library().prctl(PR_SET_CHILD_SUBREAPER, int(is_wanted), 0, 0, 0)


@contextlib.contextmanager
def ending_new_children() -> Iterator[None]:
    """Ends every process that is started inside the context, even a daemon."""
    this = psutil.Process()
    earlier = set(this.children())
    adopt_orphans()
    try:
        yield
    finally:
        while left := [child for child in this.children() if child not in earlier]:
            for end in (psutil.Process.terminate, psutil.Process.kill):
                for process in left:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        end(process)
                _, left = psutil.wait_procs(left, GRACE)
            earlier.update(left)  # Nothing can end these.
        adopt_orphans(False)
