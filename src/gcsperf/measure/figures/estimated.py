"""Times with the computing in them. They see all of a round, and they see it with noise."""

from gcsperf.declarations.figure import Figure, Tolerance


def _estimated(name: str, label: str) -> Figure:
    """The shares are of the computing in the time, and not of the whole."""
    return Figure(
        name,
        "s",
        rule=Tolerance(0.5, 0.005),
        label=label,
        of_rounds="least",
        depends_on="processor",
        otherwise=Tolerance(1.5, 0.02),
        group="computing",
        by_function="cpu",
    )


TIME = _estimated("estimated_time", "estimated time")
FIRST_ROUND_TIME = _estimated("first_round_estimated_time", "first round's estimated time")
# Where a run has no clock, as on a real bucket, these two stand in.
CPU_TIME = _estimated("cpu_time", "CPU time")
FIRST_ROUND_CPU_TIME = _estimated("first_round_cpu_time", "first round's CPU time")
# A round that counts bytecodes takes its estimate from the round before. This figure sees what
# only that round computes.
COUNTED_CPU_TIME = _estimated("counted_cpu_time", "CPU time while counting")
# Which ordinary test bears an import depends on their order. So no trial has this figure: it is
# the time of the modules that a call imports, and that the baseline's session never did.
NEW_IMPORTS = _estimated("new_imports", "time in new imports")

FIGURES = (TIME, FIRST_ROUND_TIME, CPU_TIME, FIRST_ROUND_CPU_TIME, COUNTED_CPU_TIME)

COMPUTING_IN = {TIME.name: "cpu", FIRST_ROUND_TIME.name: "first_round_cpu"}
"""For each estimated time, the name under which a trial keeps the computing that is in it."""
