"""Reads a request's query parameters. Each is honoured, ignored, or refused."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from gcsperf.store import wall_clock
from gcsperf.store.bucket import Conditions, Resource
from gcsperf.store.errors import ApiError, not_implemented, parsing
from gcsperf.store.listing import Listing

_HONOURED = (
    "alt name uploadType upload_id generation sourceGeneration permissions contentEncoding "
    "ifGenerationMatch ifGenerationNotMatch ifMetagenerationMatch ifMetagenerationNotMatch "
    "ifSourceGenerationMatch ifSourceGenerationNotMatch "
    "ifSourceMetagenerationMatch ifSourceMetagenerationNotMatch "
    "prefix delimiter startOffset endOffset pageToken maxResults matchGlob "
    "includeTrailingDelimiter includeFoldersAsPrefixes versions uploads uploadId partNumber "
    "predefinedAcl destinationPredefinedAcl "
    "list-type max-keys marker start-after continuation-token encoding-type "
    "response-content-type response-content-disposition X-Goog-Date X-Goog-Expires Expires"
)
# These parameters are ignored. They trim an answer, name a payer or a tool, or defeat caches.
_WITHOUT_EFFECT = (
    "fields projection prettyPrint project userProject quotaUser "
    "predefinedDefaultObjectAcl maxBytesRewrittenPerCall "
    "optionsRequestedPolicyVersion fetch-owner tensorstore key"
)
# These parameters of signed URLs are ignored too, because the store checks neither tokens nor
# signatures.
_OF_SIGNED_URLS = (
    "X-Goog-Algorithm X-Goog-Credential X-Goog-SignedHeaders X-Goog-Signature "
    "GoogleAccessId Signature"
)
_KNOWN = frozenset(f"{_HONOURED} {_WITHOUT_EFFECT} {_OF_SIGNED_URLS}".lower().split())


def check(query: Mapping[str, str]) -> None:
    """Refuses a request that has an unknown parameter, or whose signed URL has expired."""
    for name, value in query.items():
        if name.lower() not in _KNOWN and value.lower() != "false":
            raise not_implemented(f"the parameter {name}")
    expiry = _expiry({name.lower(): value for name, value in query.items()})
    if expiry and expiry < wall_clock.now():
        raise ApiError(400, "The provided token has expired.", "ExpiredToken")


def _expiry(query: Mapping[str, str]) -> datetime | None:
    """Returns the time at which a signed URL expires, or None if the query gives none."""
    if "expires" in query:
        return datetime.fromtimestamp(number(query, "expires") or 0, UTC)
    if "x-goog-expires" not in query:
        return None
    with parsing("X-Goog-Date"):
        signed = datetime.fromisoformat(query["x-goog-date"])
    return signed + timedelta(seconds=number(query, "x-goog-expires") or 0)


def number(values: Mapping[str, str], name: str) -> int | None:
    """Returns the named value as an integer, or None if it is missing. A bad one is a 400."""
    with parsing(name):
        return None if values.get(name) in (None, "") else int(values[name])


def conditions(query: Mapping[str, str], of_source: bool = False) -> Conditions:
    """Returns a query's preconditions on its object or, with `of_source`, on its source."""
    prefix = "ifSource" if of_source else "if"
    return Conditions(
        generation=number(query, "sourceGeneration" if of_source else "generation"),
        generation_match=number(query, f"{prefix}GenerationMatch"),
        generation_not_match=number(query, f"{prefix}GenerationNotMatch"),
        metageneration_match=number(query, f"{prefix}MetagenerationMatch"),
        metageneration_not_match=number(query, f"{prefix}MetagenerationNotMatch"),
    )


def check_etags(headers: Mapping[str, str], *etags: str) -> None:
    """Raises a 412 or a 304 if `If-Match` or `If-None-Match` calls for one."""

    def matches(header: str) -> bool:
        listed = {each.strip(' "') for each in headers[header].split(",")}
        return not listed.isdisjoint(["*", *(etag.strip('"') for etag in etags)])

    if "If-Match" in headers and not matches("If-Match"):
        raise ApiError(412, "At least one of the pre-conditions you specified did not hold.")
    if "If-None-Match" in headers and matches("If-None-Match"):
        raise ApiError(304, "Not Modified")


def with_its_acl(given: Resource, query: Mapping[str, str]) -> Resource:
    """Returns an object's attributes, with the public's part in any predefined ACL."""
    name = query.get("predefinedAcl") or query.get("destinationPredefinedAcl")
    if not name:
        return given
    readers = {"publicRead": ["allUsers"], "authenticatedRead": ["allAuthenticatedUsers"]}
    return given | {"acl": [{"entity": each, "role": "READER"} for each in readers.get(name, ())]}


def listing(query: Mapping[str, str]) -> Listing:
    """Returns the listing that a query of the JSON API asks for."""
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
        has_versions=query.get("versions", "").lower() == "true",
    )
