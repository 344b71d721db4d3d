"""Runs in the pytest that `gcsperf tune` starts. It takes one trial of each test."""

from collections.abc import Generator, Sequence

import pytest
from msgspec.structs import replace

from gcsperf.declarations import settings
from gcsperf.gate import row_times
from gcsperf.gate.effort import Wanted
from gcsperf.gate.measured import Measured
from gcsperf.gate.results.record import Row
from gcsperf.measure import TrialKind
from gcsperf.measure.figures import memory, modelled
from gcsperf.plugin import items, variants
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.plugin.trial_loop import CHOOSER, IS_TUNED
from gcsperf.studies import steering
from gcsperf.studies.tuning.exchange import Answer


class TuneCommand:
    """Holds the hooks that take one trial of each test, and send its figures to `gcsperf tune`."""

    def __init__(self, config: pytest.Config, orders: steering.Orders) -> None:
        self._known = config.stash[CONFIGURATION]
        self._orders = orders
        self._answer: Answer | None = None
        config.stash[CHOOSER] = self._choose
        config.stash[IS_TUNED] = True

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = filter(_is_to_be_tuned, items)

    def _choose(self, rows: Sequence[Row], measured: Measured) -> Wanted | None:
        is_real = self._known.options.backend == "gcs"
        if not rows:
            return Wanted(TrialKind.TIMED if is_real else TrialKind.PORTABLE)
        row = rows[0]
        seconds = row.typical(modelled.TIME)
        self._answer = Answer(
            {},
            {},
            estimated_seconds=row_times.estimate(row) or seconds or 0,
            modelled_seconds=seconds or 0,
            measured_seconds=row.stats["median"] if is_real else 0,
            memory=round(row.typical(memory.PORTABLE) or 0),
            counts=row.typical_counts,
            agents=measured.trace.agents if measured.trace else [],
            failure=""
            if is_real or seconds is not None
            else f"it has no clock: {measured.unclocked}",
        )
        return None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._answer = Answer({}, {}, failure=items.failure_message(report).partition("\n")[0])
        elif report.skipped and self._answer is None:
            self._answer = Answer({}, {}, failure="it was skipped")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._answer = None
        result = yield
        if self._answer:
            values = {
                name: str(getattr(self._known.settings[workload.name].values, each.field.name))
                for workload in items.workloads_read_by(item)
                for each in settings.declared(workload)
                for name in (each.key, each.field.name)
            }
            parameters = {name: str(value) for name, value in items.params_of(item).items()}
            answer = replace(self._answer, parameters=parameters, settings=values)
            steering.answer(self._orders, answer)
        return result


def _is_to_be_tuned(item: pytest.Item) -> bool:
    """Returns whether a test is measured, and is not a variant that a marker adds to another."""
    parameters = items.params_of(item)
    is_variant = parameters.get(variants.SCALE) or parameters.get(variants.FAULTS)
    return bool(items.block_of(item)) and not is_variant
