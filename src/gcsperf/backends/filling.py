"""Puts a test's data into the store through none of the clients under test."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from gcsperf.backends.admin import Admin
from gcsperf.generated import generated
from gcsperf.parsing import Location
from gcsperf.store import CONTROL

Objects = Mapping[str, int | bytes | Path]
NAMES_A_CALL = 20_000


def fill(admin: Admin, folder: Location, objects: Objects) -> None:
    """Our own store makes the objects that are given as a size itself, and keeps no bytes."""
    made = [(n, size) for n, size in objects.items() if isinstance(size, int) and admin.is_embedded]
    query = {"bucket": folder.bucket, "prefix": folder.folder}
    for start in range(0, len(made), NAMES_A_CALL):
        body = msgspec.json.encode(made[start : start + NAMES_A_CALL])
        admin.call("POST", f"{CONTROL}/fill", params=query, data=body, timeout=600)

    def upload(name: str) -> None:
        given = objects[name]
        data = generated(name, given) if isinstance(given, int) else given
        place = Location(folder.bucket, folder.folder + name)
        admin.write(place, data.read_bytes() if isinstance(data, Path) else data)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(upload, objects.keys() - dict(made).keys()))


def files_under(folder: Path) -> dict[str, Path]:
    if folder.is_file():
        return {folder.name: folder}
    return {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
