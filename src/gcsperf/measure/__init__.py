"""Runs a program once, under some conditions: see `run.py`. Nothing here knows of baselines."""

import enum


class TrialKind(enum.StrEnum):
    """The kinds of trial."""

    PORTABLE = "portable"
    """On the virtual clock. Its rounds take turns to run at full speed and to count bytecodes."""
    INSTRUCTIONS = "instructions"
    """On the virtual clock, under valgrind."""
    TIMED = "timed"
    """With real delays, and without gcsperf's library."""
