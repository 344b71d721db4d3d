"""The time of day in the store. It is the program's own, once that has run on the virtual clock."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

source: Callable[[], float] = time.time


def now() -> datetime:
    return datetime.fromtimestamp(source(), UTC)
