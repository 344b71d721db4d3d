"""Serves the XML API's plain calls, which write, copy, delete and list objects."""

from collections.abc import Mapping
from typing import Protocol
from urllib.parse import quote, unquote
from xml.sax.saxutils import escape

from aiohttp import web

from gcsperf.store.bucket import Conditions, Object, Resource
from gcsperf.store.buckets import Buckets, copied_attributes
from gcsperf.store.content import Content
from gcsperf.store.errors import ApiError, not_implemented
from gcsperf.store.http import downloads, query
from gcsperf.store.http.front import Call
from gcsperf.store.http.uploads import claimed_hashes
from gcsperf.store.listing import LAST, Listing, Page

NAMESPACE = "http://doc.s3.amazonaws.com/2006-03-01"
BUCKET = "/{bucket:(?!(?:storage|upload|download|batch)(?:/|$))[^/]+}"
OBJECT = BUCKET + "/{name:.+}"
_METADATA = "x-goog-meta-"
_SOURCE = "x-goog-copy-source-"


class Objects(Protocol):
    """This is the XML API's interface to its objects, in this store or in fake-gcs-server."""

    async def put(
        self, bucket: str, name: str, content: Content, given: Resource, conditions: Conditions
    ) -> Resource: ...

    async def read(self, bucket: str, name: str, conditions: Conditions) -> Object: ...

    async def delete(self, bucket: str, name: str, conditions: Conditions) -> None: ...

    async def page(self, bucket: str, listing: Listing) -> Page: ...


class OwnObjects:
    """This class implements `Objects` with the store's own buckets."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets = buckets

    async def put(
        self, bucket: str, name: str, content: Content, given: Resource, conditions: Conditions
    ) -> Resource:
        return self._buckets.put(bucket, name, content, given, conditions).resource

    async def read(self, bucket: str, name: str, conditions: Conditions) -> Object:
        return self._buckets.get(bucket, name, conditions)

    async def delete(self, bucket: str, name: str, conditions: Conditions) -> None:
        self._buckets.delete(bucket, name, conditions)

    async def page(self, bucket: str, listing: Listing) -> Page:
        return self._buckets.page(bucket, listing)


def document(
    root: str, body: str, headers: Mapping[str, str] | None = None, namespace: str = NAMESPACE
) -> web.Response:
    """Returns an XML answer that wraps `body` in the element `root`."""
    text = f"<?xml version='1.0' encoding='UTF-8'?><{root} xmlns='{namespace}'>{body}</{root}>"
    return web.Response(text=text, content_type="application/xml", headers=headers)


def elements(**values: object) -> str:
    """Returns one XML element for each keyword argument whose value is not None."""
    present = {tag: value for tag, value in values.items() if value is not None}
    return "".join(f"<{tag}>{escape(str(value))}</{tag}>" for tag, value in present.items())


def attributes(call: Call) -> Resource:
    """Returns the attributes of a new object, which the XML API gives in headers."""
    given: Resource = {
        attribute: call.headers.get(header)
        for attribute, header in downloads.HEADER_OF_ATTRIBUTE.items()
    }
    given["metadata"] = {
        header[len(_METADATA) :]: value
        for header, value in call.headers.items()
        if header.lower().startswith(_METADATA)
    }
    return given


async def checked_body(call: Call) -> Content:
    """Returns the body of a PUT, or raises a 400 if it does not have the checksums claimed."""
    content = await call.receive_content()
    content.verify(claimed_hashes(call))
    content.verify({"md5": call.headers.get("Content-MD5")})
    return content


class XmlApi:
    """This class holds the handlers of the plain calls. `MultipartApi` routes requests to them."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    async def put(self, call: Call) -> web.Response:
        """Stores the request's body, or a copy of the object that `x-goog-copy-source` names."""
        bucket = call.path_parts["bucket"]
        name = call.path_parts["name"]
        content = await checked_body(call)
        source = call.headers.get("x-goog-copy-source")
        given = attributes(call)
        if source:
            original = await self._source(call, source)
            content = original.content
            if call.headers.get("x-goog-metadata-directive", "COPY") == "COPY":
                given = copied_attributes(original.resource)
        await call.commit(bucket, name, copied=content.size if source else 0)
        stored = await self._objects.put(bucket, name, content, given, downloads.conditions(call))
        headers = downloads.version_headers(stored) | {"X-Goog-Hash": content.hash_header()}
        if source:
            copied = elements(LastModified=stored["updated"], ETag=downloads.etag(stored))
            return document("CopyObjectResult", copied, headers)
        return web.Response(headers=headers)

    async def _source(self, call: Call, path: str) -> Object:
        """Returns the object that is to be copied, if the request's conditions on it hold."""
        of_the_source = {
            name.lower().removeprefix(_SOURCE): value
            for name, value in call.headers.items()
            if name.lower().startswith(_SOURCE)
        }
        conditions = Conditions(
            generation=query.number(of_the_source, "generation"),
            generation_match=query.number(of_the_source, "if-generation-match"),
            metageneration_match=query.number(of_the_source, "if-metageneration-match"),
        )
        for name in of_the_source:
            if "generation" not in name:
                raise not_implemented(f"the header {_SOURCE}{name}")
        bucket, _, name = unquote(path).lstrip("/").partition("/")
        return await self._objects.read(bucket, name, conditions)

    async def delete(self, call: Call) -> web.Response:
        bucket = call.path_parts["bucket"]
        name = call.path_parts["name"]
        await self._objects.delete(bucket, name, downloads.conditions(call))
        return web.Response(status=204)

    async def list_objects(self, call: Call) -> web.Response:
        bucket = call.path_parts["bucket"]
        if call.query.get("encoding-type", "url") != "url":
            raise ApiError(400, "InvalidArgument: encoding-type must be url")
        if call.query.get("versions", "false") != "false":
            raise not_implemented("a listing of versions over the XML API")
        spell = quote if "encoding-type" in call.query else str
        listing = _listing(call.query)
        page = await self._objects.page(bucket, listing)
        call.request.names = page.names
        parts = [
            elements(Name=bucket, Prefix=spell(listing.prefix)),
            elements(IsTruncated="true" if page.next_token else "false"),
        ]
        names = [*page.folders, *(item["name"] for item in page.objects)]
        if call.query.get("list-type") == "2":
            token = page.next_token or None
            parts.append(elements(KeyCount=len(names), NextContinuationToken=token))
        elif page.next_token:
            parts.append(elements(NextMarker=spell(max(names))))
        for item in page.objects:
            fields = elements(
                Key=spell(item["name"]),
                Generation=item["generation"],
                LastModified=item["updated"],
                ETag=downloads.etag(item),
                Size=item.get("size", 0),
            )
            parts.append(f"<Contents>{fields}</Contents>")
        for folder in page.folders:
            parts.append(f"<CommonPrefixes>{elements(Prefix=spell(folder))}</CommonPrefixes>")
        return document("ListBucketResult", "".join(parts))


def _listing(given: Mapping[str, str]) -> Listing:
    delimiter = given.get("delimiter", "")
    start = given.get("start-after") or given.get("marker") or ""
    if start:
        # If the last page ended with a folder, the next one starts after all that is in it.
        start += LAST if delimiter and start.endswith(delimiter) else "\x01"
    return Listing(
        prefix=given.get("prefix", ""),
        delimiter=delimiter,
        start=start,
        most=max(query.number(given, "max-keys") or 0, 0),
        token=given.get("continuation-token", ""),
    )
