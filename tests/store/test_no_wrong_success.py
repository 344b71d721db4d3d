"""The store does what a call asks, or refuses it by name."""

import pytest
import requests
from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage


@pytest.fixture
def client(serve):
    options = {"api_endpoint": serve().endpoint}
    return storage.Client("project", AnonymousCredentials(), client_options=options)


def upload(bucket, name, data=b"x", **options):
    (blob := bucket.blob(name)).upload_from_string(data, **options)
    return blob


def test_objects(client):
    bucket = client.bucket("shared")
    log = upload(bucket, "log", b"one")
    log.compose([log, upload(bucket, "more", b"two")])
    assert (log.download_as_bytes(if_etag_match=log.etag), log.component_count) == (b"onetwo", 2)
    with pytest.raises(exceptions.NotModified):
        bucket.blob("log").download_as_bytes(if_etag_not_match=log.etag)
    stale = log.etag
    log.temporary_hold, log.metadata = True, {"a": "b"}
    log.patch()
    log.make_public()
    with pytest.raises(exceptions.PreconditionFailed):
        log.reload(if_etag_match=stale)

    copy = bucket.copy_blob(log, bucket, "copy")
    assert (copy.metadata, copy.temporary_hold, list(copy.acl)) == ({"a": "b"}, None, [])
    with pytest.raises(exceptions.Forbidden):
        bucket.move_blob(log, "moved")
    assert not bucket.blob("moved").exists()
    assert upload(bucket, "open", predefined_acl="publicRead").acl.has_entity("allUsers")
    with pytest.raises(exceptions.BadRequest, match="customer-supplied"):
        bucket.blob("secret", encryption_key=bytes(32)).upload_from_string(b"x")


def test_buckets(client):
    bucket = client.bucket("own")
    bucket.versioning_enabled, bucket.labels = True, {"a": "1", "b": "2"}
    client.create_bucket(bucket)
    old = upload(bucket, "a", b"one").generation
    upload(bucket, "a", b"two")

    def copy(header, value):
        headers = {"x-goog-copy-source": "own/a", f"x-goog-copy-source-{header}": str(value)}
        return requests.put(f"{client.api_endpoint}/own/copy", headers=headers).status_code

    assert (copy("generation", old), copy("if-generation-match", old)) == (200, 412)
    assert bucket.blob("copy").download_as_bytes() == b"one"

    bucket.labels, bucket.default_event_based_hold = {"a": "1"}, True
    bucket.update()
    assert (client.get_bucket("own").labels, upload(bucket, "b").event_based_hold) == (
        {"a": "1"},
        True,
    )
    with pytest.raises(exceptions.PreconditionFailed):
        bucket.reload(if_metageneration_match=999)
    bucket.retention_period = 3600
    with pytest.raises(exceptions.BadRequest, match="retentionPolicy"):
        bucket.patch()
    assert [each.name for each in client.list_buckets(page_size=1)] == ["own", "shared"]


def test_serve_shows_a_folder(serve, tmp_path):
    (tmp_path / "a").write_text("local")
    endpoint = serve(f"--from={tmp_path}=gs://data/set").endpoint
    assert requests.get(f"{endpoint}/data/set/a").text == "local"
