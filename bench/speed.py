"""How long a verdict takes, as ratios within one run, and where the default gate's time goes."""

import argparse
import contextlib
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parents[1]
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
# A small project has none of the other plugins that are installed here.
ALONE = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p benchmark"}
GATE = [*PYTEST, "-p", "gcsperf.fixtures", "--perf-tests", "--perf-gate=portable"]
SMALL = """
import os
from concurrent.futures import ThreadPoolExecutor

import gcsfs
import pytest

TESTS, OBJECTS, THREADS, BYTES = map(int, os.environ.get("SIZES", "1 8 1 1000").split())


@pytest.mark.parametrize("number", range(TESTS))
def test_write_and_read(number):
    files = gcsfs.GCSFileSystem(token="anon")
    names = [f"shared/{number}/{each}" for each in range(OBJECTS * THREADS)]
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda name: files.pipe_file(name, bytes(BYTES)), names))
        assert set(pool.map(lambda name: len(files.cat_file(name)), names)) == {BYTES}
"""
# For each thing that grows: its place among the sizes, and the sizes to begin with.
GROWING = {
    "objects": (1, (1, 100, 1, 1000)),
    "threads": (2, (1, 2, 10, 1000)),
    "bytes": (3, (1, 2, 1, 10**7)),
}


class Usage(NamedTuple):
    """What a command and all its processes took."""

    seconds: float
    memory: int
    """The peak of its largest process."""
    cpu_by_role: Counter[str]


def run(command: Sequence[str], folder: Path = ROOT, **variables: str) -> Usage:
    """Runs a command that must pass. Its processes are looked at four times a second."""
    began = time.perf_counter()
    environment = os.environ | variables
    root = psutil.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    peak = 0
    seen: dict[int, tuple[str, float]] = {}
    while root.poll() is None:
        with contextlib.suppress(psutil.Error, OSError):  # A process may end at any moment.
            for process in (root, *root.children(recursive=True)):
                peak = max(peak, process.memory_info().rss)
                seen[process.pid] = _role(process), sum(process.cpu_times()[:2])
        with contextlib.suppress(psutil.TimeoutExpired):
            root.wait(0.25)
    if root.returncode:
        sys.exit(f"{' '.join(command)} exited with {root.returncode}")
    by_role: Counter[str] = Counter()
    for role, seconds in seen.values():
        by_role[role] += seconds  # type: ignore[assignment]
    return Usage(time.perf_counter() - began, peak, by_role)


def _role(process: psutil.Process) -> str:
    command = " ".join(process.cmdline())
    if "gcsperf.simulation.server" in command:
        return "the store"
    if "forkserver" not in command:
        return "pytest"
    # A rank's output goes to its log, and a forkserver's to where pytest's does.
    is_rank = "/rank" in os.readlink(f"/proc/{process.pid}/fd/2")
    return "ranks" if is_rank else "the forkservers' imports"


def least(command: Sequence[str], folder: Path = ROOT, **variables: str) -> float:
    return min(run(command, folder, **variables).seconds for _ in range(3))


def importing() -> float:
    return least([sys.executable, "-c", "import torch, lightning, jax"])


def suite() -> None:
    imports = importing()
    usage = run([*PYTEST, "--benchmark-compare"])
    print(f"the default gate: {usage.seconds / imports:.1f} times the imports' {imports:.1f} s")
    total = usage.cpu_by_role.total()
    for role, seconds in usage.cpu_by_role.most_common():
        print(f"  {role}: {seconds / total:.0%} of {total:.0f} CPU seconds")


def tests() -> None:
    imports = importing()
    seconds = run([str(ROOT / "run"), "tests"]).seconds
    print(f"the tests: {seconds / imports:.0f} times the imports' {imports:.1f} s")


@contextlib.contextmanager
def _small_project() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "test_small.py").write_text(SMALL)
        (folder / ".gitignore").write_text("__pycache__\n")
        person = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        for words in (["init", "-q", "-b", "main"], ["add", "."], [*person, "commit", "-qm", "a"]):
            subprocess.run(["git", *words], cwd=folder, check=True)
        yield folder


