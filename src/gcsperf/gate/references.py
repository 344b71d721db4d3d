"""Which stored row a new row is compared with."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gcsperf.results import work
from gcsperf.results.record import Row, Run

HISTORY_KEPT = 30


@dataclass(frozen=True)
class Stored:
    row: Row
    run: Run

    @property
    def has_timings(self) -> bool:
        return self.run.timings and (self.row.is_plain or len(self.row.trials) > 1)


@dataclass(frozen=True)
class Reference:
    portable: Stored | None = None
    """For the figures that hold on any machine."""
    timed: Stored | None = None
    """For the others."""
    history: tuple[Row, ...] = ()
    """Green runs on this machine, which show how far its runs drift."""
    why_untimed: str = ""
    other_work: tuple[str, ...] = ()
    """Baselines have this row's name, and none its work. This is how the nearest differs."""
    took_turns: bool = False
    """It is no baseline, but another side, whose trials are paired with the row's."""


def oldest_first(runs: Iterable[Run]) -> list[Run]:
    """By number where numbers tell, since clocks disagree; by date where branches took the same.

    A run was saved after some run of each lower number, whatever its own date says.
    """
    by_number: dict[int, list[Run]] = defaultdict(list)
    for run in runs:
        by_number[run.number].append(run)
    dated, earliest = [], ""
    for number in sorted(by_number):
        dated += [(max(run.date, earliest), run) for run in by_number[number]]
        earliest = max(earliest, min(run.date for run in by_number[number]))
    return [run for _, run in sorted(dated, key=lambda pair: pair[0])]


class Baselines:
    """The stored runs, as seen from one new run, whose rows need not be known yet."""

    def __init__(self, runs: Sequence[Run], new: Run, picked: bool = False) -> None:
        """Runs that the user `picked` serve whatever their kind."""
        self.runs = oldest_first(run for run in runs if picked or run.is_baseline)
        self._new, self._picked = new, picked
        self._stored: dict[str, list[Stored]] = defaultdict(list)
        self._history: dict[str, list[Stored]] = defaultdict(list)
        for run in self.runs:
            for row in run.rows:
                self._stored[row.name].insert(0, Stored(row, run))
        for run in sorted(runs, key=lambda run: run.date):
            is_green = not (picked or run.is_baseline or run.red)
            if is_green and run.timings and run.probe == new.probe and self.is_this_machine(run):
                for row in run.rows:
                    self._history[row.name].append(Stored(row, run))

    def machine_changes(self, run: Run) -> list[str]:
        machines = [dict(run.machine), dict(self._new.machine)]
        if 1 in (run.format, self._new.format):  # It did not record this.
            for machine in machines:
                machine.pop("cpu_quota", None)
        return work.differences(*machines)

    def is_this_machine(self, run: Run) -> bool:
        machine = self._new.machine
        if not (run.plain or self._new.plain):
            return not self.machine_changes(run)
        # A plain file says little of its machine. One that the user picked is taken on trust.
        is_alike = str(machine.get("cpu", "")).startswith(str(run.machine.get("cpu", "")))
        return self._picked or (is_alike and machine.get("workers", 1) == 1)

    def gates_timings(self, stored: Stored) -> bool:
        return stored.has_timings and self.is_this_machine(stored.run)

    def reference(self, row: Row) -> Reference:
        named = self._stored.get(row.name, [])
        same = [stored for stored in named if not _changes(stored, row)]
        if named and not same:
            nearest = min((_changes(stored, row) for stored in named), key=len)
            return Reference(other_work=tuple(nearest))
        candidates = [stored for stored in named if self._new.timings and stored.has_timings]
        timed = next((s for s in same if self._new.timings and self.gates_timings(s)), None)
        why = ""
        if candidates and not timed:
            stored = min(candidates, key=lambda stored: len(_changes(stored, row)))
            changed, what = _changes(stored, row), "did other work"
            if not changed:
                changed, what = self.machine_changes(stored.run), "is of another machine"
            why = f"its timing baseline {what} ({', '.join(changed[:4])})"
        history = [s.row for s in self._history.get(row.name, []) if not _changes(s, row)]
        portable = next((s for s in same if not (s.row.is_plain and s.run.plain)), None)
        return Reference(portable, timed, tuple(history[-HISTORY_KEPT:]), why)

    def references(self, rows: Iterable[Row]) -> dict[str, Reference]:
        return {row.name: self.reference(row) for row in rows}

    def of_tests(self, tests: Iterable[str]) -> list[Stored]:
        wanted = set(tests)
        return [s for named in self._stored.values() for s in named if s.row.test in wanted]

    def expected(self, profile: Mapping[str, Any]) -> list[Stored]:
        """The rows that a whole run with these options should have."""
        rows: dict[str, Stored] = {}

        def is_for(run: Run, row: Row) -> bool:
            own, other = (_relevant(each, row) for each in (profile, run.profile))
            return self._picked or run.plain or own == other

        for run in self.runs:
            for name in run.retired:
                if name in rows and is_for(run, rows[name].row):
                    del rows[name]
            for row in run.rows:
                # Of two machines' baselines, this one's says what applies here.
                known = rows.get(row.name)
                if is_for(run, row) and not (known and self.gates_timings(known)):
                    rows[row.name] = Stored(row, run)
        return list(rows.values())


def _changes(stored: Stored, row: Row) -> list[str]:
    if stored.row.is_plain or row.is_plain:  # A plain row has no work identity.
        return []
    return work.changes(stored.row, stored.run, row.work, row.identity)


def _relevant(profile: Mapping[str, Any], row: Row) -> dict[str, Any]:
    """The options, and the settings of the row's own workload."""
    prefix = f"{row.identity.workload}."
    return {
        key: value for key, value in profile.items() if "." not in key or key.startswith(prefix)
    }
