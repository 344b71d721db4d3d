"""Makes a program's own collections of garbage cost what they would in production.

A forkserver freezes the libraries' objects, so that its ranks' collections skip them.
"""

from __future__ import annotations

import functools
import gc

collect = gc.collect
"""Python's own function, for gcsperf's collections between the blocks."""
is_in_a_block = False


def install() -> None:
    @functools.wraps(collect)
    def collect_everything(generation: int = 2) -> int:
        if is_in_a_block and generation == 2:
            gc.unfreeze()
        return collect(generation)

    gc.collect = collect_everything
