"""Buckets, and reading, listing, copying and deleting objects."""

import json
import re
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from aiohttp import web

from gcsperf.store import xml
from gcsperf.store.objects import ApiError, Buckets, Content, Object, timestamp
from gcsperf.store.wire import Wire

BUCKET = "/storage/v1/b/{bucket}"
OBJECT = BUCKET + "/o/{name:[^/]+}"
MAX_COMPOSE_SOURCES = 32
MAX_BATCH_CALLS = 100


class ObjectApi:
    def __init__(self, buckets: Buckets, wire: Wire) -> None:
        self._buckets = buckets
        self._wire = wire

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/storage/v1/b", self.create_bucket),
            web.get("/storage/v1/b", self.list_buckets),
            web.get(BUCKET, self.get_bucket),
            web.get(BUCKET + "/o", self.list_objects),
            web.get(BUCKET + "/o/", self.list_objects),
            web.get(OBJECT, self.get_object),
            web.get("/download" + OBJECT, self.download),
            web.patch(OBJECT, self.patch),
            web.delete(OBJECT, self.delete),
            web.post(OBJECT + "/compose", self.compose),
            web.post(OBJECT + "/{verb:copyTo|rewriteTo}/b/{to_bucket}/o/{to:[^/]+}", self.copy),
            web.post(OBJECT + "/{verb:moveTo}/o/{to:[^/]+}", self.copy),
            web.post("/batch/storage/v1", self.batch),
            web.get(xml.OBJECT, self.download),
        ]

    def _object(self, request: web.Request) -> Object:
        match = request.match_info
        return self._buckets.get(match["bucket"], match["name"], xml.preconditions(request))

    async def create_bucket(self, request: web.Request) -> web.Response:
        name = (settings := await request.json())["name"]
        if name in self._buckets.objects:
            raise ApiError(409, "The requested bucket name is not available.")
        self._buckets.create(name)
        self._buckets.settings[name] = settings
        return web.json_response(_bucket_resource(name) | settings)

    async def list_buckets(self, request: web.Request) -> web.Response:
        items = list(map(_bucket_resource, sorted(self._buckets.objects)))
        return web.json_response({"kind": "storage#buckets", "items": items})

    async def get_bucket(self, request: web.Request) -> web.Response:
        self._buckets.bucket(name := request.match_info["bucket"])
        return web.json_response(_bucket_resource(name) | self._buckets.settings.get(name, {}))

    async def list_objects(self, request: web.Request) -> web.Response:
        return web.json_response(self._buckets.page(request.match_info["bucket"], request.query))

    async def get_object(self, request: web.Request) -> web.StreamResponse:
        if request.query.get("alt") == "media":
            return await self.download(request)
        return web.json_response(self._object(request).resource)

    async def download(self, request: web.Request) -> web.StreamResponse:
        stored = self._object(request)
        size = stored.content.size
        headers = {
            "Content-Type": stored.resource["contentType"],
            **xml.headers_of(stored.resource),
            **{f"X-Goog-Meta-{k}": str(v) for k, v in stored.resource.get("metadata", {}).items()},
            "X-Goog-Hash": stored.content.hash_header(),
            "X-Goog-Stored-Content-Length": str(size),
            "X-Goog-Stored-Content-Encoding": "identity",
        }
        xml.check_conditions(request, stored.resource)
        status, start, stop = 200, 0, size
        if wanted := _byte_range(request.headers.get("Range", ""), size):
            status, (start, stop) = 206, wanted
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
        pieces = stored.content.read(start, stop)
        return await self._wire.send(request, status, headers, stop - start, pieces)

    async def patch(self, request: web.Request) -> web.Response:
        changes = (await request.json()).get("metadata") or {}
        resource = self._object(request).resource
        merged = resource.get("metadata", {}) | changes
        resource["metadata"] = {key: value for key, value in merged.items() if value is not None}
        resource["metageneration"] = str(int(resource["metageneration"]) + 1)
        resource["updated"] = timestamp()
        return web.json_response(resource)

    async def delete(self, request: web.Request) -> web.Response:
        match = request.match_info
        self._buckets.delete(match["bucket"], match["name"], request.query)
        return web.Response(status=204)

    async def compose(self, request: web.Request) -> web.Response:
        bucket, name = request.match_info["bucket"], request.match_info["name"]
        body = await request.json()
        if len(body["sourceObjects"]) > MAX_COMPOSE_SOURCES:
            raise ApiError(400, f"The number of source components exceeds {MAX_COMPOSE_SOURCES}.")
        sources = [self._buckets.get(bucket, s["name"], {}) for s in body["sourceObjects"]]
        content = Content(piece for source in sources for piece in source.content.pieces)
        given = body.get("destination") or {}
        return web.json_response(
            self._buckets.put(bucket, name, content, given, request.query).resource
        )

    async def copy(self, request: web.Request) -> web.Response:
        match = request.match_info
        of_source = {k.replace("Source", ""): v for k, v in request.query.items() if "Source" in k}
        of_source["generation"] = request.query.get("sourceGeneration", "0")
        source = self._buckets.get(match["bucket"], match["name"], of_source)
        bucket = match.get("to_bucket", match["bucket"])
        if match["verb"] == "moveTo" and match["to"] == match["name"]:
            raise ApiError(400, "Source and destination object names must be different.")
        copy = self._buckets.put(
            bucket, match["to"], source.content, source.resource, request.query
        ).resource
        if match["verb"] == "moveTo":
            self._buckets.delete(bucket, match["name"], {})
        if match["verb"] == "rewriteTo":
            sizes = dict.fromkeys(("totalBytesRewritten", "objectSize"), copy["size"])
            return web.json_response({"done": True, "resource": copy, **sizes})
        return web.json_response(copy)

    async def batch(self, request: web.Request) -> web.Response:
        calls = re.findall(r"^([A-Z]+) (\S+) HTTP/1\.1", await request.text(), re.MULTILINE)
        if len(calls) > MAX_BATCH_CALLS or any(method != "DELETE" for method, _ in calls):
            raise ApiError(400, f"A batch holds at most {MAX_BATCH_CALLS} calls, all deletes.")
        parts = [
            "--batch_gcsperf\r\nContent-Type: application/http\r\n"
            f"Content-ID: <response-{number}>\r\n\r\n{self._delete_in_batch(url)}\r\n"
            for number, (_, url) in enumerate(calls, 1)
        ]
        return web.Response(
            body="".join([*parts, "--batch_gcsperf--\r\n"]).encode(),
            headers={"Content-Type": "multipart/mixed; boundary=batch_gcsperf"},
        )

    def _delete_in_batch(self, url: str) -> str:
        target = urlsplit(url)
        bucket, name = target.path.removeprefix("/storage/v1/b/").split("/o/", 1)
        try:
            self._buckets.delete(bucket, unquote(name), dict(parse_qsl(target.query)))
        except ApiError as error:
            body = json.dumps(error.as_json())
            return f"HTTP/1.1 {error.status} Error\r\nContent-Type: application/json\r\n\r\n{body}"
        return "HTTP/1.1 204 No Content\r\nContent-Length: 0\r\n\r\n"


async def test_permissions(request: web.Request) -> web.Response:
    return web.json_response({"permissions": request.query.getall("permissions", [])})


async def token(request: web.Request) -> web.Response:
    """For clients that will not ask without one. The store checks none."""
    return web.json_response({"access_token": "local", "token_type": "Bearer", "expires_in": 86400})


async def storage_layout(request: web.Request) -> web.Response:
    layout = {"bucket": request.match_info["bucket"], "location": "US", "locationType": "region"}
    return web.json_response({"kind": "storage#storageLayout", **layout})


def _bucket_resource(name: str) -> dict[str, Any]:
    return {"kind": "storage#bucket", "id": name, "name": name, "storageClass": "STANDARD"}


def _byte_range(header: str, size: int) -> tuple[int, int] | None:
    """None for a missing or malformed header, which HTTP says to ignore."""
    match = re.fullmatch(r"bytes=(\d*)-(\d*)", header)
    if not match or not any(match.groups()) or size == 0:
        return None
    first, last = match.groups()
    if not first:
        return max(size - int(last), 0), size
    if int(first) >= size:
        raise ApiError(416, "The requested range cannot be satisfied.")
    if last and int(last) < int(first):
        return None
    return int(first), min(int(last) + 1, size) if last else size
