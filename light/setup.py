"""Builds the instrument alone: the same package, without the libraries that the suite needs."""

import runpy
import shutil
from pathlib import Path

from setuptools.command.sdist import sdist

HERE = Path(__file__).resolve().parent
# An sdist has the repository's files in a folder, since it cannot have any above itself.
ROOT = HERE / "whole" if (HERE / "whole").is_dir() else HERE.parent


class WithTheCode(sdist):
    """Makes an sdist that holds the code, which lies outside this folder."""

    def make_release_tree(self, base_dir: str, files: list[str]) -> None:
        super().make_release_tree(base_dir, ["setup.py", "pyproject.toml"])
        built = shutil.ignore_patterns("__pycache__", "*.so", "*.egg-info")
        for name in ("src", "perf", "fixtures"):
            shutil.copytree(ROOT / name, Path(base_dir, "whole", name), ignore=built)
        for name in ("setup.py", "pyproject.toml", "LICENSE"):
            shutil.copy(ROOT / name, Path(base_dir, "whole"))


whole = runpy.run_path(str(ROOT / "setup.py"))
project = whole["CONFIG"]["project"]
whole["build"](
    "instrument",
    commands={"sdist": WithTheCode},
    name=project["name"],
    version=project["version"],
    description=project["description"],
    license_expression=project["license"],
    python_requires=project["requires-python"],
    classifiers=project["classifiers"],
)
