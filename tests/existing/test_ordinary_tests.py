"""--perf-tests."""

import json
import signal
import subprocess
import time

import pytest

from tests.cases import needs_dataflux

TESTS = """
import asyncio, socket, unittest, uuid, pytest, requests, loader
from unittest import mock

@pytest.fixture
def bucket():  # It has the name of a fixture of gcsperf's.
    loader.write(name := str(uuid.uuid4()), b"data")
    return name

@pytest.mark.parametrize("times", [1, 2])
def test_read(bucket, times):
    for _ in range(times):
        assert loader.read(bucket) == b"data"

class TestOld(unittest.IsolatedAsyncioTestCase):
    async def test_write(self):
        await asyncio.to_thread(loader.write, "left", b"over")

def test_leftovers():
    assert loader.read("left") == b"over"

def test_arithmetic():
    assert 1 + 1 == 2

def test_mocked():
    with mock.patch.object(requests, "request"):
        loader.read("a")

def test_own_emulator():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()

@pytest.mark.xfail(strict=True)
def test_known():
    assert not loader.read("absent")
"""
GATE = ("--perf-tests", "--perf-gate=portable", "-q")
READ = '    return call("GET", f"/any-name/{name}").content\n'


def said_by(result):
    return " ".join(result.stdout.str().split())


def test_from_a_save_to_a_red_row_and_its_acceptance(repository, monkeypatch):
    repository.write("test_it.py", TESTS)
    repository.commit("Test")
    result = repository.pytest(*GATE, "--benchmark-save=base")
    result.assert_outcomes(passed=7, xfailed=1)
    assert "7 row(s) have no request and no wait; their computing is not gated" in said_by(result)
    assert "test_own_emulator tried port" in said_by(result)
    repository.commit("Save")

    assert repository.pytest("--perf-gate=portable", "--benchmark-compare").ret == 4
    renamed = TESTS.replace("test_write", "test_put")
    repository.write("test_it.py", renamed)
    result = repository.pytest(*GATE, "--benchmark-compare", "-n2", "-k", "not leftovers")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["0 regressed, 0 improved, * unchanged, *1 new, 1 missing;*"])
    assert "test_write is gone and TestOld::test_put is new" in said_by(result)
    repository.git("switch", "-qc", "change")
    repository.change(READ, READ.replace("return ", "") + "    # Again.\n" + READ)
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    comparing = (*GATE, "--benchmark-compare", "-k", "test_read", "--perf-summary=summary.md")
    result = repository.pytest(*comparing)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["::error file=loader.py,line=16,title=*and 1 more regressed::*"])
    assert "and 1 more that moved alike: test_it.py::test_read[2]" in said_by(result)
    assert "loader.py:16" in (repository.path / "summary.md").read_text()
    assert "| 126 ms → 166 ms |" in (repository.path / "summary.md").read_text()

    assert (
        repository.pytest(
            *GATE, "-k", "test_read", "--benchmark-save=reads twice", "--perf-cause=no"
        ).ret
        == 0
    )
    assert repository.pytest(*comparing).ret == 0
    headline = "## gcsperf: accepts 2 regression(s), as `reads twice`\n"
    assert (repository.path / "summary.md").read_text().startswith(headline)


ONE = "import pytest, loader\ndef test_a():\n    {}\ndef test_b():\n    loader.read('b')\n"


def test_a_saved_row_that_is_not_compared_never_passes(repository):
    repository.write("test_it.py", ONE.format("loader.read('a')"))
    assert repository.pytest(*GATE, "--benchmark-save=base", "--perf-trials=1").ret == 0
    for body, why in (
        ("pytest.skip()", "as it was skipped"),
        ("pass", "has requests, and it has none"),
    ):
        repository.write("test_it.py", ONE.format(body))
        result = repository.pytest(*GATE, "--benchmark-compare")
        assert result.ret == 4
        assert why in said_by(result)
    repository.write("test_it.py", "import pytest\npytest.importorskip('absent')\n")
    repository.write("test_other.py", ONE.format("pass"))
    result = repository.pytest(*GATE, "--benchmark-compare")
    assert result.ret == 4


WIDE = """
@pytest.fixture(scope="module")
def wide():
    loader.read("c")
def test_c(wide):
    pass
"""


