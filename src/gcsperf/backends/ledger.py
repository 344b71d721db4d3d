"""Counts requests in the clients' HTTP layers, for a store that cannot count them for us.

Every process appends to one file, so that loader workers are counted with their rank.
"""

import contextlib
import functools
import json
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit
from weakref import WeakKeyDictionary

from gcsperf.store.kinds import empty_counts, kind_of

FILE_VARIABLE = "_GCSPERF_LEDGER"
HOST_VARIABLE = "_GCSPERF_LEDGER_HOST"
QUIET = 0.05
LONGEST_DRAIN = 10


class Ledger:
    """The reading side, in the pytest process."""

    def __init__(self, path: Path, endpoint: str) -> None:
        path.touch()
        self.environment = {FILE_VARIABLE: str(path), HOST_VARIABLE: urlsplit(endpoint).netloc}
        self.total: Counter[str] = Counter()
        self._path = path
        self._offset = 0

    def take(self) -> dict[str, int]:
        """The counts since the last call, once the clients have gone quiet."""
        give_up, size = time.monotonic() + LONGEST_DRAIN, -1
        while size != (size := self._path.stat().st_size) and time.monotonic() < give_up:
            time.sleep(QUIET)
        counts: Counter[str] = Counter(empty_counts())
        with self._path.open("rb") as file:
            file.seek(self._offset)
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole + newline)
        for line in whole.splitlines():
            counts.update(json.loads(line))
        self.total.update(counts)
        # A request can begin before a round and fail within it.
        return {kind: max(count, 0) for kind, count in counts.items()}


class _Entry:
    """One request. It counts when sent, since the loser of a race is never answered."""

    def __init__(self, method: str, url: str, query: Any, headers: Any, size: int) -> None:
        target = urlsplit(url)
        self._is_ours = target.netloc == os.environ[HOST_VARIABLE]
        parameters = dict(parse_qsl(target.query)) | dict(query or {})
        self.kind = kind_of(method.upper(), target.path, parameters)
        is_ranged = self.kind == "download" and any(h.lower() == "range" for h in headers or ())
        sent = size if self.kind == "upload" else 0
        self._counts: dict[str, int] = {}
        self._add({self.kind: 1, "ranged": 1 if is_ranged else 0, "bytes_up": sent})

    def answered(self, status: int, headers: Mapping[str, str]) -> None:
        if status in (408, 429) or status >= 500:
            self.failed()
        elif self.kind == "download" and status < 300:
            self._add({"bytes_down": int(headers.get("Content-Length", 0))})

    def failed(self) -> None:
        """It counts as a retry and as nothing else, as in the embedded store."""
        if "retries" not in self._counts:
            self._add({kind: -count for kind, count in self._counts.items()} | {"retries": 1})

    def _add(self, counts: dict[str, int]) -> None:
        self._counts |= counts
        if self._is_ours:
            os.write(_descriptor(), json.dumps(counts).encode() + b"\n")


# By response, since its body can still break off.
_entries: WeakKeyDictionary[Any, _Entry] = WeakKeyDictionary()


@contextlib.contextmanager
def _failing(entry: _Entry | None) -> Iterator[None]:
    try:
        yield
    except Exception:  # Not a cancellation, which is the client's own choice.
        if entry:
            entry.failed()
        raise


@functools.cache
def _descriptor() -> int:
    return os.open(os.environ[FILE_VARIABLE], os.O_WRONLY | os.O_APPEND)


@functools.cache
def install() -> None:
    """Start counting in this process, if the backend asks for it."""
    if FILE_VARIABLE in os.environ:
        _count_requests()
        _count_aiohttp()


def _count_requests() -> None:
    from requests.adapters import HTTPAdapter
    from urllib3 import HTTPResponse

    send, stream = HTTPAdapter.send, HTTPResponse.stream

    def counted(adapter: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        size = int(request.headers.get("Content-Length", 0))
        entry = _Entry(request.method, request.url, None, request.headers, size)
        with _failing(entry):
            response = send(adapter, request, *args, **kwargs)
        entry.answered(response.status_code, response.headers)
        _entries[response.raw] = entry
        return response

    def watched(raw: Any, *args: Any, **kwargs: Any) -> Iterator[bytes]:
        with _failing(_entries.get(raw)):
            yield from stream(raw, *args, **kwargs)

    HTTPAdapter.send = counted  # type: ignore[method-assign,assignment]
    HTTPResponse.stream = watched  # type: ignore[method-assign,assignment]


def _count_aiohttp() -> None:
    from aiohttp import ClientResponse, ClientSession

    request, read = ClientSession._request, ClientResponse.read

    async def counted(session: Any, method: str, url: Any, **kwargs: Any) -> Any:
        size = _size(kwargs.get("data"), kwargs.get("json"))
        entry = _Entry(method, str(url), kwargs.get("params"), kwargs.get("headers"), size)
        with _failing(entry):
            response = await request(session, method, url, **kwargs)
        entry.answered(response.status, response.headers)
        _entries[response] = entry
        return response

    async def watched(response: Any) -> bytes:
        with _failing(_entries.get(response)):
            return await read(response)

    ClientSession._request = counted  # type: ignore[method-assign,assignment]
    ClientResponse.read = watched  # type: ignore[method-assign,assignment]


def _size(data: Any, document: Any) -> int:
    if document is not None:
        return len(json.dumps(document))
    if hasattr(data, "getbuffer"):
        return int(data.getbuffer().nbytes)
    return len(data.encode() if isinstance(data, str) else data) if hasattr(data, "__len__") else 0
