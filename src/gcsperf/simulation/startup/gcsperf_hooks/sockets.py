"""Tells the store when the program waits for a server outside the simulation.

Such a server answers in real time, so the virtual clock must not jump to a timeout meanwhile.
"""

from __future__ import annotations

import _socket
import functools
import weakref
from typing import Any

from . import native, wanted
from .patching import after_import

_socket_family = _socket.socket.family.__get__  # Much faster than the enum that Python makes.
_STORE_PORTS = {address.rpartition(":")[2] for address in wanted.hooks.stores}
_unanswered: weakref.WeakKeyDictionary[Any, tuple[int, int]] = weakref.WeakKeyDictionary()
"""For each socket whose server has yet to answer: when it was asked, and its port."""


def _outside_port(socket: Any) -> int:
    """Returns the port at the other end, or 0 if that is the store or part of the program."""
    table = native.table
    if table is None or _socket_family(socket) not in (_socket.AF_INET, _socket.AF_INET6):
        return 0
    try:
        host, port = socket.getpeername()[:2]
    except (OSError, ValueError):  # It is not connected.
        return 0
    if str(port) in _STORE_PORTS or wanted.hooks.clock.endswith(f":{port}"):
        return 0
    is_own = table.listened_to_by[port] or table.connected_by[port]
    return 0 if is_own and host == socket.getsockname()[0] else int(port)


@native.own_work
def _note(socket: Any, port: int) -> None:
    """Notes that a socket's server has been asked, or with port 0 that it has answered."""
    if port:
        _unanswered[socket] = (int(native.real_time() * 1e9), port)
    else:
        _unanswered.pop(socket, None)
    process = native.this_process()
    process.asked_server_at, process.asked_port = max(_unanswered.values(), default=(0, 0))


def _hook_receiving(kind: Any, name: str) -> None:
    real = getattr(kind, name)

    def receive(self: Any, *args: Any, **kwargs: Any) -> Any:
        port = _outside_port(self)
        if not port:
            return real(self, *args, **kwargs)
        _note(self, port)
        try:
            return real(self, *args, **kwargs)
        finally:
            _note(self, 0)

    setattr(kind, name, receive)


def _hook_sending(kind: Any, name: str) -> None:
    real = getattr(kind, name)

    def send(self: Any, *args: Any, **kwargs: Any) -> Any:
        port = _outside_port(self)
        if port and self.type == _socket.SOCK_STREAM:
            _note(self, port)
        return real(self, *args, **kwargs)

    setattr(kind, name, send)


def _hook_connecting(module: Any) -> None:
    """Sets the other hooks at the first connection to an outside server. They slow every socket."""

    def hook(name: str) -> None:
        real = getattr(module.socket, name)

        def connect(self: Any, address: Any) -> Any:
            try:
                return real(self, address)
            finally:
                if native.table is not None and native.table.has_outside_server:
                    _hook_all_sockets()

        setattr(module.socket, name, connect)

    hook("connect")
    hook("connect_ex")


@functools.lru_cache(maxsize=None)
def _hook_all_sockets() -> None:
    after_import("socket", _hook_socket)
    after_import("ssl", _hook_ssl)


def _hook_socket(module: Any) -> None:
    for name in ("recv", "recv_into"):
        _hook_receiving(module.socket, name)
    for name in ("send", "sendall", "sendmsg"):
        _hook_sending(module.socket, name)
    real_close = module.socket._real_close

    def close(self: Any) -> None:
        if _outside_port(self):
            _note(self, 0)
        real_close(self)

    module.socket._real_close = close


def _hook_ssl(module: Any) -> None:
    _hook_receiving(module.SSLSocket, "read")
    _hook_sending(module.SSLSocket, "send")


def _hook_vain_reads(module: Any) -> None:
    real_read = module.SSLObject.read

    def read(self: Any, len: int = 1024, buffer: Any = None) -> Any:
        try:
            return real_read(self, len, buffer)
        except module.SSLWantReadError:
            # How often an event loop tries in vain is chance, and each try allocates a buffer.
            if buffer is None and native.table is not None:
                native.library.gcsperf_uncount_allocated(len)
            raise

    module.SSLObject.read = read


def install() -> None:
    after_import("socket", _hook_connecting)
    after_import("ssl", _hook_vain_reads)
