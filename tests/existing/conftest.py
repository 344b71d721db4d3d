import pytest

from tests import warm
from tests.experiments.repository import Repository

# A storage library in miniature. Every request leaves it from one line.
LIBRARY = """\
import os
import time

import requests


def call(method, path, **options):
    return requests.request(method, os.environ["STORAGE_EMULATOR_HOST"] + path, **options)


def write(name, data):
    call("PUT", f"/any-name/{name}", data=data).raise_for_status()


def read(name):
    return call("GET", f"/any-name/{name}").content


def unused():
    return 1
"""


@pytest.fixture
def repository(pytester, monkeypatch):
    """A repository with that library, and with no test yet."""
    found = Repository(pytester, monkeypatch, "loader.py")
    (found.path / "perf/test_x.py").unlink()
    found.write("loader.py", LIBRARY)

    def change(old, new):
        assert old in LIBRARY
        found.write("loader.py", LIBRARY.replace(old, new))

    found.change = change
    found.pytest = lambda *arguments: warm.run(pytester, *arguments)
    return found
