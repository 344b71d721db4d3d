"""Two sides take turns on one machine, so that its drift falls on both alike."""

import contextlib
import dataclasses
import sys
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from gcsperf.base.errors import UsageError
from gcsperf.gate import constants, effort
from gcsperf.gate.conclusion import Conclusion, Events, conclude
from gcsperf.gate.references import Reference, Stored
from gcsperf.gate.results import work
from gcsperf.gate.results.record import Row
from gcsperf.gate.results.run import short_names
from gcsperf.measure import TrialKind
from gcsperf.studies.sides import provenance, trees
from gcsperf.studies.sides.messages import Message, Planned, Sharing, TestEnded, Waiting
from gcsperf.studies.sides.process import SideProcess, running
from gcsperf.studies.sides.side import Side

Pair = tuple[Row, Row]


@dataclass(frozen=True)
class SideBySide:
    """The result of judging side B against side A."""

    conclusion: Conclusion
    failures: dict[str, str]
    """For each test that broke, the reason."""
    imported: list[str]
    differences: list[str]
    not_gated: dict[str, list[str]]
    """By cause, the ordinary tests that have no row."""
    ran: set[str]
    """The identities of the functions that side B's blocks ran."""


def compare(
    a: Side,
    b: Side,
    arguments: Sequence[str],
    only: Collection[str] | None = None,
    fewest: int = constants.CONFIRMING,
) -> SideBySide:
    """Judges `b` against `a`. `only` names the tests to run, of those that `arguments` select."""
    with contextlib.ExitStack() as stack:
        if a.commit or b.commit:
            a, b = (
                dataclasses.replace(side, tree=stack.enter_context(trees.checked_out(side.commit)))
                for side in (a, b)
            )
        processes = [stack.enter_context(running(side, arguments)) for side in (a, b)]
        return _Alternation(processes, fewest).run(only)


