"""The time and peak memory of `gcsperf report`, on made-up histories of up to 1,000 nights."""

import contextlib
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from msgspec.structs import replace

from gcsperf.gate.results import reading, writing
from gcsperf.gate.results.record import Row, TrialRecord
from gcsperf.gate.results.run import Run

TEMPLATE = next((Path(__file__).parents[1] / "baselines").glob("*/0001_quick.json"))
ROWS = 50


def night(template: Run, number: int, rng: random.Random) -> Run:
    """Two trials of three rounds, as in a comparison. The first night is a baseline of eight."""

    def vary(row: Row, name: str) -> Row:
        usual = row.stats["median"]
        trials = tuple(
            TrialRecord(
                {"time": tuple(round(usual * rng.gauss(1, 0.02), 6) for _ in range(3))},
                probes=(0.003,) * 3,
            )
            for _ in range(2 if number else 8)
        )
        portable = replace(row.portable, trials=row.portable.trials[: 2 if number else None])
        stats = writing.summarize([time for trial in trials for time in trial.times])
        return replace(row, name=name, trials=trials, portable=portable, stats=stats)

    rows = (template.rows * 2)[:ROWS]
    date = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=number)
    return replace(
        template,
        rows=tuple(vary(row, f"{row.name}{n}") for n, row in enumerate(rows)),
        kind="history" if number else "baseline",
        timings=True,
        versions={**template.versions, "gcsfs": f"1.{number // 30}"},
        benchmark_fields={**template.benchmark_fields, "datetime": date.isoformat()},
    )


def measure(folder: Path) -> tuple[float, int]:
    """Seconds, and the most that the command and its children held at once."""
    began = time.perf_counter()
    peak = 0
    arguments = ["report", str(folder), "-o", str(folder / "report.html")]
    process = psutil.Popen([sys.executable, "-m", "gcsperf", *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children())))
        time.sleep(0.05)
    if process.returncode:
        sys.exit("gcsperf report failed")
    return time.perf_counter() - began, peak


def main() -> None:
    template = reading.read(TEMPLATE)
    rng = random.Random(0)
    print("| runs of 50 rows | seconds | peak memory | file |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        for number in range(1000):
            run = writing.encode(night(template, number, rng))
            writing.write(Path(name, f"{number:04}_night.json"), run)
            if number + 1 in (1, 100, 1000):
                seconds, peak = measure(Path(name))
                size = Path(name, "report.html").stat().st_size
                print(f"| {number + 1:,} | {seconds:.1f} | {peak >> 20} MiB | {size >> 20} MiB |")


if __name__ == "__main__":
    main()
