"""The JSON API's uploads: media, multipart/related and resumable."""

import json
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from gcsperf.store.api import BUCKET
from gcsperf.store.objects import ApiError, Buckets, Content
from gcsperf.store.wire import Wire

CHUNK_MULTIPLE = 256 * 1024


@dataclass
class Resumable:
    name: str
    given: dict[str, Any]
    query: Mapping[str, str]
    content: Content = field(default_factory=Content)
    # Kept so that a client that lost the last answer can ask again.
    finished: dict[str, Any] | None = None


class UploadApi:
    def __init__(self, buckets: Buckets, wire: Wire) -> None:
        self._buckets = buckets
        self._wire = wire
        self._sessions: dict[str, Resumable] = {}

    def routes(self) -> list[web.RouteDef]:
        path = f"/upload{BUCKET}/o"
        return [
            web.post(path, self.upload),
            web.put(path, self.upload),
            web.delete(path, self.cancel),
        ]

    async def upload(self, request: web.Request) -> web.Response:
        bucket, query = request.match_info["bucket"], request.query
        if "upload_id" in query:
            return await self._resume(request, bucket)
        self._buckets.bucket(bucket)
        if query.get("uploadType") == "resumable":
            given = json.loads(await self._wire.receive_all(request) or "{}") or {}
            given.setdefault("contentType", request.headers.get("X-Upload-Content-Type"))
            session = uuid.uuid4().hex
            self._sessions[session] = Resumable(query.get("name") or given["name"], given, query)
            request["object"] = self._sessions[session].name
            url = request.url.with_query(uploadType="resumable", upload_id=session)
            return web.Response(headers={"Location": str(url)})
        if query.get("uploadType") == "multipart":
            body = await self._wire.receive_all(request)
            given, content = _split_related(body, request.headers["Content-Type"])
        else:
            given = {"contentType": request.headers.get("Content-Type")}
            content = Content([piece async for piece in self._wire.receive(request)])
        name = request["object"] = query.get("name") or given["name"]
        return web.json_response(self._buckets.put(bucket, name, content, given, query).resource)

    async def cancel(self, request: web.Request) -> web.Response:
        self._sessions.pop(request.query["upload_id"], None)
        return web.Response(status=499)

    async def _resume(self, request: web.Request, bucket: str) -> web.Response:
        pieces = [piece async for piece in self._wire.receive(request)]
        session = self._sessions.get(request.query["upload_id"])
        if session is None:
            raise ApiError(404, "No such upload.")
        request["object"] = session.name
        if session.finished:
            return web.json_response(session.finished)
        size = sum(map(len, pieces))
        header = request.headers.get("Content-Range", f"bytes 0-{size - 1}/{size}")
        match = re.fullmatch(r"bytes (?:(\d+)--?\d+|\*)/(\d+|\*)", header)
        content = session.content
        if not match or int(match[1] or 0) > content.size:
            raise ApiError(400, f"Invalid Content-Range: {header}")
        start = int(match[1] or content.size)
        if match[2] != str(start + size):  # Not the last: only whole multiples are kept.
            if 0 < size < CHUNK_MULTIPLE:
                raise ApiError(400, "A chunk that is not the last must have 256 KiB or more.")
            size -= size % CHUNK_MULTIPLE
        held = content.size - start  # A retried chunk overlaps what has arrived.
        for piece in pieces:
            if kept := piece[max(held, 0) : max(size, 0)]:
                content.append(kept)
            held, size = held - len(piece), size - len(piece)
        if match[2] != str(content.size):
            return _incomplete(request, content.size)
        content.verify(claimed_hashes(request))
        stored = self._buckets.put(bucket, session.name, content, session.given, session.query)
        session.finished, session.content = stored.resource, Content()
        return web.json_response(stored.resource)


def claimed_hashes(request: web.Request) -> dict[str, str]:
    return dict(re.findall(r"(\w+)=([^,\s]+)", request.headers.get("X-Goog-Hash", "")))


def _incomplete(request: web.Request, size: int) -> web.Response:
    headers = {"Range": f"bytes=0-{size - 1}"} if size else {}
    # Go's HTTP client, in gcsfuse, would follow a 308 as a redirect.
    if request.headers.get("X-GUploader-No-308") == "yes":
        return web.Response(headers=headers | {"X-Http-Status-Code-Override": "308"})
    return web.Response(status=308, headers=headers)


def _split_related(body: bytes, content_type: str) -> tuple[dict[str, Any], Content]:
    """By hand, because gcsfs ends its lines with a bare LF, which MIME parsers refuse."""
    boundary = b"--" + content_type.partition("boundary=")[2].strip("\"'").encode()
    first = body.index(boundary) + len(boundary)
    newline = b"\r\n" if body[first : first + 1] == b"\r" else b"\n"
    second = body.index(newline + boundary, first)
    given = json.loads(body[body.index(newline * 2, first) : second])
    start = body.index(newline * 2, second + len(newline)) + 2 * len(newline)
    if declared := re.search(rb"(?i)content-type: *([^\r\n]+)", body[second:start]):
        given.setdefault("contentType", declared[1].decode())
    return given, Content([body[start : body.rindex(newline + boundary + b"--")]])
