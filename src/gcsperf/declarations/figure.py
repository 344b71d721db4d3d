"""A figure: a number that each round yields, and how much it may change."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

LARGEST = 1e30  # No figure's value is larger. It is far above any count, and safe to square.
Allowance = Annotated[float, Meta(ge=0)]


class Exact(Struct, frozen=True, tag="exact"):
    """Any change counts."""


class Tolerance(Struct, frozen=True, tag="tolerance"):
    """A change counts beyond the larger of a share of the baseline and an amount."""

    share: Allowance = 0
    amount: Allowance = 0

    def around(self, baseline: float) -> float:
        return max(self.amount, self.share * abs(baseline))


class Noisy(Tolerance, frozen=True, tag="noisy"):
    """As Tolerance. In timed trials the change must also exceed the noise of both runs."""


class Figure(Struct, frozen=True, omit_defaults=True):
    """Declares a figure. gcsperf's own are declared in the same way as any package's."""

    name: str
    unit: str = ""
    """`s` and `B` are shown scaled, as ms or MiB. Any other unit stands as it is."""
    worse: Literal["higher", "lower"] = "higher"
    portable: bool = True
    """Whether it holds on any machine. If not, it is compared wherever timings are."""
    rule: Exact | Tolerance | Noisy = Exact()
    label: str = ""
    gauge: Any = None
    """A class made with each rank, whose `start()` and `read()` surround each timed block."""
    price: Allowance = 0
    """The seconds that one unit is worth. It can then be traded, and a change must matter."""
    of_rounds: Literal["mean", "median", "peak", "least", "lasting"] = "mean"
    """How rounds become a trial's value.

    `least` is for a time that noise can only lengthen, and `lasting` for what each round leaks.
    """
    takes_threshold: bool = False
    """Whether a threshold that the user sets takes the place of the rule's share."""
    depends_on: Literal["", "clock", "network", "python", "processor", "build"] = ""
    """What two runs must have in common for the rule to hold.

    `clock` and `network` both mean the virtual clock on one network, but a figure that depends on
    the network has no value without it. `build` means the very builds of Python and the C library.
    """
    otherwise: Tolerance | None = None
    """The wider tolerance for runs that do not have that in common. Without one it is excused."""
    group: str = ""
    """What the table calls it and its like, in a row that is unchanged."""
    chance_part: str = ""
    """A count of the store's, such as `bytes_down`, by up to which chance may move this figure."""
    by_function: Literal["", "bytecodes", "cpu", "memory_traffic", "instructions"] = ""
    """The measure of a row's profile by which a red row names the functions that grew."""

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def tolerance(self) -> Tolerance:
        return self.rule if isinstance(self.rule, Tolerance) else Tolerance()
