"""Puts the store together, and runs it as a process that ends with its parent."""

import asyncio
import socket
import sys

from aiohttp import web

from gcsperf.settings import Network, parse_network
from gcsperf.store import CONTROL, api
from gcsperf.store.kinds import empty_counts
from gcsperf.store.multipart import MultipartApi
from gcsperf.store.objects import Buckets, Content
from gcsperf.store.uploads import UploadApi
from gcsperf.store.wire import Wire


def make_app() -> web.Application:
    wire = Wire(Network())
    buckets = Buckets()

    async def commit(bucket: str, name: str, content: Content) -> None:
        buckets.put(bucket, name, content, {}, {})

    async def start(request: web.Request) -> web.Response:
        await wire.drain()
        wire.counts, wire.network = empty_counts(), parse_network(request.query["network"])
        return web.json_response({})

    async def stop(request: web.Request) -> web.Response:
        # Set-up and proofs are not measured, so they need not wait for a shaped network.
        await wire.drain()
        wire.network = Network()
        return web.json_response(wire.counts)

    app = web.Application(middlewares=[wire.middleware])
    app.add_routes(
        [
            web.post(f"{CONTROL}/start", start),
            web.post(f"{CONTROL}/stop", stop),
            web.get(api.BUCKET + "/iam/testPermissions", api.test_permissions),
            web.get(api.BUCKET + "/storageLayout", api.storage_layout),
            *UploadApi(buckets, wire).routes(),
            *api.ObjectApi(buckets, wire).routes(),
            *MultipartApi(wire, commit).routes(),
        ]
    )
    return app


async def serve(listener: socket.socket) -> None:
    runner = web.AppRunner(make_app(), access_log=None, shutdown_timeout=0.1, read_bufsize=2**20)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=1024).start()
    # The parent holds the other end, so this returns however the parent ends.
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(serve(socket.socket(fileno=int(sys.argv[1]))))
