"""The recipe for a set of ranks, and how a rank joins the others."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from gcsperf.measure.ranks.device import CudaDevice, Device, JaxDevice

JAX = "jax"
MANY_RANKS = 4


@dataclass(frozen=True)
class Rendezvous:
    """Where one trial's ranks meet."""

    hosts: int
    address: str
    port: int
    own_address: str
    folder: Path | None
    """A local folder that all the ranks share, if they are children of one pytest."""

    @property
    def endpoint(self) -> str:
        return (
            f"[{self.address}]:{self.port}"
            if ":" in self.address
            else f"{self.address}:{self.port}"
        )


@dataclass(frozen=True)
class ProcessGroup:
    """The recipe for a trial's ranks: how many, on which device, and how they are joined."""

    size: int
    """The number of ranks on all hosts together."""
    backend: str | None = "gloo"
    """A `torch.distributed` backend, or JAX. With None the ranks start without a group."""
    init_method: str | None = None
    device: str = "cpu"
    sees_no_gpu: bool = False
    """Whether GPUs are hidden from its ranks, where libraries would open one only to look."""

    def of(self, size: int, device: str | None = None) -> "ProcessGroup":
        """Returns a group of another size. With `device="cpu"` it leaves the accelerator."""
        if size < 1:
            raise ValueError(f"a group of {size} ranks: must be at least 1")
        is_leaving = device == "cpu" and self.backend not in (None, JAX)
        backend = "gloo" if is_leaving else self.backend
        return replace(self, size=size, backend=backend, device=device or self.device)

    @property
    def environment(self) -> dict[str, str]:
        """The variables that libraries read on import. JAX fails if it lacks a named platform."""
        if self.backend != JAX or self.device == "cpu":
            return {"JAX_PLATFORMS": "cpu"} | (
                {"CUDA_VISIBLE_DEVICES": ""} if self.sees_no_gpu else {}
            )
        return {"JAX_PLATFORMS": "cuda,cpu" if self.device == "gpu" else "tpu,cpu"}

    @property
    def libraries(self) -> list[str]:
        """The modules that each rank would otherwise have to import to join the group."""
        if self.backend is None:
            return []
        if self.backend == JAX:
            return ["jax"]
        # Optimizers and DTensors import the second on first use, which takes each rank seconds.
        return ["torch.distributed", *(["torch._dynamo"] if self.size > MANY_RANKS else [])]

    def join(self, index: int, rendezvous: Rendezvous) -> Device:
        host, local = divmod(index, self.size // rendezvous.hosts)
        if self.backend == JAX:
            self._join_jax(index, local, rendezvous)
            return JaxDevice()
        device = CudaDevice(local) if self.device == "gpu" else Device()
        if self.backend is None:
            return device
        import torch.distributed as dist

        # Lightning reads these, and would otherwise start ranks of its own.
        os.environ.update(
            RANK=str(index),
            LOCAL_RANK=str(local),
            NODE_RANK=str(host),
            WORLD_SIZE=str(self.size),
            MASTER_ADDR=rendezvous.address,
            MASTER_PORT=str(rendezvous.port),
        )
        method = f"tcp://{rendezvous.endpoint}"
        if rendezvous.folder:  # A file needs no port, and no look-up of this host's name.
            method = (rendezvous.folder / "rendezvous").as_uri()
        dist.init_process_group(
            self.backend, self.init_method or method, rank=index, world_size=self.size
        )
        return device

    def _join_jax(self, index: int, local: int, rendezvous: Rendezvous) -> None:
        import jax

        # The hosts' gRPC would go through a proxy, and hang.
        os.environ["no_grpc_proxy"] = rendezvous.address  # noqa: SIM112
        jax.distributed.initialize(
            rendezvous.endpoint,
            self.size,
            index,
            local_device_ids=[local] if self.device == "gpu" else None,
            coordinator_bind_address=rendezvous.endpoint,
            cluster_detection_method="deactivate",
        )
        if rendezvous.hosts > 1 and self.device == "cpu":
            _offer_address(rendezvous.own_address)


def _offer_address(address: str) -> None:
    """Has JAX's CPU collectives offer this address, as the host's name often means loopback."""
    from jax._src import distributed, xla_bridge
    from jax._src.lib import _jax  # type: ignore[attr-defined]

    client = distributed.global_state.client
    assert client is not None
    collectives = _jax.make_gloo_tcp_collectives(client, hostname=address)
    xla_bridge.register_backend_factory(
        "cpu", lambda: xla_bridge.make_cpu_client(collectives), fail_quietly=False
    )
