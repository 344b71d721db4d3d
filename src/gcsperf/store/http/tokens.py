"""Signing in, which is a request like any other. The store checks no token."""

from aiohttp import web

from gcsperf.store import CONTROL
from gcsperf.store.http.front import Call, Route

# Where a VM's metadata server gives out the tokens of its service account.
_ACCOUNT = "/computeMetadata/v1/instance/service-accounts/{account}"
LIFETIME = 3600


async def _token(call: Call) -> web.StreamResponse:
    await call.receive_bytes()
    return web.json_response(
        {"access_token": "local", "token_type": "Bearer", "expires_in": LIFETIME}
    )


async def _account(call: Call) -> web.StreamResponse:
    return web.json_response({"email": "default", "scopes": [], "aliases": ["default"]})


ROUTES = (
    Route("POST", f"{CONTROL}/token", _token),
    Route("GET", f"{_ACCOUNT}/token", _token),
    Route("GET", f"{_ACCOUNT}/", _account),
)
