"""The XML API's plain calls: write, copy, delete and list. Downloads are the JSON API's."""

from collections.abc import Mapping
from datetime import datetime
from email.utils import format_datetime
from typing import Any, Protocol
from urllib.parse import quote, unquote
from xml.sax.saxutils import escape

from aiohttp import web

from gcsperf.store.objects import LAST, ApiError, Content
from gcsperf.store.wire import Wire

NAMESPACE = "http://doc.s3.amazonaws.com/2006-03-01"
BUCKET = "/{bucket:(?!(?:storage|upload|download|batch)(?:/|$))[^/]+}"
OBJECT = BUCKET + "/{name:.+}"

Resource = dict[str, Any]


class Objects(Protocol):
    """In our memory, or in the store behind us. Parameters and answers are the JSON API's."""

    async def put(
        self, bucket: str, name: str, content: Content, given: Resource, query: Mapping[str, str]
    ) -> Resource: ...

    async def read(self, bucket: str, name: str) -> Content: ...

    async def delete(self, bucket: str, name: str, query: Mapping[str, str]) -> None: ...

    async def page(self, bucket: str, query: Mapping[str, str]) -> Resource: ...


def preconditions(request: web.Request) -> dict[str, str]:
    """Its headers, as the JSON API's parameters."""
    found = dict(request.query)
    for key in ("generation", "metageneration"):
        if value := request.headers.get(f"x-goog-if-{key}-match"):
            found[f"if{key.title()}Match"] = value
    return found


def etag(resource: Resource) -> str:
    return f'"{resource["generation"]}-{resource.get("crc32c", "").rstrip("=")}"'


def headers_of(resource: Resource) -> dict[str, str]:
    updated = datetime.fromisoformat(resource["updated"])
    return {
        "ETag": etag(resource),
        "Last-Modified": format_datetime(updated, usegmt=True),
        "X-Goog-Generation": str(resource["generation"]),
        "X-Goog-Metageneration": str(resource.get("metageneration", 1)),
    }


def check_conditions(request: web.Request, resource: Resource) -> None:
    """HTTP's own, on a download."""
    known, updated = ("*", etag(resource)), datetime.fromisoformat(resource["updated"])
    updated = updated.replace(microsecond=0)
    is_newer = updated > (request.if_unmodified_since or updated)
    if is_newer or request.headers.get("If-Match", "*") not in known:
        raise ApiError(412, "At least one of the pre-conditions you specified did not hold.")
    is_older = request.if_modified_since and updated <= request.if_modified_since
    if is_older or request.headers.get("If-None-Match") in known:
        raise ApiError(304, "Not Modified")


def document(
    root: str, body: str, headers: Mapping[str, str] | None = None, namespace: str = NAMESPACE
) -> web.Response:
    text = f"<?xml version='1.0' encoding='UTF-8'?><{root} xmlns='{namespace}'>{body}</{root}>"
    return web.Response(text=text, content_type="application/xml", headers=headers)


def elements(**values: object) -> str:
    return "".join(f"<{tag}>{escape(str(v))}</{tag}>" for tag, v in values.items() if v is not None)


class XmlApi:
    def __init__(self, wire: Wire, objects: Objects) -> None:
        self._wire = wire
        self._objects = objects

    async def put(self, request: web.Request) -> web.Response:
        bucket, name = request.match_info["bucket"], request.match_info["name"]
        content = Content([piece async for piece in self._wire.receive(request)])
        if source := request.headers.get("x-goog-copy-source"):
            content = await self._objects.read(*unquote(source).lstrip("/").split("/", 1))
        meta = "x-goog-meta-"
        metadata = {
            k[len(meta) :]: v for k, v in request.headers.items() if k.lower().startswith(meta)
        }
        given = {"contentType": request.headers.get("Content-Type"), "metadata": metadata}
        given["md5Hash"] = request.headers.get("Content-MD5")
        stored = await self._objects.put(bucket, name, content, given, preconditions(request))
        headers = headers_of(stored) | {"X-Goog-Hash": content.hash_header()}
        if source:
            copied = elements(LastModified=stored["updated"], ETag=etag(stored))
            return document("CopyObjectResult", copied, headers)
        return web.Response(headers=headers)

    async def delete(self, request: web.Request) -> web.Response:
        match = request.match_info
        await self._objects.delete(match["bucket"], match["name"], preconditions(request))
        return web.Response(status=204)

    async def list_objects(self, request: web.Request) -> web.Response:
        given, bucket = request.query, request.match_info["bucket"]
        if given.get("encoding-type", "url") != "url":
            raise ApiError(400, "InvalidArgument: encoding-type must be url")
        spell = quote if "encoding-type" in given else str
        names = {"prefix": "prefix", "delimiter": "delimiter", "max-keys": "maxResults"}
        query = {ours: given[theirs] for theirs, ours in names.items() if theirs in given}
        if token := given.get("continuation-token"):
            query["pageToken"] = token
        if after := given.get("start-after") or given.get("marker"):
            # After a folder that a page ended with comes what is outside it.
            is_folder = given.get("delimiter") and after.endswith(given["delimiter"])
            query["startOffset"] = after + (LAST if is_folder else "\x01")
        page = await self._objects.page(bucket, query)
        items, folders = page.get("items") or [], page.get("prefixes") or []
        token = page.get("nextPageToken")
        body = elements(Name=bucket, Prefix=spell(given.get("prefix", "")))
        body += elements(IsTruncated="true" if token else "false")
        if given.get("list-type") == "2":
            body += elements(KeyCount=len(items) + len(folders), NextContinuationToken=token)
        elif token:
            body += elements(NextMarker=spell(max([*folders, *(item["name"] for item in items)])))
        parts = [body]
        for item in items:
            fields = elements(
                Key=spell(item["name"]),
                Generation=item["generation"],
                LastModified=item["updated"],
                ETag=etag(item),
                Size=item.get("size", 0),
            )
            parts.append(f"<Contents>{fields}</Contents>")
        parts += [f"<CommonPrefixes>{elements(Prefix=spell(f))}</CommonPrefixes>" for f in folders]
        return document("ListBucketResult", "".join(parts))
