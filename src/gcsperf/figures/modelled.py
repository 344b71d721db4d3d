"""What the virtual clock gives."""

from gcsperf.declarations.figure import Figure, Steady

TIME = Figure("modelled_time", "s", rule=Steady(0.02, 1e-4), label="modelled time")
SERIAL_REQUESTS = Figure("serial_requests", rule=Steady(), label="serial requests")

FIGURES = (TIME, SERIAL_REQUESTS)
