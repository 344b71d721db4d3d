"""Two sides take turns on one machine, so that its drift falls on both alike."""

import contextlib
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gcsperf.errors import UsageError
from gcsperf.experiments import overlays
from gcsperf.experiments.messages import Message, Planned, TestEnded, Waiting
from gcsperf.experiments.sides import Side, SideProcess, running
from gcsperf.gate import effort
from gcsperf.gate.conclusion import Conclusion, Events, conclude
from gcsperf.gate.references import Reference, Stored
from gcsperf.results.record import Row
from gcsperf.results.work import differences
from gcsperf.runner.measured import Pass

FIRST_TRIALS = 4  # On each side: A B B A, twice.

Pair = tuple[Row, Row]


@dataclass(frozen=True)
class Comparison:
    """B, judged against A."""

    conclusion: Conclusion
    imported: list[str]
    differences: list[str]


def compare(
    a: Side,
    b: Side,
    arguments: Sequence[str],
    only: Collection[str] | None = None,
    fewest: int = FIRST_TRIALS,
) -> Comparison:
    """`only` names the tests to run, of those that `arguments` select."""
    packages = list(dict.fromkeys((*a.overlay.named, *b.overlay.named)))
    pairs: list[Pair] = []
    errors: list[str] = []
    imported: list[dict[str, str]] = [{}, {}]
    with contextlib.ExitStack() as stack:
        sides = [stack.enter_context(running(s, arguments, _modules(s, packages))) for s in (a, b)]
        plans = [plan for side in sides if isinstance(plan := side.listen(), Planned)]
        for test in _paired(plans[0].tests, plans[1].tests):
            states, found = [side.listen() for side in sides], []
            if only is None or test in only:
                found = _take_turns(sides, states, plans, test, fewest)
            for side, state, files in zip(sides, states, imported, strict=True):
                if isinstance(state, Waiting):
                    files |= state.imported
                    state = side.tell(None)
                if isinstance(state, TestEnded) and state.failure:
                    errors.append(f"{side.side.name}: {test}: {state.failure}")
                    found = []
            pairs += found
        for side in sides:
            side.finish()
    proofs = [
        _prove_import(side, package, files)
        for side, files in zip((a, b), imported, strict=True)
        for package in (packages if pairs else ())
    ]
    under_test = ({**p.run.versions, **p.run.variables, **p.run.profile} for p in plans)
    return Comparison(_conclude(plans, pairs, errors), proofs, differences(*under_test))


def _conclude(plans: Sequence[Planned], pairs: Sequence[Pair], errors: list[str]) -> Conclusion:
    old, new = (plan.run for plan in plans)
    references = {}
    for before, after in pairs:
        stored = Stored(before, old)
        timed = stored if old.timings and new.timings else None
        references[after.name] = Reference(stored, timed, history=None)
    run = replace(new, rows=tuple(after for _, after in pairs))
    return conclude(run, references, Events(errors=errors))


def _paired(first: list[str], second: list[str]) -> list[str]:
    """By position, since a setting may be part of a test's name."""
    if not first:
        raise UsageError("no test that uses `measure` is selected, so nothing could be compared")
    if len(first) != len(second):
        raise UsageError(f"one side has {len(first)} tests and the other {len(second)}; use -k")
    return second


def _take_turns(
    sides: Sequence[SideProcess],
    states: list[Message],
    plans: Sequence[Planned],
    test: str,
    fewest: int,
) -> list[Pair]:
    """Keeps each side's last message in `states`."""
    is_timing = all(plan.run.timings for plan in plans)
    aim = effort.Aim(fewest if is_timing else 0, most=plans[1].most_trials)
    taken: Counter[Pass] = Counter()
    print(f"  {test.rpartition('::')[2]},", end="", file=sys.stderr)
    try:
        while True:
            old, new = states
            if not (isinstance(old, Waiting) and isinstance(new, Waiting)):
                return []
            if len(old.rows) != len(new.rows):
                raise UsageError(f"the sides record different rows in {test}; leave it out with -k")
            pairs = list(zip(old.rows, new.rows, strict=True))
            if not (kind := effort.next_trial(_conclude(plans, pairs, []).judgements, aim)):
                return pairs
            taken[kind] += 1
            print(
                f" {taken[kind] if taken[kind] > 1 else f'{kind} trial 1'}", end="", file=sys.stderr
            )
            for index in (0, 1) if taken[kind] % 2 else (1, 0):
                if all(isinstance(state, Waiting) for state in states):
                    states[index] = sides[index].tell(kind)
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
