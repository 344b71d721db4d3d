"""Chooses the stored rows that a new row is compared with."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gcsperf.declarations.figure import Figure
from gcsperf.gate.results import work
from gcsperf.gate.results.record import Row
from gcsperf.gate.results.run import Run

HISTORY_KEPT = 30


@dataclass(frozen=True)
class Stored:
    """Holds a stored row, with the run that it is in."""

    row: Row
    run: Run

    @property
    def has_timings(self) -> bool:
        return self.run.timings and (self.row.is_plain or len(self.row.trials) > 1)


@dataclass(frozen=True)
class Reference:
    """Holds the stored rows that one new row is compared with."""

    portable: Stored | None = None
    """The baseline for the figures that hold on any machine."""
    timed: Stored | None = None
    """The baseline for timings."""
    history: tuple[Row, ...] = ()
    """The row in green runs on this machine, which show how far its runs drift."""
    why_untimed: str = ""
    other_work: tuple[str, ...] = ()
    """How the nearest baseline differs, if some have this row's name but none has its work."""
    took_turns: bool = False
    """Whether the reference is not a baseline but another side, paired with the row by trial."""
    same_python: Stored | None = None
    """The baseline for the figures that differ by Python version, if one is of this version."""

    is_saved: bool = False
    """Whether any baseline has the row, even if none of its figures can be compared."""

    def baseline_for(self, figure: Figure) -> Stored | None:
        if not figure.portable:
            return self.timed
        is_per_python = figure.depends_on in ("python", "build")
        return (self.same_python if is_per_python else None) or self.portable


def oldest_first(runs: Iterable[Run]) -> list[Run]:
    """Sorts runs by number, since clocks disagree, and by date where branches reused a number.

    A run was saved after some run of each lower number, whatever its own date says.
    """
    by_number: dict[int, list[Run]] = defaultdict(list)
    for run in runs:
        by_number[run.number].append(run)
    dated = []
    earliest = ""
    for number in sorted(by_number):
        dated += [(max(run.date, earliest), run) for run in by_number[number]]
        earliest = max(earliest, min(run.date for run in by_number[number]))
    return [run for _, run in sorted(dated, key=lambda pair: pair[0])]


class Baselines:
    """Looks up the stored runs for one new run, whose rows need not be known yet."""

    def __init__(self, runs: Sequence[Run], new: Run, picked: bool = False) -> None:
        """Keeps the runs that are baselines, or all of the runs if the user `picked` them."""
        self.runs = oldest_first(run for run in runs if picked or run.is_baseline)
        self._new = new
        self._picked = picked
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
        return work.differences(run.machine, self._new.machine)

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
        same_work = [stored for stored in named if not _changes(stored, row)]
        if named and not same_work:
            nearest = min((_changes(stored, row) for stored in named), key=len)
            return Reference(other_work=tuple(nearest))
        same_work = _taken_alike(same_work, row)
        portable = _for_portable_figures(same_work, row.portable.network)
        timed = self._for_timings(same_work)
        history = [
            stored.row for stored in self._history.get(row.name, []) if not _changes(stored, row)
        ]
        return Reference(
            portable,
            timed,
            tuple(history[-HISTORY_KEPT:]),
            why_untimed="" if timed else self._why_untimed(named, row),
            same_python=self._of_this_python(same_work),
            is_saved=bool(named),
        )

    def _for_timings(self, candidates: Sequence[Stored]) -> Stored | None:
        return next(filter(self.gates_timings, candidates), None) if self._new.timings else None

    def _of_this_python(self, candidates: Sequence[Stored]) -> Stored | None:
        measured = (stored for stored in candidates if stored.row.portable.trials)
        return next((stored for stored in measured if stored.run.python == self._new.python), None)

    def _why_untimed(self, named: Sequence[Stored], row: Row) -> str:
        with_timings = [stored for stored in named if stored.has_timings]
        if not (with_timings and self._new.timings):
            return ""
        nearest = min(with_timings, key=lambda stored: len(_changes(stored, row)))
        if changes := _changes(nearest, row):
            return f"its timing baseline did other work ({', '.join(changes[:4])})"
        changes = self.machine_changes(nearest.run)
        return f"its timing baseline is of another machine ({', '.join(changes[:4])})"

    def references(self, rows: Iterable[Row]) -> dict[str, Reference]:
        return {row.name: self.reference(row) for row in rows}

    def of_name(self, name: str) -> list[Stored]:
        """Returns the baselines' rows of that name, the newest first."""
        return self._stored.get(name, [])

    def of_tests(self, tests: Iterable[str]) -> list[Stored]:
        wanted = set(tests)
        return [s for named in self._stored.values() for s in named if s.row.test in wanted]

    def expected(self, profile: Mapping[str, Any]) -> list[Stored]:
        """Returns the rows that a whole run with these options should have."""
        rows: dict[str, Stored] = {}

        def is_for(run: Run, row: Row) -> bool:
            own, other = (relevant(each, row) for each in (profile, run.profile))
            return self._picked or run.plain or own == other

        for run in self.runs:
            for name in run.retired:
                if name in rows and is_for(run, rows[name].row):
                    del rows[name]
            for row in run.rows:
                # If two machines have baselines, this machine's baseline says which rows apply
                # here.
                known = rows.get(row.name)
                if is_for(run, row) and not (known and self.gates_timings(known)):
                    rows[row.name] = Stored(row, run)
        return list(rows.values())


def _taken_alike(newest_first: list[Stored], row: Row) -> list[Stored]:
    """Returns the baselines to compare a row with. One that ran alone wants others that did."""
    alone = [
        stored
        for stored in newest_first
        if stored.row.portable.why_not_alone or not stored.row.portable.is_only_the_pass
    ]
    return newest_first if row.portable.is_only_the_pass else alone or newest_first


def _for_portable_figures(newest_first: Sequence[Stored], network: str) -> Stored | None:
    """Returns the newest baseline. One of another network serves only if there is no other."""
    usable = [stored for stored in newest_first if not (stored.row.is_plain and stored.run.plain)]
    alike = [stored for stored in usable if stored.row.portable.network in (network, "")]
    return next(iter((network and alike) or usable), None)


def _changes(stored: Stored, row: Row) -> list[str]:
    if stored.row.is_plain or row.is_plain:  # A plain row has no work identity.
        return []
    return work.changes(stored.row, row)


def relevant(profile: Mapping[str, Any], row: Row) -> dict[str, Any]:
    """Returns the profile's options, and only those settings that are of the row's workload."""
    prefix = f"{row.identity.workload}."
    return {
        key: value for key, value in profile.items() if "." not in key or key.startswith(prefix)
    }
