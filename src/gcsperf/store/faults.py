"""Seeded faults, for testing what a client does on a bad day."""

import random
from dataclasses import dataclass

KINDS = ("429", "503", "reset", "stall")
STALL_SECONDS = 1


@dataclass
class Faults:
    rate: float = 0
    seed: int = 0
    kinds: tuple[str, ...] = KINDS
    """`reset` breaks the connection in mid-body, `stall` only delays, and a number is a status."""

    def __post_init__(self) -> None:
        self._random = random.Random(self.seed)

    def draw(self) -> str | None:
        return self._random.choice(self.kinds) if self._random.random() < self.rate else None
