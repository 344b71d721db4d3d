"""Gives an existing test its rows: from the pass where that settles it, and else from trials."""

from dataclasses import replace

import msgspec
import pytest

from gcsperf.gate.effort import Wanted
from gcsperf.gate.measured import Measured
from gcsperf.gate.results.record import BLOCK, FIXTURE, IMPORT, Row
from gcsperf.measure import TrialKind
from gcsperf.measure.ranks.ranks import RankRaised
from gcsperf.plugin import benchmark_plugin, items, trial_loop
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.plugin.existing import blocks, program
from gcsperf.plugin.existing.ledger import OWN, START
from gcsperf.plugin.existing.one_pass import OnePass, Seen
from gcsperf.plugin.existing.session import Address, Collecting
from gcsperf.plugin.resources import RESOURCES, Station
from gcsperf.plugin.rows import rows_of
from gcsperf.plugin.variants import options_of
from gcsperf.studies import trials
from gcsperf.studies.trials import Job

_OF_A_RANK = ("rank 0 raised ", "ProofError: ")


class SharedRow(pytest.Item):
    """Stands for a row that is no test's, wherever the gate wants a test. It is never run."""

    def runtest(self) -> None:
        raise NotImplementedError

    @classmethod
    def named(cls, session: pytest.Session, name: str) -> "SharedRow":
        path = session.config.rootpath / name.partition("::")[0]
        short_name = name.rpartition("::")[2]
        return cls.from_parent(session, name=short_name, nodeid=name, path=path)


def first_line_of(error: Exception) -> str:
    """Returns the first line of a rank's error, without the words that every such error has."""
    cause = str(error).partition("\n")[0]
    for prefix in _OF_A_RANK:
        cause = cause.removeprefix(prefix)
    return cause[:200]


def benchmark_job(item: pytest.Item, station: Station) -> Job:
    workload = blocks.benchmark_of_a_test
    arguments = {"test": Address.of(item)}
    return program.job_for(
        item.config, options_of(item), station, workload, Collecting(item.path), arguments
    )


class OrdinaryRow:
    """Settles an ordinary test's row, or a shared one, from the pass, or else measures it alone."""

    def __init__(self, item: pytest.Item, seen: Seen, one_pass: OnePass) -> None:
        self.item = item
        self._seen = seen
        self._pass = one_pass
        self._options = options_of(item)
        known = item.config.stash[CONFIGURATION]
        if isinstance(item, SharedRow) or seen.is_zeros:
            self._options = replace(self._options, faults=None)
        # The pass ran on a good day, and on the run's own type of bucket.
        is_as_marked = self._options.bucket_kind is known.options.bucket_kind
        is_tuned = trial_loop.IS_TUNED in item.config.stash
        is_usable = is_as_marked and not (self._options.faults or is_tuned)
        self._of_the_pass: Row | None = None
        self._measured = Measured()
        job = self._job(item.config.stash[RESOURCES].station("pass"))
        fields = benchmark_plugin.fields_of(item)
        # What a benchmark does besides its function is its set-up.
        is_set_up = seen.name == OWN and isinstance(item, SharedRow)
        kind = FIXTURE if is_set_up else seen.subject.kind
        blank = trial_loop.blank_row(item, job, {}, fields, own_work=self._work(kind))
        imports = {name: round(cpu, 3) for name, cpu in seen.imports.items() if cpu > 1e-3}
        self._blank = msgspec.structs.replace(blank, sources=seen.subject.sources, imports=imports)
        if seen.trial and is_usable:
            self._measured = trials.unmeasured(job)
            self._measured.add(TrialKind.PORTABLE, seen.trial)
            self._measured.imported = one_pass.imported
            (row,) = rows_of(item, self._measured, self._blank)
            self._of_the_pass = _with(row, is_only_the_pass=True)

    def _work(self, kind: str) -> dict[str, object]:
        return {BLOCK: kind} | items.store_in_the_work(self._options, is_existing=True)

    def _job(self, station: Station) -> Job:
        seen = self._seen
        test = None if seen.subject.kind == IMPORT else seen.item
        file = test.path if test else seen.subject.path
        arguments = {
            "test": test and Address.of(test),
            "fixture": seen.subject.fixture,
            "seed": program.seed_of(items.name_of(test)) if test else 0,
            "is_bad_day": bool(self._options.faults),
        }
        # An import that makes a request or waits must happen on the rank, where it is measured.
        needed = (
            each
            for each in self._pass.imports_that_wait
            if each.name == START or (file and each.subject.path in (file, *file.parents))
        )
        return program.job_for(
            self.item.config,
            self._options,
            station,
            blocks.test_alone,
            # A fixture's row must not depend on which file first needed it.
            Collecting(file, seen.subject.needs_no_file),
            arguments,
            seen.name,
            is_forked_early=test is not None and not any(needed),
            late_imports=self._pass.late_imports,
        )

    def is_settled_by_the_pass(self) -> bool:
        """Returns whether it needs no trial alone. Its rows are then in its item's stash."""
        if (row := self._of_the_pass) is None:
            return False
        is_baseline = bool(self.item.config.stash[CONFIGURATION].benchmark.save)
        if is_baseline and self._seen.is_zeros and self._seen.is_cold:
            row = _with(row, is_only_the_pass=False, in_the_pass=row.portable.trials[0])
        elif trial_loop.choose_trial(self.item, [row], self._measured):
            return False
        trial_loop.keep(self.item, [row], self._measured)
        return True

    def measure_alone(self, station: Station, is_last_try: bool) -> None:
        """Takes trials alone. If it fails there on its last try, it is judged in the pass."""
        in_the_pass = self._of_the_pass and self._of_the_pass.portable.trials[0]

        def rows(measured: Measured) -> list[Row]:
            found = rows_of(self.item, measured, self._blank)
            return [_with(row, in_the_pass=in_the_pass) for row in found]

        def choose(measured: Measured) -> Wanted | None:
            if self._of_the_pass and not measured.rows:
                return Wanted(TrialKind.PORTABLE)  # The pass has asked for it already.
            return trial_loop.choose_trial(self.item, rows(measured), measured)

        try:
            job = trial_loop.with_its_baselines_seeds(
                self.item.config, self._job(station), self._blank
            )
            measured = trials.measure(job, choose)
        except RankRaised as error:
            if not (self._of_the_pass and is_last_try):
                raise
            row = _with(self._of_the_pass, why_not_alone=first_line_of(error))
            while trial_loop.choose_trial(self.item, [row], self._measured):
                pass  # The other side of a comparison may still want trials.
            return trial_loop.keep(self.item, [row], self._measured)
        trial_loop.keep(self.item, rows(measured), measured)

    def try_a_good_day(self, station: Station) -> None:
        """Raises RankRaised if the test also fails alone without its bad day."""
        self._options = replace(self._options, faults=None)
        try_a_good_day(self._job(station))


def try_a_good_day(job: Job) -> None:
    """Takes one trial without the job's bad day. Raises RankRaised if the test fails even so."""
    options = replace(job.conditions.options, faults=None)
    conditions = replace(job.conditions, options=options)
    once = replace(job, conditions=conditions, portable_rounds=program.ROUNDS)
    trials.measure(once, lambda so_far: None if so_far.rows else Wanted(TrialKind.PORTABLE))


def _with(row: Row, **fields: object) -> Row:
    return msgspec.structs.replace(row, portable=msgspec.structs.replace(row.portable, **fields))
