"""The workloads beyond the default suite, as users run them, with their data spoiled."""

import re

import pytest

SPOILING = """
import pytest
from gcsperf.plugin.measure_fixture import Measure
from tests.workloads import spoilers

PLANS = {
    "test_call[read_large-pyarrow]": ("before", "flip_a_byte", "large/0"),
    "test_call[find-obstore]": ("before", "lose", "part.json"),
    "test_call[write_in_order-gcsfs]": ("after", "flip_a_byte", "/a"),
    "test_save[sync-orbax-zarr]": ("after", "swap_with_a_neighbour", "/1.0"),
    "test_restore[orbax-zarr]": ("before", "swap_with_a_neighbour", "/1.0"),
    "test_resume[gcsfs-more_to_fewer]": ("before", "flip_a_byte", ".distcp"),
    "test_load[obstore-slices]": ("before", "flip_a_byte", ".safetensors"),
    "test_stream[webdataset-gcsfs]": ("before", "swap_with_a_neighbour", "shard-00001"),
}

def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if item.name in PLANS]

measure = Measure.__call__

def spoiling(self, workload, **arguments):
    when, spoil, ending = PLANS[self._item.name]
    how = {"when": when, "spoil": getattr(spoilers, spoil), "ending": ending}
    measure(self, spoilers.spoiled, real=workload, **how, **arguments)

Measure.__call__ = spoiling
"""


@pytest.mark.nightly
def test_each_proof_catches_spoiled_data(project, monkeypatch, pytestconfig):
    (project.path / "spoiling.py").write_text(SPOILING)
    monkeypatch.setenv("PYTHONPATH", f"{project.path}:{pytestconfig.rootpath}")
    result = project.suite("--perf-suite=all", "--perf-gate=portable", "-p", "spoiling")
    result.assert_outcomes(failed=8)
    result.stdout.fnmatch_lines_random(
        [
            "*ProofError: read_large gave the wrong names or bytes",
            "*ProofError: find gave the wrong names or bytes",
            "*ProofError: write_in_order left the wrong objects",
            "*ProofError: array * differs",
            "*ProofError: * differs from the saved one",
            "*ProofError: a sample was lost or came twice",
        ]
    )
    assert len(re.findall(r"(?m)^rank \d raised ProofError", result.stdout.str())) == 8


@pytest.mark.parametrize(
    ("arguments", "has_it"),
    [([], False), (["--perf-suite=all"], True), (["perf/test_model_load.py"], True)],
)
def test_they_run_only_when_asked_for(project, arguments, has_it):
    assert ("test_load[obstore-whole]" in project.suite("--co", *arguments).stdout.str()) == has_it
