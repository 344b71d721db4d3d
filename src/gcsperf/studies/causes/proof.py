"""Runs the experiments that prove why rows have regressed."""

import contextlib
import functools
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from gcsperf.base import units
from gcsperf.base.errors import UsageError
from gcsperf.declarations.figure import Figure
from gcsperf.gate import row_times
from gcsperf.gate.conclusion import conclude
from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.gate.results.record import Cause, Row
from gcsperf.gate.results.run import Run
from gcsperf.gate.verdicts import Judgement
from gcsperf.measure.figures import modelled
from gcsperf.studies.causes import changes, search
from gcsperf.studies.causes.changes import Change, Hunk, Library, Variable
from gcsperf.studies.causes.scratch import Scratch
from gcsperf.studies.sides import git, overlays
from gcsperf.studies.sides.side import Side

MOST_TRIALS = 30  # For all the rows of a run together.
LEAST_SLACK = 0.1  # The share of a rise that may be left, or missing, where it counts as whole.
MOST_SLACK = 0.3
MOST_CANDIDATES = 3
_TOO_LARGE = ("torch", "jax", "jaxlib", "tensorflow", "python")  # To install without being asked.

Remeasure = Callable[[Sequence[Row], Side, bool], Mapping[str, Row]]
"""Measures rows again on a side, and returns by name those whose tests did not break.

Its flag asks for as many trials as a baseline has.
"""


class TrialCounter:
    """Counts the trials that a run spends on causes, and tells the user of each."""

    def __init__(self) -> None:
        self._spent = 0

    def spend(self, row: Row) -> None:
        if self._spent == MOST_TRIALS:
            raise UsageError(f"the {MOST_TRIALS} trials that a run may spend on causes are spent")
        self._spent += 1
        progress = f"{row.short_name} has regressed; trial {self._spent} of at most {MOST_TRIALS}"
        start = "\n" if self._spent == 1 else ""
        print(f"{start}gcsperf: {progress} for its cause", file=sys.stderr, flush=True)


def _telling_outcome(judgement: Judgement) -> Outcome | None:
    """Returns the regression that repeats most exactly. Wall time is too noisy to be one."""
    worse = (
        each
        for each in judgement.outcomes
        if each.verdict is Verdict.REGRESSED and each.figure.portable
        if judgement.row.has(each.figure) and each.new != each.old
    )
    return min(
        worse,
        key=lambda each: (each.figure.of_rounds == "least", each.figure is not modelled.TIME),
        default=None,
    )


