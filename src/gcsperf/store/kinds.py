"""What kind of request this is. The one definition behind every count."""

import re
from collections.abc import Mapping

KINDS = ("upload", "download", "list", "stat", "delete", "other")

_JSON_PATH = re.compile(r"/storage/v1/b/[^/]+(?P<rest>/.*)?")


def kind_of(method: str, raw_path: str, query: Mapping[str, str]) -> str:
    """Classify by the path as sent, in which an object's own slashes are still escaped."""
    if method == "DELETE" or raw_path.startswith("/batch/"):
        return "delete"  # The clients batch nothing else.
    if raw_path.startswith("/upload/"):
        return "upload"
    if raw_path.startswith("/download/") or query.get("alt") == "media":
        return "download"
    if raw_path.startswith("/storage/"):
        match = _JSON_PATH.fullmatch(raw_path)
        if method != "GET" or not match:
            return "other"
        rest = (match["rest"] or "").rstrip("/")
        if rest == "/o":
            return "list"
        return "stat" if rest in ("", "/storageLayout") or rest.startswith("/o/") else "other"
    if method in ("PUT", "POST"):
        return "upload"
    if method == "HEAD":
        return "stat"
    return "download" if "/" in raw_path.strip("/") else "list"


def empty_counts() -> dict[str, int]:
    """`ranged` is the share of `download` that asked for a byte range."""
    return dict.fromkeys((*KINDS, "ranged", "retries", "bytes_up", "bytes_down"), 0)
