"""Gives red rows their causes, for which other pytests measure them again."""

import contextlib
import functools
import sys
import tempfile
from collections.abc import Mapping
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
from gcsperf.studies.causes.proof import MOST_TRIALS, Prover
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
    rerun = functools.partial(_rerun, config, conclusion, node_ids)
    groups = terminal.by_line_at_fault(conclusion.having(Verdict.REGRESSED)).values()
    provers: dict[int, Prover] = {}
    causes = {}
    trials_left = MOST_TRIALS
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        for first, *others in sorted(groups, key=len, reverse=True):
            if not (baseline := first.reference.portable):
                continue
            if id(baseline.run) not in provers:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gcsperf-")))
                storage = known.benchmark.storage
                provers[id(baseline.run)] = Prover(
                    baseline.run, conclusion.run, commit, storage, folder.resolve(), rerun
                )
            prover = provers[id(baseline.run)]
            prover.trials_left = trials_left
            cause = causes[first.row.name] = prover.cause_of(first)
            trials_left = prover.trials_left
            alike = Cause((f"it moved as {first.row.name} did",), place=cause.place)
            causes |= {each.row.name: alike if cause.is_proved else cause for each in others}
    return causes


def given_to(row: Row, causes: Mapping[str, Cause]) -> Row:
    return replace(row, cause=causes[row.name]) if row.name in causes else row


def _rerun(
    config: pytest.Config,
    conclusion: Conclusion,
    node_ids: Mapping[str, str],
    row: Row,
    side: Side,
    is_alone: bool,
) -> Row | None:
    tests = [row.test]
    if row.is_shared or row.portable.why_not_alone:  # It needs the tests around it.
        own = [each for each in conclusion.run.rows if not each.is_shared]
        tests = [each.test for each in own if each.file == row.file] or [e.test for e in own]
    program, *words = advice.command_for(config, list(dict.fromkeys(tests)), node_ids)
    words += [f"-p{name}" for name in config.option.plugins]
    with tempfile.TemporaryDirectory(prefix="gcsperf-") as folder:
        order = steering.Rerun(folder, is_alone)
        command = [sys.executable, "-P", "-m", program, *words]
        with process.started(side, command, steering.Orders(rerun=order)) as child:
            child.process.wait()
        rows = reading.read(order.result).rows if order.result.exists() else ()
    return next((each for each in rows if each.name == row.name), None)
