"""Takes a script's trials, in the form of a workload's, with a part for each kind of idleness."""

import dataclasses
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from gcsperf.base.errors import WorkloadError, redact
from gcsperf.declarations.client import Client
from gcsperf.declarations.options import Options
from gcsperf.measure import TrialKind, probe
from gcsperf.measure.conditions import Conditions
from gcsperf.measure.figures import memory
from gcsperf.measure.messages import Reading
from gcsperf.measure.trial import Round, Trial
from gcsperf.studies.script import Script, run_with_steps
from gcsperf.tracing import idle, order
from gcsperf.tracing.spans import Trace

LAST_WORDS = 2000  # How much of a failed script's standard error is shown.


class ScriptTrials:
    """Runs a script again and again, each time on a store of its own."""

    def __init__(self, script: Script, options: Options, clients: Sequence[Client]) -> None:
        self.script = script
        self.options = options
        self._clients = clients
        self._command = dataclasses.replace(script.command(), is_quiet=True, is_gated=True)

    def take(self, is_grown: bool = False) -> Trial:
        """Returns a trial, with a round for each seed of a bad day.

        A bad day and a prediction skip a trial's warm-up, so its first round stands in for one.
        """
        day = self.options.faults
        seeds = range(day.seed, day.seed + day.seeds) if day else [0]
        runs = [self._run(seed, shares_limits=not is_grown) for seed in seeds]
        if not (day or is_grown):
            return runs[0]
        rounds: list[Round] = [each.rounds[0] for each in runs]
        traces = [each.trace for each in runs]
        return dataclasses.replace(runs[0], rounds=rounds[:1] + rounds, traces=traces[:1] + traces)

    def _run(self, seed: int, shares_limits: bool) -> Trial:
        conditions = Conditions(
            self.options,
            TrialKind.PORTABLE,
            clients=self._clients,
            seed=seed,
            is_traced=True,
            shares_limits=shares_limits,
        )
        probes = [probe.probe(time.thread_time, is_brief=True) for _ in range(2)]
        with tempfile.TemporaryDirectory(prefix="gcsperf-") as scratch:
            errors = Path(scratch, "errors")
            command = dataclasses.replace(
                self._command, errors=errors, deadline=conditions.deadline
            )
            began = time.monotonic()
            trial, self._command = run_with_steps(command, conditions, self.script.step_time)
            reading = Reading(began=began, ended=time.monotonic(), probes=probes)
            said = redact(errors.read_text(errors="replace")[-LAST_WORDS:])
        probes.append(probe.probe(time.thread_time, is_brief=True))
        if trial.failure or trial.exit_code:
            why = trial.failure or f"the command exited with {trial.exit_code}"
            raise WorkloadError(f"{why}\n{said}".strip())
        trial.require_closed_streams()
        if why := trial.unclocked or trial.trace.caveat:
            raise WorkloadError(f"the command has no modelled time: {why}")
        self._fill_in(reading, trial.trace)
        trial.rounds[0][0].readings = [reading]
        return trial

    def _fill_in(self, reading: Reading, trace: Trace) -> None:
        idleness = idle.of(trace)
        if self.script.step_time and not idleness:
            raise WorkloadError("no step was found; drop --step-time, or see `gcsperf trace`")
        parts = (
            {f"idle_{kind}": each for kind, each in idleness.seconds.items()} if idleness else {}
        )
        assert trace.usage is not None
        reading.parts = {part: max(seconds, 1e-9) for part, seconds in parts.items()}
        reading.modelled = {reading.row: trace.seconds, **parts}
        path = order.critical_path(trace)
        reading.serial_requests = sum(trace.spans[index].is_request for index in path)
        reading.gauged = {memory.PORTABLE.name: trace.usage.peak_memory}
