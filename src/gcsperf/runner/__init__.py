"""Trials and rounds. Knows nothing of baselines."""

WATCHED = "_GCSPERF_WATCHED"  # The ranks are to report which files they imported.
