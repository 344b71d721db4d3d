"""Which stored row a new row is compared with."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gcsperf.results import identity
from gcsperf.results.record import Row, Run

HISTORY_KEPT = 30


@dataclass(frozen=True)
class Stored:
    row: Row
    run: Run


@dataclass(frozen=True)
class Reference:
    counts: Stored | None = None
    timings: Stored | None = None
    history: tuple[Row, ...] | None = ()
    """None where the reference's trials took turns with the row's."""
    why_not: str = ""
    """Why a stored row of this name gave no timings to compare with."""


class Baselines:
    def __init__(
        self,
        runs: Sequence[Run],
        machine: Mapping[str, Any],
        picked: bool = False,
        use_timings: bool = True,
    ) -> None:
        """`runs` is oldest first. Runs that the user `picked` serve whatever their kind."""
        self.runs = [run for run in runs if picked or run.is_baseline]
        self._machine = machine
        self._picked = picked
        self._use_timings = use_timings
        self._stored: dict[str, list[Stored]] = defaultdict(list)
        self._history: dict[str, list[Row]] = defaultdict(list)
        for run in self.runs:
            for row in run.rows:
                self._stored[row.name].insert(0, Stored(row, run))
        for run in runs:
            if not (picked or run.is_baseline or run.is_red) and self.is_this_machine(run):
                for row in run.rows:
                    self._history[row.name].append(row)

    def is_this_machine(self, run: Run) -> bool:
        if not run.is_plain and "workers" in self._machine:
            return run.machine == self._machine
        # A plain file says little of its machine. One that the user picked is taken on trust.
        cpu = str(self._machine.get("cpu", ""))
        is_alike = cpu.startswith(str(run.machine.get("cpu", "")))
        return self._picked or (is_alike and self._machine.get("workers") == 1)

    def reference(self, row: Row) -> Reference:
        named = self._stored.get(row.name, [])
        same = [s for s in named if s.row.work == row.work or not (s.row.trials and row.trials)]
        counts = next((s for s in same if s.row.counts and row.counts), None)
        timed = [s for s in same if self._use_timings and has_timings(s)]
        timings = next((s for s in timed if self.is_this_machine(s.run)), None)
        why_not = ""
        if timed and not timings:
            changed = identity.differences(timed[0].run.machine, self._machine)
            why_not = f"its timing baseline is of another machine ({', '.join(changed)})"
        elif named and not same:
            changed = identity.differences(named[0].row.work, row.work)
            why_not = f"its baseline did other work ({', '.join(changed[:4])})"
        history = [
            earlier for earlier in self._history.get(row.name, []) if earlier.work == row.work
        ]
        return Reference(counts, timings, tuple(history[-HISTORY_KEPT:]), why_not)

    def of_tests(self, work: Mapping[str, Mapping[str, Any]]) -> list[Stored]:
        """The rows that these tests could be compared with, given what is known of their work."""
        return [
            stored
            for named in self._stored.values()
            for stored in named
            if stored.row.test in work
            and all(stored.row.work.get(k, v) == v for k, v in work[stored.row.test].items())
        ]

    def expected(self, profile: Mapping[str, Any]) -> list[Stored]:
        """The rows that a whole run with these options should have."""
        rows: dict[str, Stored] = {}
        for run in self.runs:
            if self._picked or run.is_plain or run.profile == profile:
                for name in run.retired:
                    rows.pop(name, None)
                for row in run.rows:
                    # Of two machines' baselines, this one's says what applies here.
                    known = rows.get(row.name)
                    if not (known and self.gates_timings(known)):
                        rows[row.name] = Stored(row, run)
        return list(rows.values())

    def gates_timings(self, stored: Stored) -> bool:
        return has_timings(stored) and self.is_this_machine(stored.run)


def has_timings(stored: Stored) -> bool:
    return stored.run.has_timings and len(stored.row.trials) != 1
