import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest
from hypothesis import settings

from gcsperf import Client
from gcsperf.base.parsing import Location
from gcsperf.declarations import catalog
from gcsperf.declarations import settings as declarations
from gcsperf.declarations.options import Options
from gcsperf.gate.effort import Wanted
from gcsperf.measure import TrialKind, workarounds
from gcsperf.measure.backends.admin import Admin
from gcsperf.measure.backends.opening import open_backend
from gcsperf.measure.conditions import Conditions
from gcsperf.measure.on_ranks import OnRanks
from gcsperf.measure.ranks.group import ProcessGroup
from gcsperf.measure.ranks.hosts import Hosts
from gcsperf.measure.ranks.launcher import Launcher
from gcsperf.measure.ranks.placement import is_launcher_variable
from gcsperf.measure.task import Task
from gcsperf.service import faults
from gcsperf.studies import trials
from tests import warm
from tests.cases import small

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# The tests start hundreds of processes, each of which would compile gcsperf again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A shell's background job ignores SIGINT, and so would the processes that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

CATALOG = catalog.load()
CLIENTS = list(CATALOG.clients.values())

# Its `work` row is timed as SLOW says, whatever the machine is doing. Its modelled time stays 1 s.
SUITE = """
import os
from gcsperf.clock import Seconds

def work(rank):
    for round in rank.rounds():
        with round.timed("block"):
            pass
        seconds = float(os.environ.get("SLOW", 1)) * (1 + 0.001 * int(round.name[-1]))
        round.record("work", Seconds(seconds, modelled=1))

def test_a(measure, single_process):
    measure(work, on=single_process, rounds=1)

def test_b(measure, single_process):
    measure(work, on=single_process, rounds=1)
"""
# Other tests share this machine. The gate would see their load, and rightly withhold a verdict.
# And a time that is only reported is the same in every interpreter, so one will do for all trials.
CONFTEST = """
from gcsperf.gate import constants
from gcsperf.measure import combining

pytest_plugins = ["gcsperf.fixtures"]
combining.others = lambda rounds: 0.0
constants.MOSTLY_COMPUTING = 1
"""
CONFIG = """
[tool.pytest.ini_options]
[tool.gcsperf.thresholds]
":block" = "10000000%"
"""


def pytest_collection_modifyitems(items):
    # In their own places these long files would come last, and leave the other workers idle.
    late = ("tests", "tuning", "workloads")
    items.sort(key=lambda item: item.path.parent.name not in late)


@pytest.fixture(autouse=True)
def _no_inherited_options(monkeypatch):
    manifest = {each.mark("variable") for each in declarations.declared(CATALOG.workload("fsdp"))}
    for name in list(os.environ):
        is_ours = name.startswith(("GCSPERF_", "PYTEST_XDIST")) or is_launcher_variable(name)
        if is_ours or name in {*manifest, "GITHUB_STEP_SUMMARY"}:
            monkeypatch.delenv(name)


@pytest.fixture
def pytester(pytester, monkeypatch):
    # These plugins would be imported by each pytest that a test starts, and by each of its ranks.
    unused = ("hypothesispytest", "anyio", "huggingface_hub", "platformdirs")
    monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(f"-p no:{name}" for name in unused))
    return pytester


class Project:
    """Another repository that uses the fixtures."""

    def __init__(self, pytester, monkeypatch):
        self.pytester, self.path, self._monkeypatch = pytester, pytester.path, monkeypatch
        pytester.makeconftest(CONFTEST)
        pytester.makepyprojecttoml(CONFIG)
        self.write(SUITE)

    def write(self, source):
        (self.path / "perf").mkdir(exist_ok=True)
        (self.path / "perf/test_x.py").write_text(source)

    def run(self, *arguments, slow=1):
        self._monkeypatch.setenv("SLOW", str(slow))
        return warm.run(self.pytester, *arguments)

    def suite(self, *arguments):
        """The five workloads, at smoke size."""
        return self.pytester.run("gcsperf", "run", "--perf-size=smoke", *arguments)

    def saved(self):
        return sorted(self.path.glob("baselines/*/*.json"))

    def newest(self):
        return json.loads(self.saved()[-1].read_text())


@pytest.fixture
def project(pytester, monkeypatch):
    return Project(pytester, monkeypatch)


@pytest.fixture(scope="session")
def launcher():
    with contextlib.closing(Launcher()) as launcher:
        yield launcher


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    yield (backend := open_backend(Options(), CLIENTS))
    # It copies out what tests left beside the run's folder.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tempfile.tempdir", str(tmp_path_factory.mktemp("kept")))
        backend.close()


@pytest.fixture
def run_trial(launcher, store):
    def run(workload, on=None, backend=store, deadline=300, kind=TrialKind.TIMED, **arguments):
        counts_bytecodes = arguments.pop("counts_bytecodes", False)
        day = faults.parse(arguments.pop("faults")) if "faults" in arguments else None
        options = Options(
            network=arguments.pop("network", "none"),
            bucket_type=arguments.pop("bucket_type", None),
            timeout=deadline,
            faults=day,
        )
        gauged = [figure for figure in CATALOG.figures.values() if figure.gauge]
        client = CATALOG.client(arguments["client"]) if "client" in arguments else Client("none")
        patches = workarounds.patches_for(CLIENTS, client)
        group = on or ProcessGroup(1, backend=None)
        task = Task(
            workload,
            arguments,
            group,
            1,
            gauged,
            patches,
            client.preload,
            client.reset,
            has_workers=True,
        )
        job = trials.Job(
            OnRanks(task, launcher, Hosts(), backend),
            Conditions(
                options,
                kind,
                backend or store,
                uses_the_store=bool(backend),
                counts_bytecodes=counts_bytecodes,
                is_traced=True,
            ),
            portable_rounds=day.seeds if day else 1,
            has_counts=bool(backend),
        )
        return trials.measure(job, lambda so_far: None if so_far.rows else Wanted(kind))

    return run


@pytest.fixture
def serve():
    """Starts `gcsperf serve` with the bucket `shared`. Returns our connection, and its process."""
    processes = []

    def start(*arguments):
        command = [sys.executable, "-m", "gcsperf", "serve", "--bucket=shared", *arguments]
        processes.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        admin = Admin(process.stdout.readline().strip())
        admin.process = process
        return admin

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def on_gcs(admin):
    return ("--perf-backend=gcs", f"--perf-endpoint={admin.endpoint}", "--perf-bucket=shared/team")


def open_gcs(admin):
    options = Options(backend="gcs", endpoint=admin.endpoint, bucket=Location("shared"))
    return contextlib.closing(open_backend(options, CLIENTS))


@pytest.fixture
def run_small(run_trial):
    def run(name, **changes):
        workload, arguments = small(name, **changes)
        return run_trial(workload, **{"kind": TrialKind.PORTABLE} | arguments)

    return run
