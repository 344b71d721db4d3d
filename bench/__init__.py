"""Benchmarks of gcsperf itself."""
