"""Times the program's imports, and keeps out of its counts what an import owes to the machine."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import importlib
import json
import os
import sys
import time
from typing import Any

from . import native, wanted

recent: dict[str, float] = {}
"""The CPU seconds of each outermost import that was set apart, until someone clears this."""


_memory = 0


def take_memory() -> int:
    """Returns the bytes that such imports have added to the process since the last call."""
    global _memory
    taken, _memory = _memory, 0
    return taken


def _log_the_modules() -> None:
    files = {
        name: vars(each).get("__file__")
        for name, each in list(sys.modules.items())
        if isinstance(each, type(sys))
    }
    files["__main__"] = os.path.abspath(sys.argv[0])  # Python has cleared that by now.
    line = json.dumps({name: file for name, file in files.items() if isinstance(file, str)})
    with contextlib.suppress(OSError), open(wanted.hooks.modules_log, "ab", buffering=0) as log:
        log.write(f"{line}\n".encode())


def install() -> None:
    if wanted.hooks.modules_log:
        atexit.register(_log_the_modules)
    bootstrap: Any = importlib._bootstrap
    loader: Any = importlib._bootstrap_external.SourceFileLoader
    # Finding a module depends on what is installed, and compiling it on what Python has cached.
    bootstrap._find_spec = native.own_work(bootstrap._find_spec)
    loader.get_code = native.own_work(loader.get_code)
    real_import = bootstrap._find_and_load
    importing = set()

    def find_and_load(name: str, *args: Any, **kwargs: Any) -> Any:
        global _memory
        thread = _thread.get_ident()
        if thread in importing or native.table is None or name in sys.modules:
            return real_import(name, *args, **kwargs)
        importing.add(thread)
        began = time.thread_time_ns()
        is_apart = int(wanted.hooks.sets_imports_apart)
        native.mark_own_work(is_apart)
        memory = native.library.gcsperf_memory() if is_apart else 0
        try:
            return real_import(name, *args, **kwargs)
        finally:
            native.mark_own_work(-is_apart)
            cpu = max(time.thread_time_ns() - began, 0)
            native.this_process().import_cpu += cpu
            if is_apart and name in sys.modules:
                recent[name] = cpu / 1e9
                _memory += native.library.gcsperf_memory() - memory
            importing.discard(thread)

    bootstrap._find_and_load = find_and_load
