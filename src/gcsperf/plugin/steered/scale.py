"""Runs in the pytest that `gcsperf scale` starts. It hands back points, and judges nothing."""

import sys
from collections.abc import Generator

import pytest

from gcsperf.base.errors import UsageError
from gcsperf.plugin import items, variants
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.plugin.growth_runs import COMMAND_PLAN, STUDY
from gcsperf.studies import steering
from gcsperf.studies.scaling.checking import Progress
from gcsperf.studies.scaling.exchange import Answer


class ScaleCommand:
    """Holds the hooks that grow each test, and send its points to `gcsperf scale`."""

    def __init__(self, config: pytest.Config, orders: steering.Orders) -> None:
        known = config.stash[CONFIGURATION]
        if known.options.backend != "embedded" or known.options.accelerator != "cpu":
            raise UsageError(
                "`gcsperf scale` runs on the embedded store and the CPU; drop the other"
            )
        self._orders = orders
        self._failure = ""
        self._is_broken = False
        assert orders.scale
        config.stash[COMMAND_PLAN] = orders.scale

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = filter(_is_to_be_grown, items)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and not self._failure:
            self._failure = items.failure_message(report).partition("\n")[0]
            self._is_broken = True
        elif report.skipped:
            self._failure = "it was skipped"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        print(f"gcsperf: measuring {item.name}", file=sys.stderr, flush=True)
        self._failure = ""
        self._is_broken = False
        result = yield
        study = item.stash[STUDY]
        options = variants.options_of(item)
        progress = study.progress or Progress(study.plan, failure="it does not call `measure`")
        sizes = progress.plan.sizes
        answer = Answer(
            items.name_of(item),
            progress.plan,
            [point for size in sizes for point in study.points if point.size == size],
            options.modelled_network,
            options.bucket_kind.name,
            str(options.faults or ""),
            progress.checked_at,
            progress.is_memory_known,
            is_unfitted=bool(study.progress and progress.failure),
            failure=self._failure or progress.failure,
            is_broken=self._is_broken and not study.refusal,
        )
        steering.answer(self._orders, answer)
        return result


def _is_to_be_grown(item: pytest.Item) -> bool:
    """Returns whether a test uses `measure`, and is not the variant that `perf_scale` adds.

    That variant would be the same test once more.
    """
    return items.uses(item, "measure") and not items.params_of(item).get(variants.SCALE)
