"""The instrument's own figures. A run stores the declarations of any others that it has."""

from gcsperf.declarations.figure import Figure
from gcsperf.measure.figures import computing, counts, estimated, growth, leaks, memory, modelled

TIME = Figure("time", "s", portable=False, group="time")
"""Wall time, which has a statistical rule of its own."""

BUILT_IN = (
    TIME,
    *modelled.FIGURES,
    *counts.FIGURES,
    *estimated.FIGURES,
    *computing.FIGURES,
    *memory.FIGURES,
    *leaks.FIGURES,
    *growth.FIGURES,
)
