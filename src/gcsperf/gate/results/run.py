"""Defines a run: the rows of one pytest session, and what they were measured on."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from gcsperf.declarations.figure import Figure
from gcsperf.gate.results.record import Row

FORMAT = 5


class Run(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A run holds the rows of one pytest session, and what they were measured on."""

    format: int
    kind: Literal["baseline", "history"]
    reason: str = ""
    changes: tuple[str, ...] = ()
    """What moved against the baselines that it replaced, for whoever reviews the file."""
    moves: dict[str, str] = {}
    """What moved in each row, in a few words."""
    selection: tuple[str, ...] = ()
    """The arguments that chose a baseline's tests. One that moves only some tests has none."""
    retired: tuple[str, ...] = ()
    """Rows that had gone when this baseline was saved, and so are not missing any more."""
    timings: bool
    """Whether its times may be a reference. If not, they are only shown."""
    red: bool
    broken: tuple[str, ...] = ()
    """The tests that failed for another reason than their verdict, and so have no row."""
    known_failures: dict[str, str] = {}
    """The tests that failed as their xfail mark expects, each with its reason."""
    is_cut_short: bool = False
    """Whether it was interrupted, or a file of tests did not load."""
    plain: bool = False
    """Whether pytest-benchmark alone wrote it."""
    probe: int = 1
    build: str = ""
    """A digest of Python and the C library, if instructions were counted."""
    machine: dict[str, Any] = {}
    profile: dict[str, Any] = {}
    """The options that decide which rows a run has."""
    versions: dict[str, Any] = {}
    modules: tuple[str, ...] = ()
    """The modules that the pass imported, each by the first two parts of its name."""
    variables: dict[str, Any] = {}
    workarounds: tuple[str, ...] = ()
    figures: tuple[Figure, ...] = ()
    """Other packages' declarations, so that a reader needs none of them installed."""
    rows: tuple[Row, ...] = ()
    benchmark_fields: dict[str, Any] = {}
    """The rest of pytest-benchmark's file: machine_info, commit_info, datetime, version."""
    path: Path | None = None

    @property
    def is_baseline(self) -> bool:
        return self.kind == "baseline"

    @property
    def python(self) -> str:
        """The version of Python, such as 3.11."""
        return ".".join(str(self.versions.get("python", "")).split(".")[:2])

    @property
    def date(self) -> str:
        return str(self.benchmark_fields.get("datetime") or "")

    @property
    def commit(self) -> str:
        """The commit's short hash. It is empty outside a repository."""
        stored = str((self.benchmark_fields.get("commit_info") or {}).get("id"))
        return stored[:8] if re.fullmatch("[0-9a-f]+", stored) else ""

    @property
    def number(self) -> int:
        return number_of(self.path) if self.path else 0


def short_names(modules: Iterable[str]) -> tuple[str, ...]:
    """Returns the first two parts of each module's name, as a run keeps them."""
    return tuple(sorted({".".join(name.split(".")[:2]) for name in modules}))


def commit_change(old: Run, new: Run) -> list[str]:
    if old.commit == new.commit:
        return []
    return [f"commit {old.commit or 'unknown'} -> {new.commit or 'unknown'}"]


def number_of(path: Path) -> int:
    digits, found, _ = path.name.partition("_")
    return int(digits) if found and digits.isdecimal() else 0
