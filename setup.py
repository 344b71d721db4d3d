"""Finds the packages, which pyproject.toml cannot do beside the two that live outside src/."""

from setuptools import find_packages, setup

setup(packages=[*find_packages("src"), "gcsperf.perf", "gcsperf.fixtures"])
