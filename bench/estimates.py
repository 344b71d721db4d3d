"""How close estimated time is to a run with real delays. Run it on an idle machine.

python -m bench.estimates [PYTEST ARGUMENTS]
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from gcsperf.base import units
from gcsperf.gate import row_times
from gcsperf.gate.results import reading

CLOSE = 1.25


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "run.json")
        # On one network, the timed trials really wait for what the portable pass has modelled.
        options = ["--perf-network=gcs", "--perf-trials=2", f"--benchmark-json={path}", "-q"]
        command = [sys.executable, "-m", "pytest", *(sys.argv[1:] or ["perf"]), *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        rows = reading.read(path).rows
    ratios = []
    for row in rows:
        if row.trials and (estimate := row_times.estimate(row)):
            real = row.stats["median"]
            ratios.append(estimate / real)
            times = f"{units.seconds(estimate):>8} {units.seconds(real):>8}"
            print(f"{ratios[-1]:5.2f} {times} {row.name}")
    close = sum(2 - CLOSE <= ratio <= CLOSE for ratio in ratios)
    print(
        f"{close} of {len(ratios)} rows are within {CLOSE - 1:.0%}; the ratios run from "
        f"{min(ratios):.2f} to {max(ratios):.2f}, with a median of {statistics.median(ratios):.2f}"
    )


if __name__ == "__main__":
    main()
