"""The accelerator's idle time in words: its share, its price, and the best interval of saves."""

from gcsperf.base import units
from gcsperf.report.text import layout, printable
from gcsperf.tracing.idle import DATA, OTHER, SAVES, START, Idle
from gcsperf.tracing.spans import Trace

TITLES = {START: "before the first step", DATA: "data", SAVES: "saves", OTHER: "other"}
NO_STEP = (
    "no step was found, as the program uses no optimizer of torch's, no DataLoader and no grain; "
    "have it call gcsperf.clock.compute(SECONDS) for each, or add --steps=N"
)


def lines(idle: Idle, price: float | None, between_failures: float | None) -> list[str]:
    """Returns the share and its parts. `price` is that of the whole job's accelerators an hour."""
    total = units.value(sum(idle.seconds.values()), "s")
    table = [
        [
            f"  {TITLES[kind]}",
            units.value(seconds, "s"),
            f"{seconds / idle.whole:.0%}",
            *([_dollars(idle, kind, price)] if price else []),
            "; ".join(idle.places.get(kind, ())) if seconds else "",
        ]
        for kind, seconds in idle.seconds.items()
    ]
    return [
        f"the accelerator is idle {idle.share:.0%} of the run (modelled): {total} of "
        f"{units.seconds(idle.whole)}",
        *map(printable, layout(table, right=range(1, len(table[0]) - 1))),
        f"{idle.steps:,} step(s) of {units.seconds(idle.step_time)}: {idle.found_at}",
        *([_interval(idle, between_failures)] if between_failures else []),
        "",
    ]


def _dollars(idle: Idle, kind: str, price: float) -> str:
    """Returns what a kind of idleness costs. A start comes once, however long the job runs."""
    if kind == START:
        return f"${idle.seconds[START] / 3600 * price:,.2f} a start"
    return f"${idle.seconds[kind] / (idle.whole - idle.seconds[START]) * 24 * price:,.2f} a day"


def _interval(idle: Idle, between_failures: float) -> str:
    if not idle.saves:
        return "it never saved, so no interval between saves can be given"
    best = idle.best_interval(between_failures)
    todays = (idle.whole - idle.seconds[START] - idle.seconds[SAVES]) / idle.saves
    least, lost = (idle.share_lost(each, between_failures) for each in (best, todays))
    return (
        f"to lose least, save every {units.seconds(best)}: saves and failures then take "
        f"{least:.1%} of the time; today it saves every {units.seconds(todays)}, and they take "
        f"{lost:.1%} (modelled)"
    )


def bounds(trace: Trace, step_time: float, steps: int) -> str:
    """Returns the least and the most idle share, for a program whose steps are not in its trace."""
    computing = steps * step_time
    in_turn = trace.seconds / (trace.seconds + computing)
    overlapped = max(1 - computing / trace.seconds, 0) if trace.seconds else 0
    return (
        f"with {steps:,} step(s) of {units.seconds(step_time)}, the accelerator is idle "
        f"{in_turn:.0%} of the run (modelled) if requests and steps take turns, and "
        f"{overlapped:.0%} if they overlap perfectly"
    )
