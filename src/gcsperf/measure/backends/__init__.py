"""Defines where objects go: a Store for any program, and a Backend with a folder for a run."""

from typing import TYPE_CHECKING, Protocol

from gcsperf.base.parsing import Location
from gcsperf.service.bucket_types import BucketType
from gcsperf.simulation.control import Start, Tally
from gcsperf.simulation.startup import Hooks
from gcsperf.tracing.spans import Trace

if TYPE_CHECKING:  # Every rank imports this package, and need not wait for an HTTP library.
    from gcsperf.measure.backends.admin import Admin


class Store(Protocol):
    """Represents Cloud Storage or a stand-in for it, whose requests are counted block by block."""

    admin: "Admin"
    why_no_clock: str
    """Why the store cannot model time, if it cannot."""

    @property
    def url(self) -> str:
        """Returns the address at which the store answers."""

    @property
    def bucket_type(self) -> BucketType: ...

    def environment(self, as_an_emulator: bool = False) -> dict[str, str]:
        """Returns the variables that point a program's clients at this store."""

    def hooks(self, is_portable: bool) -> Hooks:
        """Returns the hooks that those clients need."""

    def check(self) -> None:
        """Raises WorkloadError if the store has died. It is cheap enough to call while waiting."""

    def require_an_answer(self) -> None:
        """Raises WorkloadError if the store has died or frozen. It may take some seconds."""

    def unclosed_streams(self) -> list[str]:
        """Returns the objects whose writing began since the last call, and was never closed."""

    def requests_seen(self) -> int | None:
        """Returns how many requests clients have made in all, or None if it cannot see them."""

    def start_counting(self, start: Start) -> str:
        """Begins a block. Returns why it cannot have the virtual clock, if that was asked for."""

    def stop_counting(self, is_aborted: bool = False) -> Tally:
        """Waits for the requests in flight, and returns what it saw of the block."""

    def trace(self) -> Trace:
        """Returns the trace of the last block, if that was to be traced."""

    def stop(self) -> None:
        """Lets go of the store, and ends it if it was started for this."""


class Backend(Store, Protocol):
    """Represents a store in which a run has a folder of its own."""

    port: int
    """The port that a shared store lent the run, or 0."""
    counts_every_client: bool
    """False where only Python's own HTTP requests can be counted, and so not gcsfuse's."""

    @property
    def root(self) -> Location:
        """Returns the run's own folder."""

    def use_bucket_type(self, wanted: BucketType) -> bool:
        """Changes the bucket's type if the run owns the store. Returns whether it has that type."""

    def claim(self, folder: Location) -> Location:
        """Returns a folder of the run's own inside another, which is cleaned up with the run."""

    def close(self) -> list[str]:
        """Removes what the run made, and nothing else. Returns notes for the summary."""
