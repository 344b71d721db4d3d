# docs/clusters.md lists the repository variables. A runner that none names is left out, so a
# fork waits for nothing.
name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      reason:
        description: To record a baseline and open a pull request with it, say why
        type: string

permissions:
  contents: read

concurrency: nightly

jobs:
  measure:
    if: vars.GCSPERF_BUCKET && (vars.CPU_RUNNER || vars.GPU_RUNNER || vars.TPU_RUNNER)
    strategy:
      fail-fast: false
      matrix:
        accelerator: [cpu, gpu, tpu]
        exclude:
          - accelerator: ${{ vars.CPU_RUNNER && 'none' || 'cpu' }}
          - accelerator: ${{ vars.GPU_RUNNER && 'none' || 'gpu' }}
          - accelerator: ${{ vars.TPU_RUNNER && 'none' || 'tpu' }}
    runs-on: ${{ vars[format('{0}_RUNNER', matrix.accelerator)] }}
    timeout-minutes: 180
    permissions:
      contents: read
      id-token: write
    env:
      GCSPERF_BACKEND: gcs
      GCSPERF_BUCKET: ${{ vars.GCSPERF_BUCKET }}/${{ matrix.accelerator }}
      SESSION: ${{ matrix.accelerator == 'cpu' && 'gcs' || matrix.accelerator }}
      NAME: ${{ matrix.accelerator }}-${{ github.run_number }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # ./run takes the runner's own Python 3.11 or later: setup-python has no build for Debian.
      - uses: google-github-actions/auth@v3
        with:
          workload_identity_provider: ${{ vars.WORKLOAD_IDENTITY_PROVIDER }}
          service_account: ${{ vars.SERVICE_ACCOUNT }}
      - name: Fetch the earlier nights
        uses: actions/cache/restore@v4
        with:
          path: baselines/history
          key: history-${{ env.NAME }}-${{ github.run_attempt }}
          restore-keys: history-${{ matrix.accelerator }}-

      - name: Record a baseline
        if: inputs.reason
        run: exec ./run "$SESSION" --benchmark-save="$NAME"
      - name: Compare with the baseline
        if: ${{ !inputs.reason }}
        run: |
          tonight=$(printf 'baselines/history/%04d_night.json' "$GITHUB_RUN_NUMBER")
          exec ./run "$SESSION" --perf-gate=strict --benchmark-json="$tonight" --junitxml=junit.xml

      - name: Remove what a killed run left
        if: always()
        run: .venv/bin/gcsperf clean "$GCSPERF_BUCKET" --yes
      - name: Report on the last 120 nights
        if: ${{ !cancelled() }}
        run: |
          mkdir -p baselines/history
          find baselines/history -name '*.json' | sort -V | head -n -120 | xargs -r rm
          .venv/bin/gcsperf report baselines -o report.html
      - name: Keep the history, red nights too
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v4
        with:
          path: baselines/history
          key: history-${{ env.NAME }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.accelerator }}
          path: |
            report.html
            junit.xml
            baselines/history
      - uses: actions/upload-artifact@v4
        if: inputs.reason
        with:
          name: baseline-${{ matrix.accelerator }}
          path: baselines/*/*_${{ env.NAME }}.json
          if-no-files-found: error

  propose:
    if: inputs.reason
    needs: measure
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
      actions: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          pattern: baseline-*
          merge-multiple: true
          path: baselines
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Rewrite baselines.txt from all of them
        run: |
          pip install ./light
          python -c 'import pathlib; from gcsperf.report import review; from gcsperf.gate.results.storage import Storage; review.rewrite(Storage(pathlib.Path("baselines")))'
      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
          REASON: ${{ inputs.reason }}
        run: |
          git switch -c "baseline-$GITHUB_RUN_ID"
          git add baselines
          git -c user.name='github-actions[bot]' \
            -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit -m 'Record new baselines' -m "$REASON"
          git push -u origin HEAD
          gh pr create --title 'Record new baselines' --body "$REASON"
          # What the default token opens starts no checks, but it may start them by name.
          for workflow in pull-request.yml portable-gate.yml; do
            gh workflow run "$workflow" --ref "baseline-$GITHUB_RUN_ID"
          done

  long-tests:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: ./run oldest
      - run: exec ./run tests tests -m nightly -n 2 --dist loadfile -rs

  latest:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      GCSPERF_SUITE: all
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: exec ./run latest --perf-gate=portable --benchmark-json=latest.json
      - name: Put the first bad release in the summary
        if: failure()
        run: .nox/latest/bin/gcsperf bisect --run latest.json perf --perf-gate=portable
