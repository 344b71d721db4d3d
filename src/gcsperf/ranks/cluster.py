"""The pytest processes of one launch, in step. Without a launcher it is a cluster of one.

Each message is a kind and a value. The first pytest collects one from each of the others and
answers with all of them. A failure cuts across that, and the end of each test restores the step.
"""

import contextlib
import socket
import time
from collections import deque
from collections.abc import Iterator
from typing import Any, NoReturn

import psutil

from gcsperf.errors import UsageError, WorkloadError
from gcsperf.ranks import joining
from gcsperf.ranks.placement import Placement

IMPORTING = 300  # Beyond a trial's deadline: a host may first be loading the libraries.


class Cluster:
    def __init__(self, place: Placement | None = None, deadline: float = 600) -> None:
        self.place = place = place or Placement()
        self.is_first = place.index == 0
        self.first_address = self.own_address = "127.0.0.1"
        self.lost = ""
        """Why the cluster has fallen apart, once it has."""
        self._patience = deadline + IMPORTING
        self._links: dict[int, joining.Link] = {}
        if place.size > 1 and self.is_first:
            self._links, self.first_address = joining.admit(place, deadline)
        elif place.size > 1:
            self._links[0], self.first_address = joining.arrive(place, deadline)
            self.own_address = self._links[0].own_address
        if joining.is_loopback(self.own_address):
            self.own_address = self.first_address
        self._inbox: dict[int, deque[list[Any]]] = {index: deque() for index in self._links}

    def exchange(self, value: Any = None) -> list[Any]:
        """Every pytest's `value`, in order. A barrier, which raises if another has failed."""
        return self._all("meet", value)

    def decided(self, value: Any) -> Any:
        """The first pytest's `value`."""
        return self.exchange(value if self.is_first else None)[0]

    def rejoin(self, value: Any = None) -> list[Any]:
        """As `exchange`, but it waits for the others to get here, whatever they failed at."""
        return self._all("rejoin", value)

    def fail(self, reason: str) -> None:
        """Stop the others waiting for us, or for our ranks."""
        if not reason.startswith("on host "):
            reason = f"on {self.place.name(self.place.index)}: {reason}"
        self._send("failed", reason)

    def check(self) -> None:
        """Raise if another pytest has failed or gone. Cheap enough to call while waiting."""
        for index, inbox in self._inbox.items():
            while self._listen(index, patience=0):
                pass
            for kind, value in inbox:
                if kind != "meet":
                    self._raise_failure(index, kind, value)

    @contextlib.contextmanager
    def agreeing(self) -> Iterator[None]:
        """A block that every pytest runs. If one refuses, all do."""
        refusal = ""
        try:
            yield
        except (UsageError, WorkloadError) as error:
            refusal = str(error)
        try:
            refusals = self.rejoin(refusal)
        except WorkloadError as error:
            raise UsageError(refusal or str(error)) from None
        for index, text in enumerate(refusals):
            if text:
                is_general = len(set(refusals)) == 1
                raise UsageError(text if is_general else f"on {self.place.name(index)}: {text}")

    def interface(self) -> str | None:
        """The network interface that reaches the other hosts."""
        for name, addresses in psutil.net_if_addrs().items():
            if any(found.address == self.own_address for found in addresses):
                return name
        return None

    def free_port(self) -> int:
        family = socket.AF_INET6 if ":" in self.own_address else socket.AF_INET
        with socket.create_server((self.own_address, 0), family=family) as listener:
            return int(listener.getsockname()[1])

    def leave(self, why: str) -> None:
        """Without waiting for the others, which then stop too."""
        self._disband(f"{self.place.name(self.place.index)} {why}")

    def close(self) -> None:
        for link in self._links.values():
            link.close()

    def _all(self, kind: str, value: Any) -> list[Any]:
        if self.lost:
            raise WorkloadError(self.lost)
        if not self.is_first:
            self._send(kind, value)
            return list(self._next(0, kind))
        if kind == "rejoin":  # Any that still wait for us in a trial would wait for ever.
            self._send("left", None)
        values = [value, *(self._next(index, kind) for index in sorted(self._links))]
        self._send(kind, values)
        return values

    def _next(self, index: int, wanted: str) -> Any:
        give_up, inbox = time.monotonic() + self._patience, self._inbox[index]
        while True:
            while inbox:
                if wanted == "meet" and inbox[0][0] != wanted:
                    self._raise_failure(index, *inbox[0])
                kind, value = inbox.popleft()
                if kind == wanted:
                    return value
            if time.monotonic() > give_up:
                self._lose(f"{self.place.name(index)} was silent for {self._patience:g} s")
            if not self._listen(index, patience=0.25):
                for other in self._links:
                    self._listen(other, patience=0)
                if wanted == "meet":
                    self.check()

    def _listen(self, index: int, patience: float) -> bool:
        if self.lost:
            raise WorkloadError(self.lost)
        try:
            message = self._links[index].receive(patience)
        except OSError:
            self._lose(f"{self.place.name(index)} has gone; see its log")
        if message and message[0] == "lost":
            self._lose(message[1])
        if message:
            self._inbox[index].append(message)
        return bool(message)

    def _send(self, kind: str, value: Any) -> None:
        for link in self._links.values():
            with contextlib.suppress(OSError):  # Listening to it says that it has gone.
                link.send([kind, value])

    def _raise_failure(self, index: int, kind: str, value: Any) -> NoReturn:
        left = f"on {self.place.name(index)}: the test ended early; see that host's log"
        raise WorkloadError(value if kind == "failed" else left)

    def _lose(self, reason: str) -> NoReturn:
        self._disband(reason)
        raise WorkloadError(reason)

    def _disband(self, reason: str) -> None:
        self.lost = self.lost or reason
        self._send("lost", reason)
        self.close()
