"""Real delays and rates, for timed trials."""

import asyncio
import time

from gcsperf.network import Network

LEAD_STEP, MOST_LEAD = 20e-6, 400e-6


class Pacer:
    """Holds bytes to a rate. Deadlines are absolute, so a late wake-up is made good."""

    def __init__(self, rate: float, shared: "Pacer | None" = None) -> None:
        self._rate, self._shared = rate, shared
        self._due = time.monotonic()

    def begin(self) -> None:
        """Bandwidth that went unused is not saved up."""
        self._due = max(self._due, time.monotonic())

    def _book(self, size: int) -> float:
        if self._rate:
            self._due += size / self._rate
        return max(self._due, self._shared._book(size) if self._shared else 0)

    async def pass_bytes(self, size: int) -> None:
        if (ahead := self._book(size) - time.monotonic()) > 0:
            await asyncio.sleep(ahead)


class Shaper:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._host = {"download": Pacer(network.host_read), "upload": Pacer(network.host_write)}
        self._lead = 0.0

    async def delay(self, kind: str, is_new_connection: bool, extra: float) -> None:
        """A sleeping process wakes late, so the alarm is set early by the usual amount."""
        if delay := self._network.delay(kind, is_new_connection) + extra:
            due = time.monotonic() + delay
            await asyncio.sleep(delay - self._lead)
            step = LEAD_STEP if time.monotonic() > due else -LEAD_STEP
            self._lead = min(max(self._lead + step, 0), MOST_LEAD)

    def stream(self, kind: str) -> Pacer:
        self._host[kind].begin()
        rate = self._network.read_rate if kind == "download" else self._network.write_rate
        return Pacer(rate, self._host[kind])
