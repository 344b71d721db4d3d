"""Declares the private hooks by which a launcher's pytest, or a side's, steps in."""

from collections.abc import Sequence

import pytest


def pytest_gcsperf_collected(config: pytest.Config, items: Sequence[pytest.Item]) -> None:
    """Runs when the tests are known, and nothing has been checked yet."""


def pytest_gcsperf_opening(config: pytest.Config) -> None:
    """Runs just before the run needs its backend."""


@pytest.hookspec(firstresult=True)
def pytest_gcsperf_sharing(names: Sequence[str]) -> list[str] | None:
    """Runs after the last test. Returns which of these shared rows a side is to measure."""


def pytest_gcsperf_shared_row_ended() -> None:
    """Runs when one of those has had its trials."""
