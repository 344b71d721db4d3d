"""The real clients get the same answers from the embedded store as from fake-gcs-server."""

import contextlib
import random

import gcsfs
import pytest
from google.api_core.exceptions import GoogleAPICallError
from google.auth.credentials import AnonymousCredentials
from google.cloud import storage

from gcsperf.base.errors import UsageError
from gcsperf.declarations.options import Options
from gcsperf.measure.backends import fake_gcs
from gcsperf.measure.backends.opening import open_backend

DATA = random.Random(0).randbytes(3 * 2**20)
ODD_NAMES = ["a b", "é/ü", "a+b", "100%", "a%2Fb", "q?x=1", "{x}", "a&b", "o/compose"]


class Clients:
    def __init__(self, endpoint, bucket):
        options = {"api_endpoint": endpoint}
        self.client = storage.Client("p", AnonymousCredentials(), client_options=options)
        self.bucket = self.client.create_bucket(bucket)
        self.fs = gcsfs.core.GCSFileSystem(token="anon", endpoint_url=endpoint)
        self.name = bucket

    def put(self, name, data=b"0123456789", **options):
        (blob := self.bucket.blob(name)).upload_from_string(data, **options)
        return blob

    def listed(self, *names, **options):
        for name in names:
            self.put(name)
        blobs = self.bucket.list_blobs(**options)
        return [[blob.name for blob in page] for page in blobs.pages], sorted(blobs.prefixes)

    def after(self, action, *names):
        action(*map(self.put, names))
        return {blob.name: blob.download_as_bytes() for blob in self.bucket.list_blobs()}

    def streamed(self):
        with self.fs.open(f"{self.name}/a", "wb", block_size=2**20) as file:
            for start in range(0, len(DATA), 700_000):
                file.write(DATA[start : start + 700_000])
        with self.bucket.blob("b").open("wb", chunk_size=2**20) as file:
            file.write(DATA)
        return (
            self.fs.cat_file(f"{self.name}/a") == self.bucket.blob("b").download_as_bytes() == DATA
        )

    def with_wrong_checksum(self):
        (blob := self.bucket.blob("a")).crc32c = "AAAAAA=="
        blob.upload_from_string(b"x", checksum=None)

    def versions(self):
        self.bucket.versioning_enabled = True
        self.bucket.patch()
        first, second = self.put("a", b"1").generation, self.put("a", b"2").generation
        self.bucket.delete_blob("a")
        self.put("a", b"3")
        self.bucket.delete_blob("a", generation=second)
        kept = [blob.download_as_bytes() for blob in self.bucket.list_blobs(versions=True)]
        return sorted(kept), self.bucket.blob("a", generation=first).download_as_bytes()

    def relabelled(self):
        for labels in ({"a": "1", "b": "2"}, {"b": "3"}):
            self.bucket.labels = labels
            self.bucket.patch()
        return self.client.get_bucket(self.name).labels

    def replaced_metadata(self):
        (blob := self.put("a")).metadata = {"a": "1"}
        blob.patch()
        blob.metadata = {"b": "2"}
        blob.update()
        return self.bucket.get_blob("a").metadata

    def held(self):
        (blob := self.put("a")).temporary_hold = True
        blob.patch()
        blob.delete()

    def odd_names(self):
        for name in ODD_NAMES:
            self.put(name, name.encode())
        return [self.fs.cat_file(f"{self.name}/{name}").decode() for name in ODD_NAMES]


