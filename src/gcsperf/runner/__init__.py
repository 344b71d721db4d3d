"""Trials and rounds. Knows nothing of baselines."""

WATCHED = "_GCSPERF_WATCHED"  # Modules whose files the ranks report, for `gcsperf ab`.
