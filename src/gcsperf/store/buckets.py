"""Keeps the buckets, and carries out calls on them. Nothing here depends on a protocol."""

import enum
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from sortedcontainers import SortedDict

from gcsperf.service import bucket_types
from gcsperf.service.bucket_types import FLAT, BucketType
from gcsperf.store.bucket import Bucket, Conditions, Object, Resource, refuse_if_held, timestamp
from gcsperf.store.content import Content
from gcsperf.store.errors import ApiError, not_implemented
from gcsperf.store.folders import Folders
from gcsperf.store.listing import LAST, Listing, Page, page_of

MOST_COMPOSE_SOURCES = 32

# A client may set these attributes on an object.
ATTRIBUTES = (
    "contentType",
    "contentEncoding",
    "contentDisposition",
    "contentLanguage",
    "cacheControl",
    "customTime",
    "storageClass",
    "metadata",
    "temporaryHold",
    "eventBasedHold",
    "acl",
)
_REFUSED_ATTRIBUTES = ("kmsKeyName", "retention", "contexts")
_NOT_COPIED = ("acl", "temporaryHold", "eventBasedHold", "storageClass")
# These settings of a bucket would change what its requests do.
_REFUSED_SETTINGS = {
    "retentionPolicy": "retentionPeriod",
    "objectRetention": "mode",
    "softDeletePolicy": "retentionDurationSeconds",
    "encryption": "defaultKmsKeyName",
    "billing": "requesterPays",
    "autoclass": "enabled",
    "ipFilter": "mode",
}
# These say what a bucket is, and a call that replaces its settings leaves them.
_LASTING_SETTINGS = ("name", "location", "timeCreated", "storageClass", "hierarchicalNamespace")


class Unknown(enum.Enum):
    """What becomes of a bucket that a request names, and that nobody has created."""

    ABSENT = "absent"
    PRESENT = "present"
    AS_A_TEST_EXPECTS = "as a test expects"
    """Any bucket exists until a created one is used. A test that makes its own expects no other."""


