"""gRPC, hierarchical and Rapid buckets, with the real clients. It is the contract with grpclib."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gcsperf import clock, require
from gcsperf.base.errors import WorkloadError
from gcsperf.measure import TrialKind
from gcsperf.service.bucket_types import BUCKET_TYPES, FLAT

MB = 10**6
KEPT_OPEN = []


@pytest.fixture
def on(store, run_trial):
    """One portable trial on a bucket of that type, where a request takes 10 ms and a MB 10 more."""

    def run(bucket_type, workload, **arguments):
        assert store.use_bucket_type(BUCKET_TYPES[bucket_type])
        given = {"network": "10ms,100MB/s", "bucket_type": bucket_type} | arguments
        return run_trial(workload, kind=TrialKind.PORTABLE, **given)

    yield run
    store.use_bucket_type(FLAT)


def figure(measured, name):
    return measured.portable[""][0].values(name)[0]


def warm_client(rank):
    import gcsfs

    files = gcsfs.GCSFileSystem()
    files.pipe({str(rank.folder / str(number)): bytes(MB) for number in range(4)})
    return files


def read_four(rank, threads):
    files = warm_client(rank)
    paths = [str(rank.folder / str(number)) for number in range(4)]
    for round in rank.rounds():
        with ThreadPoolExecutor(threads) as pool, round.timed():
            read = list(pool.map(files.cat_file, paths))
        require(read == [bytes(MB)] * 4, "the bytes differ")


@pytest.mark.parametrize(("threads", "turns"), [(1, 4), (4, 1)])
def test_a_read_costs_its_streams_opening_and_its_range(on, threads, turns):
    measured = on("rapid", read_four, threads=threads)
    assert (figure(measured, "download"), figure(measured, "bytes_down")) == (4, 4 * MB)
    # gcsfs looks the object up, opens a stream, and reads a range of a MB.
    expected = turns * (0.01 + 0.01 + 0.02)
    assert figure(measured, "modelled_time") == pytest.approx(expected, abs=1e-4)
    reads = (span for span in measured.trace.spans if span.kind == "download")
    assert all("test_grpc.py" in measured.trace.caller(span).site for span in reads)


def append_and_finalize(rank):
    from google.api_core.exceptions import BadRequest
    from google.cloud import storage

    files = warm_client(rank)
    for round in rank.rounds():
        log = str(round.folder / "log")
        with round.timed():
            with files.open(log, "wb") as file:
                file.write(b"one")
            with files.open(log, "ab", finalize_on_close=True) as file:
                file.write(b"two")
        require(files.cat_file(log) == b"onetwo", "the append was lost")
        with pytest.raises(Exception, match="finalized"):
            files.open(log, "ab").write(b"three")
        with pytest.raises(BadRequest, match="requires appendable objects"):
            storage.Client().bucket(round.folder.bucket).blob("a").upload_from_string("x")


def test_a_rapid_object_is_taken_over_and_finalized(on):
    assert figure(on("rapid", append_and_finalize), "bytes_up") == 6


def leave_a_stream_open(rank):
    files = warm_client(rank)
    for round in rank.rounds():
        with round.timed():
            KEPT_OPEN.append(files.open(str(round.folder / "log"), "wb"))
            KEPT_OPEN[-1].write(b"x")
            KEPT_OPEN[-1].flush()


def test_a_stream_that_is_never_closed_fails_its_test(on):
    with pytest.raises(WorkloadError, match=r"never closed.*/log"):
        on("rapid", leave_a_stream_open)


def rename(rank):
    files = warm_client(rank)
    for round in rank.rounds():
        files.pipe({str(round.folder / f"old/{number}"): b"x" for number in range(20)})
        with round.timed():
            files.mv(str(round.folder / "old"), str(round.folder / "new"), recursive=True)
        require(len(files.find(str(round.folder / "new"))) == 20, "a file was lost")
        require(not files.exists(str(round.folder / "old")), "the old folder is left")


def test_a_hierarchical_bucket_renames_a_folder_in_one_request(on):
    assert figure(on("hns", rename), "other") == 1
    assert figure(on("flat", rename), "other") >= 20


def remove(rank, batchsize):
    files = warm_client(rank)
    for round in rank.rounds():
        paths = [str(round.folder / str(number)) for number in range(300)]
        files.pipe(dict.fromkeys(paths, b"x"))
        with round.timed():
            files.rm(paths, batchsize=batchsize)


def test_gcsfs_deletes_in_batches(on):
    assert figure(on("flat", remove, batchsize=100), "delete") == 3


def call_the_control_api(rank):
    import os

    import grpc
    from google.cloud import storage_control_v2 as control

    channel = grpc.insecure_channel(os.environ["STORAGE_EMULATOR_HOST"].removeprefix("http://"))
    transport = control.services.storage_control.transports.StorageControlGrpcTransport
    client = control.StorageControlClient(transport=transport(channel=channel))
    bucket = f"projects/_/buckets/{rank.folder.bucket}"
    for round in rank.rounds():
        with round.timed():
            began = time.monotonic()
            with pytest.raises(Exception, match="504"):
                client.get_storage_layout(name=f"{bucket}/storageLayout", timeout=3, retry=None)
            round.report(waited=time.monotonic() - began)
        with pytest.raises(Exception, match=r"501 .*ListAnywhereCaches"):
            client.list_anywhere_caches(parent=bucket)


def test_a_deadline_runs_on_the_virtual_clock_and_a_missing_call_is_named(on):
    measured = on("flat", call_the_control_api, faults="stalls:share=1,seeds=1")
    # gRPC keeps its own deadlines, in whole milliseconds that it rounds up.
    assert measured.reported["waited"] == [pytest.approx(3.0015, abs=1.5e-3)]


def through_tensorstore(rank):
    import os

    import tensorstore

    address = os.environ["STORAGE_EMULATOR_HOST"].removeprefix("http://")
    for round in rank.rounds():
        spec = {"driver": "gcs_grpc", "bucket": round.folder.bucket, "path": round.folder.folder}
        keys = tensorstore.KvStore.open(spec | {"endpoint": address}).result()
        with round.timed():
            keys["a"] = bytes(3 * MB)
            require(keys["a"] == bytes(3 * MB) and keys.list().result() == [b"a"], "a is wrong")
            del keys["a"]


def test_tensorstore_writes_reads_lists_and_deletes(on):
    pytest.importorskip("tensorstore")
    measured = on("flat", through_tensorstore)
    assert [figure(measured, name) for name in ("download", "list", "delete")] == [1, 1, 1]


def write_and_read_small(rank):
    files = warm_client(rank)
    for round in rank.rounds():
        with files.open(str(rank.folder / "0"), cache_type="none") as file, round.timed():
            began = clock.now()
            for number in range(10):
                files.pipe_file(str(round.folder / str(number)), bytes(2**17))
            written = clock.now()
            for number in range(10):
                file.seek(number * 70_000)
                file.read(2**12)
            round.record("writes", written - began)
            round.record("reads", clock.now() - written)


def test_a_rapid_bucket_speeds_up_small_reads_and_hardly_small_writes(on):
    def seconds(bucket_type, network):
        rows = on(bucket_type, write_and_read_small, network=network).portable
        return [rows[part][0].values("modelled_time")[0] for part in ("writes", "reads")]

    flat, rapid = seconds("flat", "gcs"), seconds("rapid", "rapid")
    assert 1 < flat[0] / rapid[0] < 1.5
    assert flat[1] / rapid[1] > 10
