"""Where the objects go. Each backend is one file behind one Protocol."""

from typing import Protocol

from gcsperf.backends.admin import Admin
from gcsperf.parsing import Location


class Backend(Protocol):
    admin: Admin

    environment: dict[str, str]
    """The variables that point a rank's clients at this backend."""

    counts_every_client: bool
    """False where only Python's own HTTP requests can be counted, and so not gcsfuse's."""

    @property
    def root(self) -> Location:
        """The run's own folder."""

    def claim(self, folder: Location) -> Location:
        """A folder of the run's own inside another, cleaned up with the run."""

    def check(self) -> None:
        """Raise WorkloadError if the store has died. Cheap enough to call while waiting."""

    def start_counting(self) -> None: ...

    def stop_counting(self) -> dict[str, int] | None:
        """Wait for requests in flight, and return the counts since `start_counting`."""

    def close(self) -> list[str]:
        """Remove what the run made, and nothing else. Returns notes for the summary."""
