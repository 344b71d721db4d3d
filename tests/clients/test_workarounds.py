from gcsperf.measure import TrialKind
from tests.cases import needs_dataflux
from tests.conftest import CLIENTS

TODAY = {
    "gcs-torch-dataflux": "1.4.0",
    "google-cloud-storage": "3.18.2",
    "lightning": "2.6.6",
    "gcsfs": "2026.12.0",
}


def needed(changes):
    every = [each for client in CLIENTS for each in client.workarounds]
    return {each.name for each in every if each.is_needed((TODAY | changes).get)}


def test_each_applies_only_to_the_versions_that_need_it():
    assert needed({"gcs-torch-dataflux": "1.5.0"}) == needed({"gcs-torch-dataflux": None}) == set()
    assert needed({}) - needed({"google-cloud-storage": "2.19.0"}) == {"dataflux-retry-converter"}
    for version in ("2026.8.1", "2026.10.2"):
        assert needed({"gcsfs": version}) - needed({}) == {"gcsfs-no-grpc"}


def resume(rank, client):
    import torch

    from gcsperf.suite.workloads.lightning.steps import plugin_for

    for round in rank.rounds():
        plugin, url = plugin_for(client), f"{round.folder}/a.ckpt"
        plugin.save_checkpoint({"weights": torch.ones(2)}, url)
        with round.timed():
            round.report(total=plugin.load_checkpoint(url, weights_only=True)["weights"].sum())


@needs_dataflux
def test_dataflux_takes_the_argument_that_lightning_resumes_with(run_trial):
    assert run_trial(resume, kind=TrialKind.PORTABLE, client="dataflux").reported == {"total": [2]}
