"""Where the objects go. Each backend is one file behind one Protocol."""

from typing import Protocol

from gcsperf.parsing import Location


class Backend(Protocol):
    root: Location
    """The run's own folder. Nothing outside it is written or removed."""

    environment: dict[str, str]
    """The variables that point a rank's clients at this backend."""

    def start_counting(self) -> None: ...

    def stop_counting(self) -> dict[str, int]:
        """Wait for requests in flight, and return the counts since `start_counting`."""

    def remove(self, folder: Location) -> None:
        """Delete a folder's objects and abort its unfinished uploads."""

    def close(self) -> None: ...
