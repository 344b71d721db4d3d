"""What a package declares to gcsperf: workloads, clients and figures. See docs/extending.md."""
