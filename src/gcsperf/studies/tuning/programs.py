"""Runs one try of a command or of tests. Each try runs in a worker process, beside others."""

import dataclasses
import re
import shlex
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from gcsperf.base.errors import UsageError, WorkloadError, redact
from gcsperf.declarations import catalog
from gcsperf.declarations.options import Options
from gcsperf.measure import TrialKind
from gcsperf.measure.command import Command
from gcsperf.measure.conditions import Conditions
from gcsperf.service import costs, counting
from gcsperf.service.costs import CostModel
from gcsperf.studies import steering
from gcsperf.studies.script import run_with_steps
from gcsperf.studies.tuning.exchange import Answer
from gcsperf.studies.tuning.space import BUCKET_TYPE, Settings
from gcsperf.studies.tuning.tries import Try
from gcsperf.tracing import idle

LONGEST_CAUSE = 200
_PLACE = re.compile(r"(?<!\$)\{([\w.]+)\}")  # ${NAME} is a shell's variable.


class Ran(NamedTuple):
    """A try, with what it has shown of the program."""

    result: Try
    agents: Sequence[str] = ()
    parameters: Mapping[str, str] = {}
    """The values of the tests' parameters, by name."""
    settings: Mapping[str, str] = {}
    """The values of the tests' workloads' settings, by their short and their full names."""


class Program(Protocol):
    """A program that can be tuned."""

    def run(self, settings: Settings, options: Options, deadline: float) -> Ran:
        """Runs it once, for at most `deadline` real seconds."""

    def how_to_set(self, name: str, value: str) -> str:
        """Returns the line that gives the program this setting."""


def attempt(program: Program, settings: Settings, options: Options, deadline: float) -> Ran:
    """Returns a try of the program: on a good day, and on the options' bad day if they have one."""
    began = time.monotonic()
    options = dataclasses.replace(
        options, bucket_type=settings.get(BUCKET_TYPE, options.bucket_type)
    )
    ran = program.run(settings, dataclasses.replace(options, faults=None), deadline)
    result = ran.result
    if options.faults and not result.failure:
        bad_day = program.run(settings, options, deadline).result
        failure = bad_day.failure and f"under {options.faults}, {bad_day.failure}"
        result = replace(result, bad_day_seconds=bad_day.seconds, failure=failure)
    return ran._replace(result=replace(result, real_seconds=time.monotonic() - began))


def _priced(result: Try, counts: Mapping[str, float], options: Options) -> Try:
    return replace(
        result,
        dollars=CostModel(bucket_type=options.bucket_kind).dollars(counts),
        egress_dollars=costs.egress_dollars(counts),
        requests=round(counting.requests(counts)),
        bytes=round(counts.get("bytes_down", 0) + counts.get("bytes_up", 0)),
        bytes_written=round(counts.get("bytes_up", 0)),
    )


def _variables(settings: Settings) -> Settings:
    return {name: value for name, value in settings.items() if name != BUCKET_TYPE}


def _line_for(name: str, value: str) -> str:
    return f"{name}={value}" if name == BUCKET_TYPE else f"export {name}={shlex.quote(value)}"


@dataclass(frozen=True)
class CommandLine:
    """A command gets each setting in place of its `{NAME}`, or else as a variable."""

    command: Command

    def has_place_for(self, name: str) -> bool:
        return any(name in _PLACE.findall(word) for word in self.command.words)

    def filled_in(self, settings: Settings) -> list[str]:
        """Returns the command's words with the settings in their places, each still one word."""
        return [
            _PLACE.sub(lambda found: settings.get(found[1], found[0]), word)
            for word in self.command.words
        ]

    def how_to_set(self, name: str, value: str) -> str:
        return "" if self.has_place_for(name) else _line_for(name, value)

    def run(self, settings: Settings, options: Options, deadline: float) -> Ran:
        day = options.faults
        runs = []
        for seed in range(day.seed, day.seed + day.seeds) if day else [0]:
            runs.append(self._run_once(settings, options, deadline, seed))
            if runs[-1].result.failure:
                return runs[-1]
        means = {
            name: statistics.fmean(getattr(each.result, name) for each in runs)
            for name in ("estimated_seconds", "modelled_seconds", "import_seconds")
        }
        return runs[0]._replace(result=replace(runs[0].result, **means))

    def _run_once(self, settings: Settings, options: Options, deadline: float, seed: int) -> Ran:
        variables = {k: v for k, v in _variables(settings).items() if not self.has_place_for(k)}
        clients = list(catalog.load().clients.values())
        conditions = Conditions(
            options, TrialKind.PORTABLE, clients=clients, seed=seed, is_traced=True
        )
        with tempfile.TemporaryDirectory(prefix="gcsperf-") as scratch:
            errors = Path(scratch, "errors")
            command = dataclasses.replace(
                self.command,
                words=self.filled_in(settings),
                objects=self.command.objects if options.backend != "gcs" else (),
                is_quiet=True,
                variables=variables,
                deadline=deadline,
                errors=errors,
            )
            try:
                trial, _ = run_with_steps(command, conditions, command.step_time)
            except WorkloadError as error:
                return Ran(Try(settings, failure=_last_line(str(error))))
            if trial.failure or trial.exit_code:
                said = _last_line(errors.read_text(errors="replace"))
                failure = trial.failure or f"it exited with {trial.exit_code}: {said}".rstrip(": ")
                return Ran(Try(settings, failure=failure), trial.trace.agents)
        trace = trial.trace
        assert trace.usage is not None
        if command.step_time and not idle.of(trace):
            return Ran(Try(settings, failure="no step was found"), trace.agents)
        result = Try(
            settings,
            trace.estimated or trace.seconds + trace.usage.cpu_seconds,
            trace.seconds,
            memory=trace.usage.peak_memory,
            import_seconds=trace.usage.longest_imports,
            measured_seconds=trace.seconds if options.backend == "gcs" else None,
            caveat=trace.caveat,
            objects=len({span.name for span in trace.spans if span.size and span.status < 400}),
            idle_share=idleness.share if (idleness := idle.of(trace)) else None,
        )
        return Ran(_priced(result, trace.counts, options), trace.agents)


