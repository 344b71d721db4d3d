"""Finds the packages, which lie in the folder above."""

import tempfile

from setuptools import find_packages, setup

# In a build folder that stays, the files of an older checkout would get into the wheel.
with tempfile.TemporaryDirectory() as scratch:
    setup(
        packages=[*find_packages("../src"), "gcsperf.perf", "gcsperf.fixtures"],
        options={"build": {"build_base": scratch}},
    )
