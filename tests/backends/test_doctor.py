"""Faults of a first night, planted in a local stand-in for the service."""

import re

import pytest

from gcsperf.base.parsing import Location
from gcsperf.measure.backends import buckets
from gcsperf.measure.ranks.accelerators import driver_problem

FOLDER = Location("shared", "team")
ON_GCS = ("--perf-backend=gcs", "--perf-bucket=shared/team")
DENIED = "test@example.com does not have storage.objects.create access"


def unless_reading(status, message):
    return lambda request: None if request.method == "GET" else (status, message)


@pytest.mark.parametrize(
    ("refuse", "level", "text"),
    [
        (unless_reading(403, DENIED), "FAILED", f"write to gs://shared ({DENIED}); grant roles/"),
        (unless_reading(403, "Provided scope(s) are not authorized"), "FAILED", "scope storage-rw"),
        (lambda r: (401, "Invalid Credentials"), "FAILED", "gcloud auth application-default login"),
        (lambda r: (400, "Bucket is a requester pays bucket"), "FAILED", "is a requester-pays"),
        (lambda r: "uploads" in r.query and (403, "no"), "FAILED", "to upload in parts"),
        (lambda r: r.path.endswith("/b/shared") and (403, "no"), "warning", "storage.bucketViewer"),
        (lambda r: None, "ok", "may list, read, write, delete and upload in parts"),
    ],
)
def test_access(service, refuse, level, text):
    service.bucket()
    service.refuse = refuse
    checks = buckets.inspect(service.admin, FOLDER)
    assert [check.level for check in checks if text in check.text][:1] == [level]
    service.refuse = lambda request: None
    assert (service.admin.objects(FOLDER), service.admin.uploads(FOLDER)) == ([], [])


@pytest.mark.parametrize(
    ("settings", "level", "text"),
    [
        ({"locationType": "zone"}, "ok", "whose type is rapid"),
        ({"retentionPolicy": {"retentionPeriod": "9"}}, "FAILED", "retains or holds"),
        ({"hierarchicalNamespace": {"enabled": True}}, "ok", "whose type is hns"),
        ({"versioning": {"enabled": True}}, "warning", "object versions"),
        ({"storageClass": "COLDLINE"}, "warning", "is COLDLINE"),
        ({"softDeletePolicy": {"retentionDurationSeconds": "604800"}}, "warning", "for 7 days"),
    ],
)
def test_the_buckets_kind(service, settings, level, text):
    service.bucket(**settings)
    checks = buckets.inspect(service.admin, FOLDER)
    assert [check.level for check in checks if text in check.text] == [level]


@pytest.mark.nightly
def test_it_names_every_fault_at_once(project, service, monkeypatch):
    monkeypatch.setenv("API_ENDPOINT_OVERRIDE", service.admin.endpoint)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    options = ("--perf-accelerator=gpu", "--perf-set=model=70b", "--perf-set=scale=4")
    result = project.pytester.run("gcsperf", "doctor", *ON_GCS, *options)
    assert result.ret == 4
    result.stdout.fnmatch_lines(
        [
            "FAILED *no GPU can be used*",
            "FAILED *llama*GiB*",
            "FAILED *no usable Google credentials*",
        ]
    )


def test_it_passes_a_sound_bucket_with_an_estimate_and_names_a_missing_one(
    project, service, monkeypatch
):
    service.sign_in(project.path, monkeypatch)
    result = project.pytester.run("gcsperf", "doctor", *ON_GCS)
    assert result.ret == 4
    result.stdout.fnmatch_lines(["FAILED *gs://shared does not exist*"])
    service.bucket()
    result = project.pytester.run("gcsperf", "doctor", *ON_GCS, "--benchmark-save=base")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["ok *gave a token", "ok *estimate: * min *, and $0.*"])
    assert not project.saved()


SIGNED_IN = """
import gcsfs, requests, os
from google.cloud import storage

def work(rank):
    for round in rank.rounds():
        requests.get(os.environ["API_ENDPOINT_OVERRIDE"] + "/begin")
        with round.timed():
            gcsfs.GCSFileSystem(skip_instance_cache=True).pipe_file(str(round.folder / "a"), b"a")
            storage.Client().bucket("shared").blob(f"{round.folder.prefix}/a").download_as_bytes()
    requests.get(os.environ["API_ENDPOINT_OVERRIDE"] + "/end")

def test_it(measure, cpu_process, bucket):
    measure(work, on=cpu_process, bucket=bucket)
"""


def test_a_run_makes_the_same_checks_and_fetches_no_token_in_a_round(project, service, monkeypatch):
    project.write(SIGNED_IN)
    service.sign_in(project.path, monkeypatch)
    service.bucket()
    service.refuse = unless_reading(403, DENIED)
    result = project.run("perf", *ON_GCS)
    assert result.ret == 4
    result.stderr.fnmatch_lines([f"ERROR: no permission to * ({DENIED}); grant *"])
    service.refuse = lambda request: request.method == "PATCH" and (403, "the scope is storage-rw")
    result = project.run("perf", *ON_GCS, "--perf-gate=portable")
    assert result.ret == 0
    result.stdout.fnmatch_lines(["*no modelled time: a real bucket*"])
    assert "more from outside Google Cloud" in " ".join(result.stdout.str().split())
    trials = re.findall("GET /begin(.*?)GET /end", " ".join(service.requests))
    assert ["POST /token" in requests for requests in trials] == [False]


@pytest.mark.parametrize(("driver", "is_too_old"), [("535.183.01", True), ("580.65.06", False)])
def test_cuda_13_needs_driver_580(tmp_path, monkeypatch, driver, is_too_old):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {driver}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert ("needs driver 580" in str(driver_problem("13.0"))) == is_too_old
