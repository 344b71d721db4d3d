"""Which accelerators this host has. A child process asks, so that pytest never opens one."""

import importlib.util
import os
import subprocess
import sys
from dataclasses import dataclass

import msgspec

from gcsperf.errors import UsageError, headline
from gcsperf.ranks.placement import TORCH, Placement

DEADLINE = 300  # A TPU slice answers only when all its hosts have asked.
CPU_RANKS = 2
NONE_VISIBLE = "none is visible"


@dataclass(frozen=True)
class Accelerators:
    model: str = "none"
    count: int = 0


def find(accelerator: str) -> Accelerators:
    if accelerator == "cpu":
        return Accelerators()
    names: list[str] = []
    if accelerator == "tpu" and not importlib.util.find_spec("libtpu"):
        cause = "libtpu is not installed"
    else:
        names, cause = _ask(accelerator)
    if not names:
        raise UsageError(
            f"--perf-accelerator={accelerator}, but no {accelerator.upper()} can be used here "
            f"({cause}); run on a machine with one and with gcsperf[{accelerator}] installed"
        )
    return Accelerators(" + ".join(sorted(set(names))), len(names))


def _ask(accelerator: str) -> tuple[list[str], str]:
    try:
        answer = subprocess.run(
            [sys.executable, "-P", "-m", __name__, accelerator],
            env=os.environ | {"JAX_PLATFORMS": "tpu"},
            capture_output=True,
            timeout=DEADLINE,
            check=True,
        )
    except subprocess.SubprocessError as error:
        is_late = isinstance(error, subprocess.TimeoutExpired)
        return [], f"it did not answer within {DEADLINE} s" if is_late else "asking for it crashed"
    return msgspec.json.decode(answer.stdout.splitlines()[-1], type=tuple[list[str], str])


def _answer(accelerator: str) -> tuple[list[str], str]:
    try:
        if accelerator == "tpu":
            import jax

            return [chip.device_kind for chip in jax.local_devices(backend="tpu")], NONE_VISIBLE
        from torch import cuda

        cuda.init()
        return [cuda.get_device_name(n) for n in range(cuda.device_count())], NONE_VISIBLE
    except Exception as error:
        return [], headline(error)


def ranks_on_host(
    accelerator: str, devices: Accelerators, asked: int | None, place: Placement
) -> int:
    on_cpu = 1 if place.launcher == TORCH[0] else CPU_RANKS  # WORLD_SIZE counts ranks.
    ranks, pytests = asked or place.ranks or devices.count or on_cpu, place.per_host
    if accelerator == "gpu" and ranks > devices.count:
        raise UsageError(
            f"{ranks} ranks need a GPU each, and this host has {devices.count}; "
            "lower --perf-ranks, or the launcher's number of ranks"
        )
    if ranks % pytests:
        raise UsageError(
            f"--perf-ranks={ranks} cannot be shared among torchrun's {pytests} processes on a "
            "host; drop it, or give a multiple"
        )
    return ranks


if __name__ == "__main__":
    print(msgspec.json.encode(_answer(sys.argv[1])).decode())
