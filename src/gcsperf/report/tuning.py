"""Writes the answer of `gcsperf tune`, as text, as JSON and as a page."""

import math
import shlex
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from gcsperf.base import units
from gcsperf.declarations.options import Options
from gcsperf.report import log_axis, templates, traces
from gcsperf.report.text import layout, printable, wrap
from gcsperf.studies.tuning import space
from gcsperf.studies.tuning.programs import CommandLine, Program
from gcsperf.studies.tuning.space import BUCKET_TYPE
from gcsperf.studies.tuning.tries import Try, work_left_out
from gcsperf.studies.tuning.tuner import Tuned

MOST_FAILURES = 3
WIDTH = 620
HEIGHT = 280


@dataclass(frozen=True)
class Advice:
    """Holds a search's result with all that is needed to word it."""

    tuned: Tuned
    program: Program
    todays_values: Mapping[str, str]
    """The values that are known of today's settings. A variable that is unset has none."""
    options: Options
    runs_a_month: float | None = None

    @property
    def shown(self) -> dict[str, Try]:
        """The tries that are shown are today's and the front's, by label."""
        labels = ["best", *(f"option {number}" for number in range(2, 10))]
        front = self.tuned.front
        options = [each for each in front[1:] if each is not self.tuned.today]
        return {"today": self.tuned.today, **dict(zip(labels, front[:1] + options, strict=False))}


def lines(advice: Advice) -> list[str]:
    found = [*wrap([headline(advice)]), ""]
    cells = table(advice, advice.shown)
    found += layout(cells, right=range(len(advice.tuned.varied) + 1, len(cells[0])))
    for label, one in list(advice.shown.items())[1:]:
        found += ["", f"{label}:", *(f"  {line}" for line in to_paste(advice, one))]
    found += [""] * bool(notes(advice)) + wrap(notes(advice))
    return list(map(printable, found))


def headline(advice: Advice) -> str:
    tuned = advice.tuned
    combinations = space.combinations(tuned.varied)
    tries = sum(bool(each.settings) for each in tuned.tried)
    effort = f"{tries} tries among {combinations:,} combinations"
    if not tuned.front:
        has_run = any(not each.failure for each in tuned.tried)
        return f"No try {'was within the limits' if has_run else 'succeeded'} ({effort})."
    today, best = tuned.today, tuned.front[0]
    if best is today:
        return f"Today's settings are the best of {effort}."
    seconds = units.value(best.estimated_seconds, "s")
    before = "fail" if today.failure else f"take {units.value(today.estimated_seconds, 's')}"
    return f"The best of {effort} takes {seconds} of estimated time; today's settings {before}."


def table(advice: Advice, tries: Mapping[str, Try]) -> list[list[str]]:
    """Returns the heading's cells, and those of each try after its label."""
    names = [each.name for each in advice.tuned.varied]
    runs = advice.runs_a_month or 1000
    period = "a month" if advice.runs_a_month else "per 1,000 runs"
    day = [f"under {advice.options.faults}"] if advice.options.faults else []
    figures = ["estimated", "modelled", *day, "memory", "requests", f"dollars {period}", "egress"]
    cells = [["", *names, *figures]]
    for label, one in tries.items():
        values = {**advice.todays_values, **one.settings}
        own = [
            units.value(one.estimated_seconds, "s"),
            units.value(one.modelled_seconds, "s"),
            *(units.value(one.bad_day_seconds, "s") for _ in day),
            units.size(one.memory),
            f"{one.requests:,}",
            units.price(runs * one.dollars),
            units.price(runs * one.egress_dollars),
        ]
        own = ["fails", *[""] * (len(own) - 1)] if one.failure else own
        cells.append([label, *(_short(values.get(name, "unset")) for name in names), *own])
    return cells


def _short(value: str) -> str:
    """Returns a value as it is, unless it is a large number of bytes with a round size."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if value.isdecimal() and int(value) >= 2**16 and int(value) % scale == 0:
            return f"{int(value) // scale}{unit}"
    return value


def to_paste(advice: Advice, one: Try) -> list[str]:
    """Returns the lines that give the program a try's settings."""
    program = advice.program
    inert = advice.tuned.without_effect
    settings = (pair for pair in one.settings.items() if pair[0] not in inert)
    found = list(filter(None, (program.how_to_set(*pair) for pair in settings)))
    if isinstance(program, CommandLine) and any(map(program.has_place_for, one.settings)):
        found.append(shlex.join(program.filled_in(one.settings)))
    return found or ["nothing to change"]


