"""The instrument's own figures. A run stores the declarations of any others that it has."""

from gcsperf.declarations.figure import Figure, Timed
from gcsperf.figures import counts, memory

TIME = Figure("time", "s", portable=False, rule=Timed())

BUILT_IN = (TIME, *counts.FIGURES, *memory.FIGURES)
