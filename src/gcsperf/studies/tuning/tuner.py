"""Carries out a search: today's settings, then the others on all cores, then the finalists."""

import multiprocessing
import signal
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from dataclasses import dataclass

from msgspec.structs import replace

from gcsperf.declarations.options import Options
from gcsperf.studies.tuning import choosing, search, tries
from gcsperf.studies.tuning.journal import Journal
from gcsperf.studies.tuning.programs import Program, Ran, attempt
from gcsperf.studies.tuning.space import Settings, Varied
from gcsperf.studies.tuning.tries import Limits, Try

REPEATS = 3  # A finalist is run this often, and its least time counts.
# A try that takes this many times as long as any that has ended, and at least so long, has hung.
HANG_FACTOR = 10
SHORTEST_HANG = 20
NO_REQUEST = "it made no request"


@dataclass(frozen=True)
class Tuned:
    """Holds all that a search has found."""

    varied: Sequence[Varied]
    today: Try
    tried: Sequence[Try]
    """Every try, today's among them."""
    limits: Limits

    @property
    def front(self) -> list[Try]:
        """The few tries that no other beats, the best first."""
        return choosing.front(self.tried, self.limits)

    @property
    def worth_measuring(self) -> list[Try]:
        """The tries worth a real run are today's and the front's, each once."""
        others = [each for each in self.front if each is not self.today]
        return others if self.today.failure else [self.today, *others]

    @property
    def without_effect(self) -> list[str]:
        names = (each.name for each in self.varied)
        return [name for name in names if choosing.has_effect(name, self.tried) is False]


class Tuner:
    """A tuner owns the worker processes, each of which runs one try at a time."""

    def __init__(self, options: Options, workers: int) -> None:
        self._options = options
        self._workers = workers
        self._longest = 0.0
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(workers, context, initializer=_outlive_ctrl_c)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    @property
    def _deadline(self) -> float:
        if self._options.timeout or not self._longest:
            return self._options.deadline
        return max(HANG_FACTOR * self._longest, SHORTEST_HANG)

    def run_once(self, program: Program, settings: Settings, options: Options | None = None) -> Ran:
        """Runs one try with nothing beside it, and with the whole deadline."""
        options = options or self._options
        ran = self._pool.submit(attempt, program, settings, options, options.deadline).result()
        self._note(ran.result)
        return ran

    def _note(self, one: Try) -> None:
        self._longest = max(self._longest, 0 if one.failure else one.real_seconds)

    def tune(
        self,
        program: Program,
        today: Try,
        varied: Sequence[Varied],
        limits: Limits,
        budget: int,
        seed: int,
        journal: Journal,
        on_try: Callable[[], None],
    ) -> Tuned:
        """Returns what at most `budget` tries besides today's have found."""

        def run(batch: Sequence[Settings], repeats: int = 1) -> list[Try]:
            missing = [each for each in batch for _ in range(repeats - len(journal.of(each)))]
            # They go in waves, so that the deadline can follow from the tries that have ended.
            for start in range(0, len(missing), self._workers):
                jobs = [
                    self._pool.submit(attempt, program, each, self._options, self._deadline)
                    for each in missing[start : start + self._workers]
                ]
                for job in as_completed(jobs):
                    result = job.result().result
                    if today.requests and not (result.requests or result.failure):
                        result = replace(result, failure=NO_REQUEST)
                    left_out = [] if result.failure else tries.work_left_out(result, today)
                    # Fewer and larger objects, or less reading ahead, may be the same work.
                    if left_out[1:] and result.objects < tries.ALL_THE_WORK * today.objects:
                        result = replace(result, failure=f"it moves {', and '.join(left_out)}")
                    self._note(result)
                    journal.add(result)
                    on_try()
            return [journal.of(each)[0] for each in batch]

        if not journal.of(today.settings):
            journal.add(today)
        found = search.search(varied, limits, budget, seed, self._workers, run)
        others = [each for each in found if each.settings != today.settings]
        finalists = choosing.finalists([today, *others], limits)
        run([each.settings for each in finalists], REPEATS if finalists[1:] else 1)
        least = [tries.least(journal.of(each.settings)) for each in (today, *others)]
        tried = tries.with_equal_imports(least)
        return Tuned(varied, tried[0], tried, limits)

    def measure(self, program: Program, tuned: Tuned, real: Options) -> Tuned:
        """Returns the result with the times of today's try and the front's on a real bucket."""

        def measured(one: Try) -> Try:
            if one not in tuned.worth_measuring:
                return one
            ran = self.run_once(program, one.settings, real).result
            return replace(one, measured_seconds=ran.measured_seconds, measured_failure=ran.failure)

        tried = list(map(measured, tuned.tried))
        return Tuned(tuned.varied, tried[0], tried, tuned.limits)


def _outlive_ctrl_c() -> None:
    """Has a worker finish its clean-up after Ctrl-C, which its program gets from the terminal."""
    signal.signal(signal.SIGINT, lambda number, frame: None)
