import sys

import pytest

from gcsperf.declarations.options import Options
from gcsperf.measure import TrialKind
from gcsperf.measure.command import Command
from gcsperf.measure.conditions import Conditions
from gcsperf.measure.run import run
from gcsperf.service import faults
from gcsperf.simulation import library
from tests.conftest import CLIENTS


@pytest.fixture(autouse=True)
def _needs_the_library():
    if library.why_unsupported():
        pytest.skip(library.why_unsupported())


@pytest.fixture
def simulate(store, tmp_path):
    """Runs a Python script, or a command, as `gcsperf trace` does. A request takes 40 ms."""

    def simulate(program, day=None, timeout=None):
        if isinstance(program, str):
            (tmp_path / "program.py").write_text(program)
            program = [sys.executable, str(tmp_path / "program.py"), str(store.root)]
        options = Options(network="40ms,200MB/s", faults=day and faults.parse(day), timeout=timeout)
        conditions = Conditions(options, TrialKind.PORTABLE, store, CLIENTS, seed=1, is_traced=True)
        return run(Command(program), conditions)

    return simulate
