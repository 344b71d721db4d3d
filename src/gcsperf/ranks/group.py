"""The recipe for a set of ranks, and how a rank joins the others."""

import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ProcessGroup:
    size: int
    backend: str | None = "gloo"
    """The `torch.distributed` backend. With None the ranks start without a group."""
    init_method: str | None = None
    device: str = "cpu"

    def join(self, index: int, scratch: Path, port: int) -> None:
        if self.backend is None:
            return
        import torch.distributed as dist

        # Lightning reads these, and would otherwise start ranks of its own.
        os.environ.update(
            RANK=str(index),
            LOCAL_RANK=str(index),
            WORLD_SIZE=str(self.size),
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT=str(port),
        )
        # A file needs no port, and no look-up of this host's name.
        method = self.init_method or (scratch / "rendezvous").as_uri()
        dist.init_process_group(self.backend, method, rank=index, world_size=self.size)
