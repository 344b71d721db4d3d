"""Buckets and objects, in memory."""

import base64
import bisect
import hashlib
import itertools
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from xml.sax.saxutils import escape

import google_crc32c
from sortedcontainers import SortedDict

from gcsperf.store.query import glob

# Hashing a checkpoint with MD5 would be most of the store's CPU. Clients verify with CRC32C,
# and Cloud Storage's own composite and multipart objects have no MD5 either.
MD5_LIMIT = 2**20
LAST = "\U0010ffff"  # Sorts after every name that begins with what comes before it.


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def as_json(self) -> dict[str, Any]:
        error = {"code": self.status, "message": str(self), "errors": [{"message": str(self)}]}
        return {"error": error}

    def as_xml(self) -> str:
        codes = {
            404: "NoSuchKey",
            412: "PreconditionFailed",
            416: "InvalidRange",
            501: "NotImplemented",
        }
        code = (
            "NoSuchBucket"
            if "bucket does not" in str(self)
            else codes.get(self.status, "InvalidArgument")
        )
        return f"<Error><Code>{code}</Code><Message>{escape(str(self))}</Message></Error>"


class Content:
    """Bytes kept in the pieces they arrived in, so that an object is never held twice."""

    def __init__(self, pieces: Iterable[bytes] = ()) -> None:
        self.pieces: list[bytes] = []
        self._ends: list[int] = []
        self.size = 0
        self._crc = 0
        self._hashes: dict[str, str] = {}
        for piece in pieces:
            self.append(piece)

    def append(self, piece: bytes) -> None:
        self._hashes = {}
        self.pieces.append(piece)
        self.size += len(piece)
        self._ends.append(self.size)
        self._crc = google_crc32c.extend(self._crc, piece)

    async def read(self, start: int, stop: int) -> AsyncIterator[memoryview]:
        for index in range(bisect.bisect_right(self._ends, start), len(self.pieces)):
            if (offset := self._ends[index] - len(self.pieces[index])) >= stop:
                return
            yield memoryview(self.pieces[index])[max(start - offset, 0) : stop - offset]

    def hashes(self) -> dict[str, str]:
        """Kept, since every download's headers need them."""
        if not self._hashes:
            digests = {"crc32c": self._crc.to_bytes(4, "big")}
            if self.size <= MD5_LIMIT:
                digests["md5"] = hashlib.md5(b"".join(self.pieces), usedforsecurity=False).digest()
            self._hashes = {name: base64.b64encode(d).decode() for name, d in digests.items()}
        return self._hashes

    def hash_header(self) -> str:
        return ",".join(f"{name}={digest}" for name, digest in self.hashes().items())

    def verify(self, claimed: Mapping[str, str | None]) -> None:
        for name, digest in self.hashes().items():
            if claimed.get(name) not in (None, digest):
                raise ApiError(400, f"Provided {name} doesn't match calculated {name} {digest}")


@dataclass
class Object:
    content: Content
    resource: dict[str, Any]


