"""How often `gcsperf network` repeats a call to time it, over HTTP and over gRPC."""

SMALL_CALLS = 15
LARGE_CALLS = 3
SHORTEST = 1e-4  # No difference of two times is taken to be less, since 0 would mean no figure.