class _Alternation:
    """Tells two sides' pytests whose trial is next, and judges what they measure."""

    def __init__(self, processes: Sequence[SideProcess], fewest: int) -> None:
        self._processes = processes
        self._sides = [process.side for process in processes]
        self._plans = [plan for each in processes if isinstance(plan := each.listen(), Planned)]
        has_instructions = all(plan.run.build for plan in self._plans)
        # Instructions judge the computing, which is all that timed trials would add.
        is_timing = all(plan.run.timings for plan in self._plans) and not has_instructions
        most = self._plans[1].most_trials
        self._budget = effort.TrialBudget(fewest if is_timing else 0, False, most, has_instructions)
        a, b = self._sides
        # Two commits may have other benchmarks. Otherwise a setting may be part of a name.
        self._is_by_name = bool(a.tree) and a.options == b.options
        self._imported: list[dict[str, str]] = [{}, {}]
        self._versions: list[dict[str, str]] = [{}, {}]
        self._one_sided: list[dict[str, None]] = [{}, {}]
        """For each side, the tests and rows that the other lacks."""
        self._failures: dict[str, str] = {}
        self._unmeasured: list[str] = []
        """The tests that A measures, and that B has without measuring."""
        self._why_unmeasured: dict[str, str] = {}
        self._measured_by_neither: list[str] = []
        self._ordinary = {test for plan in self._plans for test in plan.ordinary}
        self._not_gated: dict[str, list[str]] = {}
        self._ran: set[str] = set()

    def run(self, only: Collection[str] | None) -> SideBySide:
        tests = self._tests_in_common(only)
        for index, process in enumerate(self._processes):
            process.send([pair[index] for pair in tests])
        pairs = [pair for _, test in tests for pair in self._measure(test)]
        pairs += self._measure_shared_rows()
        for process in self._processes:
            process.finish()
        events = Events(
            unmeasured=[Row(test, test, {}) for test in self._unmeasured],
            why_unmeasured=self._why_unmeasured,
            errors=list(self._failures.values()),
            refusals=[*self._renames(), *self._strict_refusals()],
            warnings=self._warnings(),
        )
        proofs = provenance.prove(self._sides, self._imported) if pairs else []
        conclusion = self._conclude(pairs, events)
        return SideBySide(
            conclusion, self._failures, proofs, self._changed(), self._not_gated, self._ran
        )

    def _measure_shared_rows(self) -> list[Pair]:
        """Returns the rows of the imports and the wider fixtures that both sides have."""
        said = [process.listen() for process in self._processes]
        old, new = (each.names if isinstance(each, Sharing) else [] for each in said)
        names = [name for name in new if name in old]
        self._ordinary.update(names)
        for process in self._processes:
            process.send(names)
        return [pair for name in names for pair in self._measure(name)]

    def _changed(self) -> list[str]:
        """Returns what is under test and differs between the sides."""
        old, new = (
            plan.run.versions | plan.run.variables | plan.run.profile for plan in self._plans
        )
        for name in self._versions[0].keys() & self._versions[1].keys():
            old[name] = self._versions[0][name]
            new[name] = self._versions[1][name]
        return work.differences(old, new)

    def _tests_in_common(self, only: Collection[str] | None) -> list[tuple[str, str]]:
        """Returns the tests that both sides have, each by its name on A and on B."""
        old, new = (plan.tests for plan in self._plans)
        if only is not None and self._is_by_name:
            old = [test for test in old if test in only]
            new = [test for test in new if test in only]
        if not (old or new):
            raise UsageError(
                "no benchmark is selected, so nothing could be compared; "
                "to gate ordinary tests, add --perf-tests"
            )
        self._unmeasured = [test for test in old if test in self._plans[1].other_tests]
        tests = self._match([test for test in old if test not in self._unmeasured], new, "tests")
        if not (tests or self._unmeasured):
            raise UsageError(
                f"the sides have no benchmark in common ({'; '.join(self._warnings())}); "
                "compare with a commit that has it"
            )
        return [pair for pair in tests if only is None or pair[1] in only]

    def _match(self, old: Sequence[str], new: Sequence[str], what: str) -> list[tuple[str, str]]:
        if not self._is_by_name:
            if len(old) != len(new):
                raise UsageError(f"one side has {len(old)} {what} and the other {len(new)}; use -k")
            return list(zip(old, new, strict=True))
        for own, others, found in zip((old, new), (new, old), self._one_sided, strict=True):
            known = {*others, *self._ordinary}
            found |= dict.fromkeys(name for name in own if name not in known)
        return [(name, name) for name in new if name in old]

    def _warnings(self) -> list[str]:
        notes = [
            f"only {side.source} has {name}, so it was not compared"
            for side, names in zip(self._sides, self._one_sided, strict=True)
            for name in names
        ]
        return notes + [f"neither side measures {test}" for test in self._measured_by_neither]

    def _strict_refusals(self) -> list[str]:
        count = sum(map(len, self._one_sided)) if self._plans[1].is_strict else 0
        return [f"strict: {count} test(s) or row(s) are on one side only"] if count else []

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
        states = [process.listen() for process in self._processes]
        pairs = []
        if all(isinstance(state, Waiting) for state in states):
            _show(f"  {test.rpartition('::')[2]},")
            try:
                pairs = self._take_turns(test, states)
            finally:
                _show("\n")
        else:
            self._note_that_a_side_does_not_measure(test, *states)
        for index, (process, state) in enumerate(zip(self._processes, states, strict=True)):
            if isinstance(state, Waiting):
                self._imported[index] |= state.imported
                self._versions[index] |= state.versions
                self._ran |= state.ran if index else set()
                state = process.tell(None)
            # An ordinary test may well fail before the change that mends it.
            is_excused = index == 0 and test in self._ordinary
            if isinstance(state, TestEnded) and state.failure and not is_excused:
                self._failures.setdefault(test, f"{process.side.title}: {test}: {state.failure}")
        return [] if test in self._failures else pairs

    def _take_turns(self, test: str, states: list[Message]) -> list[Pair]:
        """Takes trials until there are enough. `states` has the last message of each side."""
        taken: Counter[TrialKind] = Counter()
        while isinstance(states[0], Waiting) and isinstance(states[1], Waiting):
            self._imported[0] |= states[0].imported
            old = {row.name: row for row in states[0].rows}
            new = {row.name: row for row in states[1].rows}
            names = self._match(list(old), list(new), f"rows in {test}")
            pairs = [(old[before], new[after]) for before, after in names]
            wanted = effort.next_trial(self._conclude(pairs).judgements, self._budget)
            if not wanted or (old and new and not pairs):
                return pairs
            kind = wanted.kind
            taken[kind] += 1
            _show(f" {taken[kind]}" if taken[kind] > 1 else f" {kind} trial 1")
            for index in (0, 1) if taken[kind] % 2 else (1, 0):
                if all(isinstance(state, Waiting) for state in states):
                    states[index] = self._processes[index].tell(wanted)
        self._note_that_a_side_does_not_measure(test, *states)
        return []

    def _note_that_a_side_does_not_measure(self, test: str, a: Message, b: Message) -> None:
        why = b.why_not_gated if isinstance(b, TestEnded) else ""
        if test in self._ordinary and not (isinstance(a, Waiting) and a.rows):
            if isinstance(a, TestEnded) and isinstance(b, Waiting):
                why = f"on side A {a.why_not_gated or 'it does not pass'}, unlike on side B"
            if why:
                self._not_gated.setdefault(why, []).append(test)
            return
        if any(isinstance(state, TestEnded) and state.failure for state in (a, b)):
            return
        if isinstance(b, Waiting):
            self._one_sided[1][test] = None
        elif not isinstance(a, Waiting):
            self._measured_by_neither.append(f"{test}, as {why}" if why else test)
        elif isinstance(b, TestEnded) and b.was_skipped:
            title = self._sides[1].title
            self._failures[test] = f"{title}: {test}: it was skipped; leave it out with -k"
        else:
            self._unmeasured.append(test)
            self._why_unmeasured |= {test: why} if why else {}

    def _conclude(self, pairs: Sequence[Pair], events: Events = Events()) -> Conclusion:
        old, new = (plan.run for plan in self._plans)
        old = replace(old, modules=short_names(self._imported[0]))
        references = {}
        for before, after in pairs:
            stored = Stored(before, old)
            timed = stored if old.timings and new.timings else None
            references[after.name] = Reference(stored, timed, took_turns=True)
            changes = work.changes(before, after)
            if changes and self._is_by_name:
                references[after.name] = Reference(other_work=tuple(changes), took_turns=True)
        run = replace(new, rows=tuple(after for _, after in pairs))
        return conclude(run, references, events, self._plans[1].is_strict)


def _show(progress: str) -> None:
    print(progress, end="", file=sys.stderr, flush=True)
