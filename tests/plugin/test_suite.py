"""The five workloads, as a user runs them."""

import json
import re
import shutil
from pathlib import Path

import psutil
import pytest

from tests.cases import HAS_DATAFLUX, nightly

BASELINES = Path(__file__).parents[2] / "baselines"


ONE_OF_EACH = (
    "gcsfs and (lightning and test_save or fsdp and async or llama and test_save and sgd"
    " or ddp and multi or jax and inline)"
)


@pytest.mark.parametrize(
    ("chosen", "tests", "rows"),
    [(ONE_OF_EACH, 5, 10), nightly("not gcsfuse", *((30, 51) if HAS_DATAFLUX else (15, 29)))],
    ids=["one of each", "all"],
)
def test_smoke_passes_against_the_committed_baseline_and_leaves_nothing(
    project, monkeypatch, tmp_path_factory, chosen, tests, rows
):
    shutil.copytree(BASELINES, project.path / "baselines")
    scratch = tmp_path_factory.mktemp("t")
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setenv("PART_OF_THIS_RUN", str(scratch))
    result = project.suite("--benchmark-compare", "-k", chosen)
    result.assert_outcomes(passed=tests)
    result.stdout.fnmatch_lines([f"*compared: 0 on timings, {rows} on modelled time"])
    assert result.ret == 0
    assert not list(scratch.iterdir())
    environments = (p.info["environ"] or {} for p in psutil.process_iter(["environ"]))
    assert not any(found.get("PART_OF_THIS_RUN") == str(scratch) for found in environments)


@pytest.mark.nightly
def test_turning_off_gcsfss_prefetcher_is_a_trade_and_turning_it_on_a_regression(
    project, monkeypatch
):
    shutil.copytree(BASELINES, project.path / "baselines")
    monkeypatch.setenv("USE_EXPERIMENTAL_ADAPTIVE_PREFETCHING", "false")
    tests = ("-k", "test_load and lightning and gcsfs")
    result = project.suite(*tests, "--benchmark-compare", "--benchmark-json=off.json")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["IMPROVED *", "*in exchange: *downloaded *"])
    result = project.pytester.run("gcsperf", "compare", "off.json", "smoke")
    result.stdout.fnmatch_lines(
        [
            "REGRESSED  perf/test_lightning_checkpoint.py::test_load[[]gcsfs-2layers]",
            "*downloads * -> 1??,*",
        ]
    )
    # On another Python, changed versions come first and the line wraps.
    changed = " ".join(result.stdout.str().partition("changed since")[2].split())
    assert "USE_EXPERIMENTAL_ADAPTIVE_PREFETCHING false -> unset" in changed


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        (["--perf-set=steps=0"], "ERROR: --perf-set steps=0: must be at least 1*"),
        (
            ["--perf-set=model=70b", "--perf-set=scale=4"],
            "ERROR: *test_llama*GiB*lower llama.scale*",
        ),
        (["--perf-set=layers=1000000"], "ERROR: *1000000layers] needs about*"),
        (["--perf-set=epochs=3", "-k", "jax"], "ERROR: nothing could be compared*epochs 2 -> 3*"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(project, arguments, line):
    shutil.copytree(BASELINES, project.path / "baselines")
    result = project.suite("--benchmark-compare", *arguments)
    assert result.ret == 4
    # With several workers it is told in the summary, and with one by pytest's own usage error.
    pytest.LineMatcher([*result.errlines, *result.outlines]).fnmatch_lines([line])
    assert not re.search(r"\d+ (passed|failed)", result.stdout.str())


def test_a_job_manifest_picks_the_variant_and_the_header_says_so(project, monkeypatch):
    monkeypatch.setenv("USE_ASYNC", "true")
    monkeypatch.setenv("NUM_LAYERS", "3")
    result = project.suite("--collect-only", "-k", "fsdp")
    result.stdout.fnmatch_lines(["*num_layers=3 (from NUM_LAYERS)", "*async=true (from USE_ASYNC)"])
    assert "-async]" in result.stdout.str()
    assert "-sync]" not in result.stdout.str()


@pytest.mark.nightly
def test_the_docs_example_of_a_users_own_benchmark(project):
    page = (BASELINES.parent / "docs/tests.md").read_text()
    project.write(page.split("```python\n")[1].partition("```")[0])
    assert project.run("perf", "--perf-gate=portable", "--benchmark-json=run.json").ret == 0
    (row,) = json.loads((project.path / "run.json").read_text())["benchmarks"]
    assert row["extra_info"]["gcsperf"]["trials"][0]["counts"][0]["bytes_up"] > 8_000_000
