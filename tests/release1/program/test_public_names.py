"""Uses each public name of release 1. Never edit it: it stands for the programs of its users."""

import enum
import os
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from gcsperf import require


class Mode(enum.Enum):
    WHOLE = 1


@dataclass(frozen=True)
class Shape:
    size: int
    note: str = field(default="", metadata={"work": False})


def payload(size):
    return b"x" * size


def copy(rank, shape, make, mode, tags, limits, where):
    import gcsfs

    require((rank.index, rank.size, rank.hosts, rank.device) == (0, 1, 1, "cpu"), "one CPU rank")
    require(rank.scratch.is_dir() and where.is_dir(), "local folders")
    require(str(rank.folder) == f"gs://{rank.folder.bucket}/{rank.folder.prefix}", "a URL")
    lasts = []
    for round in rank.rounds():
        fs, url = gcsfs.GCSFileSystem(skip_instance_cache=True), str(round.folder / "state")
        with round.timed("copy"):
            with round.own_work():
                fs.pipe_file(url, make(shape.size))
            for _ in range(int(os.environ.get("UPLOADS", 1)) - 1):
                fs.pipe_file(url, b"")
        round.record("fixed", float(os.environ.get("SECONDS_TAKEN", 1)) + len(lasts) / 1000)
        round.moved(shape.size)
        round.report(memory=1, tags=len(tags))
        lasts.append(round.is_last)
    require(lasts == [False, False, True], "a warm-up and two rounds")


def test_copy(measure, single_process, bucket, accelerator, tmp_path):
    assert accelerator == "cpu"
    measure(
        copy,
        on=single_process,
        bucket=bucket,
        rounds=2,
        shape=Shape(1000, note=str(tmp_path)),
        make=payload,
        mode=Mode.WHOLE,
        tags=["a", 1, (2.5, None)],
        limits={"low": 0, "high": float("inf")},
        where=Path(tmp_path),
    )


def gather(rank, **arguments):
    for round in rank.rounds():
        with round.timed():
            require(rank.gather(rank.index) == list(range(rank.size)), "every rank, in order")


def test_torch_ranks(measure, process_group):
    measure(gather, on=process_group, rounds=1)


def test_jax_ranks(measure, jax_hosts):
    measure(gather, on=jax_hosts, rounds=1)


@pytest.mark.perf_threshold("20000000%")
def test_recipes(
    measure, cpu_process, bucket, lightning_model, fsdp_model, llama_model, mnist, parquet
):
    recipes = {"a": lightning_model, "b": fsdp_model, "c": llama_model, "d": mnist, "e": parquet}
    measure(gather, on=cpu_process, bucket=bucket, counts=False, **recipes)


def test_arguments_named_like_the_runs_fields(measure, cpu_process, bucket):
    measure(gather, on=cpu_process, bucket=bucket, backend="mine", ranks=1, device="tape")


def test_plain(benchmark):
    benchmark.pedantic(sum, args=(range(1000),), rounds=5)
