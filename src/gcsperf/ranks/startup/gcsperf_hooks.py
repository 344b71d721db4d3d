"""Hooks in Python's HTTP clients, which tell the store who made each request.

For a real bucket, which must be told nothing, they write each request to a file.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import importlib
import importlib.util
import itertools
import json
import os
import sys
import time
import zlib
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

sites = importlib.import_module("gcsperf_sites")

HEADER = "X-Gcsperf-Caller"
HOSTS = os.environ.get("_GCSPERF_TRACED_HOSTS", "").split()
FILE = os.environ.get("_GCSPERF_TRACE_FILE")
# A signed URL's parameters and an upload's id are as good as tokens, so they are never written.
KEPT = ("name", "prefix", "alt", "uploadType", "uploads", "partNumber")
HASHED = ("upload_id", "uploadId", "pageToken")

_numbers = itertools.count(1)
_session: contextvars.ContextVar[Any] = contextvars.ContextVar("session")


def _number(client: Any) -> int:
    return int(vars(client).setdefault("_gcsperf_number", next(_numbers)))


def _caller(client: Any) -> list[Any]:
    """In the order of gcsperf.store.spans.Caller's fields."""
    get = os.environ.get
    words = get("_GCSPERF_RANK", f"{get('RANK', 0)} {get('WORLD_SIZE', 1)}").split()
    rank, ranks = map(int, words) if len(words) == 2 and "".join(words).isdecimal() else (0, 1)
    site, call = (text.encode(errors="replace").decode()[-200:] for text in sites.here())
    return [site, call, rank, ranks, os.getpid(), _number(client)]


class _Watched:
    """One request to a real bucket, with the fields of gcsperf.tracing.watching.Watched."""

    def __init__(self, method: str, url: str, query: Any, client: Any) -> None:
        target = urlsplit(url)
        given = dict(parse_qsl(target.query, keep_blank_values=True)) | dict(query or {})
        kept = {name: str(given[name]) for name in KEPT if name in given}
        kept |= {n: f"{zlib.crc32(str(given[n]).encode()):x}" for n in HASHED if n in given}
        self.fields: dict[str, Any] = {"method": method.upper(), "path": target.path, "query": kept}
        self.fields |= {"caller": _caller(client), "start": time.monotonic()}

    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        self.fields |= {"status": status, "range": headers.get("Content-Range", "")}
        self.fields["received"] = int(headers.get("Content-Length", 0))

    def end(self) -> None:
        line = json.dumps(self.fields | {"end": time.monotonic()})
        # The program may outlive the command that watched it.
        with contextlib.suppress(FileNotFoundError), open(str(FILE), "ab", buffering=0) as file:
            file.write(f"{line}\n".encode())


def _hook_http_client(module: Any) -> None:
    """Under requests, urllib3 and urllib."""
    connection = module.HTTPConnection
    put_request, put_header = connection.putrequest, connection.putheader
    get_response = connection.getresponse

    def putrequest(self: Any, method: str, url: str, *args: Any, **kwargs: Any) -> None:
        put_request(self, method, url, *args, **kwargs)
        host, self._watched = getattr(self, "_tunnel_host", None) or self.host, None
        if host in HOSTS or f"{host}:{self.port}" in HOSTS:
            if FILE:
                self._watched = _Watched(method, url, None, _session.get(self))
            else:
                put_header(self, HEADER, json.dumps(_caller(_session.get(self))))

    def putheader(self: Any, header: Any, *values: Any) -> None:
        put_header(self, header, *values)
        if getattr(self, "_watched", None) and header.lower() == "content-length":
            self._watched.fields["sent"] = int(values[0])

    def getresponse(self: Any) -> Any:
        watched, response = getattr(self, "_watched", None), get_response(self)
        if watched:
            watched.fields["connection"] = _number(self)
            watched.answered(response.status, response.headers)
            close = response._close_conn  # Which it calls at the end of the body.
            response._close_conn = lambda: (watched.end(), close())
        return response

    connection.putrequest = putrequest
    if FILE:
        connection.putheader, connection.getresponse = putheader, getresponse


def _hook_requests(module: Any) -> None:
    send = module.HTTPAdapter.send

    def in_session(adapter: Any, *args: Any, **kwargs: Any) -> Any:
        token = _session.set(adapter)
        try:
            return send(adapter, *args, **kwargs)
        finally:
            _session.reset(token)

    module.HTTPAdapter.send = in_session


def _hook_aiohttp(module: Any) -> None:
    request = module.ClientSession._request

    async def traced(session: Any, method: str, url: Any, **kwargs: Any) -> Any:
        if urlsplit(str(url)).netloc not in HOSTS:
            return await request(session, method, url, **kwargs)
        if not FILE:
            caller = {HEADER: json.dumps(_caller(session))}
            kwargs["headers"] = dict(kwargs.get("headers") or {}) | caller
            return await request(session, method, url, **kwargs)
        watched = _Watched(method, str(url), kwargs.get("params"), session)
        try:
            response = await request(session, method, url, **kwargs)
        except BaseException:
            watched.end()
            raise
        watched.fields["sent"] = int(response.request_info.headers.get("Content-Length", 0))
        watched.answered(response.status, response.headers)
        response.content.on_eof(watched.end)
        return response

    module.ClientSession._request = traced


def _hook_asyncio(module: Any) -> None:
    run = module.run_coroutine_threadsafe

    def run_coroutine_threadsafe(coro: Any, loop: Any) -> Any:
        sites.remember()
        return run(coro, loop)

    module.run_coroutine_threadsafe = run_coroutine_threadsafe


def _hook_pools(module: Any) -> None:
    submit = module.ThreadPoolExecutor.submit

    def carried(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, sites.carrying(function), *args, **kwargs)

    module.ThreadPoolExecutor.submit = carried


def _hook_threads(module: Any) -> None:
    start = module.Thread.start

    def carried(thread: Any) -> None:
        run = sites.carrying(thread.run)

        def run_once() -> None:
            del thread.run  # It refers to the thread, which would then never be freed.
            run()

        if "run" not in vars(thread):
            thread.run = run_once
        start(thread)

    module.Thread.start = carried


class _AfterImport:
    """Hooks each module when the program imports it, so that none is imported for our sake."""

    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self._hooks, self._finding = hooks, ""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._hooks or name == self._finding:
            return None
        self._finding = name
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._finding = ""
        if spec:
            spec.loader.exec_module = functools.partial(self._load, spec.loader.exec_module)
        return spec

    def _load(self, execute: Callable[[Any], None], module: Any) -> None:
        execute(module)
        if hook := self._hooks.pop(module.__name__, None):
            hook(module)


def install() -> None:
    hooks: dict[str, Callable[[Any], None]] = {
        "http.client": _hook_http_client,
        "requests.adapters": _hook_requests,
        "aiohttp.client": _hook_aiohttp,
        "asyncio": _hook_asyncio,
        "concurrent.futures.thread": _hook_pools,
        "threading": _hook_threads,
    }
    for name in hooks.keys() & sys.modules.keys():
        hooks.pop(name)(sys.modules[name])
    sys.meta_path.insert(0, _AfterImport(hooks))
