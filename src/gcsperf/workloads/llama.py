"""A Llama 2-shaped state, saved and loaded by all ranks."""

import zlib

import torch
import torch.distributed.checkpoint as dcp

from gcsperf.clients import checkpoints
from gcsperf.runner.stopwatch import Rank, Round
from gcsperf.workloads.models import Llama
from gcsperf.workloads.proofs import require_equal

State = dict[str, torch.Tensor]


def save(rank: Rank, model: Llama, client: str, optimizer: str) -> None:
    state = _build(rank, model, optimizer)
    for round in rank.rounds():
        checkpoints.forget_gcsfs()
        writer = checkpoints.sharded_writer(client, round.folder)
        writer.write_data = round.own_work()(writer.write_data)  # type: ignore[method-assign]
        with round.timed():
            dcp.save(state, storage_writer=writer)
        loaded = _blank(state)
        dcp.load(loaded, storage_reader=checkpoints.proof_reader(round.folder))
        require_equal(loaded, state)
        del loaded
        _report(rank, round, model, optimizer)


def load(rank: Rank, model: Llama, client: str, optimizer: str) -> None:
    state = _build(rank, model, optimizer)
    for round in rank.rounds():
        dcp.save(state, storage_writer=checkpoints.sharded_writer(client, round.folder))
        loaded = _blank(state)
        checkpoints.forget_gcsfs()
        reader = checkpoints.sharded_reader(client, round.folder)
        reader.read_data = round.own_work()(reader.read_data)  # type: ignore[method-assign]
        with round.timed():
            dcp.load(loaded, storage_reader=reader)
        require_equal(loaded, state)
        del loaded
        _report(rank, round, model, optimizer)


def _build(rank: Rank, model: Llama, optimizer: str) -> State:
    state = {}
    for name, shape in model.shapes(optimizer, rank.index, rank.size).items():
        # Seeded by name, so that a tensor that every rank holds is equal on all.
        generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
        state[name] = torch.rand(shape, generator=generator).to(rank.device)
    return state


def _blank(state: State) -> State:
    return {name: torch.zeros_like(tensor) for name, tensor in state.items()}


def _report(rank: Rank, round: Round, model: Llama, optimizer: str) -> None:
    total, own = model.size(optimizer), model.size(optimizer, rank.index, rank.size)
    round.moved(total)
    round.report(bytes_in_total=total, **{f"bytes_on_rank_{rank.index}": own})
