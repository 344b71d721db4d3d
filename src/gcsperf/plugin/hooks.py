"""Where a launcher's pytest processes step in during planning. These hooks are not public."""

from collections.abc import Sequence

import pytest


def pytest_gcsperf_collected(config: pytest.Config, items: Sequence[pytest.Item]) -> None:
    """The tests are known, and nothing has been checked yet."""


def pytest_gcsperf_opening(config: pytest.Config) -> None:
    """The run is about to need its backend."""
