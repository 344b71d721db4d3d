"""The contract with pytest-benchmark: its internals, its options and its tools."""

import getpass
import platform
from pathlib import Path

import pytest
from pytest_benchmark.stats import Stats

from gcsperf.gate.results import writing

# pytest-benchmark reads a clock that the function winds, so its times do not depend on the machine.
PLAIN = """
import os, time
import pytest

now = 0.0

def clock():
    return now

def work():
    global now
    now += float(os.environ["SLOW"])
    time.sleep(float(os.environ["SLOW"]))

@pytest.mark.benchmark(timer=clock)
def test_plain(benchmark):
    benchmark.pedantic(work, rounds=5)
"""


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 6, 7, 8, 9, 16])
def test_our_statistics_are_its_own(size):
    stock = Stats()
    stock.data = [1 + (7 * n % 11) ** 3 / 100 for n in range(size)]
    ours = writing.summarize(stock.data)
    assert {name: ours[name] for name in Stats.fields} == pytest.approx(stock.as_dict())


def test_a_baseline_has_several_trials_and_names_no_host_user_or_path(gated):
    for row in gated.newest()["benchmarks"]:
        assert len(row["extra_info"]["gcsperf"]["trials"]) >= 2
    text = gated.saved()[0].read_text()
    for private in (platform.node(), getpass.getuser(), gated.path.name):
        assert f'"{private}"' not in text
    assert f"{Path.home()}/" not in text


def test_its_compare_command_and_histogram_read_our_files(gated):
    command = ("pytest-benchmark", "--storage=baselines", "compare", "--histogram=old")
    gated.pytester.run(*command).stdout.fnmatch_lines(["test_a:work*"])
    result = gated.run("perf", "--benchmark-compare", "--benchmark-histogram=new")
    assert result.ret == 0
    for name in ("old.svg", "new.svg"):
        assert "test_a:work" in (gated.path / name).read_text()


def test_a_file_that_it_saved_alone_serves_as_a_baseline_under_the_weak_rule(project):
    project.write(PLAIN)
    alone = (
        "perf",
        "--noconftest",
        "-pno:gcsperf",
        "--benchmark-storage=baselines",
        "--benchmark-save=old",
    )
    assert "gcsperf" not in project.run(*alone, slow=1e-5).stdout.str()
    assert "gcsperf" not in project.newest()
    result = project.run("perf", "--benchmark-compare", slow=0.02)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*weak evidence*"])
    result = project.run("perf", "--benchmark-compare", "--perf-gate=portable")
    assert result.ret == 4


@pytest.mark.parametrize("option", ["cprofile=cumtime", "timer=time.time", "min-rounds=5"])
def test_options_for_an_in_process_loop_are_refused(project, option):
    result = project.run("perf", f"--benchmark-{option}")
    assert result.ret == 4
    result.stderr.fnmatch_lines(["*cannot apply to test_a*"])


def test_skip_and_disable_keep_their_meaning(project):
    project.run("perf", "--benchmark-skip").assert_outcomes(skipped=2)
    project.run("perf", "--benchmark-disable").assert_outcomes(passed=2)
    assert not (project.path / "baselines").exists()
