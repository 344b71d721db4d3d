"""A performance regression suite for machine-learning I/O on Google Cloud Storage."""

from gcsperf import clock
from gcsperf.declarations.client import Client, Workaround
from gcsperf.declarations.figure import Exact, Figure, Noisy, Tolerance
from gcsperf.declarations.workload import Traffic, Workload, setting
from gcsperf.errors import UsageError, require
from gcsperf.generated import generated

__all__ = [
    "Client",
    "Exact",
    "Figure",
    "Noisy",
    "Tolerance",
    "Traffic",
    "UsageError",
    "Workaround",
    "Workload",
    "clock",
    "generated",
    "require",
    "setting",
]
