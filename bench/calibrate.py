"""How often the gate raises a false alarm, and how often it catches a slowdown.

Records trials of unchanged code, or reads recordings. Then it takes one stretch of trials as the
baseline and another as the new run, scales the new times, and asks the real gate for a verdict.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gcsperf.gate import effort, verdicts
from gcsperf.gate.conclusion import conclude
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.references import Reference, Stored
from gcsperf.gate.rules import timed
from gcsperf.results import reading, work
from gcsperf.results.record import Row, Run, Trial

SUITE_ROWS = 49
SLOWDOWNS = (1.0, 1.15, 1.3, 1.5)
TRIALS_A_RUN = timed.BASELINE_TRIALS
# A save through each client, a load, and training: from mostly waiting to all computing.
LIVE_TESTS = (
    "test_save[gcsfs-10layers] or test_save[dataflux-10layers] "
    "or test_load[dataflux-10layers] or test_train[local-single]"
)

Recording = dict[str, list[Trial]]


@dataclass
class Rates:
    pairs: int = 0
    gate: int = 0
    stored: int = 0
    stock: int = 0
    trials: int = 0


def record(runs: int) -> Recording:
    """Separate pytest runs, so that what differs between runs is in the recording."""
    recording: Recording = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "run.json")
        options = ["-q", "-k", LIVE_TESTS, f"--perf-trials={TRIALS_A_RUN}"]
        for number in range(1, runs + 1):
            print(f"recording run {number} of {runs}", file=sys.stderr)
            command = [sys.executable, "-m", "gcsperf", "run", *options]
            subprocess.run([*command, f"--benchmark-json={result}"], check=True, stdout=sys.stderr)
            for row in reading.read(result).rows:
                recording[row.name] += row.trials
    return recording


def load(path: Path) -> Recording:
    """A line is one trial: {"times": {ROW: [seconds]}, "probe": {ROW: [seconds]}}."""
    recording: Recording = defaultdict(list)
    for line in filter(str.strip, path.read_text().splitlines()):
        trial = json.loads(line)
        for name, times in trial["times"].items():
            recording[name].append(Trial(tuple(times), tuple(trial["probe"][name])))
    return recording


def pairs(trials: Sequence[Trial], most: int) -> Iterator[tuple[list[Trial], list[Trial]]]:
    """A baseline, and the trials that a later or earlier run would have drawn, in order."""
    size = len(trials)
    starts = range(size - TRIALS_A_RUN + 1)
    places = [(old, new) for old in starts for new in starts if abs(old - new) >= TRIALS_A_RUN]
    for old, new in random.Random(0).sample(places, min(most, len(places))):
        onward = (index % size for index in range(new, new + size))
        free = [index for index in onward if not old <= index < old + TRIALS_A_RUN]
        yield (
            list(trials[old : old + TRIALS_A_RUN]),
            [trials[i] for i in free[: timed.MOST_TRIALS]],
        )


def judge(old: Sequence[Trial], new: Sequence[Trial]) -> verdicts.Judgement:
    before, after = (Row("row", "row", {}, trials=tuple(trials)) for trials in (old, new))
    run = Run(format=work.FORMAT, kind="history", timings=True, red=False, planned_rows=SUITE_ROWS)
    reference = Reference(timed=Stored(before, run))
    return conclude(replace(run, rows=(after,)), {"row": reference}).judgements[0]


def replay(recording: Recording, slowdown: float, most: int) -> Rates:
    rates = Rates()
    for trials in recording.values():
        for old, drawn in pairs(trials, most):
            new = [replace(t, times=tuple(time * slowdown for time in t.times)) for t in drawn]
            for taken in range(timed.FIRST_TRIALS, len(new) + 1):
                judgement = judge(old, new[:taken])
                if not effort.next_trial([judgement], effort.Aim(timed.FIRST_TRIALS)):
                    break
            rates.pairs += 1
            rates.trials += taken
            if judgement.verdict is Verdict.REGRESSED:
                rates.gate += 1
            if judge(old, new[:TRIALS_A_RUN]).verdict is Verdict.REGRESSED:
                rates.stored += 1
            # Stock has one process a side, and fails when the mean is over 10% higher.
            if sum(new[0].times) > 1.1 * sum(old[0].times):
                rates.stock += 1
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="*", type=Path, help="JSON lines; default: record now")
    parser.add_argument("--runs", type=int, default=8, help="runs to record, 3 or more")
    parser.add_argument("--pairs", type=int, default=5000, help="the most pairs for each row")
    arguments = parser.parse_args()
    recordings = {path.stem: load(path) for path in arguments.recordings}
    recordings = recordings or {"this machine": record(max(arguments.runs, 3))}
    print(
        "| recording | slowdown | pairs | gate | its trials | stored, 8 a side | stock `mean:10%` |"
    )
    print("|---|---|---|---|---|---|---|")
    for name, recording in recordings.items():
        if min(map(len, recording.values()), default=0) < 2 * TRIALS_A_RUN:
            sys.exit(f"{name} needs {2 * TRIALS_A_RUN} trials of each row or more")
        for slowdown in SLOWDOWNS:
            # A false alarm is rare, so it takes many more pairs to measure than a catch.
            rates = replay(recording, slowdown, arguments.pairs // (1 if slowdown == 1 else 10))
            gate, stored, stock = (n / rates.pairs for n in (rates.gate, rates.stored, rates.stock))
            label = f"{slowdown - 1:.0%}" if slowdown > 1 else "none"
            print(
                f"| {name} | {label} | {rates.pairs} | {gate:.2%} "
                f"| {rates.trials / rates.pairs:.1f} | {stored:.2%} | {stock:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
