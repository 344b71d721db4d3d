"""From a test's trials to its rows."""

import statistics
from typing import Any

import pytest

from gcsperf.declarations.workload import Workload
from gcsperf.gate import verdicts
from gcsperf.plugin import items, stock
from gcsperf.results import writing
from gcsperf.results.record import Identity, Portable, Row
from gcsperf.runner.measured import Measured


def _expects_requests(item: pytest.Item) -> bool:
    if not ((declared := items.workload_of(item)) and declared.traffic):
        return True
    traffic = declared.traffic(items.case_of(item, declared))
    return bool(traffic.reads or traffic.writes)


def rows_of(
    item: pytest.Item,
    benchmark: Any,
    measured: Measured,
    fields: dict[str, Any],
    identity: Identity,
) -> list[Row]:
    test = items.name_of(item)
    races = (items.workload_of(item) or Workload("")).races
    rows: list[Row] = []
    reported = {name: statistics.median(values) for name, values in measured.figures.items()}
    for part in measured.rows:
        suffix, is_whole = f":{part}" if part else "", not rows
        taken, untimed = (
            tuple(each.get(part, ())) for each in (measured.trials, measured.portable)
        )
        threshold = items.threshold_of(item, test + suffix)
        rows.append(
            Row(
                name=test + suffix,
                test=test,
                stats=writing.summarize([t for trial in taken or untimed for t in trial.times]),
                trials=taken,
                portable=Portable(untimed, measured.network, measured.unclocked, threshold, races),
                work=fields,
                identity=identity,
                threshold=threshold or verdicts.DEFAULT_THRESHOLD,
                payload=measured.payload if is_whole else None,
                figures=reported if is_whole else {},
                trace=measured.shape if is_whole else None,
                device=measured.device,
                is_silent=measured.is_silent and _expects_requests(item),
                stock=stock.claim(benchmark, item.name + suffix),
            )
        )
    return rows
