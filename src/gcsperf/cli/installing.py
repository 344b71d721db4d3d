"""Finds how a project installs what its tests need: with uv, Poetry or pip."""

import re
import shlex
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gcsperf.base import parsing
from gcsperf.base.errors import UsageError

_FOR_TESTS = re.compile(r"(tests?|testing|dev|develop|development|gcs|gcsfs|gcp|google)")
_REQUIREMENTS = ("*requirements*.txt", "requirements/*.txt", "tests/requirements*.txt")


class Way(NamedTuple):
    """The commands that install a project, and how its environment is then used."""

    commands: list[str]
    pip: str = "python -m pip"
    python: str = "python"


def way_of(root: Path) -> Way:
    file = root / "pyproject.toml"
    try:
        document = tomllib.loads(parsing.decode(file.read_bytes())) if file.exists() else {}
    except ValueError as error:
        raise UsageError(f"{file} is not valid TOML: {error}") from None
    poetry = document.get("tool", {}).get("poetry", {})
    project = document.get("project", {})
    extras = _for_tests([*project.get("optional-dependencies", ()), *poetry.get("extras", ())])
    groups = _for_tests([*document.get("dependency-groups", ()), *poetry.get("group", ())])
    if (root / "uv.lock").exists():
        words = ["uv", "sync", *_each("--extra", extras), *_each("--group", groups)]
        return Way(["python -m pip install uv", shlex.join(words)], "uv pip", ".venv/bin/python")
    if poetry or (root / "poetry.lock").exists():
        words = ["poetry", "install", *_each("--extras", extras), *_each("--with", groups)]
        python = "poetry run python"
        return Way(["pipx install poetry", shlex.join(words)], f"{python} -m pip", python)
    wanted = [*_each("-r", _requirements(root)), *_each("--group", groups)]
    if project or (root / "setup.py").exists():
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    commands = ["python -m pip install --upgrade pip"] if groups else []  # Older ones lack --group.
    if not wanted and (root / "perf/test_storage.py").exists():
        wanted = ["gcsfs"]
    return Way(commands + [f"python -m pip install {shlex.join(wanted)}"] * bool(wanted))


def _for_tests(names: Iterable[str]) -> list[str]:
    return sorted(set(filter(_FOR_TESTS.fullmatch, names)))


def _each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _requirements(root: Path) -> list[str]:
    """Returns the files of the project's own requirements, and of those of its tests."""
    files = sorted({file for pattern in _REQUIREMENTS for file in root.glob(pattern)})
    return [
        str(file.relative_to(root))
        for file in files
        if (kind := file.stem.replace("requirements", "").strip("-_.")) in ("", "base")
        or _FOR_TESTS.fullmatch(kind)
    ]
