"""Serves the JSON API's calls on buckets themselves."""

import re
from typing import Any

from aiohttp import web

from gcsperf.store.bucket import Bucket
from gcsperf.store.buckets import Buckets
from gcsperf.store.errors import ApiError, parsing
from gcsperf.store.http import query
from gcsperf.store.http.front import Call, Route
from gcsperf.store.http.json_api import BUCKET

MOST_LISTED = 1000
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]")


class BucketsApi:
    """This class holds the routes and handlers for buckets. Access rules are kept, and not used."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets = buckets

    def routes(self) -> list[Route]:
        return [
            Route("POST", "/storage/v1/b{slash:/?}", self.create),
            Route("GET", "/storage/v1/b{slash:/?}", self.list_buckets),
            Route("GET", BUCKET, self.get),
            Route("PATCH", BUCKET, self.update),
            Route("PUT", BUCKET, self.update),
            Route("DELETE", BUCKET, self.delete),
            Route("GET", BUCKET + "/iam", self.get_policy),
            Route("PUT", BUCKET + "/iam", self.set_policy),
            Route("GET", BUCKET + "/{which:acl|defaultObjectAcl}", self.list_acl),
        ]

    def routes_that_an_emulator_lacks(self) -> list[Route]:
        return [
            Route("GET", BUCKET + "/iam/testPermissions", self.test_permissions),
            Route("GET", BUCKET + "/storageLayout", self.storage_layout),
        ]

    async def create(self, call: Call) -> web.Response:
        settings = await call.receive_json()
        with parsing("name of the bucket"):
            name = str(settings["name"])
        if not _NAME.fullmatch(name):
            raise ApiError(400, f"Invalid bucket name: '{name}'")
        self._buckets.create(name, settings)
        return web.json_response(self._describe(name))

    async def list_buckets(self, call: Call) -> web.Response:
        prefix = call.query.get("prefix", "")
        names = sorted(name for name in self._buckets.by_name if name.startswith(prefix))
        names = [name for name in names if name >= call.query.get("pageToken", "")]
        most = query.number(call.query, "maxResults") or MOST_LISTED
        page = {"kind": "storage#buckets", "items": list(map(self._describe, names[:most]))}
        return web.json_response(page | ({"nextPageToken": names[most]} if names[most:] else {}))

    async def get(self, call: Call) -> web.Response:
        name = call.path_parts["bucket"]
        # A client names a projection when it wants the bucket, and none to ask if it exists.
        if "projection" not in call.query:
            self._buckets.deny_if_never_written(name)
        self._check_conditions(call)
        return web.json_response(self._describe(name))

    async def update(self, call: Call) -> web.Response:
        name = call.path_parts["bucket"]
        changes = await call.receive_json()
        self._check_conditions(call)
        self._buckets.update(name, changes, is_whole=call.http.method == "PUT")
        return web.json_response(self._describe(name))

    async def delete(self, call: Call) -> web.Response:
        self._check_conditions(call)
        self._buckets.remove(call.path_parts["bucket"])
        return web.Response(status=204)

    async def get_policy(self, call: Call) -> web.Response:
        return web.json_response(self._bucket(call).policy)

    async def set_policy(self, call: Call) -> web.Response:
        bucket = self._bucket(call)
        bucket.policy |= {"bindings": []} | await call.receive_json()
        return web.json_response(bucket.policy)

    async def list_acl(self, call: Call) -> web.Response:
        items = self._bucket(call).settings.get(call.path_parts["which"], [])
        return web.json_response({"items": items})

    async def test_permissions(self, call: Call) -> web.Response:
        """Answers that the client has every permission that it asks about."""
        return web.json_response({"permissions": call.query.getall("permissions", [])})

    async def storage_layout(self, call: Call) -> web.Response:
        name = call.path_parts["bucket"]
        about = {"kind": "storage#storageLayout", "bucket": name, "location": "US"}
        return web.json_response(about | _layout(self._bucket(call)))

    def _bucket(self, call: Call) -> Bucket:
        return self._buckets.bucket(call.path_parts["bucket"])

    def _check_conditions(self, call: Call) -> None:
        metageneration = self._bucket(call).settings["metageneration"]
        query.conditions(call.query).check_numbers(0, int(metageneration))
        query.check_etags(call.headers, metageneration)

    def _describe(self, name: str) -> dict[str, Any]:
        bucket = self._buckets.bucket(name)
        usual: dict[str, Any] = {
            "kind": "storage#bucket",
            "id": name,
            "name": name,
            "location": "US",
        }
        usual["storageClass"] = bucket.storage_class
        usual |= _layout(bucket) if bucket.type.has_folders else {}
        return usual | bucket.settings | {"etag": bucket.settings["metageneration"]}


def _layout(bucket: Bucket) -> dict[str, Any]:
    return {
        "locationType": bucket.type.location_type,
        "hierarchicalNamespace": {"enabled": bucket.type.has_folders},
    }
