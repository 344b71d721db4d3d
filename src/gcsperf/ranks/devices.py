"""Which accelerators this host has. A child process asks, so that pytest never opens one."""

import importlib.util
import json
import os
import subprocess
import sys
from dataclasses import dataclass

from gcsperf.errors import UsageError
from gcsperf.ranks.placement import TORCH, Placement

DEADLINE = 300  # A TPU slice answers only when all its hosts have asked.
CPU_RANKS = 2

_QUESTIONS = {
    "gpu": "import torch; torch.cuda.init(); "
    "found = [torch.cuda.get_device_name(n) for n in range(torch.cuda.device_count())]",
    "tpu": "import jax; found = [chip.device_kind for chip in jax.local_devices(backend='tpu')]",
}


@dataclass(frozen=True)
class Devices:
    model: str = "none"
    count: int = 0


def find(accelerator: str) -> Devices:
    if accelerator == "cpu":
        return Devices()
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
    return Devices(" + ".join(sorted(set(names))), len(names))


def _ask(accelerator: str) -> tuple[list[str], str]:
    code = f"{_QUESTIONS[accelerator]}; import json; print(json.dumps(found))"
    try:
        answer = subprocess.run(
            [sys.executable, "-P", "-c", code],
            env=os.environ | {"JAX_PLATFORMS": "tpu"},
            capture_output=True,
            text=True,
            timeout=DEADLINE,
        )
    except subprocess.TimeoutExpired:
        return [], f"it did not answer within {DEADLINE} s"
    if answer.returncode:
        return [], (answer.stderr.strip() or "asking for it crashed").splitlines()[-1][:160]
    return json.loads(answer.stdout.splitlines()[-1]), "none is visible"


def ranks_on_host(accelerator: str, devices: Devices, asked: int | None, place: Placement) -> int:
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
