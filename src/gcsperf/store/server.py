"""Puts the store together, and runs it as a process that ends with its parent."""

import asyncio
import contextlib
import resource
import socket
import sys

import msgspec
from aiohttp import web

from gcsperf import processes
from gcsperf.generated import pieces
from gcsperf.network import Network
from gcsperf.store import CONTROL, api
from gcsperf.store.control import Start
from gcsperf.store.faults import Faults
from gcsperf.store.loop import Loop
from gcsperf.store.multipart import MultipartApi
from gcsperf.store.objects import Buckets, Content, InMemory
from gcsperf.store.proxy import Proxy
from gcsperf.store.recorder import Recorder
from gcsperf.store.uploads import UploadApi
from gcsperf.store.wire import Wire


def make_app(
    upstream: str | None = None,
    buckets: Buckets | None = None,
    network: Network | None = None,
    faults: Faults | None = None,
    recorder: Recorder | None = None,
) -> web.Application:
    """With `upstream`, objects live in that fake-gcs-server, and this is only its front."""
    # It keeps a descriptor for each connection, and for each thread that the clock watches.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    wire = Wire(network or Network(), faults or Faults(), recorder)
    buckets = buckets or Buckets()
    in_use = asyncio.Lock()

    async def fill(request: web.Request) -> web.Response:
        bucket, prefix = request.query["bucket"], request.query["prefix"]
        for name, size in msgspec.json.decode(await request.read(), type=list[tuple[str, int]]):
            buckets.put(bucket, prefix + name, Content(pieces(name, size)), {}, {})
        return web.Response()

    async def empty(request: web.Request) -> web.Response:
        buckets.empty(request.query["bucket"], request.query["prefix"])
        return web.Response()

    async def open_buckets(request: web.Request) -> web.Response:
        buckets.is_open = True
        return web.Response()

    async def trace(request: web.Request) -> web.Response:
        return web.Response(body=msgspec.msgpack.encode(wire.trace))

    async def seen(request: web.Request) -> web.Response:
        return web.Response(text=str(wire.requests_seen))

    async def start(request: web.Request) -> web.Response:
        await wire.start(msgspec.json.decode(await request.read(), type=Start))
        return web.Response()

    async def stop(request: web.Request) -> web.Response:
        return web.Response(body=msgspec.json.encode(await wire.stop()))

    async def read_clock(request: web.Request) -> web.Response:
        """Outside a clocked round it says nothing, and nobody is kept waiting."""
        clock = wire.clock
        await wire.compute(float(request.query["sleep"]), request)
        if not clock or clock.unclocked:
            return web.Response()
        return web.Response(text=f"{clock.timeline.now} {clock.timeline.serial_requests}")

    async def lend_port(request: web.Request) -> web.StreamResponse:
        """This port, or a new one if a run has it, for as long as the caller stays connected."""
        async with contextlib.AsyncExitStack() as stack:
            port = 0
            if in_use.locked():
                runner = web.AppRunner(
                    make_app(upstream, buckets, network, faults), access_log=None
                )
                await runner.setup()
                stack.push_async_callback(runner.cleanup)
                await web.TCPSite(runner, request.get_extra_info("sockname")[0], 0).start()
                port = runner.addresses[0][1]
            else:
                await stack.enter_async_context(in_use)
            headers = {"X-Port": str(port), "X-Namespace": processes.namespace()}
            await (answer := web.StreamResponse(headers=headers)).prepare(request)
            while request.transport and not request.transport.is_closing():
                await asyncio.sleep(0.05)
        return answer

    app = web.Application(
        middlewares=[wire.middleware], handler_args={"read_bufsize": 2**20}, client_max_size=2**24
    )
    app.add_routes(
        [
            web.post(f"{CONTROL}/start", start),
            web.post(f"{CONTROL}/stop", stop),
            web.post(f"{CONTROL}/clock", read_clock),
            web.post(f"{CONTROL}/seen", seen),
            web.post(f"{CONTROL}/trace", trace),
            web.post(f"{CONTROL}/open", open_buckets),
            web.post(f"{CONTROL}/fill", fill),
            web.post(f"{CONTROL}/empty", empty),
            web.post(f"{CONTROL}/port", lend_port),
            web.post(f"{CONTROL}/token", api.token),
            web.get(api.BUCKET + "/iam/testPermissions", api.test_permissions),
            web.get(api.BUCKET + "/storageLayout", api.storage_layout),
        ]
    )
    if upstream:
        proxy = Proxy(upstream, wire)
        app.cleanup_ctx.append(proxy.session)
        app.add_routes([*proxy.routes(), *MultipartApi(wire, proxy).routes()])
    else:
        for part in (UploadApi(buckets, wire), api.ObjectApi(buckets, wire)):
            app.add_routes(part.routes())
        app.add_routes(MultipartApi(wire, InMemory(buckets)).routes())
    return app


async def _serve(listener: socket.socket, upstream: str | None = None) -> None:
    runner = web.AppRunner(make_app(upstream), access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.SockSite(runner, listener, backlog=1024).start()
    # The parent holds the other end, so this returns however the parent ends.
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


if __name__ == "__main__":
    with asyncio.Runner(loop_factory=Loop) as runner:
        runner.run(_serve(socket.socket(fileno=int(sys.argv[1])), *sys.argv[2:]))
