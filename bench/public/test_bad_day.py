"""A small checkpoint through gcsfs, for bench/bad_days.py. PREFIX only renames its objects."""

import os

import gcsfs

from gcsperf import require

FILES = 8


def save_and_load(rank):
    prefix = os.environ.get("PREFIX", "shard")
    for round in rank.rounds():
        files = gcsfs.GCSFileSystem(skip_instance_cache=True)
        folder = f"{round.folder.bucket}/{round.folder.prefix}"
        state = {f"{folder}/{prefix}{n}": bytes(50_000 * (n + 1)) for n in range(FILES)}
        with round.timed():
            files.pipe(state)
            loaded = files.cat(list(state))
        require(loaded == state, "the checkpoint differs")


def test_save_and_load(measure, cpu_process, bucket):
    measure(save_and_load, on=cpu_process, bucket=bucket, rounds=5)
