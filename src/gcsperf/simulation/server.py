"""Puts the store together, and runs it as a process that ends with its parent."""

import asyncio
import contextlib
import gc
import os
import resource
import socket
import sys
import traceback
from collections.abc import AsyncIterator

from aiohttp import web

from gcsperf.base import processes
from gcsperf.service.costs import CostModel
from gcsperf.simulation.clock.loop import Loop
from gcsperf.simulation.control_api import ControlApi
from gcsperf.store import CONTROL
from gcsperf.store.accepting import Acceptor
from gcsperf.store.buckets import Buckets, Unknown
from gcsperf.store.faults import RandomFaults
from gcsperf.store.http import connections, json_api, tokens, xml
from gcsperf.store.http.batch import BatchApi
from gcsperf.store.http.buckets_api import BucketsApi
from gcsperf.store.http.connections import HttpProtocol, SocketConnection
from gcsperf.store.http.folders_api import FoldersApi
from gcsperf.store.http.front import Front, Route
from gcsperf.store.http.multipart import MultipartApi
from gcsperf.store.http.proxy import Proxy
from gcsperf.store.http.uploads import UploadApi
from gcsperf.store.real_clock import RealClock
from gcsperf.store.recorder import Recorder
from gcsperf.store.service import Block, Service
from gcsperf.store.tls import Certificates

BACKLOG = 8192


class Server:
    """One port of the store. Ports share the buckets, and each counts and delays for itself."""

    def __init__(
        self,
        buckets: Buckets,
        upstream: str | None = None,
        costs: CostModel = CostModel(),
        faults: RandomFaults | None = None,
        recorder: Recorder | None = None,
        tls: Certificates | None = None,
        secret: str = "",
    ) -> None:
        """With `upstream`, objects live in that fake-gcs-server, and this is only its front.

        `costs` and `recorder` are for the requests outside a run's timed blocks.
        """
        self._buckets = buckets
        self._upstream = upstream
        self._costs = costs
        self._faults = faults or RandomFaults()
        self._tls = tls or Certificates()
        self._is_lent = False
        between_blocks = Block(RealClock(costs), recorder)
        self.service = Service(between_blocks, self._faults)
        self.app = web.Application(client_max_size=2**24)
        self.app.add_routes(ControlApi(self.service, buckets, self._tls, secret).routes())
        self.app.add_routes([web.post(f"{CONTROL}/port", self._lend_port)])
        self.app.add_routes(Front(self.service, buckets).routes(self._routes()))

    def _routes(self) -> list[Route]:
        objects = json_api.JsonApi(self._buckets)
        buckets = BucketsApi(self._buckets)
        routes = [*tokens.ROUTES, *buckets.routes_that_an_emulator_lacks()]
        if self._upstream:
            self._buckets.unknown = Unknown.PRESENT  # Here they only tell their layout.
            proxy = Proxy(self._upstream, self.service)
            self.app.cleanup_ctx.append(proxy.session)
            return [*routes, *proxy.routes(), *MultipartApi(proxy).routes()]
        return [
            *routes,
            *buckets.routes(),
            *UploadApi(self._buckets).routes(),
            *BatchApi(self._buckets).routes(),
            *FoldersApi(self._buckets).routes(),
            *objects.routes(),
            Route("GET", xml.OBJECT, objects.download),
            *MultipartApi(xml.OwnObjects(self._buckets)).routes(),
        ]

    @contextlib.asynccontextmanager
    async def listening(self, listener: socket.socket) -> AsyncIterator[None]:
        # It keeps a descriptor for each connection, and for each thread that the clock watches.
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        runner = web.AppRunner(self.app, shutdown_timeout=0.1)
        await runner.setup()
        connections.answer_under_the_production_path(runner.server)

        def http(transport: asyncio.Transport) -> asyncio.BaseProtocol:
            return HttpProtocol(runner.server, SocketConnection(transport))

        listener.listen(BACKLOG)
        acceptor = Acceptor(self._tls.context, http, self._grpc)
        accepting = asyncio.create_task(acceptor.accept_for_ever(listener))
        try:
            yield
        finally:
            accepting.cancel()
            await asyncio.wait([accepting])
            listener.close()
            await runner.cleanup()

    def _grpc(self, transport: asyncio.Transport) -> asyncio.BaseProtocol:
        from gcsperf.store.grpc import front  # Many runs never need it.

        connection = SocketConnection(transport)
        return front.Front(self.service, self._buckets, connection, bool(self._upstream)).protocol()

    async def _lend_port(self, http: web.Request) -> web.StreamResponse:
        """Gives a run this port, or a new one if another run has it, until the run hangs up."""
        async with contextlib.AsyncExitStack() as stack:
            port = 0
            if self._is_lent:
                listener = socket.create_server((http.get_extra_info("sockname")[0], 0))
                port = listener.getsockname()[1]
                another = Server(
                    self._buckets, self._upstream, self._costs, self._faults, tls=self._tls
                )
                await stack.enter_async_context(another.listening(listener))
            else:
                self._is_lent = True
                stack.callback(setattr, self, "_is_lent", False)
            headers = {"X-Port": str(port), "X-Namespace": processes.namespace()}
            answer = web.StreamResponse(headers=headers)
            await answer.prepare(http)
            while http.transport and not http.transport.is_closing():
                await asyncio.sleep(0.05)
        return answer


async def _serve(listener: socket.socket, upstream: str | None = None) -> None:
    secret = sys.stdin.readline().strip()
    async with Server(Buckets(), upstream, secret=secret).listening(listener):
        # The parent holds the other end, so this returns however the parent ends.
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    gc.freeze()
    with asyncio.Runner(loop_factory=Loop) as runner:
        try:
            runner.run(_serve(socket.socket(fileno=int(sys.argv[1])), *sys.argv[2:]))
        except Exception:
            traceback.print_exc()
            os._exit(1)  # Closing the runner would wait for the thread that reads the input.
