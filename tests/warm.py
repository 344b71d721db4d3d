"""Runs pytest in a process of its own, forked from one that has the libraries imported."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import pytest

from gcsperf.measure.backends import pointing

pointing._private_key()  # It is cached, so that no fork spends a tenth of a second on another.

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "scipy.stats",
        "gcsperf.cli",
        "gcsperf.suite.declarations",
        "gcsperf.measure.backends.opening",
        "gcsperf.studies.causes.proof",
        "gcsperf.studies.script_trials",
        "numpy",
        "rich.progress",
        "gcsperf.studies.trials",
        "requests",
    ]
)


def _be_pytest(arguments, folder, environ, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environ)
    tempfile.tempdir = None
    sys.path[:] = [folder, *(path for path in sys.path if not Path(path, "tests/warm.py").exists())]
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    sys.exit(int(pytest.main(arguments)))


def run(pytester, *arguments):
    outputs = [pytester.path / name for name in ("stdout", "stderr")]
    basetemp = f"--basetemp={tempfile.mkdtemp(dir=pytester.path)}"
    task = ([basetemp, *map(str, arguments)], os.getcwd(), dict(os.environ), outputs)
    (process := _CONTEXT.Process(target=_be_pytest, args=task)).start()
    process.join()
    out, err = (path.read_text().splitlines() for path in outputs)
    print(*out, *err, sep="\n")
    return pytest.RunResult(process.exitcode, out, err, 0)
