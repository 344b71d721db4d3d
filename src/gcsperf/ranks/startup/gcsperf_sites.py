"""Which line of the user's caused a request, on whatever thread the request is made."""

from __future__ import annotations

import contextvars
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

NOWHERE = ("", "")
_ROOT = Path.cwd()
_STANDARD_LIBRARY = Path(os.__file__).parent

# A list of one site. A prefetcher's task outlives the call that began it, so it shares the list
# with that thread, and sees the line that the thread has come to since.
_origin: contextvars.ContextVar[list[tuple[str, str]]] = contextvars.ContextVar("origin")


def here() -> tuple[str, str]:
    """The user's innermost `file:line`, and the library call that it made."""
    frame: FrameType | None = sys._getframe(1)
    inner: list[FrameType] = []
    while frame:
        if file := _users_file(frame.f_code.co_filename, str(frame.f_globals.get("__name__"))):
            return f"{file}:{frame.f_lineno}", _call(inner)
        inner.append(frame)
        frame = frame.f_back
    return _origin.get([NOWHERE])[0]


def remember() -> None:
    """Before work goes to an event loop, which copies this thread's context."""
    origin = _origin.get([NOWHERE])
    origin[0] = here()
    _origin.set(origin)


def carrying(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that another thread is to run."""
    site = here()

    def carried(*args: Any, **kwargs: Any) -> Any:
        _origin.set([site])
        return function(*args, **kwargs)

    return carried


@functools.cache
def _users_file(name: str, module: str) -> str:
    """Its name without any home folder, or nothing for a library's file."""
    if name.startswith("<"):  # `python -c`, which also starts the processes of a pool.
        is_helper = "--multiprocessing-fork" in sys.argv or "server import" in str(_command())
        return name if module == "__main__" and not is_helper else ""
    path = Path(name).absolute()
    as_module = "/".join(path.parts[-module.count(".") - 1 - (path.stem == "__init__") :])
    if module.startswith("gcsperf."):
        return as_module if module.startswith(("gcsperf.workloads.", "gcsperf.perf.")) else ""
    if path.parent == Path(__file__).parent or _is_installed(path, module):
        return ""
    if _ROOT in path.parents and _ROOT not in Path.home().parents:
        return str(path.relative_to(_ROOT))
    return as_module


def _command() -> list[str]:
    return list(getattr(sys, "orig_argv", ()))


def _is_installed(path: Path, module: str) -> bool:
    if _STANDARD_LIBRARY in path.parents or {"site-packages", "dist-packages"} & set(path.parts):
        return True
    folders = (folder for folder in path.parents if str(folder) in sys.path)
    return module != "__main__" and any(any(folder.glob("*.dist-info")) for folder in folders)


def _call(inner: list[FrameType]) -> str:
    """The outermost of the library's frames, seen through decorators."""
    for frame in reversed(inner):
        module = frame.f_globals.get("__name__")
        name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        if "<locals>" in name:
            wrapped = frame.f_locals.get("func")
            module, name = getattr(wrapped, "__module__", ""), getattr(wrapped, "__name__", "")
            name = name.lstrip("_")
        if module and name and not module.startswith(("gcsperf_", "contextlib")):
            return f"{module.partition('.')[0]}.{name}"
    return ""
