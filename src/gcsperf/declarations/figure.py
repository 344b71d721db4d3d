"""A figure: a number that each round yields, and the rule that it is judged by."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Allowance = Annotated[float, Meta(ge=0)]


class Exact(Struct, frozen=True, tag="exact"):
    """Any change in the median round counts."""


class Tolerance(Struct, frozen=True, tag="tolerance"):
    """A change counts beyond the larger of a share of the baseline and an amount."""

    share: Allowance = 0
    amount: Allowance = 0

    def around(self, baseline: float) -> float:
        return max(self.amount, self.share * abs(baseline))


class Noisy(Tolerance, frozen=True, tag="noisy"):
    """As Tolerance, and the change must also exceed the noise between trials."""


class Timed(Struct, frozen=True, tag="timed"):
    """The rule of wall time: noisy, at equal machine speed, and beyond the row's threshold."""


class Steady(Tolerance, frozen=True, tag="steady"):
    """The rule of the portable pass: beyond the tolerance, and beyond what the baseline wavers."""

    takes_threshold: bool = False
    """A threshold that the user sets takes the place of `share`."""
    is_peak: bool = False
    """A trial's value is that of its highest round, and not the mean."""


class Counted(Steady, frozen=True, tag="counted"):
    """The rule of requests and bytes. Off the virtual clock they hold races, and get more room."""

    off_the_clock: Tolerance = Tolerance()
    raced_with: str = ""
    """The kind of request that a client may race this one against, and cancel the loser."""
    if_ranged: Tolerance | None = None
    """For ranged downloads, of which a prefetcher makes as many as it has time for."""


class Priced(Steady, frozen=True, tag="priced"):
    """The rule of counted computing: a change must also be worth a share of the row's time."""

    price: float = 0
    """The seconds that one unit is taken to cost."""
    share_of_time: float = 0


class Probed(Steady, frozen=True, tag="probed"):
    """The rule of CPU time: as Steady, once the two machines' speeds are allowed for."""


Rule = Exact | Tolerance | Noisy | Timed | Steady | Counted | Priced | Probed


class Figure(Struct, frozen=True, omit_defaults=True):
    name: str
    unit: str = ""
    """`s` and `B` are shown scaled, as ms or MiB. Any other stands as it is."""
    worse: Literal["higher", "lower"] = "higher"
    portable: bool = True
    """Whether it holds on any machine. If not, it is compared wherever timings are."""
    rule: Rule = Exact()
    label: str = ""
    gauge: Any = None
    """A class made with each rank, whose `start()` and `read()` surround each timed block."""
    depends_on: Literal["", "network", "python", "build"] = ""
    """What two runs must share to compare it: the network that the virtual clock models, the
    version of Python, or the very builds of Python and the C library."""
    group: str = ""
    """What the table calls it and its like, in a row that is unchanged."""
    is_tradable: bool = False
    """It may rise in exchange for less modelled time."""
    first_model: int = 1
    """The version of the model that began to take it."""

    @property
    def title(self) -> str:
        return self.label or self.name
