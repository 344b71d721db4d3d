"""Six regressions that were released, each as a small benchmark of one's own."""

import io

import pytest

from gcsperf import require

MIB = 2**20


def fresh():
    import gcsfs

    return gcsfs.GCSFileSystem(skip_instance_cache=True)


def exists(fs, folder):
    require(fs.exists(folder), "the folder was not found")


def cat_file(fs, folder):
    for number in range(20):
        fs.cat_file(f"{folder}/{number}/a")


def open_and_read(fs, folder):
    for number in range(50):
        with fs.open(f"{folder}/{number}/a") as file:
            file.read()


def block_cache(fs, folder):
    with fs.open(f"{folder}/0/a", cache_type="blockcache", block_size=MIB // 4) as file:
        file.read(16 * MIB)


def background_cache(fs, folder):
    for number in range(12):
        with fs.open(f"{folder}/{number}/a", cache_type="background") as file:
            file.read()


def access(rank, call, objects, size):
    fresh().pipe({f"{rank.folder}/{number}/a": bytes(size) for number in range(objects)})
    for round in rank.rounds():
        fs = fresh()
        with round.timed():
            call(fs, str(rank.folder))


@pytest.mark.parametrize(
    ("call", "objects", "size"),
    [
        pytest.param(call, *shape, id=call.__name__)
        for call, *shape in (
            (exists, 200, 1),
            (cat_file, 20, 1000),
            (open_and_read, 50, 1000),
            (block_cache, 1, 16 * MIB),
            (background_cache, 12, 8 * MIB),
        )
    ],
)
def test_access(measure, cpu_process, bucket, call, objects, size):
    measure(access, on=cpu_process, bucket=bucket, rounds=1, call=call, objects=objects, size=size)


def async_save(rank):
    import torch
    from lightning.pytorch.plugins.io import AsyncCheckpointIO, TorchCheckpointIO

    state = {str(number): torch.ones(MIB // 4) for number in range(38)}
    for round in rank.rounds():
        plugin = AsyncCheckpointIO(TorchCheckpointIO())
        with round.timed():
            plugin.save_checkpoint(state, str(round.folder / "a.ckpt"))
            plugin.teardown()
        saved = torch.load(io.BytesIO(fresh().cat_file(str(round.folder / "a.ckpt"))))
        require(saved.keys() == state.keys(), "tensors are missing")


def test_async_save(measure, cpu_process, bucket):
    measure(async_save, on=cpu_process, bucket=bucket, rounds=1)
