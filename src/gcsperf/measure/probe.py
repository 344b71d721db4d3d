"""A fixed piece of work that tells the machine's speed. Any change to it needs a new VERSION.

A neighbour on the same host slows page faults and memory more than arithmetic, and so it slows
real workloads more than a tight loop would show.
"""

import ast
import copy
import mmap
import pprint
import statistics
import time
from collections.abc import Callable

VERSION = 1

_SOURCE = "def f(a, b=1):\n    return [x * 3 for x in a if x > b] or {'k': (a, b)}\n" * 25
_NESTED = [{"a": [n, str(n), (n, 1.5)], "b": {"c": {n, n + 1}}} for n in range(60)]
_FROM, _TO = (bytearray(b"x") * 2**23 for _ in range(2))


def _interpret() -> None:
    """Runs through much different code, as a large library does."""
    ast.unparse(ast.parse(_SOURCE))
    compile(_SOURCE, "probe", "exec")
    pprint.pformat(copy.deepcopy(_NESTED))


def _touch_new_pages() -> None:
    with mmap.mmap(-1, 2**21, access=mmap.ACCESS_COPY) as pages:
        for offset in range(0, len(pages), mmap.PAGESIZE):
            pages[offset] = 1


def _copy_memory() -> None:
    _TO[:] = _FROM


def probe(timer: Callable[[], float] = time.perf_counter, is_brief: bool = False) -> float:
    """Returns the geometric mean of the parts' seconds, so that each has an equal say."""
    seconds = []
    for part in (_interpret, _touch_new_pages, _copy_memory)[: 2 if is_brief else 3]:
        began = timer()
        part()
        seconds.append(timer() - began)
    return statistics.geometric_mean(seconds)
