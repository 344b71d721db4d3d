"""Writes gcsperf's own objects to a zonal bucket, which takes them only over gRPC."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from google.api_core.client_options import ClientOptions
from google.api_core.exceptions import GoogleAPICallError
from google.auth.credentials import AnonymousCredentials
from google.cloud.storage.asyncio.async_appendable_object_writer import AsyncAppendableObjectWriter
from google.cloud.storage.asyncio.async_grpc_client import AsyncGrpcClient

from gcsperf.base.errors import StoreError
from gcsperf.base.parsing import Location
from gcsperf.store import ADMIN_HEADER


def client_for(endpoint: str, credentials: Any) -> AsyncGrpcClient:
    """Returns a client. Without `credentials` the endpoint is a local store, and has no TLS."""
    return AsyncGrpcClient(
        credentials or AnonymousCredentials(),
        client_options=ClientOptions(api_endpoint=urlsplit(endpoint).netloc),
        attempt_direct_path=False,
    )


@contextlib.contextmanager
def explained(doing: str) -> Iterator[None]:
    """Turns the error of a gRPC call into a StoreError that says what was being done."""
    try:
        yield
    except GoogleAPICallError as error:
        raise StoreError(f"{doing}: {error}", error.code, error.message) from None


def write(endpoint: str, credentials: Any, location: Location, data: bytes) -> None:
    """Writes and finalizes one object."""

    async def upload() -> None:
        client = client_for(endpoint, credentials)
        async with client.grpc_client:
            writer = AsyncAppendableObjectWriter(client, location.bucket, location.prefix)
            await writer.open(metadata=[(ADMIN_HEADER.lower(), "1")])
            await writer.append(data)
            await writer.finalize()

    with explained(f"writing {location}"):
        asyncio.run(upload())
