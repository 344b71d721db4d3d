import shutil

import pytest


@pytest.fixture(scope="session")
def _saved_once(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "baselines"


@pytest.fixture
def gated(project, _saved_once):
    """The project, with a timing baseline."""
    if _saved_once.exists():
        shutil.copytree(_saved_once, project.path / "baselines")
    else:
        assert project.run("perf", "--benchmark-save=base").ret == 0
        shutil.copytree(project.path / "baselines", _saved_once)
    return project
