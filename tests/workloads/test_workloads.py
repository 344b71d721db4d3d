import csv
import io

import pytest
import torch

from gcsperf.base.errors import WorkloadError
from gcsperf.base.parsing import Location
from gcsperf.measure import TrialKind
from gcsperf.measure.ranks.group import ProcessGroup
from gcsperf.suite.workloads.jax_loader import Parquet
from tests.cases import LLAMA, MAIN_CLIENTS, counts_of, needs_dataflux, small
from tests.workloads.spoilers import drop_a_row, flip_a_byte, lose, spoiled


@pytest.mark.parametrize(
    ("name", "when", "spoil", "ending", "message"),
    [
        ("lightning.save", "after", flip_a_byte, "new.ckpt", "differs from the saved one"),
        ("lightning.load", "before", flip_a_byte, "saved/new.ckpt", "differs from the saved one"),
        ("fsdp.fit", "after", flip_a_byte, "2.ckpt/__1_0.distcp", "differs from the saved one"),
        ("fsdp.fit", "after", lose, "1.ckpt/__1_0.distcp", "000001.ckpt lacks __1_0.distcp"),
        ("llama.save", "after", flip_a_byte, ".distcp", "differs from the saved one"),
        ("llama.save", "after", lose, ".distcp", "No such object"),
        ("llama.load", "before", flip_a_byte, ".distcp", "differs from the saved one"),
        ("ddp.train", "after", flip_a_byte, "mnist.pt", "weight differs from the saved one"),
        ("ddp.train", "after", lose, ".gcsperf", r"TensorBoard has Loss/train for epochs \[1\]"),
        ("jax_loader.stream", "before", drop_a_row, ".parquet", "of 64 rows, 1 reached no host"),
    ],
)
def test_the_proof_catches_spoiled_data(run_trial, store, name, when, spoil, ending, message):
    real, arguments = small(name)
    with pytest.raises(WorkloadError, match=message):
        run_trial(
            spoiled,
            real=real,
            kind=TrialKind.PORTABLE,
            when=when,
            spoil=spoil,
            ending=ending,
            **arguments,
        )
    assert not [item for item in store.admin.objects(store.root) if "trial" in item["name"]]


@pytest.mark.parametrize(
    "client",
    [
        *MAIN_CLIENTS,
        pytest.param("dataflux_async", marks=needs_dataflux),
        pytest.param("dataflux_raw", marks=needs_dataflux),
    ],
)
def test_save_only_latest_includes_the_delete(run_small, client):
    measured = run_small("lightning.save", client=client, save_only_latest=True)
    assert counts_of(measured)["delete"] == 1


@needs_dataflux
def test_disable_multipart_saves_in_one_stream(run_small):
    assert counts_of(run_small("lightning.save"))["upload"] == 3
    assert counts_of(run_small("lightning.save", disable_multipart=True))["upload"] == 2


def test_fsdp_proves_the_last_checkpoint_when_training_goes_on_past_it(run_small):
    measured = run_small("fsdp.fit", settings={"max_steps": 3, "steps_per_save": 2})
    assert measured.rows == ["fit", "blocked"]


def test_llama_saves_each_tensor_once_however_many_ranks_hold_it(run_small):
    measured = run_small("llama.save", on=ProcessGroup(4))  # One has nothing to save.
    assert counts_of(measured)["bytes_up"] == pytest.approx(LLAMA.size(), rel=0.05)
    assert measured.reported["bytes_on_rank_2"] == [LLAMA.size("sgd", 2, 4)]


def test_ddp_learns_in_the_one_step_an_epoch_that_many_ranks_leave(run_small):
    assert run_small("ddp.train", settings={"batch_size": 3000}).rows


def test_ddp_refuses_a_model_that_learned_nothing(run_small):
    with pytest.raises(WorkloadError, match="near chance"):
        run_small("ddp.train", settings={"learning_rate": 1e-9})


@pytest.mark.nightly
def test_ddp_leaves_the_model_where_asked_and_touches_nothing_else(project):
    (theirs := project.path / "out").mkdir()
    (theirs / "0.pt").write_text("someone's")
    places = [f"--perf-set={name}=out" for name in ("model_dir", "checkpoint_dir")]
    project.suite(
        "--perf-gate=portable", "-k", "gcsfs-multi", "--perf-set=init_method=env://", *places
    ).assert_outcomes(1)
    assert sorted(path.name for path in theirs.iterdir()) == ["0.pt", "mnist.pt"]
    assert torch.load(theirs / "mnist.pt")["weight"].shape == (10, 784)


@pytest.mark.parametrize("client", MAIN_CLIENTS)
def test_a_host_with_an_empty_share_does_not_hang(run_small, client):
    measured = run_small("jax_loader.stream", client=client, data=Parquet(1, 2**20))
    assert counts_of(measured)["download"] == 2


def test_a_cut_epoch_is_recorded_in_the_metrics_that_stay(run_small, store):
    metrics = Location(store.root.bucket, "metrics")
    settings = {"max_steps": 3, "local_batch_size": 16, "gcs_metrics_bucket": metrics}
    run_small("jax_loader.stream", settings=settings | {"run_name": "night"})

    def table(name):
        text = store.admin.call("GET", f"/{metrics.bucket}/metrics/night/{name}/1.csv").text
        return [row[:-1] for row in csv.reader(io.StringIO(text)) if float(row[-1]) > 0]

    steps = [["1", "0", "0"], ["1", "0", "1"], ["1", "1", "0"]]
    assert table("per_step_time") == table("per_step_data_loading_time") == steps
    assert table("per_epoch_time") == [["1", "0"], ["1", "1"]]
    assert table("total_training_time") == [["1"]]
    assert not [item for item in store.admin.objects(store.root) if "trial" in item["name"]]


@pytest.mark.parametrize("name", ["lightning.save", "llama.load", "jax_loader.stream"])
@pytest.mark.nightly
def test_a_client_that_the_workload_has_no_variant_for_is_an_error(run_small, name):
    with pytest.raises(WorkloadError, match=r"ValueError: .*gcsfuse"):
        run_small(name, client="gcsfuse")


@needs_dataflux
def test_dataflux_lists_objects_of_any_storage_class(run_trial, store):
    store.admin.call("POST", "/storage/v1/b", json={"name": "cold", "storageClass": "NEARLINE"})
    store.admin.write((folder := Location("cold", "data")) / "a", b"a")
    listing = "gcsperf.suite.workloads.jax_loader.steps:list_objects"
    data = Parquet(1, 1, folder=folder, names=("a",))
    assert run_trial(listing, kind=TrialKind.PORTABLE, data=data, client="dataflux").rows
