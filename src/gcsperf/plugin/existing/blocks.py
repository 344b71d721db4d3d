"""The workloads that run existing tests on a rank: all in one pass, or one of them alone."""

import contextlib
import signal
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from gcsperf import clock
from gcsperf.base.errors import ProofError
from gcsperf.gate.results import writing
from gcsperf.gate.results.record import IMPORT, TEST
from gcsperf.measure.rank_main import newly_imported
from gcsperf.measure.stopwatch import Rank, Round
from gcsperf.plugin import benchmark_plugin
from gcsperf.plugin.benchmark_plugin import Schedule
from gcsperf.plugin.existing.ledger import OWN, START, UNGATED, Ledger, Subject, is_installed
from gcsperf.plugin.existing.own_buckets import OwnBuckets
from gcsperf.plugin.existing.session import INNER, Address, Collecting, Opening, Reports
from gcsperf.simulation import startup

# A function that is faster than these seconds is called several times in a round.
SHORTEST_TIMED_ROUND = 0.01
SHORTEST_PORTABLE_ROUND = 0.02
COUNTING_SLOWS = 4  # A round that counts bytecodes has this many times fewer calls.
MOST_ROUNDS = 100  # Of a `pedantic` with a set-up. Its further calls are made, and not measured.


class Result(NamedTuple):
    """What a rank tells of a test."""

    reports: Reports
    benchmark_fields: dict[str, Any] = {}  # noqa: RUF012
    was_skipped: bool = False
    ended: dict[str, Subject] = {}  # noqa: RUF012
    """The rows that have come to their end."""
    imports_of_the_call: dict[str, float] = {}  # noqa: RUF012
    late_imports: tuple[str, ...] = ()
    """The libraries that it, or a fixture, was the first to import."""


class Order(NamedTuple):
    """The next test of a pass."""

    test: Address
    following: Address | None
    seed: int
    is_counted: bool


def _begin(opening: Opening, collecting: Collecting, ledger: Ledger | None = None) -> None:
    """Takes the steps that the forkserver could not take."""
    plugins = [ledger] if ledger else []
    for plugin in plugins if INNER.is_open else ():
        INNER.session.config.pluginmanager.register(plugin)
    if not INNER.has_collected:
        with ledger.whole_row(START, IMPORT) if ledger else contextlib.nullcontext():
            if not INNER.is_open:
                opening(*plugins)
            collecting()


