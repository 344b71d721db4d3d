"""A request's parameters: each is honoured, or has no effect here, or is answered with 501."""

import re
from collections.abc import Iterable

_HONOURED = (
    "alt name uploadType upload_id generation sourceGeneration permissions "
    "ifGenerationMatch ifGenerationNotMatch ifMetagenerationMatch ifMetagenerationNotMatch "
    "ifSourceGenerationMatch ifSourceGenerationNotMatch "
    "ifSourceMetagenerationMatch ifSourceMetagenerationNotMatch "
    "prefix delimiter startOffset endOffset pageToken maxResults matchGlob "
    "includeTrailingDelimiter uploads uploadId partNumber list-type max-keys marker "
    "start-after continuation-token encoding-type"
)
# They trim an answer, name a payer, defeat caches, or concern ACLs, versions or folders.
_WITHOUT_EFFECT = (
    "fields projection prettyPrint project userProject quotaUser versions includeFoldersAsPrefixes "
    "predefinedAcl predefinedDefaultObjectAcl destinationPredefinedAcl maxBytesRewrittenPerCall "
    "optionsRequestedPolicyVersion enableObjectRetention fetch-owner tensorstore"
)
_KNOWN = frozenset(f"{_HONOURED} {_WITHOUT_EFFECT}".split())


def unknown(names: Iterable[str]) -> str | None:
    return next((name for name in names if name not in _KNOWN), None)


def glob(pattern: str) -> re.Pattern[str]:
    """`matchGlob`: `*` and `?` stop at a slash, `**` does not, and `**/` may be nothing."""
    plain = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]", "{": "(?:", "}": ")"}
    parts, braces = [], 0
    for token in re.findall(r"\\.|\*\*/?|\[[!^]?[^]]+\]|.", pattern, re.DOTALL):
        braces += {"{": 1, "}": -1}.get(token, 0)
        if token in plain:
            parts.append(plain[token])
        elif token == "," and braces:
            parts.append("|")
        elif token.startswith("[") and token.endswith("]"):
            parts.append(token.replace("[!", "[^", 1))
        else:
            parts.append(re.escape(token[-1]))
    try:
        return re.compile("".join(parts), re.DOTALL)
    except re.error as error:
        raise ValueError(f"matchGlob: {error}") from None
