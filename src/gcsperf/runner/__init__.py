"""Trials and rounds. Knows nothing of baselines."""

import enum

WATCHED = "_GCSPERF_WATCHED"  # The ranks are to report which files they imported.


class Pass(enum.StrEnum):
    """The two kinds of trial."""

    PORTABLE = "portable"
    TIMED = "timed"