def test_only_a_save_of_every_gated_test_changes_the_workflows_selection(repository):
    def save(*arguments):
        assert repository.pytest(*GATE, *arguments, "--benchmark-save=base").ret == 0
        return (repository.path / "baselines/selection.txt").read_text().split()

    repository.write("baselines/selection.txt", "")
    repository.write("test_it.py", ONE.format("pass") + WIDE)
    assert save("test_it.py") == ["test_it.py", "--perf-tests"]
    assert save("test_it.py", "-k", "test_a", "--perf-size=smoke") == ["test_it.py", "--perf-tests"]
    assert repository.pytest(*GATE, "test_it.py", "--perf-doctor", "--benchmark-compare").ret == 0

    repository.write("test_it.py", ONE.format("pass"))
    assert save(".", "--deselect=perf") == [".", "--deselect=perf", "--perf-tests"]
    assert "<fixture wide>" in (repository.path / "baselines/baselines.txt").read_text()
    save(".")
    assert "<fixture wide>" not in (repository.path / "baselines/baselines.txt").read_text()


@pytest.mark.nightly
def test_against_a_commit_a_test_that_the_change_mends_or_adds_is_ordinary(repository):
    repository.write("test_it.py", ONE.format("assert loader.unused() == 2"))
    repository.commit("Test")
    new = "def test_c():\n    loader.read('c')\n"
    repository.write("test_it.py", ONE.format("pass") + new)
    repository.change(READ, READ.replace("return ", "") + READ)
    result = repository.pytest(*GATE, "--perf-against=main")
    assert result.ret == 1
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["REGRESSED *test_b", "1 regressed, 0 improved, 3 unchanged*"])
    assert "CANNOT JUDGE" not in said_by(result)


CLIENTS = """
import os, gcsfs, pytest
from google.cloud import storage

files = gcsfs.GCSFileSystem()  # It has a thread, which a forked process would lack.
client = storage.Client()

def test_takes_a_bucket_for_granted():
    assert not list(client.get_bucket("granted").list_blobs())
    files.pipe("granted/a", b"1")

def test_makes_its_own():
    assert not files.exists("made")
    files.mkdir("made")
    with pytest.raises(FileNotFoundError):
        files.ls("absent")

def test_dies():
    os._exit(3)

def test_after_that():
    client.bucket("other").blob("a").upload_from_string("1")
"""


@pytest.mark.nightly
def test_clients_that_are_made_on_import_are_pointed_and_a_crash_fails_one_test(repository):
    repository.write("test_it.py", CLIENTS)
    result = repository.pytest(*GATE, "--benchmark-json=run.json")
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["its process exited with code 3"])
    assert len(json.loads((repository.path / "run.json").read_text())["benchmarks"]) == 3


@needs_dataflux
@pytest.mark.nightly
def test_dataflux_imports_in_a_users_own_test(repository):
    repository.write(
        "test_it.py",
        "from dataflux_pytorch.dataflux_checkpoint import DatafluxCheckpoint\n"
        "def test_save():\n"
        "    with DatafluxCheckpoint('p', 'any-name').writer('a') as writer:\n"
        "        writer.write(b'1')\n",
    )
    result = repository.pytest(*GATE)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines([" test_save * ms *"])


SHARED = """
import functools, time, pytest, loader
from unittest import mock

@pytest.fixture(scope="module")
def made():
    loader.call("POST", "/storage/v1/b", json={"name": "made"})
    yield
    open("torn down", "w").close()

@pytest.fixture
def warm():
    (read := functools.cache(loader.read))("a")
    return read

def test_shares_a_fixture_that_makes_requests(made):
    with mock.patch("importlib.import_module", side_effect=ImportError) as patched:
        pass
    patched.assert_not_called()

def test_expects_no_other_bucket(made):
    assert loader.call("GET", "/storage/v1/b/absent/o").status_code == 404

def test_cached(warm, settings):
    assert settings == "of another plugin"
    warm("a")

def test_here(cpu_process):
    assert cpu_process.size == 1
"""


def test_fixtures_of_wider_scope_and_of_other_plugins(repository):
    repository.write("test_it.py", SHARED)
    repository.write("test_later.py", "def test_in_another_file():\n    pass\n")
    plugin = "import pytest\n@pytest.fixture\ndef settings():\n    return 'of another plugin'\n"
    repository.write("other_plugin.py", plugin)
    result = repository.pytest(*GATE, "-p", "other_plugin", "--benchmark-json=run.json")
    result.assert_outcomes(passed=5)
    rows = json.loads((repository.path / "run.json").read_text())["benchmarks"]
    assert [row["name"] for row in rows] == [
        "test_expects_no_other_bucket",
        "test_cached",
        "<fixture made>",
    ]


def test_ctrl_c_ends_a_stuck_test_and_tears_its_fixtures_down(repository):
    stuck = "def test_stuck(made):\n    open('began', 'w').close()\n    time.sleep(600)\n"
    repository.write("test_it.py", SHARED + stuck)
    with subprocess.Popen([repository.python, "-m", "pytest", *GATE, "-k", "stuck"]) as process:
        while process.poll() is None and not (repository.path / "began").exists():
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 2
    assert (repository.path / "torn down").exists()
