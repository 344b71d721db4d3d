"""Looks up refs in the user's git repository, and checks them out in temporary worktrees."""

import contextlib
import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gcsperf.base import signals
from gcsperf.base.errors import UsageError

# Git sets these for a hook. If they were passed on, a checkout would overwrite the user's index.
_OF_A_HOOK = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


def repository() -> Path | None:
    """Returns the top folder of the current repository, or None outside of one."""
    top = _ask("rev-parse", "--show-toplevel")
    return Path(top).resolve() if top else None


def commit_of(ref: str) -> str | None:
    """Returns the short hash of the commit that `ref` names, or None if it names none.

    Like `git switch`, it accepts a branch that only the remote has, as is usual in a CI checkout.
    """
    for name in (ref, f"origin/{ref}"):
        found = _ask("rev-parse", "--verify", "--short=8", "--end-of-options", f"{name}^{{commit}}")
        if found and not found.startswith("^"):
            return found
    return None


def require_commit(ref: str) -> str:
    if commit := commit_of(ref):
        return commit
    raise UsageError(f"{ref!r} is no git ref{advice()}")


def advice() -> str:
    """Returns the end of a sentence that says why a commit may be missing."""
    if not repository():
        return ", as this folder is in no git repository, or git is not installed"
    if _ask("rev-parse", "--is-shallow-repository") == "true":
        return (
            " in this shallow clone; run `git fetch --unshallow origin "
            "'+refs/heads/*:refs/remotes/origin/*'`, or give actions/checkout `fetch-depth: 0`"
        )
    return " here; `git branch --all` lists the branches, and `git fetch` gets new ones"


def between(good: str, bad: str) -> list[str]:
    """Returns the commits from the merge base of `good` and `bad` up to `bad`, oldest first.

    A merged branch counts as one commit.
    """
    ends = require_commit(good), require_commit(bad)
    if not (base := _ask("merge-base", *ends)):
        raise UsageError(f"{good} and {bad} have no common commit{advice()}")
    form = ("--first-parent", "--reverse", "--abbrev-commit", "--abbrev=8")
    if not (later := _git("rev-list", *form, f"{base}..{ends[1]}", "--").split()):
        raise UsageError(f"{bad} has no commit that {good} lacks; write GOOD..BAD, the older first")
    return [require_commit(base), *later]


def subject(commit: str) -> str:
    """Returns a commit's subject line, without any unprintable characters."""
    line = _git("log", "-1", "--no-show-signature", "--format=%s", commit, "--")
    return "".join(filter(str.isprintable, line))


@functools.cache
def changed_lines(commit: str) -> frozenset[str]:
    """Returns the lines of Python that differ from the commit's, as relative `file:line`."""
    form = ("--unified=0", "--no-color", "--no-ext-diff", "--no-prefix", "--relative")
    found = set()
    file = ""
    for line in _ask("-c", "core.quotePath=false", "diff", *form, commit, "--", "*.py").split("\n"):
        if line.startswith("+++ "):
            file = line.removeprefix("+++ ").removesuffix("\t")
        elif hunk := re.match(r"@@ \S+ \+(\d+)(?:,(\d+))? @@", line):
            first, count = int(hunk[1]), int(hunk[2] or 1)
            found |= {f"{file}:{number}" for number in range(first, first + max(count, 1))}
    return frozenset(found)


@contextlib.contextmanager
def folder_at(commit: str, folder: Path) -> Iterator[Path]:
    """Yields a temporary copy of a folder of text files, as the commit has it."""
    with tempfile.TemporaryDirectory(prefix="gcsperf-") as scratch:
        inside = ("-C", str(folder))
        for name in filter(
            None, _ask(*inside, "ls-tree", "-r", "-z", "--name-only", commit).split("\0")
        ):
            (copy := Path(scratch, name)).parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(_git(*inside, "show", f"{commit}:./{name}"), errors="surrogateescape")
        yield Path(scratch)


