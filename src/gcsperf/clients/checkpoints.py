"""New clients for checkpoints. Each call starts cold, as the first save of a job does."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gcsfs
from lightning.pytorch.plugins.io import CheckpointIO, TorchCheckpointIO
from torch.distributed.checkpoint import FileSystemReader, FileSystemWriter
from torch.distributed.checkpoint._fsspec_filesystem import FsspecReader, FsspecWriter
from torch.distributed.checkpoint.filesystem import FileSystem

from gcsperf.clients import objects, workarounds
from gcsperf.clients.environment import project
from gcsperf.parsing import Location

workarounds.mend_dataflux()

from dataflux_pytorch import lightning as dataflux  # noqa: E402
from dataflux_pytorch.dataflux_checkpoint import DatafluxCheckpoint  # noqa: E402


def forget_gcsfs() -> None:
    """gcsfs caches its instances, and they their connections and listings."""
    gcsfs.GCSFileSystem.clear_instance_cache()


def lightning_plugin(client: str, disable_multipart: bool = False) -> CheckpointIO:
    if client == "gcsfs":
        forget_gcsfs()
        return TorchCheckpointIO()
    kind = (
        dataflux.DatafluxLightningAsyncCheckpoint
        if client == "dataflux_async"
        else dataflux.DatafluxLightningCheckpoint
    )
    plugin: CheckpointIO = kind(project(), disable_multipart=disable_multipart)
    return plugin


def dataflux_raw(bucket: str) -> Any:
    return DatafluxCheckpoint(project(), bucket)


def sharded_writer(client: str, folder: Location) -> FileSystemWriter:
    if client == "gcsfs":
        # Otherwise each file ends with os.sync(), which times this machine's disks.
        return FsspecWriter(str(folder), sync_files=False)
    writer: FileSystemWriter = dataflux.GCSDistributedWriter(str(folder), project())
    return writer


def sharded_reader(client: str, folder: Location) -> FileSystemReader:
    if client == "gcsfs":
        return FsspecReader(str(folder))
    reader: FileSystemReader = dataflux.GCSDistributedReader(str(folder), project())
    return reader


def proof_reader(folder: Location) -> FileSystemReader:
    """Reads each file in one request, and through neither of the clients under test."""

    class WholeObjects(FileSystem):
        @contextmanager
        def create_stream(self, path: Any, mode: str) -> Iterator[io.IOBase]:
            yield io.BytesIO(objects.read(folder / Path(path).name))

    reader = FileSystemReader(folder.prefix)
    reader.fs = WholeObjects()
    return reader
