"""Turns a test's trials into its rows."""

import pytest
from msgspec.structs import replace

from gcsperf.gate.constants import DEFAULT_THRESHOLD
from gcsperf.gate.measured import Measured
from gcsperf.gate.results import writing
from gcsperf.gate.results.record import Row
from gcsperf.plugin import items
from gcsperf.tracing import profile


def rows_of(item: pytest.Item, measured: Measured, blank: Row) -> list[Row]:
    """Returns the test's rows. `blank` has what they share, such as its name and its work."""
    rows: list[Row] = []
    for part in measured.rows:
        suffix = f":{part}" if part else ""
        timed_trials = tuple(measured.trials.get(part, ()))
        threshold = items.threshold_of(item, blank.test + suffix)
        portable = replace(
            blank.portable,
            trials=tuple(measured.portable.get(part, ())),
            network=measured.network,
            unclocked=measured.unclocked,
            threshold=threshold,
        )
        times = [time for trial in timed_trials or portable.trials for time in trial.times]
        row = replace(
            blank,
            name=blank.test + suffix,
            stats=writing.summarize(times),
            trials=timed_trials,
            portable=portable,
            threshold=threshold or DEFAULT_THRESHOLD,
            device=measured.device,
            is_silent=measured.is_silent and _expects_requests(item),
            benchmark_fields=blank.benchmark_fields | {"name": item.name + suffix},
        )
        rows.append(row if rows else _with_what_is_of_the_whole_block(row, measured))
    return rows


def _with_what_is_of_the_whole_block(row: Row, measured: Measured) -> Row:
    return replace(
        row,
        payload=measured.payload,
        figures=measured.typical_reported,
        instruction_trials=tuple(measured.instructions.get(measured.rows[0], ())),
        functions=profile.brief(measured.functions),
        trace=measured.trace_shape,
        first_trace=measured.first_trace_shape,
    )


def _expects_requests(item: pytest.Item) -> bool:
    declared = items.workload_of(item)
    if not (declared and declared.traffic):
        return True
    traffic = declared.traffic(items.case_of(item, declared))
    return bool(traffic.reads or traffic.writes)