def notes(advice: Advice) -> list[str]:
    tuned = advice.tuned
    found = [
        f"{name} changed nothing among the values tried; check that the program reads it"
        for name in tuned.without_effect
    ]
    for label, one in advice.shown.items():
        if not one.failure and (left_out := work_left_out(one, tuned.today)):
            found.append(f"WARNING: {label} moves {', and '.join(left_out)}; is it the same work?")
        if one.idle_share is not None:
            found.append(f"{label}: the accelerator is idle {one.idle_share:.0%} (modelled)")
    found += dict.fromkeys(each.caveat for each in advice.shown.values() if each.caveat)
    by_cause = defaultdict(list)
    for one in tuned.tried:
        by_cause[one.failure].append(one)
    by_cause.pop("", None)
    for cause, (first, *others) in list(by_cause.items())[:MOST_FAILURES]:
        more = f" and {len(others)} more" if others else ""
        found.append(f"failed: {_spelled(first)}{more}: {cause}")
    if rest := sum(map(len, list(by_cause.values())[MOST_FAILURES:])):
        found.append(f"failed: {rest} more, which --json lists")
    if over := [each for each in tuned.tried if not (each.failure or tuned.limits.allow(each))]:
        least = min(over, key=tuned.limits.excess)
        found.append(
            f"beyond a limit: {len(over)} of the tries; the nearest takes "
            f"{units.size(least.memory)} and ${least.dollars:.3g} a run"
        )
    if not any(each.requests or each.failure for each in tuned.tried):
        found.append(traces.NO_REQUEST)
    fastest: dict[str, float] = {}
    for one in sorted(filter(tuned.limits.allow, tuned.tried), key=lambda each: each.seconds):
        if BUCKET_TYPE in one.settings:
            fastest.setdefault(one.settings[BUCKET_TYPE], one.seconds)
    return found + traces.within_the_models_error(fastest)


def _spelled(one: Try) -> str:
    pairs = (f"{name}={_short(value)}" for name, value in one.settings.items())
    return " ".join(pairs) or "today's settings"


def measured_lines(advice: Advice) -> list[str]:
    """Returns a line for each try that was run on the real bucket."""
    found = ["measured on the real bucket, once each:"]
    for label, one in advice.shown.items():
        if one.measured_failure:
            found.append(printable(f"{label}: failed: {one.measured_failure}"))
        elif one.measured_seconds is not None:
            found.append(f"{label}: {units.seconds(one.measured_seconds)}")
    return found


def as_json(advice: Advice) -> str:
    def entry(one: Try) -> dict[str, Any]:
        found: dict[str, Any] = msgspec.to_builtins(one)
        if runs := advice.runs_a_month:
            found["dollars_a_month"] = runs * one.dollars
            found["egress_dollars_a_month"] = runs * one.egress_dollars
        return found

    tuned = advice.tuned
    document = {
        "best": entry(tuned.front[0]) if tuned.front else None,
        "today": entry(tuned.today),
        "front": list(map(entry, tuned.front)),
        "tried": list(map(entry, tuned.tried)),
        "without_effect": tuned.without_effect,
    }
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"


def as_page(advice: Advice) -> str:
    tuned = advice.tuned
    in_order = sorted(tuned.tried, key=tuned.limits.badness)
    ran = [each for each in in_order if not each.failure]
    runs = advice.runs_a_month or 1000
    charts = {
        f"dollars {'a month' if advice.runs_a_month else 'per 1,000 runs'}": (
            [runs * each.dollars for each in ran],
            "${:.3g}".format,
            runs * tuned.limits.dollars,
        ),
        "peak memory": (
            [each.memory / 2**20 for each in ran],
            "{:,g} MiB".format,
            tuned.limits.memory / 2**20,
        ),
    }
    labels = {id(one): label for label, one in advice.shown.items()}
    x = log_axis.around([each.estimated_seconds for each in ran], WIDTH)
    drawn = []
    for name, (values, spell, limit) in charts.items() if ran else ():
        limits = [limit] if math.isfinite(limit) else []
        y = log_axis.around([*values, *limits], HEIGHT)
        points = [
            {
                "x": x(one.estimated_seconds),
                "y": HEIGHT - y(value),
                "label": labels.get(id(one), ""),
                "text": _spelled(one),
            }
            for one, value in zip(ran, values, strict=True)
        ]
        drawn.append(
            {
                "width": WIDTH,
                "height": HEIGHT,
                "limits": [(HEIGHT - y(each), spell(each)) for each in limits],
                "x_name": "estimated time",
                "y_name": name,
                "x_ticks": [(x(tick), units.seconds(tick)) for tick in x.ticks],
                "y_ticks": [(HEIGHT - y(tick), spell(tick)) for tick in y.ticks],
                "points": sorted(points, key=lambda point: bool(point["label"])),
            }
        )
    return templates.render(
        "tune.html",
        headline=headline(advice),
        table=table(advice, advice.shown),
        pastes={label: to_paste(advice, one) for label, one in list(advice.shown.items())[1:]},
        notes=notes(advice),
        charts=drawn,
        lines_of_each={
            number: to_paste(advice, one)
            for number, one in enumerate(in_order, 1)
            if not one.failure
        },
        every=table(advice, {str(number): one for number, one in enumerate(in_order, 1)}),
    )
