"""Gives red rows their causes, for which other pytests measure them again."""

import contextlib
import functools
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest
from msgspec.structs import replace

from gcsperf.gate.conclusion import Conclusion
from gcsperf.gate.outcomes import Verdict
from gcsperf.gate.results import reading
from gcsperf.gate.results.record import Cause, Row
from gcsperf.plugin import advice
from gcsperf.plugin.configuration import CONFIGURATION
from gcsperf.report import terminal
from gcsperf.studies import steering
from gcsperf.studies.causes.proof import Prover, TrialCounter
from gcsperf.studies.sides import process
from gcsperf.studies.sides.side import Side


def find(
    config: pytest.Config, conclusion: Conclusion, node_ids: Mapping[str, str], commit: str = ""
) -> dict[str, Cause]:
    """Returns the cause of each row that has regressed. Ctrl-C ends only the search."""
    known = config.stash[CONFIGURATION]
    is_affordable = known.options.backend != "gcs" and known.place.size == 1
    if not (known.options.cause and is_affordable) or conclusion.run.is_cut_short:
        return {}
    remeasure = functools.partial(_remeasure, config, conclusion, node_ids)
    reds = [each for each in conclusion.having(Verdict.REGRESSED) if each.reference.portable]
    groups = sorted(terminal.by_line_at_fault(reds).values(), key=len, reverse=True)
    counter = TrialCounter()
    provers: dict[int, Prover] = {}
    causes: dict[str, Cause] = {}
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        while groups:
            group = groups.pop(0)
            assert group[0].reference.portable
            baseline = group[0].reference.portable.run
            if id(baseline) not in provers:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gcsperf-")))
                storage = known.benchmark.storage
                provers[id(baseline)] = Prover(
                    baseline, conclusion.run, commit, storage, folder.resolve(), remeasure, counter
                )
            causes |= provers[id(baseline)].causes_of(group)
            if unexplained := [each for each in group if each.row.name not in causes]:
                groups.append(unexplained)
    return causes


def given_to(row: Row, causes: Mapping[str, Cause]) -> Row:
    return replace(row, cause=causes[row.name]) if row.name in causes else row


def _remeasure(
    config: pytest.Config,
    conclusion: Conclusion,
    node_ids: Mapping[str, str],
    rows: Sequence[Row],
    side: Side,
    takes_all_trials: bool,
) -> dict[str, Row]:
    tests = dict.fromkeys(test for row in rows for test in _tests_for(row, conclusion))
    program, *words = advice.command_for(config, list(tests), node_ids)
    words += [f"-p{name}" for name in config.option.plugins]
    with tempfile.TemporaryDirectory(prefix="gcsperf-") as folder:
        order = steering.Rerun(folder, takes_all_trials)
        command = [sys.executable, "-P", "-m", program, *words]
        with process.started(side, command, steering.Orders(rerun=order)) as child:
            child.process.wait()
        found = reading.read(order.result).rows if order.result.exists() else ()
    return {row.name: row for row in found}


def _tests_for(row: Row, conclusion: Conclusion) -> list[str]:
    """Returns the tests that give a row. One that cannot be had alone needs those around it."""
    if not (row.is_shared or row.portable.why_not_alone):
        return [row.test]
    own = [each for each in conclusion.run.rows if not each.is_shared]
    return [each.test for each in own if each.file == row.file] or [each.test for each in own]