def files(top: Path, pattern: str) -> list[str]:
    """Returns the names of a repository's files that match, but for those that git ignores."""
    wanted = ("--cached", "--others", "--exclude-standard", "--", pattern)
    return sorted(filter(None, _ask("-C", str(top), "ls-files", "-z", *wanted).split("\0")))


def ignored(top: Path) -> list[str]:
    """Returns the names of the files and of the outermost folders that git ignores."""
    wanted = ("--others", "--ignored", "--exclude-standard", "--directory")
    return list(filter(None, _git("-C", str(top), "ls-files", "-z", *wanted).split("\0")))


def changed_files(top: Path, commit: str) -> list[Path]:
    """Returns the files that may differ from the commit's, without a write to the index."""
    inside = ("-C", str(top))
    tracked = _git(*inside, "diff-index", "--name-only", "--no-renames", "-z", commit, "--")
    new = _git(*inside, "ls-files", "-z", "--others", "--exclude-standard")
    return [top / name for name in sorted({*tracked.split("\0"), *new.split("\0")} - {""})]


def file_at(top: Path, commit: str, file: Path) -> bytes | None:
    """Returns a file as a checkout of the commit would have it, or None if it would not."""
    done = _run("-C", str(top), "cat-file", "--filters", f"{commit}:{file.relative_to(top)}")
    return None if done.returncode else done.stdout


def commit_that_added(file: Path) -> str:
    """Returns the commit that added a file. A shallow clone's first commit seems to add all."""
    form = ("-1", "--no-show-signature", "--diff-filter=A", "--format=%h %p")
    commit, _, parents = _ask("log", *form, "--", str(file)).partition(" ")
    is_cut_off = not parents and _ask("rev-parse", "--is-shallow-repository") == "true"
    return "" if is_cut_off else commit


def origin_of(clone: Path) -> tuple[str, str]:
    """Returns the URL that a clone came from, and its commit. Either is empty if it is unknown."""
    inside = ("-C", str(clone))
    return _ask(*inside, "remote", "get-url", "origin"), _ask(*inside, "rev-parse", "HEAD")


def mentions(text: str) -> bool:
    """Returns whether any Python or TOML file in the repository contains `text`."""
    return bool(_ask("grep", "-l", "--untracked", "-F", text, "--", ":/*.py", ":/*.toml"))


@contextlib.contextmanager
def worktree(top: Path, commit: str) -> Iterator[Path]:
    """Checks `commit` out in a temporary worktree, and yields the worktree's folder."""
    with tempfile.TemporaryDirectory(prefix="gcsperf-tree-") as scratch:
        folder = Path(scratch).resolve() / top.name
        try:
            _git("worktree", "add", "--detach", str(folder), commit)
            _copy_generated(top, folder)
            yield folder
        finally:
            with signals.ignored():
                _ask("worktree", "remove", "--force", "--force", str(folder))


def _copy_generated(top: Path, folder: Path) -> None:
    """Copies the modules that an install wrote and git ignores, such as _version.py."""
    for name in ignored(top):
        copy = folder / name
        if name.endswith(".py") and copy.parent.is_dir() and not copy.exists():
            shutil.copyfile(top / name, copy)


def _ask(*arguments: str) -> str:
    """Returns git's output, or an empty string if git fails or is not installed."""
    try:
        return _git(*arguments)
    except (UsageError, FileNotFoundError):
        return ""


def _git(*arguments: str) -> str:
    done = _run(*arguments)
    if done.returncode:
        cause = os.fsdecode(done.stderr).strip().rpartition("\n")[2]
        raise UsageError(f"git {' '.join(arguments[:2])} failed: {cause}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def _run(*arguments: str) -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run(
        ["git", "-c", f"core.hooksPath={os.devnull}", *arguments],
        env={name: value for name, value in os.environ.items() if name not in _OF_A_HOOK},
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
