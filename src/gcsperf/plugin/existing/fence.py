"""Keeps a test's Python code from Google's servers, and from an emulator of its own."""

import os
import socket
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import pytest

_LOCAL = ("localhost", "127.0.0.1", "0.0.0.0", "::1")
_GOOGLE = ("googleapis.com", "google.com", "google.internal", "169.254.169.254")

REFUSAL = "gcsperf lets no test reach Google's hosts"


def guarded(look_up: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a `getaddrinfo` that finds none of Google's hosts, as if it were offline."""

    def getaddrinfo(host: str | bytes | None, *args: Any, **kwargs: Any) -> Any:
        name = os.fsdecode(host or "").lower().rstrip(".")
        if any(f".{name}".endswith(f".{domain}") for domain in _GOOGLE):
            raise socket.gaierror(socket.EAI_NONAME, f"{REFUSAL}, such as {name}")
        return look_up(host, *args, **kwargs)

    return getaddrinfo


def put_up() -> None:
    socket.getaddrinfo = guarded(socket.getaddrinfo)
    # Through a proxy, a client would look up only the proxy.
    direct = ",".join(filter(None, [os.environ.get("no_proxy"), *_GOOGLE]))
    os.environ.update(no_proxy=direct, NO_PROXY=direct)


def lead_to_the_store(patch: pytest.MonkeyPatch, port: int, store: str) -> None:
    """Does for this process's Python code what gcsperf's library does for --perf-emulator."""

    def leading(connect: Callable[..., Any]) -> Callable[..., Any]:
        def lead(own: socket.socket, address: Any) -> Any:
            if isinstance(address, tuple) and address[1] == port and address[0] in _LOCAL:
                host = "127.0.0.1" if own.family == socket.AF_INET else "::ffff:127.0.0.1"
                address = (host, urlsplit(store).port)
            return connect(own, address)

        return lead

    for name in ("connect", "connect_ex"):
        patch.setattr(socket.socket, name, leading(getattr(socket.socket, name)))
