"""Tells the store which buckets an existing test expects."""

from collections.abc import Generator
from typing import Any

import pytest

from gcsperf.base import bare_http
from gcsperf.store import CONTROL


class OwnBuckets:
    """A plugin that lets a test find no other bucket, if a wider fixture has made one for it."""

    def __init__(self, store: str) -> None:
        self._store = store
        self._creating_fixtures: set[str] = set()

    def begin(self, item: pytest.Item) -> None:
        has_its_own = not self._creating_fixtures.isdisjoint(getattr(item, "fixturenames", ()))
        bare_http.post(self._store, f"{CONTROL}/begin_test{'?has_its_own' * has_its_own}")

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: pytest.FixtureDef[Any]
    ) -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            return (yield)
        before = self._created()
        value = yield
        if self._created() > before:
            self._creating_fixtures.add(fixturedef.argname)
        return value

    def _created(self) -> int:
        return int(bare_http.post(self._store, f"{CONTROL}/created"))
