"""The XML API's multipart upload, which Dataflux saves with and which no emulator has."""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from aiohttp import web

from gcsperf.store.api import XML_OBJECT
from gcsperf.store.objects import ApiError, Content
from gcsperf.store.uploads import claimed_hashes
from gcsperf.store.wire import Wire

NAMESPACE = "http://s3.amazonaws.com/doc/2006-03-01/"
MIN_PART = 5 * 2**20
MAX_PARTS = 10_000


@dataclass
class Upload:
    bucket: str
    name: str
    parts: dict[int, Content] = field(default_factory=dict)


class MultipartApi:
    def __init__(self, wire: Wire, commit: Callable[[str, str, Content], Awaitable[None]]) -> None:
        self._wire = wire
        self._commit = commit
        self._uploads: dict[str, Upload] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(XML_OBJECT, self.begin_or_finish),
            web.put(XML_OBJECT, self.put_part),
            web.delete(XML_OBJECT, self.abort),
            web.get("/{bucket}", self.list_uploads),
        ]

    def _upload(self, request: web.Request) -> Upload:
        if request.query["uploadId"] not in self._uploads:
            raise ApiError(404, "NoSuchUpload")
        return self._uploads[request.query["uploadId"]]

    async def begin_or_finish(self, request: web.Request) -> web.Response:
        if "uploads" not in request.query:
            return await self._finish(request)
        upload_id = uuid.uuid4().hex
        self._uploads[upload_id] = Upload(request.match_info["bucket"], request.match_info["name"])
        return _xml("InitiateMultipartUploadResult", f"<UploadId>{upload_id}</UploadId>")

    async def put_part(self, request: web.Request) -> web.Response:
        part = Content([piece async for piece in self._wire.receive(request)])
        part.verify(claimed_hashes(request))
        number = int(request.query["partNumber"])
        if not 1 <= number <= MAX_PARTS:
            raise ApiError(400, f"InvalidArgument: a part's number is 1 to {MAX_PARTS}")
        self._upload(request).parts[number] = part
        return web.Response(headers={"ETag": f'"{number}"', "X-Goog-Hash": part.hash_header()})

    async def _finish(self, request: web.Request) -> web.Response:
        manifest = ElementTree.fromstring(await self._wire.receive_all(request))
        upload = self._upload(request)
        parts = [upload.parts[int(n.text or "")] for n in manifest.findall(".//{*}PartNumber")]
        if not parts:
            raise ApiError(400, "MalformedCompleteMultipartUploadRequest: it lists no part")
        if any(part.size < MIN_PART for part in parts[:-1]):
            raise ApiError(400, "EntityTooSmall: a part that is not the last is under 5 MiB")
        content = Content(piece for part in parts for piece in part.pieces)
        await self._commit(upload.bucket, upload.name, content)
        self._uploads.pop(request.query["uploadId"], None)
        return _xml("CompleteMultipartUploadResult", f"<Key>{escape(upload.name)}</Key>")

    async def abort(self, request: web.Request) -> web.Response:
        self._upload(request)
        del self._uploads[request.query["uploadId"]]
        return web.Response(status=204)

    async def list_uploads(self, request: web.Request) -> web.Response:
        entries = (
            f"<Upload><Key>{escape(upload.name)}</Key><UploadId>{upload_id}</UploadId></Upload>"
            for upload_id, upload in self._uploads.items()
            if upload.bucket == request.match_info["bucket"]
            and upload.name.startswith(request.query.get("prefix", ""))
        )
        body = "<IsTruncated>false</IsTruncated>" + "".join(entries)
        return _xml("ListMultipartUploadsResult", body)


def _xml(root: str, body: str) -> web.Response:
    return web.Response(
        text=f'<{root} xmlns="{NAMESPACE}">{body}</{root}>', content_type="application/xml"
    )
