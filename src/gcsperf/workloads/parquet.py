"""Parquet objects as a stream of rows. Loader workers import this module, and not JAX."""

import base64
import hashlib
from collections.abc import Iterator
from typing import Any

import dataflux_core.download
import gcsfs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from dataflux_pytorch import dataflux_iterable_dataset as dataflux
from torch.utils.data import IterableDataset, get_worker_info

from gcsperf.clients.environment import project
from gcsperf.parsing import Location
from gcsperf.workloads.datasets import SEED

COLUMNS = ["outputs", "image_base64_str"]
ROW_BYTES = 16 * 1024

Row = dict[str, Any]


def generate(number: int, size: int) -> bytes:
    random = np.random.default_rng([SEED, number])
    rows = range(max(size // ROW_BYTES, 1))
    columns = (
        [f"file {number} row {row}" for row in rows],
        [base64.b64encode(random.bytes(ROW_BYTES * 3 // 4)).decode() for _ in rows],
    )
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(columns, names=COLUMNS), sink, compression="none")
    return bytes(sink.getvalue())


def parse(data: bytes) -> list[Row]:
    table = pq.ParquetFile(pa.BufferReader(data)).read(columns=COLUMNS, use_threads=False)
    return list(table.to_pylist())


def digest(row: Row) -> bytes:
    parts = (value if isinstance(value, str) else repr(value) for value in map(row.get, COLUMNS))
    return hashlib.sha1("\0".join(parts).encode(), usedforsecurity=False).digest()[:8]


class GcsfsRows(IterableDataset[Row]):
    """Reads whole objects: streamed reads race the prefetcher, so their counts would wander."""

    def __init__(self, folder: Location, host: int, hosts: int) -> None:
        gcsfs.GCSFileSystem.clear_instance_cache()
        self._paths = sorted(gcsfs.GCSFileSystem().find(str(folder)))[host::hosts]

    def __iter__(self) -> Iterator[Row]:
        worker = get_worker_info()
        fs = gcsfs.GCSFileSystem()
        for path in self._paths[worker.id :: worker.num_workers] if worker else self._paths:
            yield from parse(fs.cat_file(path))


class DatafluxRows(IterableDataset[Row]):
    def __init__(self, folder: Location, host: int, hosts: int, composites: Location) -> None:
        # By default the listing starts a process for each CPU.
        config = dataflux.Config(prefix=folder.folder, sort_listing_results=True, num_processes=1)
        self._files = dataflux.DataFluxIterableDataset(project(), folder.bucket, config, parse)
        # Dataflux splits by loader worker, but not by host.
        self._files.objects = self._files.objects[host::hosts]
        self._composites = composites

    def __iter__(self) -> Iterator[Row]:
        # By default composites go to the bucket's root, where no clean-up could tell them apart.
        dataflux_core.download.COMPOSED_PREFIX = self._composites.folder
        for rows in self._files:
            yield from rows