@contextlib.contextmanager
def _served() -> Iterator[dict[str, str]]:
    """Yields the variables for a plain pytest run against a store that delays nothing."""
    command = [sys.executable, "-m", "gcsperf", "serve", "--network=none", "--bucket=shared"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as store:
        assert store.stdout is not None
        try:
            yield ALONE | {"STORAGE_EMULATOR_HOST": store.stdout.readline().strip()}
        finally:
            store.kill()


def small() -> None:
    eight = {"SIZES": "8 8 1 1000"}
    with _small_project() as folder, _served() as plain:
        one = least(PYTEST, folder, **plain)
        run([*GATE, "--benchmark-save=base"], folder, **ALONE)
        compared = least([*GATE, "--benchmark-compare"], folder, **ALONE)
        print(f"one test compared: {compared / one:.1f} times a plain run's {one:.2f} s")
        all_eight = least(PYTEST, folder, **plain, **eight)
        against = least([*GATE, "--perf-against=main"], folder, **ALONE, **eight)
        print(f"eight against a commit: {against / all_eight:.1f} times {all_eight:.2f} s")


def many() -> None:
    """Prints how the cost grows from 100 small tests to 1,000."""
    compared = []
    for count in (100, 1000):
        variables = ALONE | {"SIZES": f"{count} 1 1 10"}
        with _small_project() as folder:
            run([*GATE, "--benchmark-save=base"], folder, **variables)
            compared.append(run([*GATE, "--benchmark-compare"], folder, **variables))
            (baseline,) = folder.glob("baselines/*/*.json")
            size = baseline.stat().st_size
            variables["SIZES"] = f"{count} 2 1 10"
            run(
                [*GATE, "test_small.py::test_write_and_read[0]", "--benchmark-save=one"],
                folder,
                **variables,
            )
            (accepted,) = folder.glob("baselines/*/*_one.json")
            lines = len(accepted.read_text().splitlines())
            print(f"{count} tests: a baseline of {size / 1e6:.2f} MB; one row adds {lines} lines")
    few, more = compared
    print(
        f"ten times the tests: {more.seconds / few.seconds:.1f} times the time, and "
        f"{more.memory / few.memory:.1f} times the memory"
    )


def project(folder: Path, arguments: Sequence[str]) -> None:
    """Prints what the gate costs on another project's tests, which must pass in any order."""
    variables = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p benchmark -p xdist"}
    with tempfile.TemporaryDirectory() as name:
        copy = Path(shutil.copytree(folder, Path(name, "project")))
        seconds = math.inf
        for _ in range(3):
            with _served() as plain:  # The tests may expect an empty store.
                seconds = min(seconds, run([*PYTEST, *arguments], copy, **plain).seconds)
        saved = run([*GATE, *arguments, "--benchmark-save=base"], copy, **variables).seconds
        comparing = [*GATE, "--benchmark-compare"]
        compared = least([*GATE, *arguments, "--benchmark-compare"], copy, **variables)
        print(
            f"{folder.name}: a comparison takes {compared / seconds:.1f} times a plain run's "
            f"{seconds:.1f} s, and a save {saved / seconds:.1f} times"
        )
        listing = [*PYTEST, *arguments, "--collect-only", "--verbosity=-1"]
        lines = subprocess.check_output(listing, cwd=copy, env=os.environ | plain, text=True)
        names = [line for line in lines.splitlines() if "::" in line]
        for how, selection in {
            "in reverse order": names[::-1],
            "under -n 2": [*arguments, "-n2"],
            "for one test": [names[len(names) // 2]],
            "without the first test": names[1:],
        }.items():
            taken = run([*comparing, "-q", *selection], copy, **variables).seconds
            print(f"  it passes {how}, in {taken / seconds:.1f} times")


def instructions() -> None:
    with _small_project() as folder, _served() as plain:
        one = least(PYTEST, folder, **plain)
        counted = run([*GATE, "--perf-instructions"], folder, **ALONE).seconds
        print(f"one test with --perf-instructions: {counted / one:.0f} times {one:.2f} s")


def growth() -> None:
    with _small_project() as folder:
        for name, (place, sizes) in GROWING.items():
            more = [size * (10 if each == place else 1) for each, size in enumerate(sizes)]
            few, many = (
                run(GATE, folder, **ALONE, SIZES=" ".join(map(str, each))) for each in (sizes, more)
            )
            print(
                f"ten times the {name}: {many.seconds / few.seconds:.1f} times the time, and "
                f"{many.memory / few.memory:.1f} times the memory"
            )


def main() -> None:
    parts = {part.__name__: part for part in (suite, small, many, growth, instructions, tests)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument(
        "--project",
        nargs=argparse.REMAINDER,
        help="another project's folder, and pytest's arguments",
    )
    given = parser.parse_args()
    for name in given.parts or (() if given.project else parts):
        parts[name]()
    if given.project:
        project(Path(given.project[0]).resolve(), given.project[1:])


if __name__ == "__main__":
    main()
