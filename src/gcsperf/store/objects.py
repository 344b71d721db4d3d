"""Buckets and objects, in memory."""

import base64
import hashlib
import itertools
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import google_crc32c

from gcsperf.store.query import glob

# Hashing a checkpoint with MD5 would be most of the store's CPU. Clients verify with CRC32C,
# and Cloud Storage's own composite and multipart objects have no MD5 either.
MD5_LIMIT = 2**20


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def as_json(self) -> dict[str, Any]:
        error = {"code": self.status, "message": str(self), "errors": [{"message": str(self)}]}
        return {"error": error}


class Content:
    """Bytes kept in the pieces they arrived in, so that an object is never held twice."""

    def __init__(self, pieces: Iterable[bytes] = ()) -> None:
        self.pieces: list[bytes] = []
        self.size = 0
        self._crc = 0
        self._hashes: dict[str, str] = {}
        for piece in pieces:
            self.append(piece)

    def append(self, piece: bytes) -> None:
        self._hashes = {}
        self.pieces.append(piece)
        self.size += len(piece)
        self._crc = google_crc32c.extend(self._crc, piece)

    async def read(self, start: int, stop: int) -> AsyncIterator[memoryview]:
        offset = 0
        for piece in self.pieces:
            if offset >= stop:
                return
            if offset + len(piece) > start:
                yield memoryview(piece)[max(start - offset, 0) : stop - offset]
            offset += len(piece)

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
    objects: dict[str, dict[str, Object]] = field(default_factory=dict)
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What each bucket was made with. Only its storage class has any effect."""
    _generations: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    def bucket(self, name: str) -> dict[str, Object]:
        if name not in self.objects:
            raise ApiError(404, "The specified bucket does not exist.")
        return self.objects[name]

    def get(self, bucket: str, name: str, query: Mapping[str, str]) -> Object:
        found = self.bucket(bucket).get(name)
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

    def page(self, bucket: str, query: Mapping[str, str]) -> dict[str, Any]:
        objects = self.bucket(bucket)
        prefix, delimiter = query.get("prefix", ""), query.get("delimiter", "")
        start, end = query.get("startOffset", ""), query.get("endOffset", "")
        after = bytes.fromhex(query.get("pageToken", "")).decode()
        trailing = query.get("includeTrailingDelimiter", "").lower() == "true"

        def entry_of(name: str) -> str:
            head, found, _ = name[len(prefix) :].partition(delimiter or "\n")
            return prefix + head + found

        names = (n for n in objects if n.startswith(prefix) and start <= n and (not end or n < end))
        if pattern := query.get("matchGlob"):
            names = (n for n in list(names) if glob(pattern).fullmatch(n))
        entries = sorted(entry for entry in set(map(entry_of, names)) if entry > after)
        shown = entries[: min(int(query.get("maxResults") or 0) or 1000, 1000)]
        folders = {e for e in shown if delimiter and e[len(prefix) :].endswith(delimiter)}
        items = [
            objects[e].resource for e in shown if e in objects and (trailing or e not in folders)
        ]
        token = shown[-1].encode().hex() if len(entries) > len(shown) else None
        page = {"items": items, "prefixes": sorted(folders), "nextPageToken": token}
        return {"kind": "storage#objects"} | {key: value for key, value in page.items() if value}


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
