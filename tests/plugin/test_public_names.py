"""The names that docs/tests.md promises to keep."""

import json
import re
from pathlib import Path

import pytest

from gcsperf.gate.results import reading
from gcsperf.measure.figures import estimated, modelled

PROGRAM = Path(__file__).with_name("public_names.py").read_text()
PAGE = Path(__file__).parents[2] / "docs/tests.md"


def test_the_program_has_every_name_on_the_page():
    first_cells = "".join(re.findall(r"(?m)^\| (`.*?`) \|", PAGE.read_text()))
    names = {name.removeprefix("gcsperf.") for name in re.findall(r"`@?([\w.]+)", first_cells)}
    assert {"measure.fill", "round.timed", "parquet"} < names
    assert [name for name in names if name not in PROGRAM] == []


def test_the_program_passes_and_its_rows_keep_their_names(project):
    project.write(PROGRAM)
    options = ("--perf-size=smoke", "--perf-gate=portable", "--benchmark-json=run.json")
    assert project.run("perf", *options, "--perf-trace=traces").ret == 0
    (trace,) = project.path.glob("traces/*test_copy*.json")
    assert any(
        event.get("cat") == "download" for event in json.loads(trace.read_text())["traceEvents"]
    )
    assert json.loads(trace.with_suffix(".speedscope").read_text())["profiles"]
    rows = {row.short_name: row for row in reading.read(project.path / "run.json").rows}
    assert set(rows) == {
        *("test_copy:copy", "test_copy:blocked", "test_copy:fixed"),
        *("test_prepared", "test_torch_ranks", "test_jax_ranks", "test_recipes[2layers]"),
        *("test_bucket_types[flat]", "test_bucket_types[hns]"),
        *("test_bad_day", "test_bad_day[tails]", "test_growth", "test_growth[scale]", "test_plain"),
    }
    copy = rows["test_copy:copy"]
    assert (copy.payload, copy.figures, copy.threshold) == (1000, {"tags": 3}, 0.25)
    assert (copy.typical_counts["download"], copy.typical_counts["upload"]) == (3, 1)
    assert not {"where", "source", "shape.note"} & copy.work.keys()
    assert rows["test_copy:blocked"].typical(modelled.TIME) == pytest.approx(0.0353, abs=1e-4)
    assert rows["test_copy:fixed"].typical(estimated.TIME) == 1.5
    assert rows["test_recipes[2layers]"].counts == []
