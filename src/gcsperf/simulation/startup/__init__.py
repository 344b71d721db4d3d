"""Sets up the hooks in a program under test.

This folder goes on the program's PYTHONPATH, so each of its Python processes runs the
`sitecustomize` here, which installs the hooks that the `Hooks` value asks for.
"""

import functools
import importlib
import json
import os
from pathlib import Path
from typing import Any

from gcsperf.simulation.startup.gcsperf_hooks.wanted import VARIABLE, Hooks

__all__ = ["Hooks", "running", "variables"]


def variables(hooks: Hooks) -> dict[str, str]:
    """Returns the environment variables that give a program these hooks."""
    paths = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths), VARIABLE: json.dumps(hooks._asdict())}


@functools.cache
def running(hook: str) -> Any:
    """Returns a module that sitecustomize has loaded. Importing it through gcsperf makes a copy."""
    return importlib.import_module(f"gcsperf_hooks.{hook}")
