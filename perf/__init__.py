"""The five workloads as benchmarks. docs/workloads.md says what each does."""
