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
    """The rule of the portable pass: beyond the tolerance, and beyond what the row wanders."""


class Counted(Tolerance, frozen=True, tag="counted"):
    """The rule of the store's counts: steady under the virtual clock, else a tolerance."""


class Figure(Struct, frozen=True, omit_defaults=True):
    name: str
    unit: str = ""
    """`s` and `B` are shown scaled, as ms or MiB. Any other stands as it is."""
    worse: Literal["higher", "lower"] = "higher"
    portable: bool = True
    """Whether it holds on any machine. If not, it is compared wherever timings are."""
    rule: Exact | Tolerance | Noisy | Timed | Steady | Counted = Exact()
    label: str = ""
    gauge: Any = None
    """A class made with each rank, whose `start()` and `read()` surround each timed block."""

    @property
    def title(self) -> str:
        return self.label or self.name
