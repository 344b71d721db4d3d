"""Two sides take turns on one machine, so that its drift falls on both alike."""

import contextlib
import dataclasses
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from gcsperf.errors import UsageError
from gcsperf.experiments import provenance, trees
from gcsperf.experiments.messages import Planned, TestEnded, Waiting
from gcsperf.experiments.process import SideProcess, running
from gcsperf.experiments.sides import Side
from gcsperf.gate import constants, effort
from gcsperf.gate.conclusion import Conclusion, Events, conclude
from gcsperf.gate.references import Reference, Stored
from gcsperf.results import work
from gcsperf.results.record import Row
from gcsperf.runner.measured import Pass

Pair = tuple[Row, Row]


@dataclass(frozen=True)
class Comparison:
    """B, judged against A."""

    conclusion: Conclusion
    failures: dict[str, str]
    """Why each test that broke did."""
    imported: list[str]
    differences: list[str]


def compare(
    a: Side,
    b: Side,
    arguments: Sequence[str],
    only: Collection[str] | None = None,
    fewest: int = constants.CONFIRMING,
) -> Comparison:
    """`only` names the tests to run, of those that `arguments` select."""
    with contextlib.ExitStack() as stack:
        if a.commit or b.commit:
            a, b = (
                dataclasses.replace(side, tree=stack.enter_context(trees.checked_out(side.commit)))
                for side in (a, b)
            )
        processes = [stack.enter_context(running(side, arguments)) for side in (a, b)]
        return _Alternation(processes, fewest).run(only)


class _Alternation:
    def __init__(self, processes: Sequence[SideProcess], fewest: int) -> None:
        self._processes, self._sides = processes, [process.side for process in processes]
        self._plans = [plan for each in processes if isinstance(plan := each.listen(), Planned)]
        is_timing = all(plan.run.timings for plan in self._plans)
        self._aim = effort.Aim(fewest if is_timing else 0, most=self._plans[1].most_trials)
        a, b = self._sides
        # Two commits may have other benchmarks. Otherwise a setting may be part of a name.
        self._is_by_name = bool(a.tree) and a.options == b.options
        self._imported: list[dict[str, str]] = [{}, {}]
        self._one_sided: list[dict[str, None]] = [{}, {}]
        self._failures: dict[str, str] = {}

    def run(self, only: Collection[str] | None) -> Comparison:
        old, new = (plan.tests for plan in self._plans)
        if only is not None and self._is_by_name:
            old, new = ([test for test in tests if test in only] for tests in (old, new))
        if not (old or new):
            raise UsageError(
                "no test that uses `measure` is selected, so nothing could be compared"
            )
        if not (tests := self._match(old, new, "tests")):
            raise UsageError(
                f"the sides have no benchmark in common ({'; '.join(self._notes())}); "
                "compare with a commit that has it"
            )
        tests = [pair for pair in tests if only is None or pair[1] in only]
        for index, process in enumerate(self._processes):
            process.send([pair[index] for pair in tests])
        pairs = [pair for _, test in tests for pair in self._measure(test)]
        for process in self._processes:
            process.finish()
        errors = list(self._failures.values())
        events = Events(errors=errors, refusals=self._renames(), notes=self._notes())
        proofs = provenance.prove(self._sides, self._imported) if pairs else []
        under_test = ({**p.run.versions, **p.run.variables, **p.run.profile} for p in self._plans)
        changed = work.differences(*under_test)
        return Comparison(self._conclude(pairs, events), self._failures, proofs, changed)

    def _match(self, old: Sequence[str], new: Sequence[str], what: str) -> list[tuple[str, str]]:
        if not self._is_by_name:
            if len(old) != len(new):
                raise UsageError(f"one side has {len(old)} {what} and the other {len(new)}; use -k")
            return list(zip(old, new, strict=True))
        for own, others, found in zip((old, new), (new, old), self._one_sided, strict=True):
            found |= dict.fromkeys(name for name in own if name not in others)
        return [(name, name) for name in new if name in old]

    def _notes(self) -> list[str]:
        return [
            f"only {side.source} has {name}, so it was not compared"
            for side, names in zip(self._sides, self._one_sided, strict=True)
            for name in names
        ]

    def _renames(self) -> list[str]:
        for old in self._one_sided[0]:
            for new in self._one_sided[1]:
                if set(old.split("::")) & set(new.split("::")):  # The file, or the test's name.
                    return [
                        f"{old} is gone and {new} is new, as after a rename, which could hide a "
                        "slowdown; rename it in a change of its own"
                    ]
        return []

    def _measure(self, test: str) -> list[Pair]:
        states, pairs = [process.listen() for process in self._processes], []
        taken: Counter[Pass] = Counter()
        _show(f"  {test.rpartition('::')[2]},")
        try:
            while isinstance(states[0], Waiting) and isinstance(states[1], Waiting):
                old, new = ({row.name: row for row in s.rows} for s in (states[0], states[1]))
                names = self._match(list(old), list(new), f"rows in {test}")
                pairs = [(old[before], new[after]) for before, after in names]
                kind = effort.next_trial(self._conclude(pairs).judgements, self._aim)
                if not kind or (new and not pairs):
                    break
                taken[kind] += 1
                _show(f" {taken[kind]}" if taken[kind] > 1 else f" {kind} trial 1")
                for index in (0, 1) if taken[kind] % 2 else (1, 0):
                    if all(isinstance(state, Waiting) for state in states):
                        states[index] = self._processes[index].tell(kind)
        finally:
            _show("\n")
        for process, state, files in zip(self._processes, states, self._imported, strict=True):
            if isinstance(state, Waiting):
                files |= state.imported
                state = process.tell(None)
            if isinstance(state, TestEnded) and state.failure:
                self._failures.setdefault(test, f"{process.side.title}: {test}: {state.failure}")
        return [] if test in self._failures else pairs

    def _conclude(self, pairs: Sequence[Pair], events: Events = Events()) -> Conclusion:
        old, new = (plan.run for plan in self._plans)
        references = {}
        for before, after in pairs:
            stored = Stored(before, old)
            timed = stored if old.timings and new.timings else None
            references[after.name] = Reference(stored, timed, took_turns=True)
            changes = work.changes(before, old, after.work, after.identity)
            if changes and self._is_by_name:
                references[after.name] = Reference(other_work=tuple(changes), took_turns=True)
        return conclude(replace(new, rows=tuple(after for _, after in pairs)), references, events)


def _show(progress: str) -> None:
    print(progress, end="", file=sys.stderr, flush=True)
