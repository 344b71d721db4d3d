"""At collection: refuse what could not be judged, and note which tests are gone."""

from collections.abc import Generator, Sequence
from pathlib import Path

import pytest

from gcsperf.backends.lease import check_readable
from gcsperf.errors import UsageError
from gcsperf.gate.references import has_timings
from gcsperf.plugin import hosts, stock
from gcsperf.plugin.context import SUITE, Context, is_dry, name_of, suite_folder
from gcsperf.results import identity
from gcsperf.workloads.settings import in_buckets


def uses(item: pytest.Item, fixture: str) -> bool:
    return fixture in getattr(item, "fixturenames", ())


class Planning:
    def __init__(self, context: Context) -> None:
        self._context = context

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        context, collected = self._context, list(items)
        cluster = context.cluster
        try:
            with cluster.agreeing():
                yield
            selected = [item for item in items if uses(item, "benchmark")]
            self._plan(collected, selected)
            with cluster.agreeing():
                # A collection error is the better explanation.
                if any(cluster.exchange(session.testsfailed)) or is_dry(context.config):
                    selected = []
                else:
                    hosts.require_agreement(context, items)
                    self._check(selected)
            is_skipping = context.config.option.benchmark_skip
            if any(uses(item, "bucket") for item in selected) and not is_skipping:
                context.open_shared_backend()
                with cluster.agreeing():
                    self._check_store(selected)
        except UsageError as error:
            context.plan.refusal = str(error)
            if not context.is_worker:  # Raised on a worker, it would be an internal error.
                raise pytest.UsageError(str(error)) from None
            items.clear()

    def _plan(self, collected: Sequence[pytest.Item], selected: Sequence[pytest.Item]) -> None:
        context, plan = self._context, self._context.plan
        plan.tests = [name_of(item) for item in selected]
        known = context.baselines.of_tests({test: {} for test in plan.tests})
        unknown = set(plan.tests) - {stored.row.test for stored in known}
        plan.rows = len({stored.row.name for stored in known}) + len(unknown)

        existing = {name_of(item) for item in collected if uses(item, "benchmark")}
        files = {item.path.resolve() for item in selected}
        plan.gone = [
            stored.row.name
            for stored in context.baselines.expected(context.profile)
            if stored.row.test not in existing and self._was_asked_for(stored.row.file, files)
        ]

    def _was_asked_for(self, file: str, files_with_tests: set[Path]) -> bool:
        """Whether this run would have a test of `file`, had the test not been removed."""
        config = self._context.config
        path = (config.rootpath / file).resolve()
        installed = suite_folder() / path.name
        if file.startswith(f"{SUITE}/") and installed.exists() and not path.exists():
            path = installed
        option = config.option
        is_filtered = option.keyword or option.markexpr or option.deselect or option.ignore
        is_filtered = is_filtered or option.ignore_glob
        if getattr(option, "lf", False) or (is_filtered and path not in files_with_tests):
            return False
        roots = [(config.invocation_params.dir / a).resolve() for a in config.args if "::" not in a]
        return any(path.is_relative_to(root) for root in roots)

    def _check(self, selected: Sequence[pytest.Item]) -> None:
        context, asked = self._context, self._context.asked
        for item in selected:
            context.threshold(item, name_of(item))
            if uses(item, "measure"):
                _refuse_in_process_options(item, asked)
        if (asked.compare or asked.save) and not selected:
            raise UsageError("no benchmark is selected, so nothing could be compared or saved")
        if asked.compare:
            self._check_comparable(selected)

    def _check_store(self, selected: Sequence[pytest.Item]) -> None:
        context = self._context
        admin = context.backend().admin
        for folder in in_buckets(context.settings):
            check_readable(admin, folder)
        url = context.settings["jax"].parquet_url
        if url and any(uses(item, "parquet") for item in selected):
            from gcsperf.workloads.user_parquet import survey  # pyarrow is slow to import.

            context.user_parquet = survey(admin, url)

    def _check_comparable(self, selected: Sequence[pytest.Item]) -> None:
        context, baselines = self._context, self._context.baselines
        gate = context.options.gate
        work = {name_of(item): context.known_work(item) for item in selected}
        candidates = baselines.of_tests(work)
        timed = [s for s in candidates if gate != "counts" and baselines.gates_timings(s)]
        mend = "save a baseline with --benchmark-save=NAME"
        if gate != "counts" and not timed:
            for stored in filter(has_timings, candidates):
                if {**stored.run.machine, "workers": 0} == {**context.machine, "workers": 0}:
                    raise UsageError(
                        f"the timing baseline was saved with {stored.run.machine['workers']} "
                        f"worker(s) and this run has {context.machine['workers']}, so no timing "
                        "could be compared; match its -n, or pass --perf-gate=counts"
                    )
        if not timed and not any(stored.row.counts for stored in candidates):
            raise UsageError(f"nothing could be compared: {self._why_not(work)}; {mend}")
        if not timed and (gate == "strict" or context.asked.compare_fail):
            asker = "--perf-gate=strict" if gate == "strict" else "--benchmark-compare-fail"
            raise UsageError(f"{asker} needs a timing baseline for this machine; {mend}")

    def _why_not(self, work: dict[str, dict[str, object]]) -> str:
        context = self._context
        if not context.baselines.runs:
            return f"{context.asked.storage} holds no baseline (autosaves and red runs are not one)"
        named = context.baselines.of_tests({test: {} for test in work})
        if not named:
            return "no baseline has any of the selected tests"
        if alike := context.baselines.of_tests(work):
            if context.options.gate == "counts" or not has_timings(alike[0]):
                return "these tests have no counts, and no timing baseline is in use"
            changed = identity.differences(alike[0].run.machine, context.machine)
            return f"the baseline is of another machine ({', '.join(changed)})"
        changes = (
            identity.differences({key: row.work.get(key) for key in work[row.test]}, work[row.test])
            for row in (stored.row for stored in named)
        )
        nearest = min(changes, key=len)
        return f"the baseline did other work ({', '.join(nearest)})"


def _refuse_in_process_options(item: pytest.Item, asked: stock.Asked) -> None:
    marker = item.get_closest_marker("benchmark")
    marked = {name.replace("_", "-") for name in marker.kwargs} if marker else set()
    for name in stock.IN_PROCESS:
        if name in asked.given | marked:
            raise UsageError(
                f"--benchmark-{name} cannot apply to {item.name}, whose rounds run on other "
                "processes; drop it (--perf-trials and --perf-set decide how much is measured)"
            )
