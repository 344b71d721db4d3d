"""A performance regression suite for machine-learning I/O on Google Cloud Storage."""

from gcsperf.errors import require

__all__ = ["require"]
