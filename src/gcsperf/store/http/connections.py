"""The clients' HTTP connections, as the clock and the counts need to know them."""

import asyncio
import fcntl
import struct
from typing import Any

from aiohttp import web

from gcsperf.request import Connection, Request

SIOCOUTQNSD = 0x894B  # Asks a socket how many bytes it has yet to send.


class SocketConnection(Connection):
    def __init__(self, transport: Any) -> None:
        peer = transport.get_extra_info("peername")
        super().__init__(host=peer[0] if peer else "")
        self.transport = transport

    def has_unsent_bytes(self) -> bool:
        if self.transport.is_closing():
            return False
        descriptor = self.transport.get_extra_info("socket").fileno()
        (unsent,) = struct.unpack("i", fcntl.ioctl(descriptor, SIOCOUTQNSD, bytes(4)))
        return bool(unsent)


class HttpProtocol(web.RequestHandler):
    """aiohttp's protocol for one connection. It also tells a request that its client has gone."""

    connection: SocketConnection
    current: Request | None = None

    def __init__(self, server: Any) -> None:
        loop = asyncio.get_running_loop()
        no_log: Any = None
        # An upload with a Content-Encoding is to be stored as it is.
        super().__init__(
            server, loop=loop, access_log=no_log, read_bufsize=2**20, auto_decompress=False
        )

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.connection = SocketConnection(transport)
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.connection.is_closed = True
        if self.current:
            self.current.abandon()
        super().connection_lost(exc)
