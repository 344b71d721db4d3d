"""Finds the Parquet objects under a user's prefix, among the clutter that real ones have."""

import functools
import hashlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from gcsperf.backends.access import check_readable
from gcsperf.backends.admin import Admin, StoreError
from gcsperf.errors import UsageError
from gcsperf.parsing import Location
from gcsperf.workloads.jax_loader import COLUMNS, Parquet

FOOTER_GUESS = 2**16


@functools.cache
def survey(admin: Admin, folder: Location) -> Parquet:
    """Reads only the listing and each footer, so that a bad file is named before any measuring."""
    check_readable(admin, folder)
    try:
        items = _data_objects(admin.objects(folder), folder)
        with ThreadPoolExecutor(8) as pool:
            rows = sum(pool.map(lambda item: _count_rows(admin, folder.bucket, item), items))
    except StoreError as error:
        raise UsageError(f"parquet_url: {folder} cannot be read ({error})") from None
    if not rows:
        raise UsageError(f"parquet_url: no Parquet object with rows is under {folder}/")
    names = tuple(item["name"].removeprefix(folder.folder) for item in items)
    listing = [(name, i["size"], i.get("crc32c")) for name, i in zip(names, items, strict=True)]
    fingerprint = hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]
    return Parquet(len(items), sum(int(item["size"]) for item in items), fingerprint, folder, names)


def _data_objects(items: list[dict[str, Any]], folder: Location) -> list[dict[str, Any]]:
    def is_clutter(item: dict[str, Any]) -> bool:
        # As for Spark and Arrow: _SUCCESS, _temporary/, .crc files, and folder markers.
        parts = item["name"].removeprefix(folder.folder).split("/")
        is_hidden = any(part.startswith(("_", ".")) for part in parts)
        return is_hidden or not parts[-1] or not int(item.get("size", 0))

    items = sorted((item for item in items if not is_clutter(item)), key=lambda item: item["name"])
    named = [item for item in items if item["name"].lower().endswith((".parquet", ".parq", ".pq"))]
    return named or items  # Hive and BigQuery write no suffix.


def _count_rows(admin: Admin, bucket: str, item: dict[str, Any]) -> int:
    location, size = Location(bucket, item["name"]), int(item["size"])
    tail = admin.read(location, min(FOOTER_GUESS, size))
    try:
        needed = int.from_bytes(tail[-8:-4], "little") + 8
        if tail.endswith(b"PAR1") and len(tail) < needed <= size:
            tail = admin.read(location, needed)
        metadata = pq.read_metadata(pa.BufferReader(tail))
    except (pa.ArrowException, OSError):
        raise UsageError(f"parquet_url: {location} is not whole Parquet; move it away") from None
    present = metadata.schema.to_arrow_schema().names
    if lacking := [column for column in COLUMNS if column not in present]:
        raise UsageError(
            f"parquet_url: {location} lacks the column {lacking[0]} (it has "
            f"{', '.join(present[:8])}); add it, or move the file away"
        )
    return int(metadata.num_rows)
