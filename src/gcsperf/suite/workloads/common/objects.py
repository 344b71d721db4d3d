"""Reads and writes objects for set-up and for checks. These calls are not timed or counted."""

import functools
import os
from typing import Any

from google.api_core.exceptions import BadRequest
from google.cloud import storage
from google.cloud.storage.retry import DEFAULT_RETRY

from gcsperf.base.parsing import Location
from gcsperf.declarations.client import PROJECT


def project() -> str:
    return os.environ[PROJECT]


@functools.cache
def _client() -> Any:
    return storage.Client(project=project())


def _blob(location: Location) -> Any:
    return _client().bucket(location.bucket).blob(location.prefix)


def read(location: Location) -> bytes:
    # The caller's own check is the stronger, and small pieces would take several times as long.
    data: bytes = _blob(location).download_as_bytes(checksum=None, single_shot_download=True)
    return data


def write(location: Location, data: bytes) -> None:
    """Writes an object, and falls back to gRPC if the bucket is zonal and refuses the upload."""
    try:
        _blob(location).upload_from_string(data, retry=DEFAULT_RETRY)
    except BadRequest:
        if _client().get_bucket(location.bucket).storage_class != "RAPID":
            raise
        from gcsperf.measure.backends import zonal

        credentials = None if "STORAGE_EMULATOR_HOST" in os.environ else _client()._credentials
        zonal.write(_client().api_endpoint, credentials, location, data)


def delete(location: Location) -> None:
    _blob(location).delete()


def sizes(folder: Location) -> dict[str, int]:
    """Returns the size of each object under `folder`, by its relative name, sorted by name."""
    blobs = _client().list_blobs(folder.bucket, prefix=folder.folder)
    return {blob.name.removeprefix(folder.folder): blob.size for blob in blobs}
