# Fails a pull request that makes a test slower than its committed baseline.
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
          fetch-depth: 0  # To name the changed line, and to read the base branch's baseline.
      - uses: actions/setup-python@v6
        with:
          python-version: "@PYTHON@"
@STEPS@
