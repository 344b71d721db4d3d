"""Runs the experiments that prove why rows have regressed."""

import functools
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from gcsperf.base import units
from gcsperf.base.errors import UsageError
from gcsperf.declarations.figure import Figure
from gcsperf.gate.outcomes import Outcome, Verdict
from gcsperf.gate.results.record import Cause, Row, Run
from gcsperf.gate.rules import portable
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

Rerun = Callable[[Row, Side, bool], Row | None]
"""Measures a row again on a side, with the flag in trials alone. None means that it broke."""


def telling_outcome(judgement: Judgement) -> Outcome | None:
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
        self, old: Run, new: Run, commit: str, storage: Path, folder: Path, rerun: Rerun
    ) -> None:
        """`commit` is the baseline's, if that is known. `folder` is empty, and is for the copy."""
        self.trials_left = MOST_TRIALS
        self._folder = folder
        self._rerun = rerun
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
        # Libraries come first, so that none is installed unless the search comes to it.
        can_be_undone = (each for each in self._outside if each.name not in _TOO_LARGE)
        self._changes: list[Change] = [*can_be_undone, *self._hunks]

    @functools.cached_property
    def _scratch(self) -> Scratch | None:
        if not (self._repository and self._hunks):
            return None
        return Scratch(self._repository, self._folder / self._repository.name, self._hunks)

    def cause_of(self, judgement: Judgement) -> Cause:
        try:
            return self._prove(judgement)
        except (UsageError, OSError) as error:
            return self.unproved(str(error))

    def unproved(self, why: str) -> Cause:
        """Returns the cause of a row that has no proof, with the candidates outside the code."""
        candidates = self._outside[:MOST_CANDIDATES]
        lines = [f"not proved, as {why}"]
        if candidates:
            words = " ".join(each.as_a_side for each in candidates)
            command = shlex.join(["gcsperf", "ab", "--a", words, "--b", ""])
            lines.append(f"candidates: {', '.join(map(str, candidates))}; try {command}")
        return Cause(tuple(lines))

    def _prove(self, judgement: Judgement) -> Cause:
        outcome = telling_outcome(judgement)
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
        if not (proof := proof or search.prove(len(everything), share, slack)):
            why = "no few changes bring the whole rise, or the code does not run without them"
            raise UsageError(self._why_no_hunks or why)
        self._proved.append(proof.changes)
        found = [self._changes[number] for number in sorted(proof.changes)]
        without = units.value(max(worst - (1 - proof.share_left) * rise, 0), outcome.figure.unit)
        *lines, last = map(str, found)
        last += f"; undoing {'them' if lines else 'it'} gives {outcome.figure.title} {without}"
        place = next((str(each).partition("  ")[0] for each in found if isinstance(each, Hunk)), "")
        return Cause((*lines, last), True, place)

    def _measure(self, row: Row, figure: Figure, kept: frozenset[int]) -> float | None:
        if self.trials_left <= 0:
            raise UsageError(f"the {MOST_TRIALS} trials that a run may spend on causes are spent")
        self.trials_left -= 1
        number = MOST_TRIALS - self.trials_left
        progress = f"{row.short_name} has regressed; trial {number} of at most {MOST_TRIALS}"
        print(
            "\n" * (number == 1) + f"gcsperf: {progress} for its cause", file=sys.stderr, flush=True
        )
        undone = [each for at, each in enumerate(self._changes) if at not in kept]
        if self._scratch:
            self._scratch.undo([each for each in undone if isinstance(each, Hunk)])
        side = Side(
            "the copy",
            overlays.prepare(self._pins(undone)),
            {each.name: each.old for each in undone if isinstance(each, Variable)},
            tree=self._scratch.tree if self._scratch else None,
        )
        is_noisy = figure.of_rounds == "least"
        again = self._rerun(row, side, is_noisy)
        if not (again and again.has(figure)):
            return None
        return sum(portable.parts(again, figure)[:2]) if is_noisy else again.typical(figure)

    def _pins(self, undone: Sequence[Change]) -> list[str]:
        """Returns a version for each library that differs, so that pip moves none with another."""
        if not any(isinstance(each, Library) for each in undone):
            return []
        libraries = (each for each in self._changes if isinstance(each, Library))
        return [f"{each.name}=={each.old if each in undone else each.new}" for each in libraries]
