"""A Llama 2-shaped state, saved and loaded by all ranks."""

from dataclasses import dataclass
from typing import Literal

from gcsperf import Workload, parsing, setting
from gcsperf.declarations.workload import Case
from gcsperf.workloads.llama.shapes import LLAMAS


@dataclass(frozen=True)
class Settings:
    model: Literal["7b", "13b", "70b"] = setting("7b", "7b, 13b or 70b")
    scale: float = setting(
        0.09,
        "multiplies depth, widths and vocabulary",
        smoke=0.03,
        full=1.0,
        parse=parsing.positive,
    )
    optimizer: Literal["sgd", "adamw"] | None = setting(None, "run only sgd or adamw", work=False)
    sample_count: int = setting(
        2, "rounds in a trial", smoke=1, full=8, parse=parsing.count, rounds=True
    )


def _memory(case: Case) -> float:
    """For the state, the clients' buffers, the proof's copy and the store's own."""
    model = LLAMAS[case.settings.model].scaled(case.settings.scale)
    optimizer = case.params.get("optimizer", "adamw")
    held = sum(model.size(optimizer, rank, case.ranks) for rank in range(case.ranks))
    return 4.5 * held + model.size(optimizer)


WORKLOAD = Workload(
    "llama",
    Settings,
    fixtures=("llama_model",),
    memory=_memory,
    sized_by="scale",
    selects=lambda case: case.settings.optimizer in (None, case.params.get("optimizer")),
)
