"""What must match for two rows to be compared, and what is merely under test."""

import contextlib
import dataclasses
import enum
import platform
import re
import subprocess
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path, PurePath
from typing import Any

NOT_WORK = {"work": False}
"""Metadata for a dataclass field that does not change the work: a path, a number of rounds."""

PACKAGES = (
    "aiohttp",
    "fsspec",
    "gcs-torch-dataflux",
    "gcsfs",
    "gcsperf",
    "google-auth",
    "google-cloud-storage",
    "google-crc32c",
    "google-resumable-media",
    "jax",
    "jaxlib",
    "libtpu",
    "lightning",
    "numpy",
    "pyarrow",
    "requests",
    "tensorboard",
    "torch",
    "urllib3",
)

# Named one by one, since a pattern would sooner or later match a secret or a host's name.
VARIABLES = (
    "DEFAULT_GCSFS_CONCURRENCY",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT",
    "MALLOC_ARENA_MAX",
    "MALLOC_MMAP_THRESHOLD_",
    "MKL_NUM_THREADS",
    "NCCL_ALGO",
    "NCCL_P2P_DISABLE",
    "OMP_NUM_THREADS",
    "PYTHONMALLOC",
    "USE_EXPERIMENTAL_ADAPTIVE_PREFETCHING",
)


def describe(arguments: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A workload's arguments as flat JSON values, less those that do not change the work."""
    work: dict[str, Any] = {}
    for name, value in arguments.items():
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = (f.name for f in dataclasses.fields(value) if f.metadata.get("work", True))
            value = {field: getattr(value, field) for field in fields}
        if isinstance(value, Mapping):
            work |= describe(value, f"{prefix}{name}.")
        elif not isinstance(value, PurePath):
            work[f"{prefix}{name}"] = _plain(value, f"{prefix}{name}")
    return work


def _plain(value: Any, name: str) -> Any:
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item, name) for item in value]
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    raise TypeError(
        f"{name} is a {type(value).__name__}, which cannot identify the work; pass numbers, "
        "strings, lists, dicts, functions or dataclasses, and build the rest on the rank"
    )


def machine(
    cores: int, workers: int, hosts: int, accelerator: str, accelerators: int
) -> dict[str, Any]:
    return {
        "cpu": _cpu_model(),
        "cores": cores,
        "accelerator": accelerator,
        "accelerators": accelerators,
        "hosts": hosts,
        "workers": workers,
    }


def _cpu_model() -> str:
    text = ""
    with contextlib.suppress(OSError):
        text = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    found = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
    name = found.get("model name") or platform.processor() or platform.machine()
    # Hypervisors give several generations one name, and Arm gives none.
    numbers = [found[key] for key in ("cpu family", "model", "CPU part") if key in found]
    return f"{name} ({'/'.join(numbers)})" if numbers else name


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run(["gcsfuse", "--version"], capture_output=True, text=True, timeout=10)
        if version := re.search(r"version (\S+)", said.stdout):
            found["gcsfuse"] = version[1]
    return found


def variables(environ: Mapping[str, str]) -> dict[str, str]:
    return {name: environ[name] for name in VARIABLES if name in environ}


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [
        f"{name} {old.get(name, 'unset')} -> {new.get(name, 'unset')}"
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]