@dataclass
class Buckets:
    objects: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What each bucket was made with. Only its storage class has any effect."""
    is_open: bool = False
    """Any bucket that is asked for exists."""
    _generations: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def create(self, name: str) -> None:
        self.objects.setdefault(name, SortedDict())

    def bucket(self, name: str) -> Any:
        """Its objects, by name and in order."""
        if self.is_open:
            self.create(name)
        if name not in self.objects:
            raise ApiError(404, "The specified bucket does not exist.")
        return self.objects[name]

    def get(self, bucket: str, name: str, query: Mapping[str, str]) -> Object:
        found: Object | None = self.bucket(bucket).get(name)
        # gcsfuse asks for generation 0 when it means the latest.
        if found is None or query.get("generation", "0") not in ("0", found.resource["generation"]):
            raise ApiError(404, f"No such object: {bucket}/{name}")
        self.check(bucket, name, query)
        return found

    def check(self, bucket: str, name: str, query: Mapping[str, str]) -> None:
        found = self.bucket(bucket).get(name)
        for key in ("generation", "metageneration"):
            actual = found.resource[key] if found else "0"
            if query.get(f"if{key.title()}Match", actual) != actual:
                raise ApiError(
                    412, "At least one of the pre-conditions you specified did not hold."
                )
            if query.get(f"if{key.title()}NotMatch") == actual:
                raise ApiError(304, "Not Modified")

    def put(
        self,
        bucket: str,
        name: str,
        content: Content,
        given: Mapping[str, Any],
        query: Mapping[str, str],
    ) -> Object:
        if not name:
            raise ApiError(400, "Required: an object name")
        self.check(bucket, name, query)
        content.verify({"crc32c": given.get("crc32c"), "md5": given.get("md5Hash")})
        generation = str(next(self._generations))
        hashes = content.hashes()
        now = timestamp()
        resource = {
            "kind": "storage#object",
            "id": f"{bucket}/{name}/{generation}",
            "bucket": bucket,
            "name": name,
            "size": str(content.size),
            "generation": generation,
            "metageneration": "1",
            "etag": generation,
            "storageClass": self.settings.get(bucket, {}).get("storageClass", "STANDARD"),
            "contentType": given.get("contentType") or "application/octet-stream",
            "timeCreated": now,
            "updated": now,
            "crc32c": hashes["crc32c"],
        }
        optional = {"md5Hash": hashes.get("md5"), "metadata": given.get("metadata")}
        resource |= {key: value for key, value in optional.items() if value}
        stored = self.objects[bucket][name] = Object(content, resource)
        return stored

    def delete(self, bucket: str, name: str, query: Mapping[str, str]) -> None:
        self.get(bucket, name, query)
        del self.objects[bucket][name]

    def empty(self, bucket: str, prefix: str) -> None:
        objects = self.bucket(bucket)
        for name in list(objects.irange(prefix, prefix + LAST)):
            del objects[name]

    def page(self, bucket: str, query: Mapping[str, str]) -> dict[str, Any]:
        objects, most = self.bucket(bucket), min(int(query.get("maxResults") or 0) or 1000, 1000)
        entries = list(itertools.islice(_entries(objects, query), most + 1))
        shown, trailing = (
            entries[:most],
            query.get("includeTrailingDelimiter", "").lower() == "true",
        )
        items = [
            objects[e].resource
            for e, is_folder in shown
            if not is_folder or (trailing and e in objects)
        ]
        token = None
        if entries[most:]:
            last, is_folder = shown[-1]
            token = (last + (LAST if is_folder else "\0")).encode().hex()
        page = {
            "items": items,
            "prefixes": [e for e, is_folder in shown if is_folder],
            "nextPageToken": token,
        }
        return {"kind": "storage#objects"} | {key: value for key, value in page.items() if value}


def _entries(objects: Any, query: Mapping[str, str]) -> Iterator[tuple[str, bool]]:
    """Each name or folder in order, and whether it is a folder. A folder's content is skipped."""
    prefix, delimiter, end = query.get("prefix", ""), query.get("delimiter"), query.get("endOffset")
    wanted = glob(query.get("matchGlob") or "**").fullmatch
    start = max(
        prefix, query.get("startOffset", ""), bytes.fromhex(query.get("pageToken", "")).decode()
    )
    names = objects.irange(start)
    while (name := next(names, None)) is not None:
        if not name.startswith(prefix) or (end and name >= end):
            return
        if not wanted(name):
            continue
        if delimiter and (found := name.find(delimiter, len(prefix))) >= 0:
            yield (folder := name[: found + len(delimiter)]), True
            names = objects.irange(folder + LAST)
        else:
            yield name, False


class InMemory:
    """The buckets, as the XML API asks for them."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets = buckets

    async def put(
        self,
        bucket: str,
        name: str,
        content: Content,
        given: dict[str, Any],
        query: Mapping[str, str],
    ) -> dict[str, Any]:
        return self._buckets.put(bucket, name, content, given, query).resource

    async def read(self, bucket: str, name: str) -> Content:
        return self._buckets.get(bucket, name, {}).content

    async def delete(self, bucket: str, name: str, query: Mapping[str, str]) -> None:
        self._buckets.delete(bucket, name, query)

    async def page(self, bucket: str, query: Mapping[str, str]) -> dict[str, Any]:
        return self._buckets.page(bucket, query)


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
