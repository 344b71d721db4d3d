"""A folder for PYTHONPATH, so that every Python process below one runs its sitecustomize."""

import os
from pathlib import Path

# Clients size their pools by the CPU count, so the modelled pass reports one count everywhere.
FIXED_CPUS = {"_GCSPERF_CPUS": "8"}
RANK = "_GCSPERF_RANK"  # Its index and the group's size, where no launcher has set them.


def environment() -> dict[str, str]:
    paths = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths)}
