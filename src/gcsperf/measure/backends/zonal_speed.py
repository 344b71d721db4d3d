"""Measures the figures of a `Network` that only gRPC reaches: streams, and a folder's rename."""

import asyncio
import io
import statistics
import time
from collections import defaultdict
from collections.abc import Awaitable, Iterator
from urllib.parse import urlsplit

import grpc
from google.cloud import storage_control_v2 as control
from google.cloud.storage.asyncio.async_appendable_object_writer import AsyncAppendableObjectWriter
from google.cloud.storage.asyncio.async_multi_range_downloader import AsyncMultiRangeDownloader

from gcsperf.base.parsing import Location
from gcsperf.measure.backends import zonal
from gcsperf.measure.backends.admin import Admin
from gcsperf.measure.backends.sampling import LARGE_CALLS, SHORTEST, SMALL_CALLS

POLL = 0.005


def of_streams(
    admin: Admin,
    stored: Location,
    data: bytes,
    names: Iterator[Location],
) -> dict[str, float]:
    """Returns the figures of a zonal bucket's streams. The object `stored` holds `data`."""
    times = defaultdict(list)

    async def take(step: str, call: Awaitable[object]) -> None:
        began = time.perf_counter()
        await call
        times[step].append(time.perf_counter() - began)

    async def send(writer: AsyncAppendableObjectWriter, piece: bytes) -> None:
        await writer.append(piece)
        await writer.flush()

    async def take_all() -> None:
        client = zonal.client_for(admin.endpoint, admin.credentials)
        async with client.grpc_client:
            for number in range(SMALL_CALLS):
                reader = AsyncMultiRangeDownloader(client, stored.bucket, stored.prefix)
                name = next(names)
                writer = AsyncAppendableObjectWriter(client, name.bucket, name.prefix)
                await take("open_stream", reader.open())
                await take("range_read", reader.download_ranges([(0, 1, io.BytesIO())]))
                await take("upload", writer.open())
                await take("chunk", writer.flush())
                if number < LARGE_CALLS:
                    await take("read", reader.download_ranges([(0, len(data), io.BytesIO())]))
                    await take("write", send(writer, data))
                await take("finalize", writer.finalize())
                await reader.close()

    with zonal.explained(f"measuring {stored}"):
        asyncio.run(take_all())
    figures = {step: statistics.median(own) for step, own in times.items()}
    figures["finalize"] -= figures["chunk"]
    figures["read_rate"] = len(data) / max(figures.pop("read") - figures["range_read"], SHORTEST)
    figures["write_rate"] = len(data) / max(figures.pop("write") - figures["chunk"], SHORTEST)
    return figures


def time_of_rename(admin: Admin, folder: Location) -> float:
    """Returns the seconds from asking for a real folder's rename until it is done."""
    address = urlsplit(admin.endpoint).netloc
    if admin.credentials:
        client = control.StorageControlClient(
            credentials=admin.credentials, client_options={"api_endpoint": address}
        )
    else:
        transport = control.StorageControlClient.get_transport_class("grpc")
        client = control.StorageControlClient(
            transport=transport(channel=grpc.insecure_channel(address))
        )
    name = f"projects/_/buckets/{folder.bucket}/folders/{folder.folder}"
    with zonal.explained(f"renaming {folder}"), client:
        client.get_folder(name=name)  # This opens the connection.
        began = time.perf_counter()
        renaming = client.rename_folder(name=name, destination_folder_id=f"{folder.prefix}-moved/")
        while not renaming.done():
            time.sleep(POLL)
        return time.perf_counter() - began
