"""A request's parameters. Each is honoured, or has no effect here, or is answered with 501."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from gcsperf.store.buckets import Conditions
from gcsperf.store.errors import ApiError, not_implemented, parsing
from gcsperf.store.listing import Listing

_HONOURED = (
    "alt name uploadType upload_id generation sourceGeneration permissions contentEncoding "
    "ifGenerationMatch ifGenerationNotMatch ifMetagenerationMatch ifMetagenerationNotMatch "
    "ifSourceGenerationMatch ifSourceGenerationNotMatch "
    "ifSourceMetagenerationMatch ifSourceMetagenerationNotMatch "
    "prefix delimiter startOffset endOffset pageToken maxResults matchGlob "
    "includeTrailingDelimiter includeFoldersAsPrefixes uploads uploadId partNumber list-type "
    "max-keys marker start-after continuation-token encoding-type "
    "response-content-type response-content-disposition X-Goog-Date X-Goog-Expires Expires"
)
# They trim an answer, name a payer or a tool, defeat caches, or concern ACLs or versions.
_WITHOUT_EFFECT = (
    "fields projection prettyPrint project userProject quotaUser versions "
    "predefinedAcl predefinedDefaultObjectAcl destinationPredefinedAcl maxBytesRewrittenPerCall "
    "optionsRequestedPolicyVersion enableObjectRetention fetch-owner tensorstore key"
)
# The store checks no token, and no signature either.
_OF_SIGNED_URLS = (
    "X-Goog-Algorithm X-Goog-Credential X-Goog-SignedHeaders X-Goog-Signature "
    "GoogleAccessId Signature"
)
_KNOWN = frozenset(f"{_HONOURED} {_WITHOUT_EFFECT} {_OF_SIGNED_URLS}".lower().split())


def check(query: Mapping[str, str]) -> None:
    for name in query:
        if name.lower() not in _KNOWN:
            raise not_implemented(f"the parameter {name}")
    expiry = _expiry({name.lower(): value for name, value in query.items()})
    if expiry and expiry < datetime.now(UTC):
        raise ApiError(400, "The provided token has expired.", "ExpiredToken")


def _expiry(query: Mapping[str, str]) -> datetime | None:
    """Of a signed URL."""
    if "expires" in query:
        return datetime.fromtimestamp(number(query, "expires") or 0, UTC)
    if "x-goog-expires" not in query:
        return None
    with parsing("X-Goog-Date"):
        signed = datetime.fromisoformat(query["x-goog-date"])
    return signed + timedelta(seconds=number(query, "x-goog-expires") or 0)


def number(values: Mapping[str, str], name: str) -> int | None:
    with parsing(name):
        return None if values.get(name) in (None, "") else int(values[name])


def conditions(query: Mapping[str, str], of_source: bool = False) -> Conditions:
    prefix = "ifSource" if of_source else "if"
    return Conditions(
        generation=number(query, "sourceGeneration" if of_source else "generation"),
        generation_match=number(query, f"{prefix}GenerationMatch"),
        generation_not_match=number(query, f"{prefix}GenerationNotMatch"),
        metageneration_match=number(query, f"{prefix}MetagenerationMatch"),
        metageneration_not_match=number(query, f"{prefix}MetagenerationNotMatch"),
    )


def listing(query: Mapping[str, str]) -> Listing:
    return Listing(
        prefix=query.get("prefix", ""),
        delimiter=query.get("delimiter", ""),
        start=query.get("startOffset", ""),
        end=query.get("endOffset", ""),
        glob=query.get("matchGlob", ""),
        most=max(number(query, "maxResults") or 0, 0),
        token=query.get("pageToken", ""),
        has_trailing_delimiter=query.get("includeTrailingDelimiter", "").lower() == "true",
        has_empty_folders=query.get("includeFoldersAsPrefixes", "").lower() == "true",
    )
