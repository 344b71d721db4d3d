"""Defines the times that include computing. They cover native code too, but they are noisy."""

from gcsperf.declarations.figure import Figure, Tolerance
from gcsperf.measure.figures import modelled

# The shares are of the computing in a time. A virtual machine whose host is busy has been seen to
# take 1.7 times the CPU time for the same work. Sides that take turns meet the same host.
_AGAINST_A_BASELINE = Tolerance(0.75)
SHARE_IN_TURNS = 0.5
_ON_ANOTHER_PROCESSOR = Tolerance(2)


def _estimated(name: str, label: str) -> Figure:
    return Figure(
        name,
        "s",
        rule=_AGAINST_A_BASELINE,
        label=label,
        price=1,
        of_rounds="least",
        depends_on="processor",
        otherwise=_ON_ANOTHER_PROCESSOR,
        group="computing",
        by_function="cpu",
    )


TIME = _estimated("estimated_time", "estimated time")
FIRST_ROUND_TIME = _estimated("first_round_estimated_time", "first round's estimated time")
# A round that counts bytecodes takes its estimate from the round before. This figure sees what
# only that round computes.
COUNTED_CPU_TIME = _estimated("counted_cpu_time", "CPU time while counting")
# A row that has lost the clock has this in place of all its other times.
DELAYED_TIME = _estimated("delayed_time", "time with real delays")
# Which ordinary test bears an import depends on their order. So no trial has this figure: it is
# the time of the modules that a call imports, and that the baseline's session never did.
NEW_IMPORTS = _estimated("new_imports", "time in new imports")

FIGURES = (TIME, FIRST_ROUND_TIME, COUNTED_CPU_TIME, DELAYED_TIME)

WAITING_IN = {TIME.name: modelled.TIME, FIRST_ROUND_TIME.name: modelled.FIRST_ROUND_TIME}
COMPUTING_IN = {TIME.name: "cpu", FIRST_ROUND_TIME.name: "first_round_cpu"}
"""For an estimated time, the name under which a trial keeps the computing that is in it."""
