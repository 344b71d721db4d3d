"""How the pytest processes of one launch find each other: each connects to the first."""

import contextlib
import ipaddress
import json
import os
import socket
import time
from datetime import timedelta
from typing import Any

from gcsperf.errors import UsageError
from gcsperf.ranks.placement import Placement

GREETING_DEADLINE = 5


class Link:
    """Lines of JSON over a socket. Nothing from the network is unpickled in a pytest process."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._buffer = bytearray()
        self.own_address: str = connection.getsockname()[0].removeprefix("::ffff:")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A host that loses power closes nothing. These notice it within about half a minute.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in (("KEEPIDLE", 10), ("KEEPINTVL", 5), ("USER_TIMEOUT", 30_000)):
            if option := getattr(socket, f"TCP_{name}", None):
                connection.setsockopt(socket.IPPROTO_TCP, option, value)

    def send(self, message: object) -> None:
        self._socket.settimeout(None)
        self._socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, patience: float) -> Any:
        """The next message, or None if none came in time. Raises OSError if the peer has gone."""
        self._socket.settimeout(max(patience, 0))
        while b"\n" not in self._buffer:
            try:
                data = self._socket.recv(2**20)
            except (BlockingIOError, TimeoutError) as error:
                if isinstance(error, TimeoutError) and error.errno:  # The kernel's, not ours.
                    raise
                return None
            if not data:
                raise ConnectionResetError
            self._buffer += data
        line, _, self._buffer = self._buffer.partition(b"\n")
        return json.loads(line)

    def close(self) -> None:
        self._socket.close()


def is_loopback(address: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(address).is_loopback
    return address == "localhost"


def admit(place: Placement, deadline: float) -> tuple[dict[int, Link], str]:
    """On the first pytest: a link to each other one, and the address that they reach us at."""
    links: dict[int, Link] = {}
    give_up, refusal = time.monotonic() + deadline, ""
    with _listen(place) as listener:
        if place.agent_key:
            _agent_store(place, deadline).set(place.agent_key, str(listener.getsockname()[1]))
        while len(links) < place.size - 1 and not refusal:
            listener.settimeout(max(give_up - time.monotonic(), 0.001))
            try:
                link = Link(listener.accept()[0])
            except TimeoutError:
                absent = [place.name(i) for i in range(1, place.size) if i not in links]
                refusal = f"{', '.join(absent)} never arrived{_advice(place, deadline)}"
                break
            try:
                index, *shape = link.receive(GREETING_DEADLINE)["gcsperf"]
            except (OSError, ValueError, TypeError, KeyError):  # A health check, or a stranger.
                link.close()
                continue
            if shape != [place.size, place.per_host] or index in links:
                refusal = "the hosts' launcher variables disagree; give each a rank of its own, "
                refusal += "and all the same number of hosts and of ranks"
                index = place.size
            links[index] = link
    own = (link.own_address for link in links.values() if not is_loopback(link.own_address))
    address = next(own, "127.0.0.1")
    for link in links.values():
        with contextlib.suppress(OSError):  # The first exchange names whoever has gone.
            link.send({"refusal": refusal, "address": address})
        if refusal:
            link.close()
    if refusal:
        raise UsageError(refusal)
    return links, address


def arrive(place: Placement, deadline: float) -> tuple[Link, str]:
    """On every other pytest: a link to the first, and the address that all reach it at."""
    give_up = time.monotonic() + deadline
    port = _published_port(place, deadline) if place.agent_key else place.port
    while True:
        try:
            link = Link(socket.create_connection((place.address, port), GREETING_DEADLINE))
            break
        except OSError:  # Also a pod's name that does not resolve yet.
            if time.monotonic() > give_up:
                raise UsageError(f"host 0 never arrived{_advice(place, deadline)}") from None
            time.sleep(0.2)
    try:
        link.send({"gcsperf": [place.index, place.size, place.per_host]})
        welcome = link.receive(deadline + GREETING_DEADLINE)
        refusal, address = welcome["refusal"], welcome["address"]
    except (OSError, ValueError, TypeError, KeyError):
        refusal = (
            f"what listens at {place.address}:{port} is not host 0's pytest; "
            f"choose a free port, in MASTER_PORT or {place.launcher}"
        )
    if refusal:
        link.close()
        raise UsageError(refusal)
    return link, address


def _advice(place: Placement, deadline: float) -> str:
    return (
        f" at {place.address}:{place.port} within {deadline:g} s; "
        f"check that host's log and {place.launcher}, or raise --perf-timeout"
    )


def _listen(place: Placement) -> socket.socket:
    port = 0 if place.agent_key else place.port
    try:
        if is_loopback(place.address):
            family = socket.AF_INET6 if ":" in place.address else socket.AF_INET
            return socket.create_server((place.address, port), family=family, backlog=1024)
        is_dual = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if is_dual else socket.AF_INET
        return socket.create_server(("", port), family=family, backlog=1024, dualstack_ipv6=is_dual)
    except OSError as error:
        raise UsageError(
            f"host 0 cannot listen on port {port} ({os.strerror(error.errno or 0)}); "
            f"choose a free port, in MASTER_PORT or {place.launcher}"
        ) from None


def _agent_store(place: Placement, deadline: float) -> Any:
    from torch.distributed import TCPStore

    return TCPStore(place.address, place.port, timeout=timedelta(seconds=deadline))


def _published_port(place: Placement, deadline: float) -> int:
    try:
        return int(_agent_store(place, deadline).get(place.agent_key))
    except RuntimeError:
        raise UsageError(f"host 0 never arrived{_advice(place, deadline)}") from None
