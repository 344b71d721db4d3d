"""Trials and rounds. Knows nothing of baselines."""
