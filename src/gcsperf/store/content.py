"""An object's bytes, and their checksums."""

import base64
import bisect
import hashlib
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping

import google_crc32c

from gcsperf.store.errors import ApiError

# Hashing a checkpoint with MD5 would be most of the store's CPU. Clients verify with CRC32C,
# and Cloud Storage's own composite and multipart objects have no MD5 either.
MD5_LIMIT = 2**20


class Content:
    """Bytes kept in the pieces they arrived in, so that an object is never held twice."""

    def __init__(self, pieces: Iterable[bytes] = ()) -> None:
        self.has_md5 = True
        self.pieces: list[bytes] = []
        self._ends: list[int] = []
        self.size = 0
        self._crc = 0
        self._hashes: dict[str, str] = {}
        for piece in pieces:
            self.append(piece)

    @classmethod
    def joined(cls, parts: Iterable["Content"]) -> "Content":
        return cls(piece for part in parts for piece in part.pieces)

    def append(self, piece: bytes) -> None:
        self._hashes = {}
        self.pieces.append(piece)
        self.size += len(piece)
        self._ends.append(self.size)
        self._crc = google_crc32c.extend(self._crc, piece)

    def extend(self, other: "Content", start: int, stop: int) -> None:
        for view in other.views(start, stop):
            is_whole = view.nbytes == len(view.obj)  # type: ignore[arg-type]
            self.append(view.obj if is_whole else view.tobytes())  # type: ignore[arg-type]

    def views(self, start: int, stop: int) -> Iterator[memoryview]:
        for index in range(bisect.bisect_right(self._ends, start), len(self.pieces)):
            offset = self._ends[index] - len(self.pieces[index])
            if offset >= stop or start >= stop:
                return
            yield memoryview(self.pieces[index])[max(start - offset, 0) : stop - offset]

    async def read(self, start: int, stop: int) -> AsyncIterator[memoryview]:
        for view in self.views(start, stop):
            yield view

    def hashes(self) -> dict[str, str]:
        """Kept, since every download's headers need them."""
        if not self._hashes:
            digests = {"crc32c": self._crc.to_bytes(4, "big")}
            if self.has_md5 and self.size <= MD5_LIMIT:
                digests["md5"] = hashlib.md5(b"".join(self.pieces), usedforsecurity=False).digest()
            self._hashes = {name: base64.b64encode(d).decode() for name, d in digests.items()}
        return self._hashes

    def hash_header(self) -> str:
        return ",".join(f"{name}={digest}" for name, digest in self.hashes().items())

    def verify(self, claimed: Mapping[str, str | None]) -> None:
        for name, digest in self.hashes().items():
            if claimed.get(name) not in (None, digest):
                raise ApiError(400, f"Provided {name} doesn't match calculated {name} {digest}")
