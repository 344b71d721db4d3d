"""Write a workflow that gates this repository's tests. Overwrites nothing."""

import argparse
import json
import shlex
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gcsperf.base.errors import PASSED, UsageError
from gcsperf.cli import installing
from gcsperf.declarations.client import installed
from gcsperf.gate.results.storage import DEFAULT_FOLDER, SELECTION, Storage
from gcsperf.studies.sides import git

STARTER = Path(__file__).with_name("starter")
WORKFLOW = ".github/workflows/gcsperf.yml"
NO_URL = "git+https://HOST/gcsperf.git@COMMIT"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help=f"where the workflow gets gcsperf, such as {NO_URL}")


def main(arguments: argparse.Namespace) -> int:
    root = git.repository()
    if root is None:
        raise UsageError(
            f"{Path.cwd()} is in no git repository; go to yours, or run `git init` first"
        )
    tests = [name for name in git.files(root, "*.py") if _is_a_file_of_tests(Path(name))]
    selection = ["--perf-tests"]
    if tests:
        print(f"found {len(tests)} file(s) of tests, such as {tests[0]}")
    else:
        selection = ["perf"]
        _write(root, "perf/test_storage.py", (STARTER / "benchmark.txt").read_text())
        if not installed("gcsfs"):
            print("the first benchmark needs gcsfs: pip install gcsfs")
    stored = Storage(root / DEFAULT_FOLDER).load()
    saved = next((run.selection for run in reversed(stored) if run.selection), ())
    _write(root, f"{DEFAULT_FOLDER}/{SELECTION}", "\n".join([*(saved or selection), ""]))
    url = arguments.url or _own_url()
    if _write(root, WORKFLOW, _workflow(root, url or NO_URL)) and not url:
        print(f"edit it: replace {NO_URL} with the URL of your gcsperf")
    gate = shlex.join(["pytest", *(saved or selection), "--perf-gate=portable"])
    print(
        "next, from the repository's root:",
        f"  {gate} --benchmark-save=first    # then commit baselines/",
        f"  {gate} --benchmark-compare",
        sep="\n",
    )
    return PASSED


def _is_a_file_of_tests(path: Path) -> bool:
    is_installed = "site-packages" in path.parts
    return (path.match("test_*.py") or path.match("*_test.py")) and not is_installed


def _write(root: Path, name: str, text: str) -> bool:
    """Writes a file, unless there is one. Returns whether it has."""
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    try:
        with (root / name).open("x") as file:
            file.write(text)
    except FileExistsError:
        print(f"kept your {name}")
        return False
    print(f"wrote {name}")
    return True


def _own_url() -> str:
    """Returns the repository and commit that gcsperf was installed from, if a runner can reach it.

    It is written into the workflow, since a fork's pull request gets no repository variables.
    """
    origin = json.loads(metadata.distribution("gcsperf").read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    commit = origin.get("vcs_info", {}).get("commit_id", "")
    if url.startswith("file:"):
        url, head = git.origin_of(Path(url2pathname(urlsplit(url).path)))
        commit = commit or head
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2]  # Without any credentials.
    return f"git+https://{host}{parts.path}@{commit}" if parts.scheme == "https" and commit else ""


def _workflow(root: Path, url: str) -> str:
    way = installing.way_of(root)
    commands = [
        *way.commands,
        f"{way.pip} install {shlex.quote(f'{url}#subdirectory=light')}",
        f"{way.python} -m pytest @{DEFAULT_FOLDER}/{SELECTION} --perf-gate=portable "
        "--benchmark-compare",
    ]
    values = {
        "@PYTHON@": f"{sys.version_info.major}.{sys.version_info.minor}",
        "@STEPS@": "\n".join(f"      - run: {_as_yaml(command)}" for command in commands),
    }
    text = (STARTER / "workflow.yml").read_text()
    for placeholder, value in values.items():
        text = text.replace(placeholder, value)
    return text


def _as_yaml(command: str) -> str:
    return json.dumps(command) if ": " in command or " #" in command else command
