"""Keeps the tries of a search that has not ended, so that the same command can resume it."""

import hashlib
import math
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from gcsperf.studies.sides import overlays
from gcsperf.studies.tuning.space import Settings
from gcsperf.studies.tuning.tries import Try


class Journal:
    """A journal is a file with a line for each try, in the user's cache folder."""

    def __init__(self, search: object, files: Iterable[str], began: float) -> None:
        """Opens the journal of that search. A change to one of its `files` begins a new one.

        A file that has changed since the search `began` is the program's output, and is ignored.
        """
        paths = (Path(word.partition("::")[0]) for word in files)
        times = (path.stat().st_mtime for path in paths if os.path.isfile(path))
        changed = [each for each in times if each < began]
        name = hashlib.sha256(ascii((os.getcwd(), search, changed)).encode()).hexdigest()[:16]
        self._path = overlays.cache("tune") / f"{name}.jsonl"
        self._path.touch()
        written = self._path.read_bytes()
        whole_lines = written[: written.rfind(b"\n") + 1]
        os.truncate(self._path, len(whole_lines))  # A killed search may have left half a line.
        self.tries: list[Try] = msgspec.json.Decoder(Try).decode_lines(whole_lines)

    def of(self, settings: Settings) -> list[Try]:
        """Returns the repeats so far of the try with these settings."""
        return [each for each in self.tries if each.settings == settings]

    def is_outdated_by(self, fresh: Try) -> bool:
        """Returns whether the same settings now give other figures, as after an edit."""
        return any(
            (each.requests, each.failure) != (fresh.requests, fresh.failure)
            or not math.isclose(each.modelled_seconds, fresh.modelled_seconds, rel_tol=0.02)
            for each in self.of(fresh.settings)
        )

    def add(self, one: Try) -> None:
        self.tries.append(one)
        with self._path.open("ab") as file:
            file.write(msgspec.json.encode(one) + b"\n")

    def clear(self) -> None:
        """Forgets every try, as the search has ended or is to begin afresh."""
        self.tries = []
        self._path.unlink(missing_ok=True)
