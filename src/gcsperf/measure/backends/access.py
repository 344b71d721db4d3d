"""Finds what the credentials may do in a folder, by trying each call without writing an object.

`testPermissions` would see neither the token's scope nor a role that is granted on a prefix.
"""

import contextlib
from collections.abc import Callable, Iterator
from urllib.parse import quote, urlsplit
from xml.etree import ElementTree

from gcsperf.base.errors import StoreError, UsageError
from gcsperf.base.parsing import Location
from gcsperf.measure.backends.admin import Admin

ROLES = "roles/storage.objectUser and roles/storage.bucketViewer"


def explain(error: StoreError, folder: Location, doing: str) -> str:
    """Returns a message that gives the cause of a store's error and, where known, its fix."""
    bucket = f"gs://{folder.bucket}"
    said = error.said.lower()
    if error.status is None:
        return f"{error}; check the address, and that the store is running"
    if error.status == 404:
        return f"the bucket {bucket} does not exist; create it, or correct its name"
    if "requester pays" in said:
        return f"{bucket} is a requester-pays bucket, and the clients name no payer; use another"
    if error.status == 401:
        fix = "run `gcloud auth application-default login`"
        return f"the credentials were refused for {bucket} ({error.said}); {fix}"
    if error.status == 403 and "scope" in said:
        fix = "give the VM or node pool the scope storage-rw or cloud-platform"
        return f"the token's scope is too narrow to {doing} {bucket} ({error.said}); {fix}"
    if error.status == 403:
        return f"no permission to {doing} {bucket} ({error.said}); grant {ROLES} on it"
    return str(error)


@contextlib.contextmanager
def explained(folder: Location, doing: str) -> Iterator[None]:
    """Turns a StoreError in the block into a UsageError that explains it."""
    try:
        yield
    except StoreError as error:
        raise UsageError(explain(error, folder, doing)) from None


def check_readable(admin: Admin, folder: Location) -> None:
    """Raises UsageError unless the folder can be listed."""
    with explained(folder, "list"):
        try:
            next(admin.pages(folder, maxResults="1"))
        except ValueError:
            raise UsageError(f"{admin.endpoint} does not speak Cloud Storage's API") from None


def refusals(admin: Admin, folder: Location) -> Iterator[str]:
    """Yields a message for each thing that a run must do in `folder` and may not.

    It tries deleting before it begins any upload.
    """
    absent = folder / "absent"
    xml_path = f"/{folder.bucket}/{quote(absent.prefix)}"
    # A minimal emulator may lack some calls, and answers them with these statuses.
    lacking = (400, 404, 405, 501) if admin.is_anonymous else ()

    def abort(upload_id: str) -> None:
        admin.call("DELETE", xml_path, allow=(404, *lacking), params={"uploadId": upload_id})

    def begin_upload() -> None:
        query = {"uploadType": "resumable", "name": absent.prefix}
        answer = admin.call(
            "POST", f"/upload/storage/v1/b/{folder.bucket}/o", params=query, json={}
        )
        session = urlsplit(answer.headers.get("Location", ""))
        admin.call("DELETE", f"{session.path}?{session.query}", allow=(499, *lacking))

    def upload_in_parts() -> None:
        admin.uploads(folder)
        if (answer := admin.call("POST", xml_path, lacking, params={"uploads": ""})).ok:
            abort(ElementTree.fromstring(answer.content).findtext("{*}UploadId", ""))

    calls: dict[str, Callable[[], object]] = {
        "read from": lambda: admin.on_object("GET", absent, allow=(404,)),
        "delete from": lambda: admin.on_object("DELETE", absent, allow=(404,)),
    }
    # In a zonal bucket, writing is first tried when the run writes its marker.
    if not admin.bucket_types[folder.bucket].is_zonal:
        calls |= {"write to": begin_upload, "upload in parts to": upload_in_parts}
    for doing, call in calls.items():
        try:
            call()
        except StoreError as error:
            yield explain(error, folder, doing)
