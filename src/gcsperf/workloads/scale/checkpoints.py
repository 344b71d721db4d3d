"""A state whose every tensor is sharded over all ranks, as under FSDP."""

import zlib

import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard

from gcsperf.parsing import Location
from gcsperf.runner.stopwatch import Rank
from gcsperf.workloads.common import sharded
from gcsperf.workloads.common.proofs import require_equal
from gcsperf.workloads.scale import Settings, tensor_sizes

PERIOD = 251  # A prime, so that bytes from the wrong offset differ.
State = dict[str, DTensor]


def save(rank: Rank, client: str, settings: Settings) -> None:
    state = _build(rank, settings)
    for round in rank.rounds():
        writer = sharded.writer(client, round.folder)
        with round.timed():
            dcp.save(state, storage_writer=writer)
        if round.is_last:
            loaded = _blank(state)
            dcp.load(loaded, storage_reader=sharded.proof_reader(round.folder))
            require_equal(_local(loaded), _local(state))
            del loaded
        round.moved(sum(tensor_sizes(settings).values()))


def publish(rank: Rank, client: str, settings: Settings) -> None:
    dcp.save(_build(rank, settings), storage_writer=sharded.writer(client, rank.folder))


def load(rank: Rank, saved: Location, client: str, settings: Settings) -> None:
    state = _build(rank, settings)
    for round in rank.rounds():
        loaded = _blank(state)
        reader = sharded.reader(client, saved)
        with round.timed():
            dcp.load(loaded, storage_reader=reader)
        require_equal(_local(loaded), _local(state))
        del loaded
        round.moved(sum(tensor_sizes(settings).values()))


def _build(rank: Rank, settings: Settings) -> State:
    """Each rank makes only its own shard, of a pattern that runs through the whole tensor."""
    mesh = init_device_mesh("cpu", (rank.size,))
    state = {}
    for name, size in tensor_sizes(settings).items():
        whole_shard = -(-size // rank.size)
        start = min(rank.index * whole_shard, size)
        length = min(whole_shard, size - start)
        first = (start + zlib.crc32(name.encode())) % PERIOD
        pattern = torch.arange(PERIOD, dtype=torch.uint8).roll(-first)
        shard = pattern.repeat(length // PERIOD + 1)[:length].clone()
        shape = torch.Size([size])
        state[name] = DTensor.from_local(shard, mesh, [Shard(0)], shape=shape, stride=(1,))
    return state


def _blank(state: State) -> dict[str, torch.Tensor]:
    return {name: torch.zeros_like(tensor) for name, tensor in state.items()}


def _local(state: dict[str, torch.Tensor] | State) -> dict[str, torch.Tensor]:
    return {name: each.to_local() for name, each in state.items() if isinstance(each, DTensor)}
