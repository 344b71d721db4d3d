"""The XML API's multipart upload, which Dataflux saves with and which no emulator has."""

import uuid
from dataclasses import dataclass, field
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from aiohttp import web

from gcsperf.store import xml
from gcsperf.store.objects import ApiError, Content
from gcsperf.store.uploads import claimed_hashes
from gcsperf.store.wire import Wire

NAMESPACE = "http://s3.amazonaws.com/doc/2006-03-01/"  # Not the plain calls'.
MIN_PART = 5 * 2**20
MAX_PARTS = 10_000


@dataclass
class Upload:
    bucket: str
    name: str
    parts: dict[int, Content] = field(default_factory=dict)


class MultipartApi:
    """It shares its routes with the plain calls, and passes those on."""

    def __init__(self, wire: Wire, objects: xml.Objects) -> None:
        self._wire, self._objects = wire, objects
        self._plain = xml.XmlApi(wire, objects)
        self._uploads: dict[str, Upload] = {}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post(xml.OBJECT, self.begin_or_finish),
            web.put(xml.OBJECT, self.put_part),
            web.delete(xml.OBJECT, self.abort),
            web.get(xml.BUCKET, self.list_uploads),
            web.get(xml.BUCKET + "/", self.list_uploads),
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
        if "uploadId" not in request.query:
            return await self._plain.put(request)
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
        stored = await self._objects.put(upload.bucket, upload.name, content, {}, {})
        self._uploads.pop(request.query["uploadId"], None)
        body = xml.elements(Bucket=upload.bucket, Key=upload.name, ETag=xml.etag(stored))
        return _xml("CompleteMultipartUploadResult", body, xml.headers_of(stored))

    async def abort(self, request: web.Request) -> web.Response:
        if "uploadId" not in request.query:
            return await self._plain.delete(request)
        self._upload(request)
        del self._uploads[request.query["uploadId"]]
        return web.Response(status=204)

    async def list_uploads(self, request: web.Request) -> web.Response:
        if "uploads" not in request.query:
            return await self._plain.list_objects(request)
        entries = (
            f"<Upload><Key>{escape(upload.name)}</Key><UploadId>{upload_id}</UploadId></Upload>"
            for upload_id, upload in self._uploads.items()
            if upload.bucket == request.match_info["bucket"]
            and upload.name.startswith(request.query.get("prefix", ""))
        )
        body = "<IsTruncated>false</IsTruncated>" + "".join(entries)
        return _xml("ListMultipartUploadsResult", body)


def _xml(root: str, body: str, headers: dict[str, str] | None = None) -> web.Response:
    return xml.document(root, body, headers, NAMESPACE)
