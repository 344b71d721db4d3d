"""Statistics and verdicts: pure functions, no I/O."""
