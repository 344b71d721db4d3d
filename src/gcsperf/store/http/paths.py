"""Builds a `Request` from the method, path and query of an HTTP request.

The store's front uses this module, and so does the code that reads what clients log about their
requests to a real bucket.
"""

import re
from collections.abc import Mapping
from urllib.parse import unquote

from gcsperf.service.request import Request
from gcsperf.store import CONTROL, PRODUCTION_PATH

_JSON_PREFIXES = ("/storage/", "/upload/", "/download/", "/batch/")
_JSON_PATH = re.compile(
    r"(?:/upload|/download)?/storage/v1/b/(?P<bucket>[^/]+)(?P<rest>/o/(?P<name>[^/]+).*|.*)"
)
_PAGE_TOKENS = ("pageToken", "continuation-token", "marker")


def is_json_api(raw_path: str) -> bool:
    return raw_path.startswith(_JSON_PREFIXES)


def parse(method: str, raw_path: str, query: Mapping[str, str], byte_range: str = "") -> Request:
    """Returns the `Request` for an HTTP request.

    `raw_path` is the path as it was sent, with the slashes in an object's name still escaped.
    """
    raw_path = raw_path.removeprefix(PRODUCTION_PATH)
    if raw_path == f"{CONTROL}/token" or raw_path.startswith("/computeMetadata/"):
        return Request("other", "", "token", is_sign_in=True)
    if match := _JSON_PATH.fullmatch(raw_path):
        bucket = match["bucket"]
        name = match["name"] or ""
    else:
        bucket, _, name = raw_path.lstrip("/").partition("/")
    request = Request(kind_of(method, raw_path, query), unquote(bucket))
    # Nothing else from the query is kept, because it may contain a signature.
    request.name = unquote(name) or query.get("name") or query.get("prefix") or ""
    request.is_ranged = request.kind == "download" and bool(byte_range)
    request.is_update = method in ("PATCH", "PUT") and request.kind == "other" and bool(name)
    request.is_layout_lookup = raw_path == f"/storage/v1/b/{bucket}/storageLayout"
    request.is_continuation = "upload_id" in query or any(key in query for key in _PAGE_TOKENS)
    return request


def kind_of(method: str, raw_path: str, query: Mapping[str, str]) -> str:
    """Returns the kind of an HTTP request, such as "upload" or "stat"."""
    if method == "DELETE" or raw_path.startswith("/batch/"):
        # Only the store sees inside a batch, and a batch nearly always holds deletes.
        return "delete"
    if raw_path.startswith("/upload/"):
        return "upload"
    if raw_path.startswith("/download/") or query.get("alt") == "media":
        return "download"
    if raw_path.startswith("/storage/"):
        match = _JSON_PATH.fullmatch(raw_path)
        if method != "GET" or not match:
            return "other"
        rest = match["rest"].rstrip("/")
        if rest in ("/o", "/folders"):
            return "list"
        return "stat" if rest in ("", "/storageLayout") or rest.startswith("/o/") else "other"
    if method in ("PUT", "POST"):
        return "upload"
    if method == "HEAD":
        return "stat"
    return "download" if "/" in raw_path.strip("/") else "list"


def may_commit(request: Request, query: Mapping[str, str]) -> bool:
    """Returns whether a request is an upload that creates its object if it succeeds.

    A request that only opens an upload, or sends one part of a multipart upload, does not.
    """
    is_opening = query.get("uploadType") == "resumable" and "upload_id" not in query
    is_step = is_opening or "uploads" in query or "partNumber" in query
    return request.kind == "upload" and not is_step


def note_range(request: Request, content_range: str) -> None:
    """Sets a download's offset and object size from the `Content-Range` of its answer."""
    if match := re.fullmatch(r"bytes (\d+)-\d+/(\d+)", content_range):
        request.offset = int(match[1])
        request.object_size = int(match[2])
    else:
        request.object_size = request.size