# Each case, and the answer that Cloud Storage documents.
CASES = {
    "paging": (lambda c: c.listed(*"abcde", page_size=2)[0], [["a", "b"], ["c", "d"], ["e"]]),
    "delimiter": (lambda c: c.listed("a", "d/1", "d/2", delimiter="/"), ([["a"]], ["d/"])),
    "prefix": (lambda c: c.listed("r/1", "r1/1", prefix="r/")[0], [["r/1"]]),
    "offsets": (lambda c: c.listed(*"abcd", start_offset="b", end_offset="d")[0], [["b", "c"]]),
    "glob": (lambda c: c.listed("a.x", "b.y", "d/c.x", match_glob="*.x")[0], [["a.x"]]),
    "not modified": (
        lambda c: (blob := c.put("a")).reload(if_generation_not_match=blob.generation),
        304,
    ),
    "range": (lambda c: c.put("a").download_as_bytes(start=2, end=4), b"234"),
    "open range": (lambda c: c.put("a").download_as_bytes(start=7), b"789"),
    "suffix range": (lambda c: c.put("a").download_as_bytes(start=-2), b"89"),
    "range over the end": (lambda c: c.put("a").download_as_bytes(start=8, end=99), b"89"),
    "range past the end": (lambda c: c.put("a").download_as_bytes(start=10), 416),
    "empty object": (lambda c: c.put("a", b"").download_as_bytes(), b""),
    "create only": (lambda c: c.put("a") and c.put("a", if_generation_match=0), 412),
    "replace": (lambda c: c.put("a", b"x", if_generation_match=c.put("a").generation).size, 1),
    "stale read": (lambda c: c.put("a").download_as_bytes(if_generation_match=99999), 412),
    "stale delete": (lambda c: c.put("a").delete(if_generation_match=99999), 412),
    "crc32c": (lambda c: c.put("a", b"123456789").crc32c, "4waSgw=="),
    "md5": (lambda c: c.put("a", b"123456789").md5_hash, "JfnnlDI7RTiF9RgfG2JNCw=="),
    "md5 of a large object": (lambda c: bool(c.put("a", DATA).md5_hash), True),
    "wrong checksum": (Clients.with_wrong_checksum, 400),
    "missing object": (lambda c: c.bucket.blob("a").download_as_bytes(), 404),
    "missing delete": (lambda c: c.bucket.blob("a").delete(), 404),
    "missing bucket": (lambda c: list(c.client.list_blobs("absent")), 404),
    "bucket deleted": (lambda c: c.bucket.delete() or c.bucket.exists(), False),
    "odd names": (Clients.odd_names, ODD_NAMES),
    "resumable": (Clients.streamed, True),
    "compose": (
        lambda c: c.after(lambda *blobs: c.bucket.blob("c").compose(blobs), "a", "b")["c"],
        b"0123456789" * 2,
    ),
    "compose 33": (lambda c: c.bucket.blob("c").compose([c.put("a")] * 33), 400),
    "rename": (lambda c: list(c.after(lambda a: c.bucket.rename_blob(a, "x/b"), "a")), ["x/b"]),
    "move": (lambda c: list(c.after(lambda a: c.fs.mv(f"{c.name}/a", f"{c.name}/b"), "a")), ["b"]),
    "batch delete": (
        lambda c: list(
            c.after(lambda *_: c.fs.rm([f"{c.name}/a", f"{c.name}/d/b"]), "a", "d/b", "c")
        ),
        ["c"],
    ),
}

# Where a store departs from that, and what it answers. docs/limits.md lists these.
DIFFERENCES = {
    ("embedded", "md5 of a large object"): False,
    ("fake-gcs", "glob"): [["a.x", "b.y", "d/c.x"]],
    ("fake-gcs", "not modified"): None,
    ("fake-gcs", "stale read"): b"0123456789",
    ("fake-gcs", "stale delete"): None,
    ("fake-gcs", "wrong checksum"): None,
}


@pytest.fixture(
    scope="module", params=["embedded", pytest.param("fake-gcs", marks=pytest.mark.containers)]
)
def server(request):
    with contextlib.ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("NO_GCE_CHECK", "true")
        if request.param == "embedded":
            endpoint = stack.enter_context(
                contextlib.closing(open_backend(Options(), ()))
            ).admin.endpoint
        else:
            try:
                endpoint = stack.enter_context(fake_gcs.container())
            except UsageError as error:
                pytest.skip(str(error))
            # The container itself, not our front, which would answer for it.
            fake_gcs.wait_until_up(endpoint)
        yield request.param, endpoint


@pytest.mark.parametrize("name", CASES)
def test_same_answer(server, name):
    store, endpoint = server
    case, documented = CASES[name]
    clients = Clients(endpoint, f"case-{list(CASES).index(name)}")
    try:
        answer = case(clients)
    except GoogleAPICallError as error:
        answer = error.code
    assert answer == DIFFERENCES.get((store, name), documented)


# These are tried on the embedded store alone.
OF_A_BUCKETS_LIFE = {
    "full bucket": (lambda c: c.put("a") and c.bucket.delete(), 409),
    "versions": (Clients.versions, ([b"1", b"3"], b"1")),
    "no versions": (
        lambda c: len([c.put("a"), c.put("a"), *c.bucket.list_blobs(versions=True)]),
        3,
    ),
    "labels": (Clients.relabelled, {"b": "3"}),
    "update": (Clients.replaced_metadata, {"b": "2"}),
    "hold": (Clients.held, 403),
    "policy": (lambda c: c.bucket.get_iam_policy().bindings, []),
    "public": (lambda c: (blob := c.put("a")).make_public() or len(list(blob.acl)), 1),
    "unknown call": (lambda c: list(c.bucket.list_notifications()), 400),
}


@pytest.mark.parametrize("server", ["embedded"], indirect=True)
@pytest.mark.parametrize("name", OF_A_BUCKETS_LIFE)
def test_the_embedded_store_serves_what_ordinary_suites_use(server, name):
    case, documented = OF_A_BUCKETS_LIFE[name]
    try:
        answer = case(Clients(server[1], f"life-{list(OF_A_BUCKETS_LIFE).index(name)}"))
    except GoogleAPICallError as error:
        answer = error.code
    assert answer == documented
