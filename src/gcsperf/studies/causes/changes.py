"""Lists what differs from a baseline and can be undone: libraries, variables and hunks."""

import difflib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from gcsperf.base.errors import UsageError, redact
from gcsperf.gate.results.run import Run
from gcsperf.studies.sides import git, trees

MOST_FILES = 500
LARGEST_TEXT = 2**20  # A larger file is undone whole.
LARGEST_FILE = 2**24  # A larger file is data, and is neither undone nor copied.
LONGEST_QUOTE = 70
_NEVER_RUN = (".md", ".rst", ".pyc")


class Library(NamedTuple):
    """A library whose version differs."""

    name: str
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.name} {self.old} -> {self.new}"

    @property
    def as_a_side(self) -> str:
        return f"{self.name}=={self.old}"


class Variable(NamedTuple):
    """A variable whose value differs. None stands for one that is not set."""

    name: str
    old: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.name} {self.old or 'unset'} -> {self.new or 'unset'}"

    @property
    def as_a_side(self) -> str:
        return f"{self.name}={self.old or ''}"


class Hunk(NamedTuple):
    """Lines of a file that differ."""

    file: Path
    start: int
    """The index of its first line in the file as it is now."""
    old: Sequence[bytes] | None
    """The lines that were there. It is None if the file was not."""
    new: Sequence[bytes] | None

    def __str__(self) -> str:
        place = f"{os.path.relpath(self.file)}:{self.start + 1}"
        if self.old is None or self.new is None:
            return f"{place}  the file was {'added' if self.old is None else 'deleted'}"
        old, new = (_text(each) for each in (self.old, self.new))
        if not (old and new):
            return f"{place}  {'added' if new else 'removed'} {_quote(old or new, 0)}"
        differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
        alike = next(differing, min(len(old), len(new)))
        word = old.rfind(" ", 0, alike) + 1
        if len(old) <= LONGEST_QUOTE // 2 and new[word:] and " " not in new[word:]:
            return f"{place}  {old} -> {_quote(new[word:], 0)}"
        start = max(alike - LONGEST_QUOTE // 4, 0)
        return f"{place}  {_quote(old, start)} -> {_quote(new, start)}"


Change = Library | Variable | Hunk


def _text(lines: Sequence[bytes]) -> str:
    return redact(" ".join(b" ".join(lines).decode(errors="replace").split()))


def _quote(text: str, start: int) -> str:
    end = start + LONGEST_QUOTE
    return "..." * bool(start) + text[start:end] + "..." * bool(text[end:])


def of_the_environment(old: Run, new: Run, repository: Path | None) -> list[Library | Variable]:
    own = trees.own_packages(repository) if repository else {}
    left_out = {"gcsperf", *(canonicalize_name(package.name) for package in own)}
    libraries = (
        Library(name, old.versions[name], new.versions[name])
        for name in sorted(old.versions.keys() & new.versions.keys())
        if canonicalize_name(name) not in left_out
    )
    variables = (
        Variable(name, old.variables.get(name), new.variables.get(name))
        for name in sorted(old.variables.keys() | new.variables.keys())
    )
    every: list[Library | Variable] = [*libraries, *variables]
    return [each for each in every if each.old != each.new]


def commit_of(baseline: Run) -> str:
    """Returns the commit that a baseline stands for. Raises UsageError if there is none.

    After a squash, or a save beside uncommitted changes, that is the one which added its file.
    """
    if not git.repository():
        raise UsageError("this folder is in no git repository")
    is_dirty = (baseline.benchmark_fields.get("commit_info") or {}).get("dirty")
    own = baseline.commit and not is_dirty and git.commit_of(baseline.commit)
    if found := own or (baseline.path and git.commit_that_added(baseline.path)):
        return found
    if is_dirty or not baseline.commit:
        raise UsageError("the baseline was saved beside uncommitted changes, and is in no commit")
    raise UsageError(f"the baseline's commit {baseline.commit} is not{git.advice()}")


def hunks_since(commit: str, repository: Path, storage: Path) -> list[Hunk]:
    """Returns the hunks of the working tree, but for those of baselines and of documents."""
    files = [
        file
        for file in git.changed_files(repository, commit)
        if file.suffix not in _NEVER_RUN and not file.is_relative_to(storage)
        if trees.is_source(file, repository) and not (file.is_dir() or file.is_symlink())
        if not (file.exists() and file.stat().st_size > LARGEST_FILE)
    ]
    if len(files) > MOST_FILES:
        raise UsageError(f"{len(files):,} files have changed, and the limit is {MOST_FILES}")
    return [
        hunk for file in files for hunk in _of_a_file(file, git.file_at(repository, commit, file))
    ]


def _of_a_file(file: Path, old: bytes | None) -> Iterator[Hunk]:
    new = file.read_bytes() if file.exists() else None
    if old == new:
        return
    before, after = (None if each is None else each.splitlines(True) for each in (old, new))
    if not (before and after) or len(new or b"") > LARGEST_TEXT:
        yield Hunk(file, 0, before, after)
        return
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
    for kind, old_start, old_end, start, end in matcher.get_opcodes():
        if kind != "equal":
            yield Hunk(file, start, before[old_start:old_end], after[start:end])
