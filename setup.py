"""Builds gcsperf: its packages, and the library that it preloads. light/setup.py uses this too."""

import os
import platform
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
CONFIG = tomllib.loads((ROOT / "pyproject.toml").read_text())
LIBRARY = ROOT / "src/gcsperf/simulation/library"
SYSTEM = "linux-gnu.2.30"  # With the oldest glibc that it is to run on.


def compile_library(target: str, machine: str = platform.machine()) -> None:
    """Compiles with Zig's C compiler, which pip installs, so that the machine needs none."""
    subprocess.run(
        [
            *(
                sys.executable,
                "-m",
                "ziglang",
                "cc",
                f"--target={machine}-{SYSTEM}",
            ),
            *("-O2", "-s", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-builtin"),
            *("-Wall", "-Wextra", "-Werror"),
            *map(str, sorted(LIBRARY.glob("*.c"))),
            *("-ldl", "-lpthread", "-o", target),
        ],
        check=True,
    )


class BuildLibrary(build_ext):
    """Builds the library where setuptools would build an extension module."""

    def get_ext_filename(self, fullname: str) -> str:
        """Returns one name for every Python. From 3.15 on, the usual one has the platform in it."""
        return os.path.join(*fullname.split(".")) + ".abi3.so"

    def build_extension(self, extension: Extension) -> None:
        target = Path(self.get_ext_fullpath(extension.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        compile_library(str(target))


def build(
    *dependency_groups: str, commands: dict[str, type] | None = None, **metadata: Any
) -> None:
    """Runs setuptools, for a package that needs these groups of pyproject.toml's."""
    has_library = platform.libc_ver()[0] == "glibc" and platform.machine() in ("x86_64", "aarch64")
    library = Extension("gcsperf.simulation.library.libgcsperf", [], py_limited_api=True)
    folders = {"": "src", "gcsperf.perf": "perf", "gcsperf.fixtures": "fixtures"}
    groups = CONFIG["dependency-groups"]
    # In a build folder that stays, the files of an older checkout would get into the wheel.
    with tempfile.TemporaryDirectory() as scratch:
        setup(
            install_requires=[each for group in dependency_groups for each in groups[group]],
            entry_points={
                "console_scripts": ["gcsperf = gcsperf.cli:main"],
                "pytest11": ["gcsperf = pytest_gcsperf"],
                "gcsperf": ["suite = gcsperf.suite.declarations:DECLARATIONS"],
            },
            packages=[*find_packages(ROOT / "src"), "gcsperf.perf", "gcsperf.fixtures"],
            py_modules=["pytest_gcsperf"],
            package_dir={name: os.path.relpath(ROOT / path) for name, path in folders.items()},
            package_data={
                "gcsperf": ["py.typed"],
                "gcsperf.report": ["*.html", "*.css", "*.js"],
                "gcsperf.cli": ["starter/*"],
                "gcsperf.service": ["networks/*.toml"],
                "gcsperf.simulation.library": ["*.c", "*.h"],
            },
            include_package_data=False,
            ext_modules=[library] if has_library else [],
            cmdclass={"build_ext": BuildLibrary, **(commands or {})},
            options={
                "build": {"build_base": scratch},
                "egg_info": {"egg_base": "."},
                "bdist_wheel": {"py_limited_api": "cp311"},
            },
            **metadata,
        )


if __name__ == "__main__":
    build("instrument", "suite")
