"""The embedded store behind Cloud Storage's access control, with a token server beside it."""

import asyncio
import contextlib
import json
import socket
import threading

from aiohttp import web
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from gcsperf.measure.backends.admin import Admin
from gcsperf.simulation.clock.loop import Loop
from gcsperf.simulation.server import Server
from gcsperf.store.buckets import _REFUSED_SETTINGS, Buckets

TOKEN = "ya29.not-a-real-token"


class Service:
    def __init__(self):
        self.refuse = lambda request: None
        """Returns a status and a message for a request that is not allowed."""
        self.requests = []
        self.buckets = Buckets()

    @web.middleware
    async def guard(self, request, handler):
        self.requests.append(f"{request.method} {request.path}")
        if request.path == "/token":
            return web.json_response({"access_token": TOKEN, "expires_in": 3600})
        if refusal := self.refuse(request):
            return web.json_response({"error": {"message": refusal[1]}}, status=refusal[0])
        return await handler(request)

    def bucket(self, name="shared", **settings):
        """Makes a bucket, with settings that the real service has and the local store refuses."""
        planted = {key: settings.pop(key) for key in _REFUSED_SETTINGS if key in settings}
        self.admin.call("POST", "/storage/v1/b", json={"name": name, **settings})
        self.buckets.by_name[name].settings |= planted

    def sign_in(self, folder, monkeypatch):
        """As a service account, and with this store as the service's address."""
        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        account = {"type": "service_account", "project_id": "test", "private_key": key.decode()}
        account |= {"client_email": "test@example.com", "token_uri": f"{self.admin.endpoint}/token"}
        (folder / "key.json").write_text(json.dumps(account))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(folder / "key.json"))
        monkeypatch.setenv("API_ENDPOINT_OVERRIDE", self.admin.endpoint)
        return key.decode()


@contextlib.contextmanager
def running():
    service, loop = Service(), Loop()
    server = Server(service.buckets)
    server.app.middlewares.append(service.guard)
    listener = socket.create_server(("127.0.0.1", 0))
    stack = contextlib.AsyncExitStack()
    loop.run_until_complete(stack.enter_async_context(server.listening(listener)))
    service.admin = Admin(f"http://127.0.0.1:{listener.getsockname()[1]}")
    (thread := threading.Thread(target=loop.run_forever)).start()
    try:
        yield service
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
