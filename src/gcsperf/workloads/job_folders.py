"""Where the DDP job keeps its model, checkpoints and logs: a local folder or a bucket."""

import contextlib
import uuid

import fsspec
import gcsfs

from gcsperf.runner.stopwatch import Rank, Round
from gcsperf.workloads import settings
from gcsperf.workloads.datasets import Storage


class Folder:
    def __init__(self, url: str) -> None:
        self._fs, self._path = fsspec.url_to_fs(url)
        self._is_local = "://" not in url

    def write(self, name: str, data: bytes) -> None:
        if self._is_local:
            self._fs.makedirs(self._path, exist_ok=True)
        self._fs.pipe_file(f"{self._path}/{name}", data)

    def read(self, name: str) -> bytes:
        return bytes(self._fs.cat_file(f"{self._path}/{name}"))

    def delete(self, name: str) -> None:
        self._fs.rm_file(f"{self._path}/{name}")

    def names(self) -> list[str]:
        self._fs.invalidate_cache()
        return sorted(path.rpartition("/")[2] for path in self._fs.find(self._path))

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self._fs.rm(self._path, recursive=True)


class JobFolders:
    """New folders for one round.

    In a folder that the user named, the round works in a subfolder of its own, so that nothing
    of theirs is read or removed. The last round's model and logs are then left in that folder.
    """

    def __init__(self, rank: Rank, round: Round, storage: Storage, settings: settings.Ddp) -> None:
        gcsfs.GCSFileSystem.clear_instance_cache()
        root = rank.scratch / round.name if storage.kind == "local" else round.folder
        own = rank.gather(f"gcsperf-{uuid.uuid4().hex[:12]}")[0]
        self._rank, self._round = rank, round
        self._named: list[tuple[Folder, Folder]] = []

        def folder(name: str, named: str | None) -> Folder:
            if named is None:
                return Folder(f"{root}/{name}")
            self._named.append((Folder(f"{named}/{own}-{name}"), Folder(named)))
            return self._named[-1][0]

        self.model = folder("model", settings.model_dir)
        self.checkpoints = folder("checkpoints", settings.checkpoint_dir)
        self.logs = folder("logs", settings.tensorboard_log_dir)

    def __enter__(self) -> "JobFolders":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        for own, named in self._named if self._rank.index == 0 else ():
            for name in own.names() if error is None and self._round.is_last else ():
                named.write(name, own.read(name))
            own.remove()
