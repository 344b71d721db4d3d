"""A copy of the user's working tree, in which hunks are undone."""

import itertools
import os
import shutil
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from gcsperf.studies.causes.changes import Hunk
from gcsperf.studies.sides import git
from gcsperf.studies.sides.trees import Tree

LARGEST_COPIED = 2**24  # A larger file is data, and is linked as ignored files are.


class Scratch:
    """Holds the copy. The user's own files are only read."""

    def __init__(self, repository: Path, folder: Path, hunks: Sequence[Hunk]) -> None:
        self.tree = Tree(repository, folder)
        self._files = {hunk.file for hunk in hunks}
        # Python tells a changed file by its size and the second of its last change.
        self._seconds = itertools.count(round(time.time()) - 86400)
        ignored = git.ignored(repository)
        for name in (*git.files(repository, "*"), *ignored):
            own, copy = repository / name, folder / name
            if own.name == "__pycache__" or not own.exists() or os.path.lexists(copy):
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            if own.is_file() and own.stat().st_size <= LARGEST_COPIED:
                shutil.copy2(own, copy)
            elif own.is_symlink():
                copy.symlink_to(own.readlink())
            else:
                copy.symlink_to(own)

    def undo(self, hunks: Collection[Hunk]) -> None:
        """Leaves the copy as the working tree is, but for these hunks."""
        for file in self._files:
            lines = file.read_bytes().splitlines(True) if file.exists() else None
            own = (hunk for hunk in hunks if hunk.file == file)
            for _, start, old, new in sorted(own, key=lambda hunk: -hunk.start):
                if old is None or lines is None or new is None:
                    lines = None if old is None else list(old)
                else:
                    lines[start : start + len(new)] = old
            self._write(
                self.tree.counterpart(file), lines, file.exists() and os.access(file, os.X_OK)
            )

    def _write(self, copy: Path, lines: list[bytes] | None, is_a_program: bool) -> None:
        if not copy.parent.resolve().is_relative_to(self.tree.folder):
            return  # It lies in a linked folder, which is the user's own.
        copy.unlink(missing_ok=True)
        if lines is not None:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(b"".join(lines))
            copy.chmod(0o755 if is_a_program else 0o644)
            os.utime(copy, (second := next(self._seconds), second))
