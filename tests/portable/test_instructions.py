"""--perf-instructions, under the real valgrind."""

import platform
import shutil

import pytest
from msgspec.structs import replace

from gcsperf.gate.results import reading
from gcsperf.measure.figures import computing
from tests.builders import concluded

SOURCE = """
import random, zlib
import pytest

def pack(rank, kib):
    data = random.Random(0).randbytes(1024 * kib)
    for round in rank.rounds():
        with round.timed():
            for _ in range(10):
                zlib.crc32(data)

@pytest.mark.parametrize("kib", [1000, 1001, 1050])
def test_pack(measure, cpu_process, kib):
    measure(pack, on=cpu_process, rounds=1, kib=kib)
"""


@pytest.mark.skipif(
    not shutil.which("valgrind") or platform.machine() != "x86_64", reason="it needs valgrind"
)
def test_five_percent_more_native_code_is_red_and_a_thousandth_is_not(project):
    project.write(SOURCE)
    options = ("--perf-gate=portable", "--perf-instructions", "--benchmark-json=run.json")
    assert project.run("perf", *options).ret == 0
    run = reading.read(project.path / "run.json")
    base, *others = run.rows
    found = []
    for row in others:
        row = replace(row, name=base.name, test=base.test, work=base.work)
        conclusion = concluded(
            [replace(run, kind="baseline", rows=(base,))], replace(run, rows=(row,))
        )
        (judgement,) = conclusion.judgements
        found.append(
            (
                judgement.on(computing.INSTRUCTIONS).verdict,
                judgement.on(computing.BYTECODES).verdict,
            )
        )
    assert found == [("unchanged", "unchanged"), ("regressed", "unchanged")]
    assert "crc32" in max(base.functions, key=lambda each: each.instructions).function


def test_without_valgrind_the_option_is_refused_with_the_fix(project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = project.run("perf", "--perf-instructions")
    assert result.ret == 4
    result.stderr.fnmatch_lines(["ERROR: --perf-instructions needs *"])
