"""Parses the text of options and settings into values.

Each parser raises ValueError with a message that the user can act on.
"""

import difflib
import json
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TypeVar

from gcsperf.base.errors import UsageError

T = TypeVar("T")


def parse_value(parse: Callable[[str], T], value: object, source: str) -> T:
    """Applies `parse` to text, or to a TOML value after turning it into text.

    A bad value raises a UsageError that names `source`, the place where the value was given.
    """
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value).strip()
    try:
        return parse(text)
    except ValueError as error:
        shown = re.sub(r"[^/]*@", "", text)[:80]  # An address may contain a login.
        raise UsageError(f"{source}={shown}: {error}") from None


def suggest(name: str, valid: Iterable[str]) -> str:
    """Returns a hint that gives the valid name nearest to `name`, or all if none is near."""
    names = sorted(set(valid))
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(names)}"


def choice(*valid: str) -> Callable[[str], str]:
    """Returns a parser that accepts only the `valid` words, in upper or lower case."""

    def parse(text: str) -> str:
        if text.lower() not in valid:
            raise ValueError(f"unknown value; {suggest(text, valid)}")
        return text.lower()

    return parse


def integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError("must be a whole number") from None


def at_least(minimum: int) -> Callable[[str], int]:
    """Returns a parser of whole numbers that refuses those below `minimum`."""

    def parse(text: str) -> int:
        if integer(text) < minimum:
            raise ValueError(f"must be at least {minimum}")
        return integer(text)

    return parse


count = at_least(1)


def counts(text: str) -> tuple[int, ...]:
    """Parses a comma-separated list of positive whole numbers, and drops the duplicates."""
    return tuple(dict.fromkeys(count(part) for part in text.split(",")))


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise ValueError("must be a number, such as 0.5") from None
    if not math.isfinite(value):
        raise ValueError("must be a finite number")
    return value


def non_negative(text: str) -> float:
    if number(text) < 0:
        raise ValueError("must not be below 0")
    return float(text)


def positive(text: str) -> float:
    if non_negative(text) == 0:
        raise ValueError("must be above 0")
    return float(text)


def boolean(text: str) -> bool:
    if text.lower() in ("1", "true", "yes", "on"):
        return True
    if text.lower() in ("0", "false", "no", "off"):
        return False
    raise ValueError("must be true or false")


def threshold(text: str) -> float:
    """Parses a percentage, such as "10%", or a fraction below 1, and returns the fraction."""
    if text.endswith("%"):
        return positive(text[:-1]) / 100
    value = positive(text)
    if value >= 1:
        raise ValueError(f"is ambiguous; write {value:g}% or a fraction below 1, such as 0.1")
    return value


def ref(text: str) -> str:
    """Returns the name of a git commit unchanged, and refuses an empty one."""
    if not text:  # This happens when a CI workflow passes a variable that it did not set.
        raise ValueError("names no commit; give a branch, a tag or a hash")
    return text


def folder(text: str) -> Path:
    """Returns the absolute path of a local folder, which must exist."""
    if not (path := Path(text).expanduser().resolve()).is_dir():
        raise ValueError("is not a folder")
    return path


@dataclass(frozen=True)
class Location:
    """A location names a folder in a bucket. Its `prefix` has no slash at either end."""

    bucket: str
    prefix: str = ""

    def __str__(self) -> str:
        return f"gs://{self.bucket}/{self.prefix}".rstrip("/")

    def __truediv__(self, name: str) -> "Location":
        return Location(self.bucket, f"{self.prefix}/{name}".strip("/"))

    @property
    def folder(self) -> str:
        """Returns the prefix with a trailing slash, so that listing `run1` leaves out `run10`."""
        return f"{self.prefix}/" if self.prefix else ""


def location(text: str) -> Location:
    """Parses `bucket`, `gs://bucket` or `gs://bucket/prefix`."""
    bucket, _, prefix = re.sub(r"^gc?s://", "", text).partition("/")
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]", bucket):
        raise ValueError("is not a bucket; write bucket, gs://bucket or gs://bucket/prefix")
    if re.search(r"[#*?\[\]]|(^|/)\.\.?(/|$)|//", prefix):
        raise ValueError("has a prefix that clients read differently; drop #*?[], .. and //")
    return Location(bucket, prefix.strip("/"))


def endpoint(text: str) -> str:
    """Parses a store's address into a URL, whose scheme is `http` unless one is given."""
    url = text if "://" in text else f"http://{text}"
    if not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?/?", url):
        raise ValueError("must be a store's address with no path or login: http://HOST:PORT")
    return url.rstrip("/")


def decode(data: bytes) -> str:
    """Decodes text as editors and PowerShell's redirection save it.

    That is UTF-8 or UTF-16, with or without a byte order mark.
    """
    return data.decode(json.detect_encoding(data))


def read_at_most(file: BinaryIO, size: int) -> bytes:
    """Returns up to `size` bytes. `file.read(size)` would first set that much memory aside."""
    pieces = []
    while size > 0 and (piece := file.read(min(size, 2**20))):
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)


def port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**16):
        raise ValueError("it must be a port's number, such as 4443")
    return int(text)


def duration(text: str) -> float:
    """Returns the seconds of a time such as 90, 30m, 8h or 2d."""
    units = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
    digits = text.rstrip("smindh")
    if (unit := text[len(digits) :] or "s") not in units or not digits:
        raise ValueError("write a time such as 30m, 8h or 2d")
    return positive(digits) * units[unit]
