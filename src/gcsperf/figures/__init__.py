"""The instrument's own figures. A run stores the declarations of any others that it has."""

from gcsperf.declarations.figure import Figure, Timed
from gcsperf.figures import counts, memory, modelled, resources

TIME = Figure("time", "s", portable=False, rule=Timed())

BUILT_IN = (TIME, *modelled.FIGURES, *counts.FIGURES, *resources.FIGURES, *memory.FIGURES)
CLOCKED = (*modelled.FIGURES, resources.CONNECTIONS)
"""These exist only under the virtual clock, and depend on the network that it models."""
