"""Counts from the clients' HTTP layers, held to the store's own, with and without faults."""

import re

import pytest

from gcsperf.base.errors import WorkloadError
from gcsperf.store import CONTROL
from tests.cases import MAIN_CLIENTS, counts_of, nightly
from tests.conftest import open_gcs

FIRST = [("lightning.load", client) for client in MAIN_CLIENTS]
FURTHER = [
    (name, client)
    for name in ("lightning.save", "fsdp.fit", "llama.load", "jax_loader.stream")
    for client in MAIN_CLIENTS
] + [("ddp.train", None)]
FAULT = "429|503|A fault|[Cc]onnection|[Dd]isconnected"


def count_on_both_sides(backend):
    start, stop, in_store = backend.start_counting, backend.stop_counting, {}

    def start_both(how):
        backend.admin.call("POST", f"{CONTROL}/start", json={"network": "2ms,0MB/s"})
        return start(how)

    def stop_both(is_aborted=False):
        in_store.update(backend.admin.call("POST", f"{CONTROL}/stop").json()["counts"])
        return stop(is_aborted)

    backend.start_counting, backend.stop_counting = start_both, stop_both
    return in_store


@pytest.mark.parametrize("cases", [FIRST, nightly(FURTHER)], ids=["first", "further"])
def test_the_clients_counts_equal_the_stores(serve, run_small, cases):
    with open_gcs(serve()) as backend:
        in_store = count_on_both_sides(backend)
        for name, client in cases:
            changes = {"client": client} if client else {}
            changes |= {"workers": 1} if "jax" in name else {}
            in_clients = dict(counts_of(run_small(name, backend=backend, **changes)))
            # gcsfs cancels the loser of a stat and a list, sometimes before it is sent.
            # The list begins with a lookup of the bucket's layout, which is cancelled with it.
            for raced in ("stat", "list", "layout_lookups"):
                assert 0 <= in_clients.pop(raced) - in_store.pop(raced) <= 5, (name, client)
            for billed in ("class_a_requests", "class_b_requests"):
                assert 0 <= in_clients.pop(billed) - in_store.pop(billed) <= 5, (name, client)
            assert in_clients == in_store, (name, client)


def read_often(rank):
    import gcsfs

    for round in rank.rounds():
        fs, url = gcsfs.GCSFileSystem(), f"{round.folder}/a"
        fs.pipe_file(url, b"x" * 1000)
        with round.timed():
            fs.cat_ranges([url] * 100, list(range(100)), [1000] * 100)


@pytest.mark.parametrize("kind", ["429", nightly("reset")])
def test_retries_show_in_both_counts(serve, run_trial, kind):
    with open_gcs(serve("--faults=3%", f"--fault-kinds={kind}")) as backend:
        in_store = count_on_both_sides(backend)
        in_clients = counts_of(run_trial(read_often, backend=backend))
    assert in_clients["retries"] > 0
    assert in_clients["retries"] == pytest.approx(in_store["retries"], abs=1)


@pytest.mark.nightly
def test_under_faults_every_workload_ends_verified_or_with_the_cause(serve, run_small):
    retries = 0
    with open_gcs(admin := serve("--faults=5%", "--seed=1")) as backend:
        for name, changes in (
            ("lightning.save", {"client": "gcsfs"}),
            ("fsdp.fit", {}),
            ("llama.load", {}),
            ("jax_loader.stream", {}),
            ("ddp.train", {}),
        ):
            failure = ""
            try:
                retries += counts_of(run_small(name, backend=backend, **changes))["retries"]
            except WorkloadError as error:
                failure = str(error)
            # A client may give up on a fault. It may not hang, or go on with the wrong data.
            error = "Error|ServiceUnavailable|TooManyRequests"
            gave_up = rf"(?s)rank \d raised (?!ProofError).*({error})[^\n]*({FAULT})"
            # After a retry, Dataflux 1.4.0 may close its buffer while a view of it is still alive.
            is_of_dataflux = "raised BufferError" in failure and "dataflux_checkpoint" in failure
            assert not failure or is_of_dataflux or re.match(gave_up, failure), failure
        root = backend.root
    assert retries > 0
    assert (admin.objects(root), admin.uploads(root)) == ([], [])


SHARING = """
import os, pathlib, time
import pytest, requests

def work(rank, uploads, other):
    url = os.environ["STORAGE_EMULATOR_HOST"] + "/upload/storage/v1/b/goog-gcsperf/o"
    for round in rank.rounds():
        with round.timed():
            for step in ("begun", "done"):  # So that the two blocks overlap.
                pathlib.Path(f"{step}-{uploads}-{round.name}").touch()
                while not pathlib.Path(f"{step}-{other}-{round.name}").exists():
                    time.sleep(0.01)
                for _ in range(uploads if step == "begun" else 0):
                    requests.post(url, params={"name": f"{round.folder.prefix}/a"}, data=b"x")

@pytest.mark.parametrize("uploads", [5, 9])
def test_it(measure, cpu_process, bucket, uploads):
    measure(work, on=cpu_process, bucket=bucket, rounds=1, uploads=uploads, other=14 - uploads)
"""


@pytest.mark.nightly
def test_workers_that_share_a_store_keep_their_counts_apart(project, serve):
    project.write(SHARING)
    options = ("-n2", "--perf-gate=portable", f"--perf-endpoint={serve().endpoint}")
    assert project.run("perf", *options, "--benchmark-save=two").ret == 0
    rows = (row["extra_info"]["gcsperf"] for row in project.newest()["benchmarks"])
    assert [row["trials"][0]["counts"][0]["upload"] for row in rows] == [5, 9]