class Buckets:
    """This class holds all of a store's buckets, and carries out the calls on their objects."""

    def __init__(self, kind: BucketType = FLAT) -> None:
        self.by_name: dict[str, Bucket] = {}
        self.type = kind
        """The type that a new bucket gets unless its settings ask for another."""
        self.unknown = Unknown.ABSENT
        self.deleted: set[str] = set()
        """The names of buckets that are known to be absent."""
        self._generations = itertools.count(1)

    def create(self, name: str, settings: Mapping[str, Any] | None = None) -> None:
        if name in self.by_name:
            raise ApiError(409, "The requested bucket name is not available.")
        _check_settings(settings or {})
        asked = bucket_types.of_settings(settings or {})
        self.by_name[name] = Bucket(self.type if asked is FLAT else asked, settings or {})
        self.by_name[name].was_created = True

    def update(self, name: str, changes: Resource, is_whole: bool = False) -> None:
        """Changes a bucket's settings, or with `is_whole` replaces them.

        A value of None removes a setting or a label.
        """
        _check_settings(changes)
        settings = self._written_to(name).settings
        metageneration = int(settings["metageneration"])
        if is_whole:
            settings = {key: settings[key] for key in _LASTING_SETTINGS if key in settings}
        changed = settings | changes
        if isinstance(changes.get("labels"), dict):
            changed["labels"] = _without_nones(settings.get("labels", {}) | changes["labels"])
        changed |= {"metageneration": str(metageneration + 1), "updated": timestamp()}
        self.by_name[name].settings = _without_nones(changed)

    def remove(self, name: str) -> None:
        """Deletes a bucket, which must be empty."""
        home = self._written_to(name)
        if home.objects or home.noncurrent:
            raise ApiError(409, "The bucket you tried to delete is not empty.", "BucketNotEmpty")
        del self.by_name[name]
        self.deleted.add(name)

    def deny_if_never_written(self, name: str) -> None:
        """Raises a 404 for a bucket that is only taken for granted, so that a fixture makes it."""
        if self.unknown is not Unknown.PRESENT and name not in self.by_name:
            raise _no_such_bucket()

    def change_type(self, kind: BucketType) -> None:
        """Changes the type of every bucket between two tests. The real service has no such call."""
        self.type = kind
        for bucket in self.by_name.values():
            bucket.type = kind
            bucket.folders.names.clear()
            for stored in list(bucket.objects.values()):
                bucket.add(stored)

    def folders(self, bucket: str) -> Folders:
        """Returns a bucket's folders, or raises a 412 if its type has none."""
        if not self.bucket(bucket).type.has_folders:
            raise ApiError(412, "The bucket does not support hierarchical namespace.")
        return self._written_to(bucket).folders

    def check_kind_of_write(self, bucket: str, is_appendable: bool) -> None:
        """Refuses an appendable write unless the bucket is zonal, and any other write if it is."""
        if self.bucket(bucket).type.is_zonal != is_appendable:
            verb = "does not support" if is_appendable else "requires"
            raise ApiError(400, f"This bucket {verb} appendable objects.")

    def bucket(self, name: str) -> Bucket:
        """Returns a bucket to read from, or raises a 404. Reading makes no bucket."""
        if found := self.by_name.get(name):
            if found.was_created and self.unknown is Unknown.AS_A_TEST_EXPECTS:
                self.unknown = Unknown.ABSENT
            return found
        if self.unknown is Unknown.ABSENT or name in self.deleted:
            raise _no_such_bucket()
        return Bucket(self.type, {})

    def _written_to(self, name: str) -> Bucket:
        return self.by_name.setdefault(name, self.bucket(name))

    def get(self, bucket: str, name: str, conditions: Conditions = Conditions()) -> Object:
        home = self.bucket(bucket)
        found: Object | None = home.objects.get(name)
        if conditions.generation:  # gcsfuse asks for generation 0 when it means the latest.
            versions = {int(each.resource["generation"]): each for each in home.versions(name)}
            found = versions.get(conditions.generation)
        if not found:
            raise ApiError(404, f"No such object: {bucket}/{name}")
        conditions.check(found)
        return found

    def put(
        self,
        bucket: str,
        name: str,
        content: Content,
        given: Resource,
        conditions: Conditions = Conditions(),
        is_appendable: bool = False,
    ) -> Object:
        """Creates or replaces an object, and returns it.

        `given` is what the client says about the new object: its attributes and checksums.
        """
        if not name:
            raise ApiError(400, "Required: an object name")
        home = self._written_to(bucket)
        conditions.check(home.objects.get(name))
        if home.type.is_zonal:
            content.drop_md5()
        content.verify({"crc32c": given.get("crc32c"), "md5": given.get("md5Hash")})
        generation = str(next(self._generations))
        now = timestamp()
        resource: Resource = {
            "kind": "storage#object",
            "id": f"{bucket}/{name}/{generation}",
            "bucket": bucket,
            "name": name,
            "size": str(content.size),
            "generation": generation,
            "metageneration": "1",
            "etag": f"{generation}.1",
            "storageClass": home.storage_class,
            "contentType": "application/octet-stream",
            "timeCreated": now,
            "updated": now,
        }
        if crc := content.hashes().get("crc32c"):
            resource["crc32c"] = crc
        if md5 := content.hashes().get("md5"):
            resource["md5Hash"] = md5
        if home.type.is_zonal and not is_appendable:
            resource["timeFinalized"] = now
        if home.settings.get("defaultEventBasedHold"):
            resource["eventBasedHold"] = True
        if acl := home.settings.get("defaultObjectAcl"):
            resource["acl"] = acl
        resource |= {key: value for key, value in _attributes(given).items() if value}
        stored = Object(content, resource)
        home.retire(name)
        home.add(stored)
        return stored

    def patch(self, bucket: str, name: str, changes: Resource, conditions: Conditions) -> Object:
        """Changes an object's attributes. A value of None removes an attribute or metadata key."""
        found = self.get(bucket, name, conditions)
        changed = found.resource | _attributes(changes)
        if isinstance(changes.get("metadata"), dict):
            merged = found.resource.get("metadata", {}) | changes["metadata"]
            changed["metadata"] = _without_nones(merged)
        changed["metageneration"] = str(int(changed["metageneration"]) + 1)
        changed["etag"] = f"{changed['generation']}.{changed['metageneration']}"
        changed["updated"] = timestamp()
        found.resource = _without_nones(changed)
        return found

    def replace(self, bucket: str, name: str, given: Resource, conditions: Conditions) -> Object:
        """Sets all of an object's attributes, and so removes those that are not given."""
        found = self.get(bucket, name, conditions)
        dropped = dict.fromkeys(found.resource.get("metadata", ()))
        kept = ("storageClass", "contentType")
        changes: Resource = {key: None for key in ATTRIBUTES if key not in kept} | given
        if given.get("metadata"):
            changes["metadata"] = dropped | given["metadata"]
        return self.patch(bucket, name, changes, conditions)

    def copy(
        self, source: Object, bucket: str, name: str, given: Resource, conditions: Conditions
    ) -> Object:
        """Copies an object. The copy has the source's attributes only if the client gives none."""
        if self._is_zonal(bucket) or self._is_zonal(source.resource["bucket"]):
            raise ApiError(400, "Rapid storage class objects do not support rewrite.")
        own = {key: value for key, value in _attributes(given).items() if value}
        attributes = own if own.keys() - {"acl"} else copied_attributes(source.resource) | own
        return self.put(bucket, name, source.content, attributes, conditions)

    def is_far(self, source: Object, bucket: str, given: Resource) -> bool:
        """Returns whether a copy of `source` would lie in another location or storage class."""
        here, there = self.bucket(source.resource["bucket"]), self.bucket(bucket)
        is_of_its_class = source.resource["storageClass"] == (
            given.get("storageClass") or there.storage_class
        )
        return not (is_of_its_class and here.location == there.location)

    def move(self, source: Object, name: str, conditions: Conditions) -> Object:
        """Gives an object a new name within its bucket."""
        old = source.as_persisted()
        if name == old["name"]:
            raise ApiError(400, "Source and destination object names must be different.")
        refuse_if_held(source)
        is_appendable = "timeFinalized" not in old
        moved = self.put(old["bucket"], name, source.content, old, conditions, is_appendable)
        self.delete(old["bucket"], old["name"])
        return moved

    def _is_zonal(self, bucket: str) -> bool:
        return self.bucket(bucket).type.is_zonal

    def compose(
        self,
        sources: Sequence[Object],
        bucket: str,
        name: str,
        given: Resource,
        conditions: Conditions,
    ) -> Object:
        """Creates an object by joining the contents of `sources`."""
        if self._is_zonal(bucket):
            raise ApiError(400, "Rapid storage class objects do not support compose.")
        if not 1 <= len(sources) <= MOST_COMPOSE_SOURCES:
            raise ApiError(400, f"A compose takes 1 to {MOST_COMPOSE_SOURCES} source objects.")
        content = Content.joined(source.content for source in sources)
        # A client that appends sends the object's old description, with its old checksums.
        made = self.put(bucket, name, content, _attributes(given), conditions)
        if not given.get("contentType"):
            del made.resource["contentType"]
        made.resource["componentCount"] = sum(s.resource.get("componentCount", 1) for s in sources)
        return made

    def delete(self, bucket: str, name: str, conditions: Conditions = Conditions()) -> None:
        """Deletes the live object or, for good, the version that the conditions name."""
        found = self.get(bucket, name, conditions)
        if conditions.generation:
            self.bucket(bucket).erase(found)
        else:
            self.bucket(bucket).retire(name)

    def empty(self, bucket: str, prefix: str) -> None:
        """Deletes every object and folder whose name starts with `prefix`."""
        home = self.bucket(bucket)
        for versions in (home.objects, home.noncurrent):
            for name in list(versions.irange(prefix, prefix + LAST)):
                del versions[name]
        home.folders.names -= home.folders.under(prefix)

    def page(self, bucket: str, listing: Listing) -> Page:
        home = self.bucket(bucket)
        if not (listing.has_versions and home.noncurrent):
            return page_of(home.objects, home.folders.names, listing)
        # A page then has so many names, each with all its versions.
        newest = SortedDict({name: old[-1] for name, old in home.noncurrent.items()})
        newest.update(home.objects)
        page = page_of(newest, home.folders.names, listing)
        versions = (each for listed in page.objects for each in home.versions(listed["name"]))
        return page._replace(objects=[each.resource for each in versions])


def copied_attributes(source: Resource) -> Resource:
    return {key: value for key, value in _attributes(source).items() if key not in _NOT_COPIED}


def _check_settings(settings: Mapping[str, Any]) -> None:
    for name, key in _REFUSED_SETTINGS.items():
        given = settings.get(name)
        if isinstance(given, dict) and given.get(key) not in (None, False, "0", "", "Disabled"):
            raise not_implemented(f"the bucket setting {name}")


def _no_such_bucket() -> ApiError:
    return ApiError(404, "The specified bucket does not exist.", "NoSuchBucket")


def _attributes(given: Resource) -> Resource:
    for key in _REFUSED_ATTRIBUTES:
        if given.get(key):
            raise not_implemented(f"the attribute {key}")
    return {key: given[key] for key in ATTRIBUTES if key in given}


def _without_nones(values: Resource) -> Resource:
    return {key: value for key, value in values.items() if value is not None}
