"""Asks gcsperf's store on a bare socket, so that no library's code runs in a program for us."""

import _socket


def post(address: str, path: str, headers: str = "") -> bytes:
    """Returns the body of the answer. `address` is `host:port`, and each header ends its line.

    A connection for each call is safe on any thread and after a fork, and leaves nothing behind.
    """
    host, _, port = address.rpartition(":")
    family, kind, _, _, target = _socket.getaddrinfo(
        host.strip("[]").encode(), port, 0, _socket.SOCK_STREAM
    )[0]
    connection = _socket.socket(family, kind)
    try:
        connection.settimeout(None)
        connection.connect(target)
        connection.sendall(f"POST {path} HTTP/1.0\r\n{headers}\r\n".encode())
        return b"".join(iter(lambda: connection.recv(4096), b"")).partition(b"\r\n\r\n")[2]
    finally:
        connection.close()
