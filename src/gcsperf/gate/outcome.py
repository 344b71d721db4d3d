"""A whole run's result. The gate never passes in silence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gcsperf.gate.findings import Verdict
from gcsperf.gate.verdicts import Judgement

PASSED, FAILED, COULD_NOT_JUDGE = 0, 1, 4


@dataclass(frozen=True)
class Outcome:
    judgements: Sequence[Judgement]
    is_strict: bool = False
    renamed: Sequence[str] = ()
    """Rows whose test is gone, beside a new one that may be the same test."""

    @property
    def tally(self) -> Counter[Verdict]:
        return Counter(judgement.verdict for judgement in self.judgements)

    @property
    def on_timings(self) -> int:
        return sum(judgement.time is not None for judgement in self.judgements)

    @property
    def on_counts_alone(self) -> int:
        return sum(bool(judgement.findings) for judgement in self.judgements) - self.on_timings

    def problems(self) -> list[str]:
        """Why the gate could not judge, if it could not."""
        tally, compared = self.tally, self.on_timings + self.on_counts_alone
        problems = []
        if not compared:
            problems.append("nothing was compared; save a baseline with --benchmark-save=NAME")
        elif self.renamed:
            problems.append(
                f"{self.renamed[0]} is gone and a new test has no baseline, as after a rename; "
                "compare before renaming, then save with --benchmark-save=NAME"
            )
        if self.is_strict:
            faults = {
                "are new": tally[Verdict.NEW],
                "are missing": tally[Verdict.MISSING],
                "have no timing baseline for this machine": self.on_counts_alone,
            }
            if tally[Verdict.INCONCLUSIVE] > compared / 4:
                faults["are inconclusive, over a quarter"] = tally[Verdict.INCONCLUSIVE]
            problems += [f"strict: {n} row(s) {fault}" for fault, n in faults.items() if n]
        return problems

    @property
    def exit_code(self) -> int:
        if self.tally[Verdict.REGRESSED]:
            return FAILED
        return COULD_NOT_JUDGE if self.problems() else PASSED


def likely_renamed(gone: Sequence[Judgement], judged: Sequence[Judgement]) -> list[str]:
    """A vanished row with a new one in its file, or of its name in another file."""
    new = [judgement.row for judgement in judged if judgement.verdict is Verdict.NEW]
    return [
        old.row.name
        for old in gone
        if any(row.file == old.row.file or row.short_name == old.row.short_name for row in new)
    ]
