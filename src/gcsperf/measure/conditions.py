"""The conditions under which a program runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from gcsperf.declarations.client import Client
from gcsperf.declarations.options import Options
from gcsperf.measure import TrialKind
from gcsperf.measure.backends import Store


@dataclass(frozen=True)
class Conditions:
    """Everything about a trial but the program."""

    options: Options
    """The backend, the network, the type of bucket and the bad day."""
    kind: TrialKind
    store: Store | None = None
    """A store that is open already. Without one the simulation opens its own."""
    clients: Sequence[Client] = ()
    """The clients to point at a store that the simulation opens."""
    uses_the_store: bool = True
    """Whether the program makes requests. If not, a store only lends it the virtual clock."""
    is_clocked: bool = True
    """Whether the trial is to have the virtual clock. A timed trial never has."""
    has_real_delays: bool = False
    """Whether the store really waits, where there is no virtual clock. A timed trial's does."""
    is_retaken: bool = False
    """Whether the trial is taken again if it loses the clock."""
    as_an_emulator: bool = False
    """Whether clients are to see the store as an emulator, and not as the service."""
    seed: int = 0
    """The seed of the first round. Each further round has the next."""
    counts_bytecodes: bool = False
    """Whether every second round counts bytecodes, which slows Python several times."""
    number: int = 0
    """How many such trials came before. A program of one round counts bytecodes if it is even."""
    is_traced: bool = False
    shares_limits: bool = True
    """Whether a host's bandwidth and a bucket's rates hold requests up."""
    extra_time: float = 0
    """The seconds that the program may take beyond the deadline in the options."""

    @property
    def is_portable(self) -> bool:
        return self.kind is not TrialKind.TIMED

    @property
    def deadline(self) -> float:
        return self.options.deadline + self.extra_time
