"""What a run and its store say to each other around a timed block."""

from msgspec import Struct


class Clocking(Struct, frozen=True):
    """Asks for the virtual clock, in place of real delays."""

    root: int
    """The process that the clients run under."""
    patience: float
    """The CPU seconds that they may use without all being asleep once."""


class Start(Struct, frozen=True):
    network: str
    clocking: Clocking | None = None
    is_traced: bool = False


class Tally(Struct, frozen=True):
    counts: dict[str, int] | None = None
    connections: int | None = None
    unclocked: str = ""
    """Why the virtual clock was given up, if it was."""
    was_abandoned: bool = False
    """A client gave up on a request while the clock stood still."""
