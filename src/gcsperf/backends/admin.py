"""The calls that the pytest process makes itself, over plain HTTP with short deadlines."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import quote
from xml.etree import ElementTree

import requests

from gcsperf.errors import WorkloadError
from gcsperf.parsing import Location

TIMEOUT = (4, 15)  # To connect, and to hear an answer.


class Admin:
    def __init__(self, endpoint: str) -> None:
        self.endpoint = endpoint
        self._session = requests.Session()
        self._session.trust_env = False  # No proxy, and no .netrc.

    def call(
        self, method: str, path: str, allow: tuple[int, ...] = (), **options: Any
    ) -> requests.Response:
        try:
            response = self._session.request(
                method, self.endpoint + path, timeout=TIMEOUT, **options
            )
        except requests.RequestException as error:
            cause = type(error).__name__
            raise WorkloadError(f"the store at {self.endpoint} does not answer ({cause})") from None
        if not response.ok and response.status_code not in allow:
            raise WorkloadError(f"{method} {path}: {response.status_code} {response.text[:200]}")
        return response

    def objects(self, folder: Location) -> Iterator[dict[str, Any]]:
        query = {"prefix": folder.folder}
        while True:
            page = self.call("GET", f"/storage/v1/b/{folder.bucket}/o", params=query).json()
            yield from page.get("items", [])
            if "nextPageToken" not in page:
                return
            query["pageToken"] = page["nextPageToken"]

    def uploads(self, folder: Location) -> list[tuple[str, str]]:
        """The name and id of each unfinished multipart upload. No listing shows them."""
        answer = self.call("GET", f"/{folder.bucket}?uploads", params={"prefix": folder.folder})
        return [
            (upload.findtext("{*}Key", ""), upload.findtext("{*}UploadId", ""))
            for upload in ElementTree.fromstring(answer.content).findall("{*}Upload")
        ]

    def remove(self, folder: Location) -> None:
        paths = [
            f"/{folder.bucket}/{quote(name)}?uploadId={quote(upload_id, safe='')}"
            for name, upload_id in self.uploads(folder)
        ]
        paths += [
            f"/storage/v1/b/{folder.bucket}/o/{quote(item['name'], safe='')}"
            for item in self.objects(folder)
        ]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda path: self.call("DELETE", path, allow=(404,)), paths))

    def close(self) -> None:
        self._session.close()
