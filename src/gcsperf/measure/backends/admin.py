"""Makes gcsperf's own calls to a store, over plain HTTP, with few retries and short deadlines."""

import logging
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import requests

from gcsperf.base.errors import StoreError
from gcsperf.base.parsing import Location
from gcsperf.service import counting
from gcsperf.service.bucket_types import FLAT, BucketType
from gcsperf.store import ADMIN_HEADER, CONTROL
from gcsperf.store.folders import as_folder
from gcsperf.store.http import paths

log = logging.getLogger(__name__)

TIMEOUT = (4, 12)  # The seconds to wait for a connection, and for an answer.
PAUSES = (0.1, 0.2, 0.5, 1, 2)
PATIENCE = 8  # No new try begins after this long, so that a failure is known within 30 s.


class Admin:
    def __init__(self, endpoint: str, authorized: requests.Session | None = None) -> None:
        self.endpoint = endpoint
        self.is_anonymous = authorized is None
        self.credentials = getattr(authorized, "credentials", None)
        self.is_embedded = False
        """Whether this is the embedded store, which fills and empties a folder in one call."""
        self.bucket_types: dict[str, BucketType] = {}
        """The type of each bucket that has been inspected."""
        self.counts = counting.empty_counts()
        self._session = authorized or requests.Session()
        if self.is_anonymous:
            self._session.trust_env = False  # No proxy, and no .netrc.
        self._session.headers[ADMIN_HEADER] = "1"

    def call(
        self, method: str, path: str, allow: tuple[int, ...] = (), **options: Any
    ) -> requests.Response:
        options.setdefault("timeout", TIMEOUT)
        give_up = time.monotonic() + PATIENCE
        for pause in (*PAUSES, None):
            counting.count(paths.parse(method, path, options.get("params", {})), self.counts)
            try:
                answer = self._session.request(method, self.endpoint + path, **options)
            # The error may come from requests, or from refreshing credentials.
            except Exception as cause:
                kind = type(cause).__name__
                error = StoreError(f"the store at {self.endpoint} does not answer ({kind})")
            else:
                if answer.ok or answer.status_code in allow:
                    return answer
                said = _message(answer)
                status = answer.status_code
                error = StoreError(f"{method} {path}: {status} {said}", status, said)
                if answer.status_code < 500 and answer.status_code not in (408, 429):
                    break
            if pause is None or time.monotonic() > give_up:
                break
            log.info("trying again after: %s", error)
            time.sleep(pause)
        raise error

    def on_object(self, method: str, location: Location, **options: Any) -> requests.Response:
        path = f"/storage/v1/b/{location.bucket}/o/{quote(location.prefix, safe='')}"
        return self.call(method, path, **options)

    def read(self, location: Location, last_bytes: int | None = None) -> bytes:
        headers = {"Range": f"bytes=-{last_bytes}"} if last_bytes else {}
        return self.on_object("GET", location, params={"alt": "media"}, headers=headers).content

    def write(self, location: Location, data: bytes) -> None:
        if not self.bucket_types.get(location.bucket, FLAT).is_zonal:
            query = {"uploadType": "media", "name": location.prefix}
            self.call("POST", f"/upload/storage/v1/b/{location.bucket}/o", params=query, data=data)
        elif self.is_embedded:
            query = {"bucket": location.bucket, "name": location.prefix}
            self.call("POST", f"{CONTROL}/put", params=query, data=data)
        else:
            from gcsperf.measure.backends import zonal

            zonal.write(self.endpoint, self.credentials, location, data)

    def write_file(self, location: Location, path: Path) -> None:
        """Uploads a file to the embedded store. The file is streamed, so there is no retry."""
        query = {"bucket": location.bucket, "name": location.prefix}
        with path.open("rb") as file:
            try:
                url = f"{self.endpoint}{CONTROL}/put"
                answer = self._session.post(url, file, params=query, timeout=600)
            except requests.RequestException as error:
                raise StoreError(
                    f"the store did not take {path} ({type(error).__name__})"
                ) from None
        if not answer.ok:
            raise StoreError(f"the store did not take {path}: {_message(answer)}")

    def pages(self, folder: Location, of: str = "o", **query: str) -> Iterator[dict[str, Any]]:
        query["prefix"] = folder.folder
        while True:
            page = self.call("GET", f"/storage/v1/b/{folder.bucket}/{of}", params=query).json()
            yield page
            if not page.get("nextPageToken"):
                return
            query["pageToken"] = page["nextPageToken"]

    def objects(self, folder: Location, **query: str) -> list[dict[str, Any]]:
        return [item for page in self.pages(folder, **query) for item in page.get("items") or ()]

    def uploads(self, folder: Location) -> list[tuple[str, str]]:
        """Returns the name and id of up to 1,000 unfinished multipart uploads, which are billed."""
        if self.bucket_types.get(folder.bucket, FLAT).is_zonal:
            return []
        query = {"uploads": "", "prefix": folder.folder}
        # A bare emulator has no such call, and so no such uploads.
        lacking = (400, 404, 405, 501) if self.is_anonymous else ()
        answer = self.call("GET", f"/{folder.bucket}", lacking, params=query)
        uploads = ElementTree.fromstring(answer.content).findall("{*}Upload") if answer.ok else []
        return [(u.findtext("{*}Key", ""), u.findtext("{*}UploadId", "")) for u in uploads]

    def remove(self, folder: Location, spare: str | None = None) -> None:
        """Deletes a folder's objects, except the one named `spare`, and aborts its uploads."""
        if not folder.prefix:
            raise ValueError("a whole bucket is never removed")
        while uploads := self.uploads(folder):
            for name, upload_id in uploads:
                path = f"/{folder.bucket}/{quote(name)}"
                self.call("DELETE", path, allow=(404,), params={"uploadId": upload_id})
        if self.is_embedded and not spare:
            self.call(
                "POST",
                f"{CONTROL}/empty",
                params={"bucket": folder.bucket, "prefix": folder.folder},
            )
            return
        # Deleted by generation: a bucket with versioning would otherwise keep, and bill, them all.
        versions = {} if self.is_anonymous else {"versions": "true"}
        items = [item for item in self.objects(folder, **versions) if item["name"] != spare]

        def delete(item: dict[str, Any]) -> None:
            generation = {"generation": item["generation"]} if versions else {}
            self.on_object(
                "DELETE", Location(folder.bucket, item["name"]), allow=(404,), params=generation
            )

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(delete, items))
        if self.bucket_types.get(folder.bucket, FLAT).has_folders and not spare:
            for name in sorted(self.folders(folder), reverse=True):  # Inner folders come first.
                self.remove_empty_folder(Location(folder.bucket, name))

    def folders(self, folder: Location) -> list[str]:
        """Returns the real folders of a hierarchical bucket under `folder`, itself included."""
        pages = self.pages(folder, "folders")
        return [item["name"] for page in pages for item in page.get("items") or ()]

    def remove_empty_folder(self, folder: Location) -> None:
        """Removes a folder, and does nothing if the folder is not empty or does not exist."""
        path = f"/storage/v1/b/{folder.bucket}/folders/{quote(as_folder(folder.prefix), safe='')}"
        self.call("DELETE", path, allow=(404, 409, 412))

    def close(self) -> None:
        self._session.close()


def _message(answer: requests.Response) -> str:
    try:
        text = str(answer.json()["error"]["message"])
    except (ValueError, KeyError, TypeError):  # The body is the XML API's error, or a proxy's page.
        text = re.sub(r"<[^>]*>", " ", answer.text)
    return " ".join(text.split())[:300]
