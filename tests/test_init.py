"""`gcsperf init`, and the workflow that it writes."""

import subprocess
from pathlib import Path

import pytest
import yaml

from gcsperf import cli

URL = "git+https://example.com/gcsperf.git@1"
LIGHT = f"install '{URL}#subdirectory=light'"
GATE = "-m pytest @baselines/selection.txt --perf-gate=portable --benchmark-compare"
PROJECT = """
[project]
name = "mine"
optional-dependencies = { test = [], docs = [] }
[dependency-groups]
dev = []
lint = []
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_overwrites_nothing_and_needs_a_repository(capsys):
    assert cli.main(["init"]) == 4
    assert "is in no git repository" in capsys.readouterr().err
    subprocess.run(["git", "init", "-q"], check=True)
    assert cli.main(["init"]) == 0
    Path("perf/test_storage.py").write_text("# Mine.")
    assert cli.main(["init"]) == 0
    assert Path("perf/test_storage.py").read_text() == "# Mine."
    assert Path("baselines/selection.txt").read_text() == "perf\n"


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        pytest.param(
            {"requirements.txt": "", "requirements-test.txt": "", "requirements-docs.txt": ""},
            [
                "python -m pip install -r requirements-test.txt -r requirements.txt",
                f"python -m pip {LIGHT}",
                f"python {GATE}",
            ],
            id="requirements",
        ),
        pytest.param(
            {"pyproject.toml": PROJECT},
            [
                "python -m pip install --upgrade pip",
                "python -m pip install --group dev -e '.[test]'",
                f"python -m pip {LIGHT}",
                f"python {GATE}",
            ],
            id="pip",
        ),
        pytest.param(
            {"pyproject.toml": PROJECT, "uv.lock": ""},
            [
                "python -m pip install uv",
                "uv sync --extra test --group dev",
                f"uv pip {LIGHT}",
                f".venv/bin/python {GATE}",
            ],
            id="uv",
        ),
        pytest.param(
            {"pyproject.toml": "[tool.poetry.group.test.dependencies]"},
            [
                "pipx install poetry",
                "poetry install --with test",
                f"poetry run python -m pip {LIGHT}",
                f"poetry run python {GATE}",
            ],
            id="Poetry",
        ),
    ],
)
def test_the_workflow_installs_in_the_projects_own_way(files, commands):
    subprocess.run(["git", "init", "-q"], check=True)
    for name, text in (files | {"test_mine.py": ""}).items():
        Path(name).write_text(text)
    assert cli.main(["init", f"--url={URL}"]) == 0
    workflow = yaml.safe_load(Path(".github/workflows/gcsperf.yml").read_text())
    assert [step["run"] for step in workflow["jobs"]["gate"]["steps"][2:]] == commands
    assert not [*Path().glob("conftest.py"), *Path().glob("perf")]
