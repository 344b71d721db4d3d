"""Picklable recipes for data sets. `data` is `synthetic`, or the fingerprint of the user's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from gcsperf.parsing import Location
from gcsperf.results.identity import NOT_WORK

SEED = 20_230_718
COLUMNS = ["outputs", "image_base64_str"]


@dataclass(frozen=True)
class Mnist:
    train_images: int
    data: str = "synthetic"
    folder: Path | None = field(default=None, metadata=NOT_WORK)


@dataclass(frozen=True)
class Parquet:
    objects: int
    size: int
    data: str = "synthetic"
    folder: Location | None = field(default=None, metadata=NOT_WORK)
    names: tuple[str, ...] = field(default=(), metadata=NOT_WORK)


@dataclass(frozen=True)
class Storage:
    """Where the DDP job keeps its files."""

    kind: str
    named_folders: tuple[str, ...] = ()
    """Which folders the user put elsewhere, and on what. That changes the requests made."""
    named: Mapping[str, tuple[str, str]] = field(default_factory=dict, metadata=NOT_WORK)
    """For each of those settings: the user's folder, and the run's own inside it."""
    mount: Path | None = field(default=None, metadata=NOT_WORK)
