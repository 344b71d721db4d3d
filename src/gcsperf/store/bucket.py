"""Defines a bucket, with its objects and their versions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sortedcontainers import SortedDict

from gcsperf.service.bucket_types import BucketType
from gcsperf.store import wall_clock
from gcsperf.store.content import Content
from gcsperf.store.errors import ApiError
from gcsperf.store.folders import Folders

Resource = dict[str, Any]
"""An object's description, under the names that the JSON API gives its fields."""


@dataclass(frozen=True)
class Conditions:
    """Conditions say what must be true of an object for a call to go ahead.

    An object that does not exist counts as generation 0.
    """

    generation: int | None = None
    """The generation that the call refers to, or None for the latest."""
    generation_match: int | None = None
    generation_not_match: int | None = None
    metageneration_match: int | None = None
    metageneration_not_match: int | None = None

    def check(self, found: "Object | None") -> None:
        """Raises a 412 or a 304 unless the conditions hold for `found`, which may be absent."""
        generation = int(found.resource["generation"]) if found else 0
        metageneration = int(found.resource["metageneration"]) if found else 0
        self.check_numbers(generation, metageneration)

    def check_numbers(self, generation: int, metageneration: int) -> None:
        is_wanted_generation = self.generation_match in (None, generation)
        if not (is_wanted_generation and self.metageneration_match in (None, metageneration)):
            raise ApiError(412, "At least one of the pre-conditions you specified did not hold.")
        if self.generation_not_match is not None and generation in (0, self.generation_not_match):
            raise ApiError(304, "Not Modified")
        if self.metageneration_not_match == metageneration:
            raise ApiError(304, "Not Modified")


@dataclass
class Object:
    """A stored object consists of its bytes and its description."""

    content: Content
    resource: Resource
    writer: object = None
    """The only writer that may append to this object, if it is appendable."""

    def as_persisted(self) -> Resource:
        """Returns the description with the true size and checksum, which a stream is told.

        `resource`, which a stat and a listing give, lags behind while a writer appends.
        """
        crc = self.content.hashes().get("crc32c")
        return self.resource | {"size": str(self.content.size)} | ({"crc32c": crc} if crc else {})


class Bucket:
    """A bucket holds its objects in order of name, and its folders if its type has any."""

    def __init__(self, kind: BucketType, settings: Mapping[str, Any]) -> None:
        self.type = kind
        self.was_created = False
        """Whether a client asked for it. If not, it was made as something was written to it."""
        now = timestamp()
        self.settings = {"timeCreated": now, "updated": now, "metageneration": "1", **settings}
        """Those on access, lifecycle, logging and websites are kept, and take no effect."""
        self.policy: Resource = {"kind": "storage#policy", "version": 1, "etag": "CAE="}
        self.objects = SortedDict()
        """The live objects, by name."""
        self.noncurrent = SortedDict()
        """By name, the versions that were replaced or deleted, oldest first."""
        self.folders = Folders(self.objects)

    @property
    def storage_class(self) -> str:
        return "RAPID" if self.type.is_zonal else self.settings.get("storageClass", "STANDARD")

    @property
    def location(self) -> str:
        return str(self.settings.get("location") or "US").upper()

    def versions(self, name: str) -> list[Object]:
        """Returns every version of an object, oldest first."""
        live = [self.objects[name]] if name in self.objects else []
        return [*self.noncurrent.get(name, ()), *live]

    def retire(self, name: str) -> None:
        """Takes away the live object of that name, if any. A bucket with versioning keeps it."""
        if name not in self.objects:
            return
        refuse_if_held(self.objects[name])
        old = self.objects.pop(name)
        if (self.settings.get("versioning") or {}).get("enabled"):
            old.resource = old.resource | {"timeDeleted": timestamp()}
            self.noncurrent.setdefault(name, []).append(old)

    def erase(self, version: Object) -> None:
        """Removes one version for good."""
        refuse_if_held(version)
        name = version.resource["name"]
        if self.objects.get(name) is version:
            del self.objects[name]
        elif others := [each for each in self.noncurrent.pop(name) if each is not version]:
            self.noncurrent[name] = others

    def add(self, stored: Object) -> None:
        self.objects[stored.resource["name"]] = stored
        if self.type.has_folders:
            self.folders.make_room_for(stored.resource["name"])


def refuse_if_held(stored: Object) -> None:
    if stored.resource.get("temporaryHold") or stored.resource.get("eventBasedHold"):
        raise ApiError(403, "The object is under a hold, and cannot be deleted or overwritten.")


def timestamp() -> str:
    """Returns the current time in the JSON API's format."""
    return wall_clock.now().isoformat(timespec="milliseconds").replace("+00:00", "Z")
