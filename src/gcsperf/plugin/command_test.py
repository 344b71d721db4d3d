"""The test that stands for a command. `gcsperf run -- COMMAND` runs this file."""

import dataclasses
from collections.abc import Callable

import msgspec
import pytest

from gcsperf.base.errors import UsageError, WorkloadError
from gcsperf.gate.measured import Measured
from gcsperf.gate.results.record import Identity, Row, TrialRecord
from gcsperf.measure import TrialKind
from gcsperf.measure.figures import modelled
from gcsperf.plugin import (
    benchmark_plugin,
    growth_rows,
    growth_runs,
    item_results,
    items,
    trial_loop,
)
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.plugin.rows import rows_of
from gcsperf.studies.scaling.plan import RANKS
from gcsperf.studies.script import Script
from gcsperf.studies.script_trials import ScriptTrials


def test_command(measure: Callable[..., None], request: pytest.FixtureRequest) -> None:
    item = request.node
    try:
        if growth_runs.STUDY in item.stash:
            return _grow(item, item.stash[growth_runs.STUDY])
        return _gate(item)
    except (UsageError, WorkloadError) as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def _trials_of(item: pytest.Item, ranks: int) -> ScriptTrials:
    known = item.config.stash[CONFIGURATION]
    script = Script.parse(item.config.option.perf_command)
    words = tuple(word.replace("{RANKS}", str(ranks)) for word in script.words)
    clients = list(known.catalog.clients.values())
    return ScriptTrials(dataclasses.replace(script, words=words), known.options, clients)


def _gate(item: pytest.Item) -> None:
    known = item.config.stash[CONFIGURATION]
    options = known.options
    trials = _trials_of(item, known.ranks)
    work = {"step_time": trials.script.step_time} | items.store_in_the_work(options, True)
    if "{RANKS}" in item.config.option.perf_command:
        work[RANKS] = known.ranks
    blank = trial_loop.row_without_trials(
        item, options, msgspec.to_builtins(work), Identity(), benchmark_plugin.fields_of(item)
    )
    measured = Measured(is_bad_day=bool(options.faults), network=options.modelled_network)
    rows: list[Row] = []
    while trial_loop.choose_trial(item, rows, measured):
        measured.add(TrialKind.PORTABLE, trials.take())
        whole, *parts = rows_of(item, measured, blank)
        rows = [whole, *map(_with_only_its_time, parts)]
    trial_loop.keep(item, rows, measured)


def _with_only_its_time(part: Row) -> Row:
    """Returns the row of one kind of idleness, without the requests of the whole."""
    kept = ("time", modelled.TIME.name)
    trials = tuple(
        TrialRecord({name: trial.figures[name] for name in kept}) for trial in part.portable.trials
    )
    return msgspec.structs.replace(
        part, portable=msgspec.structs.replace(part.portable, trials=trials)
    )


def _grow(item: pytest.Item, study: growth_runs.Study) -> None:
    item.stash[item_results.ROWS] = []
    if "{RANKS}" not in item.config.option.perf_command:
        study.refusal = "write {RANKS} in the command, as in `torchrun --nproc-per-node={RANKS}`"
        raise WorkloadError(study.refusal)
    ranks = int(study.size.get(RANKS, 1))
    trials = _trials_of(item, ranks)
    sized = growth_rows.Sized(lambda _: trials.take(is_grown=True), ranks, trials.options)
    growth_rows.take_step(sized, study)
