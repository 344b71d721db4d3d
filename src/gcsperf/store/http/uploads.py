"""Serves the JSON API's three kinds of upload: media, multipart/related and resumable."""

import json
import re
import uuid
from dataclasses import dataclass, field

from aiohttp import web

from gcsperf.store.bucket import Conditions, Resource
from gcsperf.store.buckets import Buckets
from gcsperf.store.content import Content
from gcsperf.store.errors import ApiError, parsing
from gcsperf.store.http import query
from gcsperf.store.http.front import Call, Route
from gcsperf.store.http.json_api import BUCKET

CHUNK_MULTIPLE = 256 * 1024


@dataclass
class Resumable:
    """This class holds the state of one resumable upload."""

    name: str
    given: Resource
    conditions: Conditions
    size: int | None
    """The size of the whole object, if the client has announced it."""
    content: Content = field(default_factory=Content)
    finished: Resource | None = None
    """The finished object's description, kept for a client that lost the last answer."""


class UploadApi:
    """This class holds the routes and handlers for uploads, and the resumable uploads' state."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets = buckets
        self._sessions: dict[str, Resumable] = {}

    def routes(self) -> list[Route]:
        path = f"/upload{BUCKET}/o"
        return [
            Route("POST", path, self.upload),
            Route("PUT", path, self.upload),
            Route("DELETE", path, self.cancel),
        ]

    async def upload(self, call: Call) -> web.Response:
        """Stores a whole object, opens a resumable upload, or adds a chunk to one."""
        bucket = call.path_parts["bucket"]
        if "upload_id" in call.query:
            return await self._resume(call, bucket)
        self._buckets.bucket(bucket)
        if call.query.get("uploadType") == "resumable":
            return await self._open(call)
        if call.query.get("uploadType") == "multipart":
            body = await call.receive_bytes()
            with parsing("multipart body"):
                given, content = _split_related(body, call.headers["Content-Type"])
        else:
            given = {"contentType": call.headers.get("Content-Type")}
            content = await call.receive_content()
        name = _name(call, given)
        content.verify(claimed_hashes(call))
        await call.commit(bucket, name)
        stored = self._buckets.put(bucket, name, content, given, query.conditions(call.query))
        return web.json_response(stored.resource)

    async def _open(self, call: Call) -> web.Response:
        given = await call.receive_json()
        given.setdefault("contentType", call.headers.get("X-Upload-Content-Type"))
        upload_id = uuid.uuid4().hex
        call.request.name = _name(call, given)
        size = query.number(call.headers, "X-Upload-Content-Length")
        self._sessions[upload_id] = Resumable(
            call.request.name, given, query.conditions(call.query), size
        )
        url = call.http.url.with_query(uploadType="resumable", upload_id=upload_id)
        return web.Response(headers={"Location": str(url)})

    async def cancel(self, call: Call) -> web.Response:
        """Discards a resumable upload, and answers with a 499 as the service does."""
        self._sessions.pop(call.query.get("upload_id", ""), None)
        return web.Response(status=499)

    async def _resume(self, call: Call, bucket: str) -> web.Response:
        chunk = await call.receive_content()
        session = self._sessions.get(call.query["upload_id"])
        if session is None:
            raise ApiError(404, "No such upload.")
        call.request.name = session.name
        if session.finished:
            return web.json_response(session.finished)
        content = session.content
        start, total = _place_of(chunk, call.headers.get("Content-Range"), content.size)
        call.request.offset = start
        session.size = total if session.size is None else session.size
        arrived = max(content.size, start + chunk.size)
        if session.size is not None and (
            total not in (None, session.size) or arrived > session.size
        ):
            raise ApiError(400, f"The upload does not have the {session.size} bytes announced.")
        kept = chunk.size
        # A chunk that is not the last is cut down to a multiple of 256 KiB.
        if total != start + chunk.size:
            if 0 < chunk.size < CHUNK_MULTIPLE:
                raise ApiError(400, "A chunk that is not the last must have 256 KiB or more.")
            kept -= kept % CHUNK_MULTIPLE
        # A chunk that is sent again overlaps the bytes that have arrived, so those are skipped.
        content.extend(chunk, content.size - start, kept)
        if total != content.size:
            return _incomplete(call, content.size)
        try:
            content.verify(claimed_hashes(call))
        except ApiError:
            # Else a later request with no checksum would store the spoiled bytes.
            del self._sessions[call.query["upload_id"]]
            raise
        await call.commit(bucket, session.name)
        stored = self._buckets.put(bucket, session.name, content, session.given, session.conditions)
        session.finished = stored.resource
        session.content = Content()
        return web.json_response(stored.resource)


def claimed_hashes(call: Call) -> dict[str, str]:
    """Returns the checksums that the client gives in its `X-Goog-Hash` headers, by name."""
    return dict(re.findall(r"(\w+)=([^,\s]+)", ",".join(call.headers.getall("X-Goog-Hash", ()))))


def _name(call: Call, given: Resource) -> str:
    """Returns the name of the object that is uploaded.

    It also copies the attributes that the query may hold into `given`.
    """
    given |= query.with_its_acl(given, call.query)
    if "contentEncoding" in call.query:
        given["contentEncoding"] = call.query["contentEncoding"]
    return str(call.query.get("name") or given.get("name") or "")


def _place_of(chunk: Content, header: str | None, arrived: int) -> tuple[int, int | None]:
    """Returns the chunk's offset, and the whole object's size if the client knows it yet."""
    if header is None:
        return 0, chunk.size
    match = re.fullmatch(
        r"bytes (?:(?P<start>\d+)-(?P<last>-?\d+)|\*)/(?:(?P<total>\d+)|\*)", header
    )
    if not match or int(match["start"] or 0) > arrived:
        raise ApiError(400, f"Invalid Content-Range: {header}")
    if chunk.size and (
        not match["start"] or int(match["last"]) + 1 - int(match["start"]) != chunk.size
    ):
        raise ApiError(400, f"The body has {chunk.size} bytes, and its Content-Range is {header}")
    return int(match["start"] or arrived), int(match["total"]) if match["total"] else None


def _incomplete(call: Call, size: int) -> web.Response:
    """Returns the answer that tells a client how much of an unfinished upload has arrived."""
    headers = {"Range": f"bytes=0-{size - 1}"} if size else {}
    # Go's HTTP client, in gcsfuse, would follow a 308 as a redirect.
    if call.headers.get("X-GUploader-No-308") == "yes":
        return web.Response(headers=headers | {"X-Http-Status-Code-Override": "308"})
    return web.Response(status=308, headers=headers)


def _split_related(body: bytes, content_type: str) -> tuple[Resource, Content]:
    """Splits a multipart/related body into the object's description and its content.

    No MIME parser is used, because gcsfs ends its lines with a bare LF, which they refuse.
    """
    boundary = b"--" + content_type.partition("boundary=")[2].strip("\"'").encode()
    first = body.index(boundary) + len(boundary)
    newline = b"\r\n" if body[first : first + 1] == b"\r" else b"\n"
    second = body.index(newline + boundary, first)
    given = json.loads(body[body.index(newline * 2, first) : second])
    start = body.index(newline * 2, second + len(newline)) + 2 * len(newline)
    if declared := re.search(rb"(?i)content-type: *([^\r\n]+)", body[second:start]):
        given.setdefault("contentType", declared[1].decode())
    content = Content()
    content.append(body[start : body.rindex(newline + boundary + b"--")])
    return given, content
