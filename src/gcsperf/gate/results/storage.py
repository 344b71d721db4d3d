"""The folder of stored runs, laid out as pytest-benchmark lays out its own."""

import platform
import re
import sys
from pathlib import Path
from typing import Any

from filelock import SoftFileLock, Timeout

from gcsperf.base.errors import UsageError
from gcsperf.gate.results import reading, writing
from gcsperf.gate.results.run import Run, number_of

SELECTION = "selection.txt"
"""The file of pytest's arguments that a workflow from `gcsperf init` runs."""
DEFAULT_FOLDER = "baselines"
STALE_LOCK = 5  # Seconds. A save takes under one, so a lock held longer is a killed run's.


class Storage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def paths(self) -> list[Path]:
        paths = (p for p in self.folder.rglob("*.json") if re.match(r"\d{4,}_", p.name))
        return sorted(paths, key=lambda path: (number_of(path), path))

    def load(self) -> list[Run]:
        """Every run. A bad file is an error: it may be the newest baseline."""
        return list(map(reading.read, self.paths()))

    def pick(self, wanted: str) -> list[Run]:
        """The run that a path, a number, a name or one of pytest-benchmark's globs means."""
        if Path(wanted).is_file():
            return [reading.read(Path(wanted))]
        paths = self.paths()
        if wanted.isdigit():
            found = [path for path in paths if number_of(path) == int(wanted)]
        else:
            glob = wanted.removesuffix(".json").rstrip("*") + "*.json"
            found = [p for p in paths if p.match(glob) or p.stem.partition("_")[2] == wanted]
        if not found:
            newest = ", ".join(path.stem for path in paths[-3:]) or "none"
            raise UsageError(f"{wanted} is no file, and no run in {self.folder} (newest: {newest})")
        return [reading.read(path) for path in found]

    def pick_baselines(self, wanted: str) -> list[Run]:
        """Returns the runs to compare with. A path or a number means any, and a name a baseline."""
        runs = self.pick(wanted)
        if wanted.isdigit() or Path(wanted).is_file() or re.search(r"(^|/)\d{4}", wanted):
            return runs
        if baselines := [run for run in runs if run.is_baseline]:
            return baselines
        raise UsageError(
            f"no run named {wanted} is a baseline; to compare with one, give its number"
        )

    def save(self, name: str, document: dict[str, Any]) -> Path:
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        parts = (platform.system(), platform.python_implementation(), version)
        folder = self.folder / "-".join((*parts, platform.architecture()[0]))
        folder.mkdir(parents=True, exist_ok=True)
        # The soft kind leaves no file behind in the user's repository.
        lock = SoftFileLock(self.folder / ".lock", timeout=STALE_LOCK)
        try:
            held = lock.acquire()
        except Timeout:
            Path(lock.lock_file).unlink(missing_ok=True)
            held = lock.acquire()
        with held:
            number = max(map(number_of, self.paths()), default=0) + 1
            slug = re.sub(r"[^\w.-]+", "-", name).strip("-.")[:100] or "run"
            writing.write(path := folder / f"{number:04}_{slug}.json", document)
        return path
