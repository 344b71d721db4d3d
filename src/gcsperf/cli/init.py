"""Write a conftest, a first benchmark and a workflow into this repository. Overwrites nothing."""

import argparse
from pathlib import Path

from gcsperf.errors import PASSED, UsageError

STARTER = Path(__file__).with_name("starter")
PLUGIN_LINE = 'pytest_plugins = ["gcsperf.fixtures"]'
# Where each file of the starter goes.
FILES = {
    "conftest.txt": "conftest.py",
    "benchmark.txt": "perf/test_storage.py",
    "workflow.yml": ".github/workflows/gcsperf.yml",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def main(arguments: argparse.Namespace) -> int:
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), None)
    if root is None:
        raise UsageError(f"{here} is in no git repository; go to yours, or run `git init` first")
    for source, name in FILES.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write((STARTER / source).read_bytes())
            print(f"wrote {name}")
        except FileExistsError:
            print(f"kept your {name}")
    if b"gcsperf.fixtures" not in (root / "conftest.py").read_bytes():
        print(f"add this line to your conftest.py: {PLUGIN_LINE}")
    print(
        "next, from the repository's root:",
        "  pytest perf --perf-gate=portable --benchmark-save=first    # then commit baselines/",
        "  pytest perf --perf-gate=portable --benchmark-compare",
        sep="\n",
    )
    return PASSED
