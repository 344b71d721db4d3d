"""The tutorial's own commands, with the light install, outside the checkout."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
BLOCKS = re.findall(r"```(sh|text)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
BETWEEN = "@@@"


def clone(folder):
    for name in ("src", "perf", "fixtures", "light"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, folder)
    return folder


def test_the_light_install_is_the_same_package_without_the_frameworks(monkeypatch):
    builds = []
    monkeypatch.setattr("setuptools.setup", lambda **given: builds.append(given))
    for folder in (ROOT, ROOT / "light"):
        runpy.run_path(str(folder / "setup.py"), run_name="__main__")
    whole, light = builds
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (light["name"], light["version"]) == (project["name"], project["version"])
    for key in ("entry_points", "packages", "package_data"):
        assert light[key] == whole[key]
    names = [{Requirement(text).name for text in each["install_requires"]} for each in builds]
    assert names[1] <= names[0] - {"torch", "jax", "lightning", "gcsfs", "scipy", "pyarrow"}


def link_dependencies(folder):
    """So that pip has nothing to download. What the light install must not need is left out."""
    left_out = (
        "gcsperf",
        "torch",
        "jax",
        "lightning",
        "scipy",
        "pyarrow",
        "plotly",
        "xdist",
        "testcont",
    )
    folder.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(name in path.name for name in left_out):
            (folder / path.name).symlink_to(path)
    (folder / "bin").mkdir()
    (script := folder / "bin/pytest").write_text('#!/bin/sh\nexec python -P -m pytest "$@"')
    script.chmod(0o755)
    return folder


def test_each_command_ends_and_prints_as_the_page_says(tmp_path):
    dependencies = link_dependencies(tmp_path / "dependencies")
    environment = {
        "PATH": f"{dependencies / 'bin'}:{Path(sys.base_prefix, 'bin')}:{os.defpath}",
        "HOME": str(tmp_path),
        "GCSPERF": str(clone(tmp_path / "clone")),
        "PYTHONPATH": str(dependencies),
        "PYTEST_ADDOPTS": "-p no:hypothesispytest -p no:anyio -p no:huggingface_hub",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # Which to pip means no isolation.
    }
    (tmp_path / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.com")
    script = "".join(f"echo {BETWEEN}\n{text}" for kind, text in BLOCKS if kind == "sh")
    script = re.sub(r"(.*?) +# exits (\d)", r"code=0; \1 || code=$?; [ $code = \2 ]", script)
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    print(done.stdout, done.stderr, sep="\n")
    assert done.returncode == 0
    outputs, printed = iter(done.stdout.split(BETWEEN)[1:]), ""
    for kind, text in BLOCKS:
        if kind == "sh":
            printed = " ".join(next(outputs).split())
        else:
            parts = (re.escape(" ".join(part.split())) for part in text.split("..."))
            assert re.search(".*".join(parts), printed), printed
    assert list(tmp_path.glob("shards/.venv/lib/*/site-packages/gcsperf/report/page.html"))
