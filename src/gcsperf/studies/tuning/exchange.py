"""Defines the messages between `gcsperf tune` and the pytest that it starts."""

from msgspec import Struct


class Answer(Struct, frozen=True):
    """Holds the figures of one round of one test, and the names that could be varied in it."""

    parameters: dict[str, str]
    settings: dict[str, str]
    estimated_seconds: float = 0
    modelled_seconds: float = 0
    measured_seconds: float = 0
    memory: int = 0
    counts: dict[str, float] = {}
    agents: list[str] = []
    failure: str = ""
