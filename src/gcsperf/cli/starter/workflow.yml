# Fails a pull request that makes a benchmark in perf/ slower than its committed baseline.
name: gcsperf

on:
  pull_request:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "@PYTHON@"
      # Install here what your benchmarks import, in the versions that the baseline was saved with.
      - run: pip install @GCSFS@
      # Set the repository's variable GCSPERF_URL to git+https://HOST/gcsperf.git@COMMIT.
      - run: pip install "${GCSPERF_URL:?set this variable in the settings}#subdirectory=light"
        env:
          GCSPERF_URL: ${{ vars.GCSPERF_URL }}
      - run: python -m pytest perf --perf-gate=portable --benchmark-compare