@dataclass(frozen=True)
class Tests:
    """Tests get each setting as a parameter, as a workload's setting, or else as a variable."""

    arguments: Sequence[str]
    varied: Sequence[str]
    """The names of the settings. Tests that differ only in such a parameter are run as one."""
    parameters: frozenset[str] = frozenset()
    settings: frozenset[str] = frozenset()

    def how_to_set(self, name: str, value: str) -> str:
        if name in self.parameters:
            return f"the test's parameter {name}={value}"
        if name in self.settings:
            return f"--perf-set {shlex.quote(f'{name}={value}')}"
        return _line_for(name, value)

    def run(self, settings: Settings, options: Options, deadline: float) -> Ran:
        variables = {}
        words = [f"--perf-backend={options.backend}"]
        words += [f"--perf-parameter={name}" for name in self.varied]
        for name, value in _variables(settings).items():
            if name in self.parameters:
                words.append(f"--perf-parameter={name}={value}")
            elif name in self.settings:
                words.append(f"--perf-set={name}={value}")
            else:
                variables[name] = value
        given: dict[str, object] = {"bucket-type": options.bucket_type, "faults": options.faults}
        if options.backend == "gcs":
            given = {"bucket": options.bucket, "endpoint": options.endpoint}
        else:
            given["network"] = options.network
        given |= {"size": options.size, "timeout": options.timeout}
        words += [f"--perf-{name}={value}" for name, value in given.items() if value]
        answers, failure = self._answers(words, variables, deadline, is_first=not settings)
        failure = failure or next((each.failure for each in answers if each.failure), "")
        counts: Counter[str] = Counter()
        for answer in answers:
            counts.update(answer.counts)
        result = Try(
            settings,
            sum(each.estimated_seconds for each in answers),
            sum(each.modelled_seconds for each in answers),
            memory=max((each.memory for each in answers), default=0),
            measured_seconds=sum(each.measured_seconds for each in answers) or None,
            failure=failure[:LONGEST_CAUSE],
        )
        return Ran(
            _priced(result, counts, options),
            [agent for each in answers for agent in each.agents],
            {name: value for each in answers for name, value in each.parameters.items()},
            {name: value for each in answers for name, value in each.settings.items()},
        )

    def _answers(
        self, words: Sequence[str], variables: Settings, deadline: float, is_first: bool
    ) -> tuple[list[Answer], str]:
        """Returns each test's answer, and why there are none if the pytest gave none."""
        program = steering.program_for(self.arguments, prefers_own_tests=True)
        command = [*program, *self.arguments, "-p", "gcsperf.fixtures", *words]
        try:
            done = steering.ask(command, steering.Orders(tune=True), Answer, variables, deadline)
        except subprocess.TimeoutExpired:
            return [], f"it had not ended after {deadline:.0f} s"
        if done.answers:
            return done.answers, ""
        errors = re.findall(r"^(?:ERROR: |E {3,})(.*)", done.said, re.MULTILINE)
        why = "no benchmark is selected; for ordinary tests, add --perf-tests"
        why = redact(errors[-1]) if errors else why
        if is_first:
            raise UsageError(why)
        return [], why


def _last_line(text: str) -> str:
    return redact(text.strip().rpartition("\n")[2])[:LONGEST_CAUSE]
