"""What Linux's /proc tells of processes."""

import contextlib
import hashlib
import os
import re
import socket
from pathlib import Path
from typing import NamedTuple

import psutil

PROC = Path("/proc")


def threads(pid: int) -> list[str]:
    try:
        return os.listdir(f"{PROC}/{pid}/task")
    except (FileNotFoundError, ProcessLookupError):  # It has ended.
        return []


def family(root: int) -> dict[int, list[str]]:
    """A process and all below it, each with its threads. psutil would read every process."""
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


def _read(thread: int | str, file: str) -> bytes:
    """Empty for a thread that has ended."""
    try:
        with open(f"{PROC}/{thread}/task/{thread}/{file}", "rb", buffering=0) as stream:
            return stream.read(1024)
    except OSError:
        return b""


def is_alive(thread: int) -> bool:
    state = _read(thread, "stat").rpartition(b") ")[2][:1]
    return state not in (b"", b"Z", b"X")


def name(thread: int) -> str:
    return _read(thread, "comm").decode(errors="replace").strip() or "a thread"


def waiting_in(thread: int | str) -> bytes:
    """The kernel's function in which the thread sleeps."""
    return _read(thread, "wchan")


def memory(pid: int | str, file: str = "status") -> dict[str, int]:
    """In bytes, by Linux's own names. Empty for a process that has ended."""
    try:
        text = (PROC / str(pid) / file).read_text(errors="replace")
    except OSError:
        return {}
    return {name: int(size) * 1024 for name, size in re.findall(r"(\w+):\s*(\d+) kB", text)}


def namespace() -> str:
    """Equal where process ids mean the same, without giving the host's name away."""
    try:
        boot = (PROC / "sys/kernel/random/boot_id").read_text() + os.readlink(PROC / "self/ns/pid")
    except OSError:
        boot = f"{psutil.boot_time()}"
    return hashlib.sha256(f"{socket.gethostname()} {boot}".encode()).hexdigest()[:16]


class Usage(NamedTuple):
    """`children_` are those of the children that it has reaped."""

    faults: int = 0
    children_faults: int = 0
    ticks: int = 0
    children_ticks: int = 0


def usage(pid: int) -> Usage:
    """Its minor page faults, and its CPU time in clock ticks."""
    try:
        fields = (PROC / str(pid) / "stat").read_bytes().rpartition(b") ")[2].split()
    except OSError:  # It has ended.
        return Usage()
    faults, children_faults, _, _, user, system, *of_children = map(int, fields[7:15])
    return Usage(faults, children_faults, user + system, sum(of_children))
