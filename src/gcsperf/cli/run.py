"""Run the suite from any directory, or gate `-- COMMAND`. Takes pytest's arguments."""

import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import NoReturn

from gcsperf.studies import script


def is_suite_file(word: str) -> bool:
    return bool(re.fullmatch(r"perf/test_\w+\.py(::.*)?", word))


def main(arguments: list[str]) -> NoReturn:
    arguments = script.for_pytest(arguments)
    spec = importlib.util.find_spec("gcsperf.perf")
    assert spec is not None
    suite = Path(str(spec.origin)).parent
    # The current directory is the root, for baselines/ and [tool.gcsperf]. Its pytest options are
    # meant for its own tests, and those found around the installed package do not apply either.
    isolated = ["--rootdir", os.getcwd(), "-c", os.devnull, "--noconftest"]
    plugins = ["-p", "gcsperf.fixtures", "-p", "gcsperf.plugin.all_cores", "-p", "no:cacheprovider"]
    # One of the suite's files may be named as it is in a clone, such as perf/test_streaming.py.
    named = {word: word.removeprefix("perf/") for word in arguments if is_suite_file(word)}
    words = [str(suite / named[word]) if word in named else word for word in arguments]
    tests = [] if named else [str(suite)]
    if script.is_in(arguments):
        tests = [str(Path(__file__).parents[1] / "plugin/command_test.py")]
        plugins = ["-p", "gcsperf.fixtures", "-p", "no:cacheprovider", "--import-mode=importlib"]
    command = [sys.executable, "-P", "-m", "pytest", *tests, *isolated, *plugins, *words]
    os.execv(sys.executable, command)
