"""The predictions of `gcsperf scale`, as text and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gcsperf.base import units
from gcsperf.report.text import layout, printable, wrap
from gcsperf.report.traces import within_the_models_error
from gcsperf.studies.scaling import gated
from gcsperf.studies.scaling.growth import Growth
from gcsperf.studies.scaling.plan import Size, spell
from gcsperf.studies.scaling.points import Series
from gcsperf.studies.scaling.prediction import Prediction
from gcsperf.studies.scaling.timing import Cluster

NO_PREDICTION = "NO PREDICTION"

WIDEST = 10
TOO_WIDE = (
    f"its range is over {WIDEST} times wide, and too wide to plan by; its requests, bytes and "
    "orders of growth still hold"
)


@dataclass(frozen=True)
class Predicted:
    test: str
    growth: Growth
    cluster: Cluster
    prediction: Prediction
    checked_at: Sequence[Size] = ()
    """The sizes outside the fit at which it was found to hold."""

    @property
    def bucket_type(self) -> str:
        return self.cluster.costs.bucket_type.name

    @property
    def title(self) -> str:
        day = f", under {self.cluster.faults}" if self.cluster.faults else ""
        return f"{self.test}, on {self.bucket_type}{day}"


def lines(rows: Sequence[Predicted], refusals: Sequence[str]) -> list[str]:
    found = []
    if rows:
        found += [*wrap([heading(rows[0])]), ""]
        found += layout(table(rows), right=range(2, 7))
    for test in dict.fromkeys(row.test for row in rows):
        seconds = {row.bucket_type: row.prediction.seconds for row in rows if row.test == test}
        found += wrap([f"{test}: {line}" for line in within_the_models_error(seconds)])
    for row in rows:
        found += ["", row.title, *wrap(details(row), indent=2)]
    for refusal in refusals:
        found += ["", *wrap([f"{NO_PREDICTION}  {refusal}"])]
    return list(map(printable, found))


def heading(row: Predicted) -> str:
    text = gated.heading(row.growth.plan)
    return (
        f"{text[0].upper()}{text[1:]}. It takes {row.prediction.hosts:,} host(s) of "
        f"{row.cluster.ranks_per_host} ranks, and a run every {row.cluster.interval:,g} s."
    )


def table(rows: Sequence[Predicted]) -> list[list[str]]:
    cells = [
        [
            "row",
            "bucket",
            "predicted time",
            "requests",
            "dollars",
            "accelerator-hours",
            "a day",
            "ruled by",
        ]
    ]
    for row in rows:
        prediction = row.prediction
        cells.append(
            [
                row.test.rpartition("::")[2],
                row.bucket_type,
                units.between(prediction.seconds_low, prediction.seconds_high),
                f"{prediction.requests:,}",
                units.price(prediction.dollars),
                units.value(prediction.accelerator_hours, ""),
                units.value(prediction.accelerator_hours_a_day, ""),
                prediction.ruled_by,
            ]
        )
    return cells


def details(row: Predicted) -> list[str]:
    prediction = row.prediction
    busiest = prediction.busiest_rank
    axis = row.growth.axis.name
    limits = (
        f"{limit} from {spell({axis: size})}" for limit, size in prediction.limits_met_at.items()
    )
    orders = ", ".join(f"{name} {order}" for name, order in orders_of(row.growth).items())
    spread = prediction.requests_low != prediction.requests_high
    requests = f" ({prediction.requests_low:,} to {prediction.requests_high:,})" if spread else ""
    return [
        f"most likely {units.value(prediction.seconds, 's')}: "
        f"{units.value(prediction.modelled_seconds, 's')} modelled, and "
        f"{units.value(prediction.computing_seconds, 's')} of estimated computing",
        f"{prediction.work}; growth: {orders}",
        f"in all: {prediction.requests:,} requests{requests}, {prediction.serial_requests:,} in a "
        f"row; {units.size(prediction.bytes_down)} read, "
        f"{units.size(prediction.bytes_up)} written; "
        f"{prediction.bytecodes:,} bytecodes; {_memory(prediction.memory)}",
        f"busiest rank: {busiest['requests']:,} requests, "
        f"{units.size(busiest['bytes'] or 0)} moved, "
        f"{busiest['bytecodes']:,} bytecodes, {_memory(busiest['memory'])}",
        f"limits first met: {'; '.join(limits) or 'none, up to a thousand times the target'}",
        f"fitted at {_fitted_at(row.growth)}"
        + "".join(f"; it held at {spell(size)}" for size in row.checked_at),
        *[TOO_WIDE] * (prediction.seconds_high > WIDEST * prediction.seconds_low),
        *(f"finding: {finding}" for finding in prediction.findings),
    ]


def _memory(size: int | None) -> str:
    return (
        "memory unknown, as its fit did not hold"
        if size is None
        else f"{units.size(size)} of memory"
    )


def _fitted_at(growth: Growth) -> str:
    return " and ".join(
        f"{axis.name}={','.join(map(str, axis.sizes))}" for axis in growth.plan.axes
    )


def orders_of(growth: Growth) -> dict[str, str]:
    target = growth.axis.target
    found = {}
    for name, series in (
        ("requests", Series.REQUESTS),
        ("serial requests", Series.PATH_REQUESTS),
        ("bytes", Series.BYTES),
        ("computing", Series.RANK_BYTECODES),
    ):
        is_count = series in (Series.REQUESTS, Series.PATH_REQUESTS)
        least = 0 if is_count else gated.LEAST_SHARE * growth.total(series, target).value
        found[name] = units.order(growth.leading_term(series, least=least).order)
    return found


def document(rows: Sequence[Predicted], refusals: Sequence[str]) -> dict[str, Any]:
    return {"rows": list(map(_entry, rows)), "refusals": refusals}


def _entry(row: Predicted) -> dict[str, Any]:
    measured = [
        {
            "size": point.size,
            "requests": point.requests,
            "modelled_seconds": point.modelled_seconds,
            "bytes": point.total(Series.BYTES),
            "bytecodes_of_busiest_rank": point.total(Series.RANK_BYTECODES),
        }
        for point in row.growth.points
    ]
    return {
        "name": row.test,
        "bucket_type": row.bucket_type,
        "faults": str(row.cluster.faults or ""),
        "target": row.growth.plan.target,
        "reach": {axis.name: axis.reach for axis in row.growth.plan.axes},
        "predicted": row.prediction,
        "growth": orders_of(row.growth),
        "measured": measured,
        "checked_at": row.checked_at,
    }
