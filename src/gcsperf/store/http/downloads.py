"""Serves downloads, which the JSON and XML APIs answer in the same way."""

import dataclasses
import gzip
import re
import zlib
from datetime import datetime
from email.utils import format_datetime

from aiohttp import web

from gcsperf.store.bucket import Conditions, Object, Resource
from gcsperf.store.content import Content
from gcsperf.store.errors import ApiError
from gcsperf.store.http import paths, query
from gcsperf.store.http.front import Call

HEADER_OF_ATTRIBUTE = {
    "contentType": "Content-Type",
    "contentEncoding": "Content-Encoding",
    "contentDisposition": "Content-Disposition",
    "contentLanguage": "Content-Language",
    "cacheControl": "Cache-Control",
}


def conditions(call: Call) -> Conditions:
    """Returns a request's preconditions, including those that the XML API gives in headers."""
    found = query.conditions(call.query)
    for field in ("generation", "metageneration"):
        wanted = query.number(call.headers, f"x-goog-if-{field}-match")
        if wanted is not None:
            found = dataclasses.replace(found, **{f"{field}_match": wanted})
    return found


def etag(resource: Resource) -> str:
    return f'"{resource["generation"]}-{resource.get("crc32c", "").rstrip("=")}"'


def version_headers(resource: Resource) -> dict[str, str]:
    """Returns the headers that identify this version of an object."""
    updated = datetime.fromisoformat(resource["updated"])
    return {
        "ETag": etag(resource),
        "Last-Modified": format_datetime(updated, usegmt=True),
        "X-Goog-Generation": str(resource["generation"]),
        "X-Goog-Metageneration": str(resource.get("metageneration", 1)),
    }


def check_http_conditions(http: web.Request, resource: Resource) -> None:
    """Raises a 412 or a 304 if a standard header, such as `If-Match`, calls for one."""
    query.check_etags(http.headers, etag(resource), resource.get("etag", ""))
    updated = datetime.fromisoformat(resource["updated"]).replace(microsecond=0)
    if updated > (http.if_unmodified_since or updated):
        raise ApiError(412, "At least one of the pre-conditions you specified did not hold.")
    if http.if_modified_since and updated <= http.if_modified_since:
        raise ApiError(304, "Not Modified")


async def send(call: Call, stored: Object) -> web.StreamResponse:
    """Answers a download with the object's bytes, or with the range that was asked for."""
    check_http_conditions(call.http, stored.resource)
    headers = _headers(call, stored)
    content = stored.content
    wanted = call.headers.get("Range", "")
    if _is_to_be_decompressed(call, stored.resource):
        content = await _decompressed(content)
        wanted = ""  # The service ignores the range when it decompresses an object.
        del headers["Content-Encoding"]
        headers["X-GUploader-Response-Body-Transformations"] = "gunzipped"
    status = 200
    start = 0
    stop = content.size
    if part := _byte_range(wanted, content.size):
        status = 206
        start, stop = part
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{content.size}"
    return await call.send(status, headers, stop - start, content.read(start, stop))


def _headers(call: Call, stored: Object) -> dict[str, str]:
    resource = stored.resource
    headers = version_headers(resource)
    if paths.is_json_api(call.http.path):
        headers["ETag"] = resource["etag"]
    for attribute, header in HEADER_OF_ATTRIBUTE.items():
        # A signed URL may override some of these headers.
        if value := call.query.get(f"response-{header.lower()}") or resource.get(attribute):
            headers[header] = str(value)
    for key, value in resource.get("metadata", {}).items():
        headers[f"X-Goog-Meta-{key}"] = str(value)
    if hashes := stored.content.hash_header():
        headers["X-Goog-Hash"] = hashes
    headers["X-Goog-Stored-Content-Length"] = str(stored.content.size)
    headers["X-Goog-Stored-Content-Encoding"] = resource.get("contentEncoding", "identity")
    return headers


def _is_to_be_decompressed(call: Call, resource: Resource) -> bool:
    """Returns whether an object stored as gzip is to be decompressed for this client.

    It is, unless the client accepts gzip or the object's cache control says `no-transform`.
    """
    is_accepted = "gzip" in call.headers.get("Accept-Encoding", "")
    is_forbidden = "no-transform" in resource.get("cacheControl", "")
    is_gzip = resource.get("contentEncoding") == "gzip" and call.http.method != "HEAD"
    return is_gzip and not (is_accepted or is_forbidden)


async def _decompressed(content: Content) -> Content:
    packed = b"".join([piece async for piece in content.read(0, content.size)])
    try:
        return Content([gzip.decompress(packed)])
    except (OSError, EOFError, zlib.error):
        raise ApiError(
            400, "The object's contentEncoding is gzip, and its bytes are not."
        ) from None


def _byte_range(header: str, size: int) -> tuple[int, int] | None:
    """Returns the start and stop of the range that a `Range` header asks for.

    Returns None for an empty object, and for a missing or malformed header, which HTTP says to
    ignore.
    """
    match = re.fullmatch(r"bytes=(\d*)-(\d*)", header)
    if not match or not any(match.groups()) or size == 0:
        return None
    first, last = match.groups()
    if not first and int(last):
        return max(size - int(last), 0), size
    if not first or int(first) >= size:
        raise ApiError(416, "Request range not satisfiable")  # gcsfs looks for these words.
    if last and int(last) < int(first):
        return None
    return int(first), min(int(last) + 1, size) if last else size
