"""Runs existing tests without the simulation, for their own results."""

import contextlib
import itertools

import pytest

from gcsperf.base.errors import WorkloadError
from gcsperf.plugin import item_results, items
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.plugin.existing import fence, reporting
from gcsperf.plugin.existing.one_pass import OnePass
from gcsperf.plugin.variants import options_of
from gcsperf.service.bucket_types import BucketType


class PlainRuns:
    """Holds a session without the simulation for each type of bucket, started on first use."""

    def __init__(self) -> None:
        self.not_yet_run: list[pytest.Item] = []
        """The tests that have run only in the pass, in their order."""
        self._sessions: dict[BucketType, OnePass] = {}

    def run(self, item: pytest.Item, following: pytest.Item | None) -> list[pytest.TestReport]:
        try:
            reports = reporting.decode(
                item, self._session_for(item).run(item, following)[0].reports
            )
        except WorkloadError as error:
            return reporting.of_a_crash(item, error)
        if any(
            report.failed and fence.REFUSAL in items.failure_message(report) for report in reports
        ):
            why = "it asks for a host of Google's in place of the local store"
            item_results.note_not_gated(item, why)
            return items.reports_of(item, "skipped", (str(item.path), 1, why))
        return reports

    def run_after_the_others(self, item: pytest.Item) -> list[pytest.TestReport]:
        """Runs a test after those that came before it, as it may need what they leave."""
        place = self.not_yet_run.index(item) + 1
        queue = self.not_yet_run[:place]
        del self.not_yet_run[:place]
        for each, following in itertools.pairwise(queue):
            with contextlib.suppress(WorkloadError):
                self._session_for(each).run(each, following)
        return self.run(item, next(iter(self.not_yet_run), None))

    def run_after_its_neighbours(self, item: pytest.Item) -> list[pytest.TestReport]:
        """Returns the result of a benchmark that was in no pass, and that fails alone."""
        in_file = [each for each in item.session.items if each.path == item.path]
        earlier = in_file[: in_file.index(item)]
        self.not_yet_run = [*filter(_may_run_again, earlier), item]
        self._session_for(item).close()
        return self.run_after_the_others(item)

    def close(self) -> None:
        for session in self._sessions.values():
            session.close()

    def _session_for(self, item: pytest.Item) -> OnePass:
        options = options_of(item)
        session = OnePass(item.config, options, is_measured=False)
        return self._sessions.setdefault(options.bucket_kind, session)


def _may_run_again(item: pytest.Item) -> bool:
    is_left_out = item.config.stash[CONFIGURATION].benchmark.only and not items.block_of(item)
    return not (is_left_out or items.block_of(item) == items.MEASURE)
