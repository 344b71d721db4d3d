"""Times the program's imports, and keeps out of its counts what an import owes to the machine."""

from __future__ import annotations

import _thread
import importlib
import time
from typing import Any

from . import native, wanted


def install() -> None:
    bootstrap: Any = importlib._bootstrap
    loader: Any = importlib._bootstrap_external.SourceFileLoader
    # Finding a module depends on what is installed, and compiling it on what Python has cached.
    bootstrap._find_spec = native.own_work(bootstrap._find_spec)
    loader.get_code = native.own_work(loader.get_code)
    real_import = bootstrap._find_and_load
    importing = set()

    def find_and_load(*args: Any, **kwargs: Any) -> Any:
        thread = _thread.get_ident()
        if thread in importing or native.table is None:
            return real_import(*args, **kwargs)
        importing.add(thread)
        began = time.thread_time_ns()
        is_apart = int(wanted.hooks.sets_imports_apart)
        native.mark_own_work(is_apart)
        try:
            return real_import(*args, **kwargs)
        finally:
            native.mark_own_work(-is_apart)
            native.this_process().import_cpu += max(time.thread_time_ns() - began, 0)
            importing.discard(thread)

    bootstrap._find_and_load = find_and_load
