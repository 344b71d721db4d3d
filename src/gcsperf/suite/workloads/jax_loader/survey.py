"""Finds the Parquet objects under a user's prefix, and skips the other files that it may hold."""

import functools
import hashlib
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gcsperf.base.errors import StoreError, UsageError
from gcsperf.base.parsing import Location
from gcsperf.measure.backends import filling
from gcsperf.measure.backends.access import check_readable
from gcsperf.measure.backends.admin import Admin
from gcsperf.suite.workloads.jax_loader import Parquet

FOOTER_GUESS = 2**16


@functools.cache
def survey(
    admin: Admin, root: Location, place: Location | Path, columns: tuple[str, ...]
) -> Parquet:
    """Returns a recipe for the user's Parquet files, after uploading them if they are local.

    From the bucket it reads only the listing and each file's footer. That is enough to report a bad
    file before any measuring starts.
    """
    folder = root / f"parquet-{uuid.uuid4().hex[:8]}"
    if isinstance(place, Location):
        check_readable(admin, folder := place)
    try:
        if isinstance(place, Path):
            files = filling.files_under(place)
            wanted = _data_names({name: file.size for name, file in files.items()})
            filling.fill(admin, folder, {name: Path(files[name].path) for name in wanted})
        items = _data_objects(admin.objects(folder), folder)
        with ThreadPoolExecutor(8) as pool:
            rows = sum(
                pool.map(lambda item: _count_rows(admin, folder, item, place, columns), items)
            )
    except (StoreError, OSError) as error:
        raise UsageError(f"parquet_url: {place} cannot be read ({error})") from None
    if not rows:
        raise UsageError(f"parquet_url: no Parquet object with rows is under {place}/")
    names = tuple(item["name"].removeprefix(folder.folder) for item in items)
    listing = [(name, i["size"], i.get("crc32c")) for name, i in zip(names, items, strict=True)]
    fingerprint = hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]
    return Parquet(
        len(items), sum(int(item["size"]) for item in items), fingerprint, columns, folder, names
    )


def _data_objects(items: list[dict[str, Any]], folder: Location) -> list[dict[str, Any]]:
    by_name = {item["name"].removeprefix(folder.folder): item for item in items}
    return [by_name[n] for n in _data_names({n: int(i.get("size", 0)) for n, i in by_name.items()})]


def _data_names(sizes: dict[str, int]) -> list[str]:
    def is_clutter(name: str) -> bool:
        # Skip what Spark and Arrow skip: _SUCCESS, _temporary/, .crc files and folder markers.
        parts = name.split("/")
        return (
            any(part.startswith(("_", ".")) for part in parts) or not parts[-1] or not sizes[name]
        )

    names = sorted(name for name in sizes if not is_clutter(name))
    named = [name for name in names if name.lower().endswith((".parquet", ".parq", ".pq"))]
    return named or names  # Hive and BigQuery write files with no suffix.


def _count_rows(
    admin: Admin, folder: Location, item: dict[str, Any], place: object, columns: tuple[str, ...]
) -> int:
    """Returns the number of rows in an object's footer, and checks that it has `columns`."""
    location = Location(folder.bucket, item["name"])
    size = int(item["size"])
    shown = f"{place}/{item['name'].removeprefix(folder.folder)}"
    tail = admin.read(location, min(FOOTER_GUESS, size))
    try:
        needed = int.from_bytes(tail[-8:-4], "little") + 8
        if tail.endswith(b"PAR1") and len(tail) < needed <= size:
            tail = admin.read(location, needed)
        metadata = pq.read_metadata(pa.BufferReader(tail))
    except (pa.ArrowException, OSError):
        raise UsageError(f"parquet_url: {shown} is not whole Parquet; move it away") from None
    present = metadata.schema.to_arrow_schema().names
    if lacking := [column for column in columns if column not in present]:
        raise UsageError(
            f"parquet_url: {shown} lacks the column {lacking[0]} (it has "
            f"{', '.join(present[:8])}); name yours with --perf-set columns=A,B"
        )
    return int(metadata.num_rows)
