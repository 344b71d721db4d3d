"""The hooks in Python's gRPC client.

Some libraries take no endpoint, so their channels to Cloud Storage are turned to the local store.
As over HTTP, our own store is told who made each call, and a real bucket's calls go to a log.
"""

from __future__ import annotations

import functools
import weakref
from typing import Any

from . import grpc_log, native, sites, wanted
from .native import own_work
from .patching import after_import
from .request_log import LOG

STORE = wanted.hooks.grpc_store
HOSTS = wanted.hooks.stores

# One stream carries the reads of many lines, so the caller goes with each message, in a field
# that protobuf reserves and so no message has.
CALLER_FIELD = 19_000
LARGEST_TAGGED = 2**16  # To add to a message copies it.

_KINDS_OF_CALL = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")


def _address(target: str) -> str:
    """Returns a channel's target without a resolver such as `dns:///`, or the usual port."""
    address = target.rpartition("///")[2].partition("?")[0]
    return address[: -len(":443")] if address.endswith(":443") else address


def _redirected(target: str) -> str:
    # For DirectPath, Google's libraries drop an endpoint's port and ask the metadata server.
    is_ours = _address(target) in ("storage.googleapis.com", STORE.rpartition(":")[0])
    is_storage = is_ours and (target.startswith("google-c2p") or "googleapis" in target)
    return STORE if STORE and is_storage else target


def _varint(number: int) -> bytes:
    rest, low = divmod(number, 128)
    return bytes([low | 128]) + _varint(rest) if rest else bytes([low])


@own_work
def _tagged(data: bytes) -> bytes:
    caller = sites.caller_of_request().encode()
    return data + _varint(CALLER_FIELD << 3 | 2) + _varint(len(caller)) + caller


def _tagging(serialize: Any) -> Any:
    def serialize_with_caller(message: Any) -> bytes:
        data: bytes = serialize(message)
        return _tagged(data) if len(data) <= LARGEST_TAGGED else data

    return serialize_with_caller


def _watch(channel: Any, kind: str) -> None:
    real = getattr(type(channel), kind)
    weak = weakref.ref(channel)  # A cycle would keep the channel's threads until a collection.

    def make_callable(
        method: str,
        request_serializer: Any = None,
        response_deserializer: Any = None,
        *others: Any,
        **rest: Any,
    ) -> Any:
        def make(serializer: Any, deserializer: Any) -> Any:
            return real(weak(), method, serializer, deserializer, *others, **rest)

        if request_serializer is None or response_deserializer is None:
            return make(request_serializer, response_deserializer)
        if LOG:
            return grpc_log.logging_callable(
                make, method, request_serializer, response_deserializer
            )
        return make(_tagging(request_serializer), response_deserializer)

    setattr(channel, kind, make_callable)


def _hook_opening(module: Any, name: str) -> None:
    real = getattr(module, name)

    @functools.wraps(real)
    def open_channel(target: str, *args: Any, **kwargs: Any) -> Any:
        target = _redirected(target)
        if native.table is not None:
            native.this_process().has_used_grpc = 1
        channel = real(target, *args, **kwargs)
        if _address(target) in HOSTS:
            for kind in _KINDS_OF_CALL:
                _watch(channel, kind)
        return channel

    setattr(module, name, open_channel)


def _hook_grpc(module: Any) -> None:
    for name in ("secure_channel", "insecure_channel"):
        _hook_opening(module, name)
        _hook_opening(module.aio, name)


def install() -> None:
    after_import("grpc", _hook_grpc)