def whole_session(rank: Rank, opening: Opening, collecting: Collecting, store: str) -> Result:
    """Runs each test that it is told to. Unless the trial is timed, it measures them all.

    `store` is the `host:port` of gcsperf's own store, and is empty for a real bucket.
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)
    ledger = None if rank.is_timed else Ledger(rank, counts_fixtures=False)
    _begin(opening, collecting, ledger)
    INNER.session.config.pluginmanager.register(Loop(ledger=ledger))
    buckets = OwnBuckets(store)
    if store:
        INNER.session.config.pluginmanager.register(buckets)
    reports: Reports = []
    try:
        while order := rank.next_order(_result(reports, ledger), newly_imported()):
            item = INNER.find(order.test)
            # The test that was to follow the last may have run in the user's pytest, and not here.
            INNER.tear_down(but_for=item)
            if store:
                buckets.begin(item)
            if ledger:
                ledger.own_seed, ledger.is_counted = order.seed, order.is_counted
            with ledger.whole_row(OWN, TEST) if ledger else contextlib.nullcontext():
                reports = INNER.run(item, order.following and INNER.get(order.following))
    except KeyboardInterrupt:
        if ledger:
            ledger.abandon()
        raise
    finally:
        INNER.tear_down(but_for=None)
    return _result([], ledger)


def _result(reports: Reports, ledger: Ledger | None) -> Result:
    if ledger is None:
        return Result(reports)
    recent = startup.running("imports").recent
    late = tuple(filter(_is_a_library, recent)) if reports else ()
    recent.clear()
    ended = ledger.take_ended()
    return Result(reports, {}, False, ended, ledger.imports_of_the_call, late)


def _is_a_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] in sys.stdlib_module_names or is_installed(Path(file))


def test_alone(
    rank: Rank,
    opening: Opening,
    collecting: Collecting,
    test: Address | None,
    fixture: str,
    seed: int,
    is_bad_day: bool,
) -> Result:
    """Measures an import, a test, or only one wider `fixture` of a test. It has one round."""
    ledger = Ledger(rank, counts_fixtures=True)
    ledger.own_seed, ledger.is_call_only = seed, is_bad_day
    _begin(opening, collecting, ledger)
    if test is None:
        return _result([], ledger)
    item: Any = INNER.stand_in or INNER.find(test)
    if fixture:
        wanted = [*item.session._fixturemanager._getautousenames(item), fixture]
        definitions = item._fixtureinfo.name2fixturedefs
        is_wide = (name for name in definitions if definitions[name][-1].scope != "function")
        item.fixturenames = [*(name for name in is_wide if name in wanted), fixture]
        item.runtest = lambda: None

    class Failures:
        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            if report.failed:
                ledger.abandon()

    for plugin in (Loop(ledger=ledger), Failures()):
        item.config.pluginmanager.register(plugin)
    ledger.is_counted = rank.counts_its_only_round
    with ledger.whole_row(OWN, TEST):
        reports = INNER.run(item)
    if INNER.why_not_passed:
        raise ProofError(INNER.why_not_passed)
    return _result(reports, ledger)


def benchmark_of_a_test(
    rank: Rank, opening: Opening, collecting: Collecting, test: Address
) -> Result:
    """Measures the function that the test gives to `benchmark`."""
    _begin(opening, collecting)
    loop = Loop(rank)
    item = INNER.find(test)
    item.config.pluginmanager.register(loop)
    reports = INNER.run(item)
    if INNER.why_not_passed:
        if not (INNER.has_failed or loop.is_in_a_round):
            return Result(reports, was_skipped=True)
        raise ProofError(INNER.why_not_passed)
    if loop.is_in_a_round:
        raise ProofError("the function that it gives to `benchmark` raises")
    return Result(reports, writing.jsonable(benchmark_plugin.set_by_the_test(loop.fixture)))


class Loop:
    """A plugin that replaces pytest-benchmark's loop. Without a rank it measures nothing."""

    def __init__(self, rank: Rank | None = None, ledger: Ledger | None = None) -> None:
        """With a `ledger`, the function's calls stay out of the row of the rest of the test."""
        self._ledger = ledger
        self.fixture: Any = None
        self.is_in_a_round = False
        self._rank = rank

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self) -> Generator[None, object, object]:
        value = yield
        if benchmark_plugin.is_its_fixture(value):
            self.fixture = value
            benchmark_plugin.replace_loop(value, self._run)
        return value

    def _run(self, schedule: Schedule) -> tuple[object, list[float]]:
        """Returns the function's last result, and the seconds of each of its calls."""
        result = None
        times = []
        calls_left = schedule.calls or 1
        for round, calls in _rounds(self._rank, schedule) if self._rank else ():
            result = None  # Or it would count in this round's memory.
            self.is_in_a_round = True
            with schedule.set_up() as call, round.timed(calls=calls):
                for _ in range(calls):
                    result = call()
            self.is_in_a_round = False
            times += [round.seconds] * calls
            calls_left -= calls
        with self._ledger.row(UNGATED) if self._ledger else contextlib.nullcontext():
            for _ in range(calls_left):
                with schedule.set_up() as call:
                    began = clock.real_time()
                    result = call()
                    times.append(clock.real_time() - began)
        return result, times


def _rounds(rank: Rank, schedule: Schedule) -> Iterator[tuple[Round, int]]:
    """Yields each round of a benchmark, with the number of its calls."""
    if schedule.calls:
        return _rounds_as_asked(rank, schedule, schedule.calls)
    return _rounds_that_fill(rank, schedule)


def _rounds_as_asked(rank: Rank, schedule: Schedule, calls: int) -> Iterator[tuple[Round, int]]:
    """Yields the rounds of `pedantic`. A portable trial measures all its calls."""
    if rank.is_timed:
        for round in rank.rounds(calls // schedule.iterations):
            yield round, schedule.iterations
    elif schedule.setup or schedule.teardown:  # These must stay outside the block.
        for round in rank.rounds(calls, fewest=min(calls, MOST_ROUNDS)):
            yield round, 1
    else:
        rounds = min(rank.rounds_wanted, calls - 1)
        for index, round in enumerate(rank.rounds(calls)):
            yield round, len(range(index - 1, calls - 1, rounds)) if index else 1


def _rounds_that_fill(rank: Rank, schedule: Schedule) -> Iterator[tuple[Round, int]]:
    """Yields rounds that call a fast function until the instrument's share is small."""
    calls = 1
    for round in rank.rounds():
        yield round, max(calls // COUNTING_SLOWS, 1) if round.is_counted else calls
        if round.is_warm_up and rank.is_timed:
            calls = _calls_that_fill(schedule, round.seconds, SHORTEST_TIMED_ROUND)
        elif round.is_warm_up and round.only_computes:
            calls = _calls_that_fill(schedule, 0, SHORTEST_PORTABLE_ROUND)


def _calls_that_fill(schedule: Schedule, first_call: float, wanted: float) -> int:
    calls, seconds = (1, first_call) if first_call else (0, 0.0)
    while seconds < wanted:
        calls = 2 * calls or 1
        began = clock.real_time()
        with schedule.set_up() as call:
            for _ in range(calls):
                call()
        seconds = clock.real_time() - began
    return calls
