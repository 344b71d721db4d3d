"""A user's benchmarks, with every public name of docs/tests.md."""

import enum
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from urllib.request import Request, urlopen

import pytest

from gcsperf import clock, generated, require


class Mode(enum.Enum):
    WHOLE = 1


@dataclass(frozen=True)
class Shape:
    size: int
    note: str = field(default="", metadata={"work": False})


def call(rank, method, place, data=None):
    url = f"{rank.store_url}/{place.bucket}/{place.prefix}"
    with urlopen(Request(url, data, method=method)) as answer:
        return answer.read()


def payload(size):
    return b"x" * size


def copy(rank, source, shape, make, mode, tags, limits, where):
    require((rank.index, rank.size, rank.hosts, rank.device) == (0, 1, 1, "cpu"), "one CPU rank")
    require(rank.scratch.is_dir() and where.is_dir(), "local folders")
    require(str(rank.folder) == f"gs://{rank.folder.bucket}/{rank.folder.prefix}", "a URL")
    seen = []
    for round in rank.rounds():
        with round.timed("copy"), ThreadPoolExecutor(1) as pool:
            with round.own_work():
                found = [call(rank, "GET", source / name) for name in ("size", "bytes", "file")]
            saving = pool.submit(call, rank, "PUT", round.folder / "state", make(shape.size))
            clock.compute(0.05)
            began = clock.now()
            saving.result()
            round.record("blocked", clock.now() - began)
        require(found == [generated("size", 1000), b"given", b"local"], "the bytes")
        round.record("fixed", 1.5)
        round.moved(shape.size)
        round.report(tags=len(tags))
        seen.append((round.is_warm_up, round.is_last))
    require(seen == [(True, False), (False, False), (False, True)], "a warm-up and two rounds")


@pytest.mark.perf_threshold("25%")
def test_copy(measure, single_process, bucket, accelerator, tmp_path):
    assert accelerator == "cpu"
    assert bucket.url.startswith("http://")
    (tmp_path / "file").write_bytes(b"local")
    measure(
        copy,
        on=single_process,
        bucket=bucket,
        rounds=2,
        source=measure.fill(bucket, {"size": 1000, "bytes": b"given", "file": tmp_path / "file"}),
        shape=Shape(1000, note=str(tmp_path)),
        make=payload,
        mode=Mode.WHOLE,
        tags=["a", 1, (2.5, None)],
        limits={"low": 0, "high": float("inf")},
        where=tmp_path,
    )


def write_shard(rank):
    call(rank, "PUT", rank.folder / str(rank.index), bytes(1000))


def read_shards(rank, shards):
    for round in rank.rounds():
        with round.timed():
            call(rank, "GET", shards / str(rank.index % 2))


def test_prepared(measure, cpu_process, bucket):
    shards = measure.prepare(write_shard, on=cpu_process.of(2), bucket=bucket)
    measure(f"{__name__}:read_shards", on=cpu_process.of(3), bucket=bucket, rounds=1, shards=shards)


def gather(rank, **arguments):
    for round in rank.rounds():
        with round.timed():
            require(rank.gather(rank.index) == list(range(rank.size)), "every rank, in order")


def test_torch_ranks(measure, process_group):
    measure(gather, on=process_group.of(2, device="cpu"), rounds=1)


def test_jax_ranks(measure, jax_hosts):
    measure(gather, on=jax_hosts, rounds=1)


def test_recipes(
    measure, cpu_process, bucket, lightning_model, fsdp_model, llama_model, mnist, parquet
):
    recipes = {"a": lightning_model, "b": fsdp_model, "c": llama_model, "d": mnist, "e": parquet}
    measure(gather, on=cpu_process, bucket=bucket, rounds=1, counts=False, **recipes)


def list_folder(rank):
    for round in rank.rounds():
        with round.timed():
            urlopen(f"{rank.store_url}/storage/v1/b/{rank.folder.bucket}/o?prefix=none/").close()


@pytest.mark.perf_bucket_type("flat", "hns")
def test_bucket_types(measure, cpu_process, bucket):
    measure(list_folder, on=cpu_process, bucket=bucket, rounds=1)


@pytest.mark.perf_faults("tails", seeds=2)
def test_bad_day(measure, cpu_process, bucket):
    measure(list_folder, on=cpu_process, bucket=bucket, rounds=1)


@pytest.mark.perf_scale(ranks=(2, 3, 4), to=64)
def test_growth(measure, cpu_process, process_group, bucket):
    measure(list_folder, on=cpu_process.of(process_group.size), bucket=bucket, rounds=1)


def test_plain(benchmark):
    benchmark.pedantic(sum, args=(range(1000),), rounds=5)
