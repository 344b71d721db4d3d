"""A performance regression suite for machine-learning I/O on Google Cloud Storage.

PYTEST_DONT_REWRITE, since a process may import this package before pytest starts in it.
"""

from gcsperf import clock
from gcsperf.base.errors import UsageError, require
from gcsperf.declarations.client import Client, Workaround
from gcsperf.declarations.figure import Exact, Figure, Noisy, Tolerance
from gcsperf.declarations.workload import Traffic, Workload, setting
from gcsperf.service.generated import generated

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
