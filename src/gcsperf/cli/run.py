"""Run the suite from any directory. Takes pytest's arguments."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import NoReturn


def main(arguments: list[str]) -> NoReturn:
    spec = importlib.util.find_spec("gcsperf.perf")
    assert spec is not None
    suite = Path(str(spec.origin)).parent
    # This directory is the root, for baselines/ and [tool.gcsperf]. Its pytest options are
    # meant for its own tests, and those around the installed package for nobody.
    isolated = ["--rootdir", os.getcwd(), "-c", os.devnull, "--noconftest"]
    plugins = ["-p", "gcsperf.fixtures", "-p", "no:cacheprovider"]
    command = [sys.executable, "-P", "-m", "pytest", str(suite), *isolated, *plugins, *arguments]
    os.execv(sys.executable, command)
