"""Two sides take turns on one machine, so that its drift falls on both alike."""

import contextlib
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gcsperf.errors import UsageError
from gcsperf.experiments import overlays
from gcsperf.experiments.sides import Player, Side, playing
from gcsperf.gate import verdicts
from gcsperf.gate.outcome import Outcome
from gcsperf.gate.references import Reference, Stored
from gcsperf.results import identity, reading
from gcsperf.results.record import Run

FIRST_TRIALS = 4  # On each side: A B B A, twice.


@dataclass
class Comparison:
    """B, judged against A."""

    runs: list[Run]
    judgements: list[verdicts.Judgement] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    imported: list[str] = field(default_factory=list)

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.judgements)

    @property
    def differences(self) -> list[str]:
        a, b = ({**run.versions, **run.variables, **run.profile} for run in self.runs)
        return identity.differences(a, b)


def compare(
    a: Side, b: Side, arguments: Sequence[str], only: Collection[str] | None = None
) -> Comparison:
    """`only` names the tests to run, of those that `arguments` select."""
    packages = list(dict.fromkeys((*a.overlay.named, *b.overlay.named)))
    with contextlib.ExitStack() as stack:
        players = [
            stack.enter_context(playing(side, arguments, _modules(side, packages)))
            for side in (a, b)
        ]
        for player in players:
            player.listen()
        plans = [player.event for player in players]
        tests = _paired(plans[0]["tests"], plans[1]["tests"])
        result = Comparison([reading.decode(plan["run"], Path()) for plan in plans])
        imported: list[dict[str, str]] = [{}, {}]
        for test in tests:
            for player in players:
                player.listen()
            judged = []
            if only is None or test in only:
                judged = _take_turns(players, result.runs, test, len(tests), plans[1]["trials"])
            for player, files in zip(players, imported, strict=True):
                if player.is_waiting:
                    files |= player.event["imported"]
                    player.tell(is_enough=True)
            failures = [
                f"{p.side.name}: {test}: {why}" for p in players if (why := p.event["failure"])
            ]
            result.broken += failures
            result.judgements += [] if failures else judged
        for player in players:
            player.finish()
    if result.judgements:
        for side, files in zip((a, b), imported, strict=True):
            result.imported += [_prove_import(side, package, files) for package in packages]
    return result


def _paired(first: list[str], second: list[str]) -> list[str]:
    """By position, since a setting may be part of a test's name."""
    if not first:
        raise UsageError("no test that uses `measure` is selected, so nothing could be compared")
    if len(first) != len(second):
        raise UsageError(f"one side has {len(first)} tests and the other {len(second)}; use -k")
    return second


def _take_turns(
    players: Sequence[Player], runs: Sequence[Run], test: str, tests: int, most: int | None
) -> list[verdicts.Judgement]:
    is_timing = all(run.has_timings for run in runs)
    fewest, taken = FIRST_TRIALS if is_timing else 1, 0
    print(f"  {test.rpartition('::')[2]}, trial", end="", file=sys.stderr)
    try:
        while True:
            print(f" {(taken := taken + 1)}", end="", file=sys.stderr, flush=True)
            for player in players if taken % 2 else reversed(players):
                if all(each.is_waiting for each in players):
                    player.tell(is_enough=False)
            if not all(player.is_waiting for player in players):
                return []
            old, new = (list(map(reading.decode_row, p.event["rows"])) for p in players)
            if len(old) != len(new):
                raise UsageError(f"the sides record different rows in {test}; leave it out with -k")
            judged = []
            for before, after in zip(old, new, strict=True):
                stored = Stored(before, runs[0])
                reference = Reference(stored, stored if is_timing else None, history=None)
                judged.append(verdicts.judge(after, reference, tests * len(new)))
            if taken >= min(fewest, most or fewest) and verdicts.enough_to_compare(judged, most):
                return judged
    finally:
        print(file=sys.stderr)


def _modules(side: Side, packages: Sequence[str]) -> list[str]:
    found = filter(None, map(side.package, packages))
    return [module for package in found for module in overlays.modules_of(package)]


def _prove_import(side: Side, name: str, files: dict[str, str]) -> str:
    if (package := side.package(name)) is None:
        return f"{side.name} has no {name}"
    modules = overlays.modules_of(package)
    if not modules:  # An editable install lists no files, and is in no overlay.
        return f"{side.name} has {name} {package.version}, installed in place"
    home = Path(str(package.locate_file(""))).resolve()
    used = [Path(files[module]).resolve() for module in modules if module in files]
    if not used:
        raise UsageError(f"no selected test imported {name} on {side.name}; select one that does")
    for file in used:
        if not file.is_relative_to(home):
            raise UsageError(
                f"{side.name} imported {file} in place of {name} {package.version}; "
                "run from a folder that does not hold that package"
            )
    where = "an overlay" if home in map(Path.resolve, side.overlay.folders) else "the environment"
    return f"{side.name}: the ranks imported {name} {package.version} from {where}"
