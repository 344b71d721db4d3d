"""Serves the JSON API's calls that get, list, change, copy and delete objects."""

from typing import Any

from aiohttp import web

from gcsperf.store.bucket import Conditions, Object
from gcsperf.store.buckets import Buckets
from gcsperf.store.errors import parsing
from gcsperf.store.http import downloads, query
from gcsperf.store.http.front import Call, Route

BUCKET = "/storage/v1/b/{bucket}"
OBJECT = BUCKET + "/o/{name:[^/]+}"
_DESTINATION = "/b/{to_bucket}/o/{to_name:[^/]+}"


class JsonApi:
    """This class holds the routes and handlers for objects that already exist."""

    def __init__(self, buckets: Buckets) -> None:
        self._buckets = buckets

    def routes(self) -> list[Route]:
        return [
            Route("GET", BUCKET + "/o", self.list_objects),
            Route("GET", BUCKET + "/o/", self.list_objects),
            Route("GET", OBJECT, self.get_object),
            Route("GET", "/download" + OBJECT, self.download),
            Route("PATCH", OBJECT, self.patch),
            Route("PUT", OBJECT, self.replace),
            Route("GET", OBJECT + "/acl", self.list_acl),
            Route("DELETE", OBJECT, self.delete),
            Route("POST", OBJECT + "/compose", self.compose),
            Route("POST", OBJECT + "/copyTo" + _DESTINATION, self.copy),
            Route("POST", OBJECT + "/rewriteTo" + _DESTINATION, self.rewrite),
            Route("POST", OBJECT + "/moveTo/o/{to_name:[^/]+}", self.move),
        ]

    async def list_objects(self, call: Call) -> web.Response:
        page = self._buckets.page(call.path_parts["bucket"], query.listing(call.query))
        call.request.names = page.names
        parts = {"items": page.objects, "prefixes": page.folders, "nextPageToken": page.next_token}
        present = {key: value for key, value in parts.items() if value}
        return web.json_response({"kind": "storage#objects", **present})

    def _object(self, call: Call, conditions: Conditions) -> Object:
        found = self._buckets.get(call.path_parts["bucket"], call.path_parts["name"], conditions)
        downloads.check_http_conditions(call.http, found.resource)
        return found

    async def get_object(self, call: Call) -> web.StreamResponse:
        """Answers with an object's description or, given `alt=media`, with its bytes."""
        if call.query.get("alt") == "media":
            return await self.download(call)
        return web.json_response(self._object(call, query.conditions(call.query)).resource)

    async def download(self, call: Call) -> web.StreamResponse:
        return await downloads.send(call, self._object(call, downloads.conditions(call)))

    async def patch(self, call: Call) -> web.Response:
        bucket = call.path_parts["bucket"]
        name = call.path_parts["name"]
        changes = query.with_its_acl(await call.receive_json(), call.query)
        self._object(call, query.conditions(call.query))
        patched = self._buckets.patch(bucket, name, changes, query.conditions(call.query))
        return web.json_response(patched.resource)

    async def replace(self, call: Call) -> web.Response:
        bucket = call.path_parts["bucket"]
        name = call.path_parts["name"]
        given = query.with_its_acl(await call.receive_json(), call.query)
        self._object(call, query.conditions(call.query))
        replaced = self._buckets.replace(bucket, name, given, query.conditions(call.query))
        return web.json_response(replaced.resource)

    async def list_acl(self, call: Call) -> web.Response:
        """Answers with the ACL that a client has set. The store enforces none."""
        items = self._object(call, query.conditions(call.query)).resource.get("acl", [])
        return web.json_response({"kind": "storage#objectAccessControls", "items": items})

    async def delete(self, call: Call) -> web.Response:
        bucket = call.path_parts["bucket"]
        name = call.path_parts["name"]
        self._object(call, query.conditions(call.query))
        self._buckets.delete(bucket, name, query.conditions(call.query))
        return web.Response(status=204)

    async def compose(self, call: Call) -> web.Response:
        bucket = call.path_parts["bucket"]
        name = call.path_parts["name"]
        body = await call.receive_json()
        with parsing("sourceObjects"):
            wanted = [(each["name"], _of_source(each)) for each in body["sourceObjects"]]
        sources = [self._buckets.get(bucket, *each) for each in wanted]
        await call.commit(bucket, name, copied=sum(source.content.size for source in sources))
        given = query.with_its_acl(body.get("destination") or {}, call.query)
        made = self._buckets.compose(sources, bucket, name, given, query.conditions(call.query))
        if body.get("deleteSourceObjects"):
            for source in {source_name for source_name, _ in wanted} - {name}:
                self._buckets.delete(bucket, source)
        return web.json_response(made.resource)

    async def _copy(self, call: Call) -> Object:
        bucket = call.path_parts["to_bucket"]
        name = call.path_parts["to_name"]
        given = query.with_its_acl(await call.receive_json(), call.query)
        source = self._object(call, query.conditions(call.query, of_source=True))
        is_far = self._buckets.is_far(source, bucket, given)
        await call.commit(bucket, name, source.content.size, is_far)
        return self._buckets.copy(source, bucket, name, given, query.conditions(call.query))

    async def copy(self, call: Call) -> web.Response:
        return web.json_response((await self._copy(call)).resource)

    async def rewrite(self, call: Call) -> web.Response:
        """Copies an object, and always reports that the rewrite finished in this one call."""
        resource = (await self._copy(call)).resource
        sizes = {"totalBytesRewritten": resource["size"], "objectSize": resource["size"]}
        return web.json_response({"done": True, "resource": resource, **sizes})

    async def move(self, call: Call) -> web.Response:
        new_name = call.path_parts["to_name"]
        await call.commit(call.path_parts["bucket"], new_name)
        source = self._object(call, query.conditions(call.query, of_source=True))
        moved = self._buckets.move(source, new_name, query.conditions(call.query))
        return web.json_response(moved.resource)


def _of_source(source: dict[str, Any]) -> Conditions:
    """Returns the preconditions on one source of a compose."""
    return query.conditions(source | (source.get("objectPreconditions") or {}))
