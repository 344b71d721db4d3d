"""Forwards requests to fake-gcs-server, so that our counts and clocks apply to it too."""

import contextlib
import json
import re
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import quote

import aiohttp
from aiohttp import web
from yarl import URL

from gcsperf.store.bucket import Conditions, Object, Resource
from gcsperf.store.content import Content
from gcsperf.store.errors import ApiError
from gcsperf.store.http import downloads, paths, xml
from gcsperf.store.http.front import Call, Route
from gcsperf.store.listing import Listing, Page
from gcsperf.store.service import Service

_HOP_BY_HOP = {"connection", "content-length", "date", "host", "transfer-encoding"}
_ORIGIN = r'https?://[^/"]*'


def _path(bucket: str, name: str) -> str:
    return f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}"


def _parameters(conditions: Conditions) -> dict[str, str]:
    named = {
        "generation": conditions.generation,
        "ifGenerationMatch": conditions.generation_match,
        "ifMetagenerationMatch": conditions.metageneration_match,
    }
    return {name: str(value) for name, value in named.items() if value is not None}


class Proxy:
    """A proxy serves the HTTP front's requests from the fake-gcs-server at `upstream`."""

    def __init__(self, upstream: str, service: Service) -> None:
        self._upstream = upstream
        self._service = service
        self._session: aiohttp.ClientSession

    async def session(self, _: web.Application) -> AsyncIterator[None]:
        """Keeps an HTTP session to fake-gcs-server open for as long as the application runs."""
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None),
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding", "Content-Type"],
        ) as self._session:
            yield

    def routes(self) -> list[Route]:
        return [
            Route("*", "/{api:storage|upload|download|batch}/{rest:.*}", self.forward),
            Route("GET", xml.OBJECT, self.forward_xml_download),
        ]

    def _waiting_for_upstream(self) -> contextlib.AbstractContextManager[None]:
        return self._service.block.clock.busy()

    # fake-gcs-server lacks the XML API, so the next four methods provide it through the JSON API.

    async def put(
        self, bucket: str, name: str, content: Content, given: Resource, conditions: Conditions
    ) -> Resource:
        # The upload is multipart, because fake-gcs-server's plain upload ignores preconditions and
        # has no place for metadata.
        body = aiohttp.MultipartWriter("related")
        body.append_json({key: value for key, value in given.items() if value} | {"name": name})
        content_type = given.get("contentType") or "application/octet-stream"
        body.append(content.read(0, content.size), {"Content-Type": content_type})
        path = f"/upload/storage/v1/b/{bucket}/o"
        query = _parameters(conditions) | {"uploadType": "multipart"}
        answer = await self._call("POST", path, query, data=body, headers=body.headers)
        return dict(json.loads(answer))

    async def read(self, bucket: str, name: str, conditions: Conditions) -> Object:
        path, parameters = _path(bucket, name), _parameters(conditions)
        content = Content([await self._call("GET", path, parameters | {"alt": "media"})])
        return Object(content, json.loads(await self._call("GET", path, parameters)))

    async def delete(self, bucket: str, name: str, conditions: Conditions) -> None:
        await self._call("DELETE", _path(bucket, name), _parameters(conditions))

    async def page(self, bucket: str, listing: Listing) -> Page:
        named = {
            "prefix": listing.prefix,
            "delimiter": listing.delimiter,
            "startOffset": listing.start,
            "maxResults": listing.most,
            "pageToken": listing.token,
        }
        query = {name: str(value) for name, value in named.items() if value}
        page = json.loads(await self._call("GET", f"/storage/v1/b/{bucket}/o", query))
        token = page.get("nextPageToken") or ""
        return Page(page.get("items") or [], page.get("prefixes") or [], token)

    async def _call(
        self, method: str, path: str, query: Mapping[str, str], **options: Any
    ) -> bytes:
        url = URL(self._upstream + path, encoded=True).with_query(query)
        with self._waiting_for_upstream():
            async with self._session.request(method, url, **options) as answer:
                if not answer.ok:
                    raise ApiError(answer.status, await answer.text())
                return await answer.read()

    async def forward_xml_download(self, call: Call) -> web.StreamResponse:
        """Serves a download of the XML API through fake-gcs-server's JSON API."""
        # fake-gcs-server serves XML downloads only under the host name that it was started with.
        path = _path(call.path_parts["bucket"], call.path_parts["name"])
        resource = json.loads(await self._call("GET", path, call.query))
        downloads.check_http_conditions(call.http, resource)
        path = f"/download{path}?alt=media&{call.http.rel_url.raw_query_string}"
        return await self._pass_on(call, path, downloads.version_headers(resource))

    async def forward(self, call: Call) -> web.StreamResponse:
        """Forwards a request of the JSON API, and marks it as a commit if it created an object."""
        answer = await self._pass_on(call, call.http.raw_path, {})
        if answer.status == 200 and paths.may_commit(call.request, call.query):
            assert isinstance(answer, web.Response)
            await call.commit(call.request.bucket, json.loads(answer.text or "{}").get("name", ""))
        return answer

    async def _pass_on(
        self, call: Call, path: str, own_headers: Mapping[str, str]
    ) -> web.StreamResponse:
        # The whole body is read first, so that a reset on the way in leaves no half-written object
        # in fake-gcs-server.
        body = await call.receive_bytes()
        with self._waiting_for_upstream():
            answer = await self._session.request(
                call.http.method,
                URL(self._upstream + path, encoded=True),
                headers=_without(_HOP_BY_HOP, call.headers),
                data=body or None,
                allow_redirects=False,
            )
        async with answer:
            replaced = {name.lower() for name in own_headers}
            headers = _without(_HOP_BY_HOP | replaced, answer.headers) | dict(own_headers)
            if hashes := answer.headers.getall("X-Goog-Hash", None):
                headers["X-Goog-Hash"] = ",".join(hashes)
            size = answer.content_length
            is_object = call.request.kind == "download" or call.http.method == "HEAD"
            if is_object and answer.ok and size is not None:
                return await call.send(answer.status, headers, size, self._pieces(answer))
            text = b"".join([piece async for piece in self._pieces(answer)])
        # fake-gcs-server's links name its own address. They are rewritten to ours, because a client
        # that followed them would not be counted.
        front = str(call.http.url.origin())
        if "Location" in headers:
            headers["Location"] = re.sub(f"^{_ORIGIN}", front, headers["Location"])
        text = re.sub(f'("mediaLink": ?"){_ORIGIN}'.encode(), rb"\g<1>" + front.encode(), text)
        return web.Response(status=answer.status, headers=headers, body=text)

    async def _pieces(self, answer: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        while True:
            with self._waiting_for_upstream():
                piece = await answer.content.readany()
            if not piece:
                return
            yield piece


def _without(names: set[str], headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in names}
