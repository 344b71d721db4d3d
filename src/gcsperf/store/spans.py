"""A trace: one span for each request."""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from msgspec import Struct

from gcsperf.errors import redact

MOST_SPANS = 200_000
COMPUTE = "compute"  # The kind of a span of declared computing.

_JSON_PATH = re.compile(r"(?:/upload|/download)?/storage/v1/b/([^/]+)(?:/o/([^/]+))?.*")


class Caller(Struct, frozen=True, array_like=True):
    """Who made a request. A client that is not written in Python tells none of it."""

    site: str = ""
    """The user's innermost `file:line`."""
    call: str = ""
    """The library call that it made."""
    rank: int = 0
    ranks: int = 1
    process: int = 0
    client: int = 0
    """A number for each HTTP session of a process."""

    @property
    def place(self) -> str:
        return f"{self.site} {self.call}".strip()


class Span(Struct, array_like=True, gc=False):
    kind: str
    name: str = ""
    """`bucket/object`, or a listing's `bucket/prefix`."""
    caller: int = 0
    """An index into the trace's callers."""
    start: float = 0
    end: float = 0
    after: int = -1
    """The span whose answer it waited for."""
    size: int = 0
    offset: int = 0
    """Of a read. A listing's later pages have 1."""
    object_size: int = 0
    status: int = 0
    """0 if the client did not wait for the answer."""
    connection: int = 0
    is_commit: bool = False
    """It is the request of an upload that makes the object."""
    real_start: float = 0
    real_end: float = 0

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Trace(Struct):
    spans: list[Span] = []
    """In the order that they were sent."""
    callers: list[Caller] = []
    counts: dict[str, int] = {}
    """Of all the requests, also those past MOST_SPANS."""
    seconds: float = 0
    network: str = ""
    """The one that its times are modelled on. None for measured times."""
    caveat: str = ""

    def caller(self, span: Span) -> Caller:
        return self.callers[span.caller]


def name_of(raw_path: str, query: Mapping[str, str]) -> str:
    """No part of the query is kept but a name or a prefix: the rest may be a signature."""
    if match := _JSON_PATH.fullmatch(raw_path):
        bucket, name = match[1], match[2] or ""
    else:
        bucket, _, name = raw_path.lstrip("/").partition("/")
    name = unquote(name) or query.get("name") or query.get("prefix") or ""
    return redact(f"{bucket}/{name}".encode(errors="replace").decode())


def describe(span: Span, query: Mapping[str, str], status: int, content_range: str) -> None:
    """Add what its answer tells."""
    span.status = status
    if span.kind == "list" and ("pageToken" in query or "continuation-token" in query):
        span.offset = 1
    if span.kind == "download":
        match = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", content_range)
        span.offset, span.object_size = map(int, match.groups()) if match else (0, span.size)
    is_opening = query.get("uploadType") == "resumable" and "upload_id" not in query
    is_step = is_opening or "uploads" in query or "partNumber" in query
    span.is_commit = span.kind == "upload" and status in (200, 201) and not is_step
