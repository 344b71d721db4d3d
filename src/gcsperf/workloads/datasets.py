"""Picklable recipes for data sets."""

from dataclasses import dataclass, field
from pathlib import Path

from gcsperf.parsing import Location
from gcsperf.results.identity import NOT_WORK

SEED = 20_230_718


@dataclass(frozen=True)
class Mnist:
    train_images: int
    data: str = "synthetic"
    """`synthetic`, or the fingerprint of the user's files."""
    folder: Path | None = field(default=None, metadata=NOT_WORK)


@dataclass(frozen=True)
class Parquet:
    objects: int
    size: int
    data: str = "synthetic"
    """`synthetic`, or the fingerprint of the user's listing."""
    folder: Location | None = field(default=None, metadata=NOT_WORK)


@dataclass(frozen=True)
class Storage:
    """Where the DDP job keeps its files."""

    kind: str
    named_folders: tuple[str, ...] = ()
    """Which folders the user put elsewhere, and on what. That changes the requests made."""
