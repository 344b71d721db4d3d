"""What Linux's /proc tells of processes."""

import contextlib
import hashlib
import os
import re
import socket
from pathlib import Path

import psutil

PROC = Path("/proc")


def threads(pid: int) -> list[str]:
    try:
        return os.listdir(f"{PROC}/{pid}/task")
    except (FileNotFoundError, ProcessLookupError):  # It has ended.
        return []


def family(root: int) -> dict[int, list[str]]:
    """A process and all below it, each with its threads. psutil would read every process."""
    found, waiting = {}, [root]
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
        name = (PROC / "sys/kernel/random/boot_id").read_text() + os.readlink(PROC / "self/ns/pid")
    except OSError:
        name = f"{psutil.boot_time()}"
    return hashlib.sha256(f"{socket.gethostname()} {name}".encode()).hexdigest()[:16]
