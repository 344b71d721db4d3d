"""The five workloads: plain functions that run on a rank.

Each module loads when it is first used, so that collecting tests imports no torch or jax.
"""

import importlib
from types import ModuleType

_MODULES = ("ddp", "fsdp", "jax_loader", "lightning", "llama")


def __getattr__(name: str) -> ModuleType:
    if name not in _MODULES:
        raise AttributeError(name)
    return importlib.import_module(f"{__name__}.{name}")
