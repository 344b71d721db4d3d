"""fake-gcs-server in a container, and gcsfuse on a mount. Each skips where its tool is absent."""

import json
from pathlib import Path

import psutil
import pytest

from gcsperf.suite.clients import gcsfuse
from gcsperf.suite.workloads.ddp.folders import mounted_path


@pytest.mark.containers
@pytest.mark.nightly
def test_all_five_workloads_on_fake_gcs(project):
    # Each workload with each client is enough here; the embedded store's test runs every variant.
    repeats = "adamw or local or single or workers or -sync"
    result = project.suite(
        "--perf-backend=fake-gcs", "-k", f"not (gcsfuse or {repeats})", "--perf-gate=portable"
    )
    if "needs a container engine" in result.stderr.str():
        pytest.skip("no container engine")
    result.assert_outcomes(passed=19)


def fuse_mounts():
    """Other tests mount network namespaces meanwhile."""
    return [mount for mount in psutil.disk_partitions(all=True) if "fuse" in mount.fstype]


@pytest.mark.nightly
def test_ddp_reads_through_a_real_mount_and_past_the_kernels_cache(project):
    if reason := gcsfuse.why_unavailable(Path("/gcs"), None):
        pytest.skip(reason)
    mounts = fuse_mounts()
    project.suite(
        "--perf-gate=portable", "-k", "gcsfuse", "--benchmark-json=run.json"
    ).assert_outcomes(passed=2)
    rows = json.loads((project.path / "run.json").read_text())["benchmarks"]
    for row in (row["extra_info"]["gcsperf"] for row in rows):
        assert row["trials"][0]["counts"][0]["bytes_down"] > 31_400 * row["work"]["ranks"]
    assert fuse_mounts() == mounts


def test_a_plain_directory_is_never_a_mount(tmp_path, monkeypatch):
    (tmp_path / "shared").mkdir()
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "no bucket is mounted" in gcsfuse.why_unavailable(tmp_path, "shared")


def test_only_the_prefix_of_a_url_changes():
    assert mounted_path("gs://b/x/gs://y", Path("/gcs")) == "/gcs/b/x/gs://y"
    assert mounted_path("/data/gs://y", Path("/gcs")) == "/data/gs://y"
