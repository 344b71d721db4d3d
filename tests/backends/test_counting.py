"""Counts from the clients' HTTP layers, held to the store's own, with and without faults."""

import pytest

from gcsperf.errors import WorkloadError
from gcsperf.store import CONTROL
from tests.cases import counts_of
from tests.conftest import open_gcs

EVERY = [
    (name, client)
    for name in ("lightning.save", "lightning.load", "fsdp.fit", "llama.load", "jax_loader.stream")
    for client in ("dataflux", "gcsfs")
] + [("ddp.train", None)]


def count_on_both_sides(backend):
    start, stop, in_store = backend.start_counting, backend.stop_counting, {}

    def start_both():
        start()
        backend.admin.call("POST", f"{CONTROL}/start", params={"network": "2ms,0MB/s"})

    def stop_both():
        in_store.update(backend.admin.call("POST", f"{CONTROL}/stop").json())
        return stop()

    backend.start_counting, backend.stop_counting = start_both, stop_both
    return in_store


def test_the_clients_counts_equal_the_stores(serve, run_small):
    with open_gcs(serve()) as backend:
        in_store = count_on_both_sides(backend)
        for name, client in EVERY:
            changes = {"client": client} if client else {}
            changes |= {"workers": 1} if "jax" in name else {}
            in_clients = dict(counts_of(run_small(name, backend=backend, **changes)))
            # gcsfs cancels the loser of a stat and a list, sometimes before it is sent.
            for raced in ("stat", "list"):
                assert 0 <= in_clients.pop(raced) - in_store.pop(raced) <= 5, (name, client)
            assert in_clients == in_store, (name, client)


@pytest.mark.parametrize("kind", ["429", "reset"])
def test_retries_show_in_both_counts(serve, run_small, kind):
    with open_gcs(serve("--faults=3%", f"--fault-kinds={kind}")) as backend:
        in_store = count_on_both_sides(backend)
        in_clients = counts_of(run_small("lightning.load", backend=backend, client="gcsfs"))
    assert in_clients["retries"] > 0
    assert in_clients["retries"] == pytest.approx(in_store["retries"], abs=1)


def test_under_faults_every_workload_ends_verified_or_with_the_cause(serve, run_small):
    verified = 0
    with open_gcs(admin := serve("--faults=5%", "--seed=1")) as backend:
        for name, client in EVERY:
            changes = {"client": client} if client else {}
            # Hundreds of reads, each with a back-off of seconds, would only take long.
            if client == "gcsfs" and name.endswith("load"):
                name = name.replace("load", "save")
            failure = ""
            try:
                verified += run_small(name, backend=backend, **changes).count
            except WorkloadError as error:
                failure = str(error)
            assert not failure or failure.startswith(("rank 0 raised", "rank 1 raised")), failure
        root = backend.root
    assert verified > 0
    assert (admin.objects(root), admin.uploads(root)) == ([], [])
