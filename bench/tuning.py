"""How near `gcsperf tune` comes to the best of a full grid, in the model and in real time."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from gcsperf.base.parsing import Location
from gcsperf.declarations import catalog
from gcsperf.declarations.options import Options
from gcsperf.measure import TrialKind
from gcsperf.measure.backends import filling
from gcsperf.measure.command import Command
from gcsperf.measure.conditions import Conditions
from gcsperf.measure.run import run

LOADER = [sys.executable, str(Path(__file__).with_name("public") / "loader.py")]
VARY = ("BLOCK=256KiB..64MiB", "THREADS=1..16", "CACHE=none,readahead,blockcache")
SHARDS = 16
SHARD = 2 * 2**20
REPEATS = 3


def tune(data: Path, *options: str) -> tuple[dict[str, Any], float]:
    """Returns what `gcsperf tune` writes with --json, and the seconds that it took."""
    out = data.with_name("out.json")
    command = [sys.executable, "-m", "gcsperf", "tune", *(f"--vary={each}" for each in VARY)]
    command += [f"--from={data}=gs://data/shards", f"--json={out}", *options, "--", *LOADER]
    began = time.monotonic()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return json.loads(out.read_text()), time.monotonic() - began


def real_seconds(data: Path, settings: dict[str, str]) -> float:
    """Returns the least time from the loader's first request to its last, with real delays."""
    objects = [(Location("data", "shards"), filling.files_under(data))]
    program = Command(LOADER, objects, variables=settings)
    clients = list(catalog.load().clients.values())
    conditions = Conditions(
        Options(network="gcs"), TrialKind.TIMED, clients=clients, is_traced=True
    )
    traces = (run(program, conditions).trace for _ in range(REPEATS))
    return min(max(s.real_end for s in t.spans) - t.spans[0].real_start for t in traces)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "shards")
        data.mkdir()
        for number in range(SHARDS):
            (data / str(number)).write_bytes(os.urandom(SHARD))
        grid, seconds = tune(data, "--tries=1000")
        ranked = sorted(grid["tried"], key=lambda each: each["estimated_seconds"])
        ranked = [each for each in ranked if not each["failure"]]
        least_modelled = min(each["modelled_seconds"] for each in ranked)
        fastest = min(real_seconds(data, each["settings"]) for each in ranked[:10])
        print(f"the grid: {len(grid['tried']) - 1} combinations in {seconds:.0f} s")
        print("| seed | tries | seconds | estimated | modelled | with real delays |")
        for seed in range(arguments.seeds):
            found, seconds = tune(data, f"--seed={seed}")
            settings = found["best"]["settings"]
            (in_grid,) = (each for each in ranked if each["settings"] == settings)
            ratios = (
                in_grid["estimated_seconds"] / ranked[0]["estimated_seconds"],
                in_grid["modelled_seconds"] / least_modelled,
                real_seconds(data, settings) / fastest,
            )
            cells = (seed, len(found["tried"]), f"{seconds:.0f}", *(f"{r:.2f}" for r in ratios))
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
