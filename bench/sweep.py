"""Runs the gcsfs rows of perf/test_file_access.py on each release of gcsfs and fsspec, and lists
the regressions that the newest still has."""

import argparse
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from gcsperf.gate.conclusion import conclude
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.references import Baselines
from gcsperf.gate.results import reading
from gcsperf.gate.results.run import Run
from gcsperf.gate.verdicts import Judgement
from gcsperf.report import reasons
from gcsperf.studies.sides import overlays

TESTS = ["perf/test_file_access.py", "--perf-gate=portable"]


def pairs(since: Version) -> Iterator[str]:
    """Each release of either, with the other's newest at that time. Both are named by date."""
    known = {name: overlays.releases(name) for name in ("gcsfs", "fsspec")}
    for date in sorted({v for each in known.values() for v in each if not v.is_prerelease}):
        if date >= since:
            yield " ".join(f"{n}=={max(v for v in each if v <= date)}" for n, each in known.items())


def measure(pins: str, result: Path) -> None:
    path = os.pathsep.join(map(str, overlays.prepare(pins.split()).folders))
    command = [sys.executable, "-m", "pytest", "-q", *TESTS, "-k", "gcsfs", "--perf-timeout=60"]
    command += ["--perf-trials=2", f"--benchmark-json={result}"]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, stdout=sys.stderr)


def regressed(old: Run, new: Run) -> dict[str, Judgement]:
    references = Baselines([old], new, picked=True).references(new.rows)
    return {j.row.short_name: j for j in conclude(new, references).having(Verdict.REGRESSED)}


def pins_of(run: Run) -> str:
    return " ".join(f"{name}=={run.versions[name]}" for name in ("gcsfs", "fsspec"))


def report(runs: list[Run]) -> None:
    """A row counts if it got worse at one step, and no later release is as good as before it."""
    found = defaultdict(list)
    for step, good in enumerate(runs[:-1]):
        later = [regressed(good, run) for run in runs[step + 1 :]]
        for row, judgement in later[0].items():
            if all(row in each for each in later):
                found[pins_of(good), pins_of(runs[step + 1])].append((judgement, later[-1][row]))
    for (before, after), rows in found.items():
        print(f"gcsperf ab --a '{before}' --b '{after}' {' '.join(TESTS)} -k gcsfs")
        for then, now in rows:
            print(f"  {then.row.short_name}: {'; '.join(reasons.in_full(then))}")
            print(f"    in the newest: {'; '.join(reasons.in_full(now))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the runs; those that are there are kept")
    parser.add_argument("--since", type=Version, default=Version("2025.7.0"))
    parser.add_argument("--pins", nargs="+", help="such as 'gcsfs==X fsspec==Y', oldest first")
    arguments = parser.parse_args()
    runs = []
    for pins in arguments.pins or pairs(arguments.since):
        if not (result := arguments.folder / f"{pins}.json").exists():
            measure(pins, result)
        if result.exists():
            runs.append(reading.read(result))
        print(f"{pins}: {len(runs[-1].rows) if result.exists() else 0} rows", file=sys.stderr)
    report(runs)


if __name__ == "__main__":
    main()
