"""Collects a test's trials, and turns each into the figures of its rows."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gcsperf.base.errors import WorkloadError
from gcsperf.declarations.figure import Figure
from gcsperf.gate.results.record import TrialRecord, computing_share
from gcsperf.measure import TrialKind, combining, per_call
from gcsperf.measure.combining import Figures
from gcsperf.measure.figures import computing
from gcsperf.measure.trial import WARM_UP, Trial
from gcsperf.tracing import shape
from gcsperf.tracing.profile import FunctionCost
from gcsperf.tracing.spans import Trace

FIRST_ROUND_STANDS_OUT = 1.02


@dataclass
class Measured:
    """Holds a test's trials so far, by row. The timed block's row comes first, then its parts."""

    declared: Sequence[Figure] = ()
    """Other packages' figures, which are gated if the workload reports them."""
    has_counts: bool = True
    is_bad_day: bool = False
    trials: dict[str, list[TrialRecord]] = field(default_factory=dict)
    """The timed trials."""
    portable: dict[str, list[TrialRecord]] = field(default_factory=dict)
    instructions: dict[str, list[TrialRecord]] = field(default_factory=dict)
    network: str = ""
    """The network that the virtual clock was to model."""
    unclocked: str = ""
    is_silent: bool = False
    warnings: list[str] = field(default_factory=list)
    payload: int | None = None
    reported: dict[str, list[float]] = field(default_factory=dict)
    """What the workload reported and nobody declared."""
    device: str = ""
    imported: dict[str, str] = field(default_factory=dict)
    """The file behind each module on rank 0."""
    python_functions: list[FunctionCost] = field(default_factory=list)
    native_functions: list[FunctionCost] = field(default_factory=list)
    trace: Trace | None = None
    """The trace of the round that took longest, apart from the first."""
    trace_shape: shape.Shape | None = None
    first_trace_shape: shape.Shape | None = None
    """The shape of the first round's trace, if it took much longer than the rest."""

    @property
    def rows(self) -> list[str]:
        return list(self.portable or self.trials)

    @property
    def computing(self) -> float:
        whole = self.rows[0]
        return computing_share(self.portable.get(whole, ()), self.trials.get(whole, ()))

    @property
    def functions(self) -> list[FunctionCost]:
        return [*self.python_functions, *self.native_functions]

    @property
    def typical_reported(self) -> dict[str, float]:
        return {name: statistics.median(values) for name, values in self.reported.items()}

    def add(self, kind: TrialKind, trial: Trial, seed: int = 0) -> None:
        has_warm_up = len(trial.rounds) > 1
        if not has_warm_up:  # Its only round stands in for one, and gives no first round's figures.
            trial = replace(trial, rounds=trial.rounds * 2)
        rounds = trial.rounds[WARM_UP + 1 :]
        times = [combining.times(round) for round in rounds]
        rows = self.rows or list(times[0])
        if any(of_round.keys() != set(rows) for of_round in times):
            raise WorkloadError("the rounds recorded different rows; each must record the same")
        whole, *parts = rows
        calls = max(combining.readings(round)[0].calls for round in rounds)
        trial = replace(trial, rounds=list(map(per_call.of, trial.rounds)))
        rounds = trial.rounds[WARM_UP + 1 :]
        figures = {row: {"time": tuple(of_round[row] for of_round in times)} for row in rows}
        # Under valgrind, only the count of instructions is meaningful.
        if kind is TrialKind.INSTRUCTIONS:
            record = TrialRecord(figures[whole] | combining.instructions(rounds))
            if not any(record.values(computing.INSTRUCTIONS.name)):
                raise WorkloadError("valgrind counted no instruction; drop --perf-instructions")
            self.instructions.setdefault(whole, []).append(record)
            self.native_functions = combining.native_functions(rounds)
            return
        self._note(kind, trial)
        figures[whole] |= self._of_the_whole_block(kind, trial, has_warm_up)
        for row in rows:
            figures[row] |= combining.counts(rounds) if self.has_counts else {}
            if kind is not TrialKind.TIMED and self.network and not self.unclocked:
                figures[row] |= combining.clocked_row(row, trial.rounds, self.has_counts)
        for part in parts if kind is TrialKind.PORTABLE and self.network else ():
            figures[part] |= combining.unmodelled_part(figures[part])
        for row in rows:
            record = TrialRecord(
                combining.without_the_first_round(figures[row])
                if self.is_bad_day or not has_warm_up
                else figures[row],
                probes=combining.probes(rounds if kind is TrialKind.TIMED else trial.rounds),
                others=combining.others(rounds) if kind is TrialKind.TIMED else None,
                ranks=combining.rank_times(rounds) if row == whole else (),
                seed=seed,
                calls=calls,
                parts=trial.parts,
            )
            (self.trials if kind is TrialKind.TIMED else self.portable).setdefault(row, []).append(
                record
            )

    def _of_the_whole_block(self, kind: TrialKind, trial: Trial, has_warm_up: bool) -> Figures:
        """Returns the figures that are measured only for the whole block, and not for its parts."""
        rounds = trial.rounds[WARM_UP + 1 :]
        found = combining.declared(rounds, self.declared)
        if kind is TrialKind.TIMED:
            return found | combining.gauged(rounds) | combining.timed_cpu(rounds)
        is_clocked = bool(self.network) and not self.unclocked
        if is_clocked:
            found |= combining.clocked_block(trial.rounds, self.has_counts)
        if self.is_bad_day:
            found |= combining.of_a_bad_day(rounds)
        found |= combining.counted(rounds, has_warm_up) | combining.resources(rounds)
        if is_clocked:
            return found | combining.estimated_time(trial.rounds)
        if self.network:  # The clock was given up, so this trial had real delays.
            return found | combining.really_delayed(trial.rounds)
        return found

    def _note(self, kind: TrialKind, trial: Trial) -> None:
        """Keeps what a trial tells besides its figures."""
        self.unclocked = self.unclocked or trial.unclocked
        self.imported |= trial.imported
        self.warnings = list(dict.fromkeys([*self.warnings, *trial.warnings]))
        counted = list(filter(combining.is_counted, trial.rounds))
        if counted and not self.python_functions:
            self.python_functions = combining.functions(counted)
        if trial.traces and not self.trace:
            later = trial.traces[1 - len(trial.rounds) :]
            self.trace = max(later, key=lambda trace: max([0, *(span.end for span in trace.spans)]))
            self.trace_shape = shape.brief(self.trace) if self.trace.spans else None
            first = trial.traces[WARM_UP]
            stands_out = first.seconds > FIRST_ROUND_STANDS_OUT * self.trace.seconds
            if stands_out and first.spans and not self.is_bad_day:
                self.first_trace_shape = shape.brief(first)
        last = combining.readings(trial.rounds[-1])
        self.payload = max(reading.payload or 0 for reading in last) or None
        if kind is TrialKind.TIMED or not self.trials:
            self.device = " + ".join(sorted({reading.device for reading in last}))
        # What is reported may be a real time, so the timed trials' values replace the others.
        if kind is TrialKind.TIMED and not self.trials:
            self.reported = {}
        if kind is TrialKind.TIMED or not self.trials:
            for name, values in combining.undeclared(trial.rounds[1:], self.declared).items():
                self.reported.setdefault(name, []).extend(values)
