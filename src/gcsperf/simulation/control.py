"""What a run and its store say to each other around a timed block."""

from msgspec import Struct

from gcsperf.service.faults import Faults

HAS_AN_ACCELERATOR = "it has opened a GPU or a TPU, whose time the virtual clock cannot see"


class Clocking(Struct, frozen=True):
    """Asks for the virtual clock, in place of real delays."""

    roots: tuple[int, ...]
    """The processes that the program runs under."""
    conductor: int
    """The thread that ends the block. While it is awake, it may be about to."""
    table: str
    """The file that the program shares with the clock."""
    patience: float
    """The real seconds for which the program may keep the clock from moving."""
    most_events: int
    """How many timers and repeated requests may follow each other without a new request."""
    idle: tuple[int, ...] = ()
    """The processes that are no part of the program, though their children are."""
    goes_on_in_doubt: bool = False
    """Whether the clock runs on after a wrong guess, as the trial will be taken again."""


class Start(Struct, frozen=True):
    """Tells the store to begin a block."""

    network: str
    clocking: Clocking | None = None
    is_traced: bool = False
    bucket_type: str = "flat"
    faults: Faults | None = None
    """The bad day, which needs the virtual clock."""
    seed: int = 0
    shares_limits: bool = True
    """Whether a host's bandwidth and a bucket's rates hold requests up."""


class Tally(Struct, frozen=True):
    """What the store saw of a block."""

    counts: dict[str, int] | None = None
    connections: int | None = None
    unclocked: str = ""
    """Why the virtual clock was given up, if it was."""
    may_have_broken_it: str = ""
    """How the clock may have made the program fail, if the program did fail."""
    quiet_at: float = 0
    """The modelled time of the last answer that a client waited for."""
    estimated: float = 0
    """The block's estimated time."""
    computing: float = 0
    """The CPU seconds that went into the estimated time."""
    timer_rang_amid_computing: bool = False
    """Whether a deadline came due while the program was computing."""
    attempts: int = 0
    """On a bad day, the number of all requests, whether they failed or not."""
    bytes_sent_again: int = 0
    warnings: tuple[str, ...] = ()
    """The ways in which the program was seen not to run as it should."""
