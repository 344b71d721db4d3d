"""Gates tests that were not written for gcsperf: plain benchmarks, and ordinary tests.

None of them runs in the user's pytest. Ordinary tests run in one pass, in a second pytest session.
A test that differs there, and every benchmark, gets trials alone, each in a fresh rank.
"""
