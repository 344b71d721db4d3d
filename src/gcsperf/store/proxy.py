"""Passes requests on to fake-gcs-server, so that it stands behind our counters and shaping."""

import json
import re
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import quote

import aiohttp
from aiohttp import web
from yarl import URL

from gcsperf.store import xml
from gcsperf.store.objects import ApiError, Content
from gcsperf.store.wire import Wire

_HOP_BY_HOP = {"connection", "content-length", "date", "host", "transfer-encoding"}
_ORIGIN = r'https?://[^/"]*'


def _path(bucket: str, name: str) -> str:
    return f"/storage/v1/b/{bucket}/o/{quote(name, safe='')}"


class Proxy:
    def __init__(self, upstream: str, wire: Wire) -> None:
        self._upstream = upstream
        self._wire = wire
        self._session: aiohttp.ClientSession

    async def session(self, _: web.Application) -> AsyncIterator[None]:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None),
            auto_decompress=False,
            skip_auto_headers=["Accept-Encoding", "Content-Type"],
        ) as self._session:
            yield

    def routes(self) -> list[web.RouteDef]:
        return [
            web.route("*", "/{api:storage|upload|download|batch}/{rest:.*}", self.forward),
            web.get(xml.OBJECT, self.forward_xml_download),
        ]

    async def _call(
        self, method: str, path: str, query: Mapping[str, str], **options: Any
    ) -> bytes:
        """For the XML API, which fake-gcs-server lacks."""
        url = URL(self._upstream + path, encoded=True).with_query(query)
        with self._wire.busy():
            async with self._session.request(method, url, **options) as answer:
                if not answer.ok:
                    raise ApiError(answer.status, await answer.text())
                return await answer.read()

    async def put(
        self,
        bucket: str,
        name: str,
        content: Content,
        given: xml.Resource,
        query: Mapping[str, str],
    ) -> xml.Resource:
        # Its plain upload ignores preconditions, and has no place for metadata.
        body = aiohttp.MultipartWriter("related")
        body.append_json({key: value for key, value in given.items() if value} | {"name": name})
        content_type = given.get("contentType") or "application/octet-stream"
        body.append(content.read(0, content.size), {"Content-Type": content_type})
        path, query = f"/upload/storage/v1/b/{bucket}/o", {**query, "uploadType": "multipart"}
        return dict(
            json.loads(await self._call("POST", path, query, data=body, headers=body.headers))
        )

    async def read(self, bucket: str, name: str) -> Content:
        return Content([await self._call("GET", _path(bucket, name), {"alt": "media"})])

    async def delete(self, bucket: str, name: str, query: Mapping[str, str]) -> None:
        await self._call("DELETE", _path(bucket, name), query)

    async def page(self, bucket: str, query: Mapping[str, str]) -> xml.Resource:
        return dict(json.loads(await self._call("GET", f"/storage/v1/b/{bucket}/o", query)))

    async def forward_xml_download(self, request: web.Request) -> web.StreamResponse:
        # It serves the XML API only under the one host name that it was started with.
        path = _path(request.match_info["bucket"], request.match_info["name"])
        resource = json.loads(await self._call("GET", path, request.query))
        xml.check_conditions(request, resource)
        path = f"/download{path}?alt=media&{request.rel_url.raw_query_string}"
        return await self._pass_on(request, path, xml.headers_of(resource))

    async def forward(self, request: web.Request) -> web.StreamResponse:
        return await self._pass_on(request, request.raw_path, {})

    async def _pass_on(
        self, request: web.Request, path: str, own_headers: Mapping[str, str]
    ) -> web.StreamResponse:
        # Whole, so that a reset on the way in leaves no half-written object behind it.
        body = await self._wire.receive_all(request)
        with self._wire.busy():
            answer = await self._session.request(
                request.method,
                URL(self._upstream + path, encoded=True),
                headers={k: v for k, v in request.headers.items() if k.lower() not in _HOP_BY_HOP},
                data=body or None,
                allow_redirects=False,
            )
        async with answer:
            left_out = _HOP_BY_HOP | {key.lower() for key in own_headers}
            headers = {k: v for k, v in answer.headers.items() if k.lower() not in left_out}
            headers.update(own_headers)
            if hashes := answer.headers.getall("X-Goog-Hash", None):
                headers["X-Goog-Hash"] = ",".join(hashes)
            size = answer.content_length
            is_object = request["kind"] == "download" or request.method == "HEAD"
            if is_object and answer.ok and size is not None:
                pieces = self._pieces(answer)
                return await self._wire.send(request, answer.status, headers, size, pieces)
            text = b"".join([piece async for piece in self._pieces(answer)])
        # Its links name its own address, and a client that followed them would go uncounted.
        front = str(request.url.origin())
        if "Location" in headers:
            headers["Location"] = re.sub(f"^{_ORIGIN}", front, headers["Location"])
        text = re.sub(f'("mediaLink": ?"){_ORIGIN}'.encode(), rb"\g<1>" + front.encode(), text)
        return web.Response(status=answer.status, headers=headers, body=text)

    async def _pieces(self, answer: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        while True:
            with self._wire.busy():
                piece = await answer.content.readany()
            if not piece:
                return
            yield piece
