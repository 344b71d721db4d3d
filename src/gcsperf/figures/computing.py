"""What a round computes."""

from gcsperf.declarations.figure import Figure, Probed

# Once the probe is allowed for, machines differ by less than three times.
CPU_TIME = Figure(
    "cpu", "s", rule=Probed(2, 0.2), label="CPU time", depends_on="python", group="computing"
)

FIGURES = (CPU_TIME,)
