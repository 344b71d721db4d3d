"""The tutorial's own commands, with gcsperf from a wheel, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[1]
BLOCKS = re.findall(r"```(sh|text)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
BETWEEN = "@@@"


def build_wheel(folder):
    for name in ("src", "perf", "fixtures"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "--no-build-isolation", "."]
    subprocess.run(command, cwd=folder, check=True)
    return next(folder.glob("*.whl"))


def link_dependencies(folder):
    """All that is installed here but gcsperf, so that pip has nothing to download."""
    folder.mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if "gcsperf" not in path.name:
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
        "WHEEL": str(build_wheel(tmp_path / "build")),
        "PYTHONPATH": str(dependencies),
        "PYTEST_ADDOPTS": "-p no:hypothesispytest",
        "PIP_NO_INDEX": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # Which to pip means no isolation.
        "GCSPERF_THRESHOLD": "100%",  # Above any machine's noise, and far below both faults.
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
