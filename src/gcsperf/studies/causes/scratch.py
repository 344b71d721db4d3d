"""A copy of the user's working tree, in which hunks are undone."""

import itertools
import os
import shutil
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from gcsperf.studies.causes.changes import LARGEST_FILE, Hunk
from gcsperf.studies.sides import git
from gcsperf.studies.sides.trees import Tree

# An ignored folder with more than this is data or an environment, and is linked.
MOST_FILES = 2000
MOST_BYTES = 2**28


class Scratch:
    """Holds the copy. Of the user's own files it links only large data and environments."""

    def __init__(self, repository: Path, folder: Path, hunks: Sequence[Hunk]) -> None:
        self.tree = Tree(repository, folder)
        self._files = {hunk.file for hunk in hunks}
        # Python tells a changed file by its size and the second of its last change.
        self._seconds = itertools.count(round(time.time()) - 86400)
        for name in (*git.files(repository, "*"), *git.ignored(repository)):
            own, copy = repository / name, folder / name
            if own.name == "__pycache__" or not own.exists() or os.path.lexists(copy):
                continue
            copy.parent.mkdir(parents=True, exist_ok=True)
            if own.is_dir() and not own.is_symlink() and _is_small(own):
                caches = shutil.ignore_patterns("__pycache__")
                shutil.copytree(own, copy, symlinks=True, ignore=caches, copy_function=_copy)
            else:
                _copy(own, copy)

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


def _copy(own: Path | str, copy: Path | str) -> None:
    """Copies a file of a usual size, and links anything else."""
    if os.path.isfile(own) and os.path.getsize(own) <= LARGEST_FILE:
        shutil.copy2(own, copy)
    else:
        os.symlink(os.readlink(own) if os.path.islink(own) else own, copy)


def _is_small(folder: Path) -> bool:
    """Returns whether a folder is worth copying, which keeps a test's writes from it."""
    inside = list(itertools.islice(folder.rglob("*"), MOST_FILES + 1))
    sizes = (each.lstat().st_size for each in inside)
    is_an_environment = (folder / "pyvenv.cfg").exists()
    is_large = len(inside) > MOST_FILES or sum(n for n in sizes if n <= LARGEST_FILE) > MOST_BYTES
    return not (is_an_environment or is_large)
