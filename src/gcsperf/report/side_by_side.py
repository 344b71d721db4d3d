"""Builds bars for the rows that differ in only one parameter, such as the client."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from gcsperf.base import units
from gcsperf.declarations.workload import Workload
from gcsperf.gate.results.record import Row
from gcsperf.measure.figures import modelled


def pictures(rows: Sequence[Row], workloads: Mapping[str, Workload]) -> list[dict[str, Any]]:
    """Returns bars on one scale for each workload, and each parameter in its `side_by_side`."""
    groups: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    by_function = defaultdict(list)
    for row in rows:
        by_function[row.file, row.short_name.partition("[")[0]].append(row)
    for row in sorted(rows, key=lambda row: row.name):
        workload = workloads.get(row.identity.workload)
        params = row.benchmark_fields.get("params") or {}
        time = row.stats["median"] if row.trials else row.typical(modelled.TIME)
        for name in workload.side_by_side if workload else ():
            if time and name in params:
                others = "-".join(
                    str(value) for key, value in params.items() if key != name and value
                )
                test = row.short_name.partition("[")[0] + (f"[{others}]" if others else "")
                kind = "time" if row.trials else "modelled time"
                title = f"{row.identity.workload} by {name}: {kind}"
                # An async save has only parts, which stand beside the other clients' wholes.
                part = row.name.removeprefix(row.test)
                alike = by_function[row.file, test.partition("[")[0]]
                if any(other.name == other.test for other in alike):
                    groups[title][test][f"{params[name]}{part}"] = time
                else:
                    groups[title][test + part][str(params[name])] = time
    found = []
    for title, tests in groups.items():
        if compared := {test: times for test, times in tests.items() if len(times) > 1}:
            longest = max(time for times in compared.values() for time in times.values())
            bars = {
                test: [_bar(variant, times, longest) for variant in times]
                for test, times in compared.items()
            }
            found.append({"title": title, "tests": bars})
    return found


def _bar(variant: str, times: Mapping[str, float], longest: float) -> tuple[str, float, str]:
    """Returns a variant, its bar's share of the width, and its time beside the fastest's."""
    ratio = times[variant] / min(times.values())
    text = f"{units.seconds(times[variant])} ({'fastest' if ratio == 1 else units.change(ratio)})"
    return variant, times[variant] / longest, text