class Prover:
    """Proves the causes of rows that share a baseline."""

    def __init__(
        self,
        old: Run,
        new: Run,
        commit: str,
        storage: Path,
        folder: Path,
        remeasure: Remeasure,
        counter: TrialCounter,
    ) -> None:
        """`commit` is the baseline's, if that is known. `folder` is empty, and is for the copy."""
        self._run = new
        self._counter = counter
        self._folder = folder
        self._remeasure = remeasure
        self._repository = git.repository()
        self._proved: list[frozenset[int]] = []
        self._hunks: list[Hunk] = []
        self._why_no_hunks = ""
        try:
            commit = commit or changes.commit_of(old)
            assert self._repository
            self._hunks = changes.hunks_since(commit, self._repository, storage.resolve())
        except UsageError as error:
            self._why_no_hunks = str(error)
        self._outside = changes.of_the_environment(old, new, self._repository)
        can_be_undone = (each for each in self._outside if each.name not in _TOO_LARGE)
        self._changes: list[Change] = [*can_be_undone, *self._hunks]

    @functools.cached_property
    def _scratch(self) -> Scratch | None:
        if not (self._repository and self._hunks):
            return None
        return Scratch(self._repository, self._folder / self._repository.name, self._hunks)

    def causes_of(self, group: Sequence[Judgement]) -> dict[str, Cause]:
        """Returns the cause of a group's first row, and of each other row that it explains."""
        first, *others = group
        try:
            found, cause = self._prove(first)
        except (UsageError, OSError) as error:
            return dict.fromkeys((each.row.name for each in group), self._unproved(str(error)))
        causes = {first.row.name: cause}
        with contextlib.suppress(UsageError, OSError):  # The others meet it again on their own.
            alike = Cause((f"the same as that of {first.row.name}",), place=cause.place)
            causes |= dict.fromkeys(self._restored(others, found), alike)
        return causes

    def _restored(self, judgements: Sequence[Judgement], undone: frozenset[int]) -> Iterator[str]:
        """Yields the names of the rows that are red no more without those changes."""
        if not judgements:
            return
        self._counter.spend(judgements[0].row)
        side = self._side(frozenset(range(len(self._changes))) - undone)
        rows = self._remeasure([each.row for each in judgements], side, False)
        for judgement in judgements:
            telling = _telling_outcome(judgement)
            if not (telling and (row := rows.get(judgement.row.name))):
                continue
            run = replace(self._run, rows=(row,))
            (again,) = conclude(run, {row.name: judgement.reference}).judgements
            outcome = again.on(telling.figure)
            if outcome and outcome.verdict in (Verdict.UNCHANGED, Verdict.IMPROVED):
                yield row.name

    def _unproved(self, why: str) -> Cause:
        """Returns the cause of a row that has no proof, with the candidates outside the code."""
        candidates = self._outside[:MOST_CANDIDATES]
        lines = [f"not proved, as {why}"]
        if candidates:
            words = " ".join(each.as_a_side for each in candidates)
            command = shlex.join(["gcsperf", "ab", "--a", words, "--b", ""])
            lines.append(f"candidates: {', '.join(map(str, candidates))}; try {command}")
        return Cause(tuple(lines))

    def _prove(self, judgement: Judgement) -> tuple[frozenset[int], Cause]:
        """Returns the changes that have caused a red, by number and in words."""
        outcome = _telling_outcome(judgement)
        if not outcome:
            raise UsageError("no figure has moved that one trial can show")
        if not self._changes:
            raise UsageError(self._why_no_hunks or "nothing that can be undone has changed")
        everything = frozenset(range(len(self._changes)))
        measure = functools.cache(functools.partial(self._measure, judgement.row, outcome.figure))
        if (worst := measure(everything)) is None:
            raise UsageError("the test does not run by itself in a copy of the working tree")
        rise = outcome.new - outcome.old
        slack = min(max(outcome.bound / abs(rise), LEAST_SLACK), MOST_SLACK)

        def share(kept: frozenset[int]) -> float | None:
            value = measure(kept)
            return None if value is None else 1 - (worst - value) / rise

        left = ((each, share(everything - each)) for each in self._proved)
        known = (search.Proof(each, rest) for each, rest in left if rest is not None)
        proof = next((each for each in known if each.share_left <= slack), None)
        if not (proof := proof or self._search(share, slack)):
            why = f"no {search.MOST_TOGETHER} changes or fewer take the rise away when undone"
            raise UsageError(self._why_no_hunks or why)
        self._proved.append(proof.changes)
        found = [self._changes[number] for number in sorted(proof.changes)]
        without = units.value(max(worst - (1 - proof.share_left) * rise, 0), outcome.figure.unit)
        *lines, last = map(str, found)
        last += f"; undoing {'them' if lines else 'it'} gives {outcome.figure.title} {without}"
        place = next((str(each).partition("  ")[0] for each in found if isinstance(each, Hunk)), "")
        return proof.changes, Cause((*lines, last), True, place)

    def _search(self, share: search.Experiment, slack: float) -> search.Proof | None:
        """Searches the hunks alone if they explain the rise, so that no library is installed."""
        outside = frozenset(range(len(self._changes) - len(self._hunks)))
        left = share(outside) if outside and self._hunks else None
        if left is None or left > slack:
            return search.prove(len(self._changes), share, slack)

        def as_changes(hunks: frozenset[int]) -> frozenset[int]:
            return frozenset(len(outside) + each for each in hunks)

        proof = search.prove(
            len(self._hunks), lambda kept: share(outside | as_changes(kept)), slack
        )
        return proof and proof._replace(changes=as_changes(proof.changes))

    def _measure(self, row: Row, figure: Figure, kept: frozenset[int]) -> float | None:
        self._counter.spend(row)
        is_noisy = figure.of_rounds == "least"
        again = self._remeasure([row], self._side(kept), is_noisy).get(row.name)
        if not (again and again.has(figure)):
            return None
        return (
            sum(row_times.split_estimate(again, figure)[:2]) if is_noisy else again.typical(figure)
        )

    def _side(self, kept: frozenset[int]) -> Side:
        """Returns the code and the environment that have only those changes."""
        undone = [each for at, each in enumerate(self._changes) if at not in kept]
        if self._scratch:
            self._scratch.undo([each for each in undone if isinstance(each, Hunk)])
        return Side(
            "the copy",
            overlays.prepare(self._pins(undone)),
            {each.name: each.old for each in undone if isinstance(each, Variable)},
            tree=self._scratch.tree if self._scratch else None,
        )

    def _pins(self, undone: Sequence[Change]) -> list[str]:
        """Returns a version for each library that differs, so that pip moves none with another."""
        if not any(isinstance(each, Library) for each in undone):
            return []
        libraries = (each for each in self._changes if isinstance(each, Library))
        return [f"{each.name}=={each.old if each in undone else each.new}" for each in libraries]
