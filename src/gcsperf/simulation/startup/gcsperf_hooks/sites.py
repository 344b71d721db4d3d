"""Finds the line of the user's that caused a request or a wait, on whatever thread that is."""

from __future__ import annotations

import contextvars
import functools
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from . import native, wanted
from .native import own_work

_ROOT = Path.cwd()
_STANDARD_LIBRARY = Path(os.__file__).parent
_LONGEST_TEXT = 200
_MOST_FRAMES = 16
_CHECKPOINTS = "torch.distributed.checkpoint"
_SUITE = ("gcsperf.suite.workloads.", "gcsperf.perf.")
# A call of one of these says enough by itself.
_CLIENTS = ("gcsfs", "fsspec", "google", "requests", "urllib", "urllib3", "aiohttp", "http")
_EVENT_LOOP = ("asyncio.base_events", "asyncio.events", "asyncio.selector_events", "selectors")
_IDLE = ("threading", "queue", "selectors", "concurrent.futures", "multiprocessing")


class CallSite(NamedTuple):
    """Where in the user's code a request or a wait comes from."""

    line: str = ""
    """The user's innermost `file:line`."""
    call: str = ""
    """The library call that it made."""
    within: str = ""
    """Inside that call: a framework's method, or the `file:line` that sleeps."""
    outer: str = ""
    """The user's line that called the function of `line`, or that handed it to a thread."""
    stack: tuple[str, ...] = ()
    """All the user's frames as `file:line function`, innermost first, over threads and tasks."""


# Where the work of this thread or task was started. It is a list of one call site, because a
# prefetcher's task outlives the call that began it: sharing the list with that call's thread,
# it sees the line that the thread has come to since.
origin_of_work: contextvars.ContextVar[list[CallSite]] = contextvars.ContextVar("origin")
origin_of_thread: dict[int, list[CallSite]] = {}
"""The same by thread, since one thread cannot read another's context."""


@own_work
def caller_of_request(client: int = 0) -> str:
    """Returns the Caller of the request that this thread makes, if that is wanted."""
    return _caller(of_request(), client) if is_traced() else "[]"


def caller_of_step(found_at: str) -> str:
    """Returns the Caller of a step that gcsperf adds. Its `within` says how it was found."""
    return _caller(CallSite(of_request().line, within=found_at), 0)


def is_the_users(frame: FrameType) -> bool:
    return bool(_users_file(frame))


def is_traced() -> bool:
    return bool(wanted.hooks.is_portable and (native.table is None or native.table.is_traced))


def caller_of_wait(native_id: int, frames: Mapping[int, FrameType]) -> str:
    """Returns the Caller of another thread's wait. `frames` has each thread's innermost frame.

    For a thread of native code, it is the Python line that is waiting for that code.
    """
    threading: Any = sys.modules.get("threading")
    known = {each.native_id: each.ident for each in threading.enumerate()} if threading else {}
    main = threading.main_thread().ident if threading else next(iter(frames), 0)
    thread = main if native_id == os.getpid() else known.get(native_id, 0)
    if thread not in frames:
        thread = min(frames, key=lambda each: (_is_idle(frames[each]), each != main), default=0)
    site = _of_wait(frames.get(thread), origin_of_thread.get(thread, [CallSite()]))
    site = site if site.line else _of_the_main_thread()._replace(within=site.within)
    return _caller(site._replace(stack=()), 0)


def _is_idle(frame: FrameType) -> bool:
    """Returns whether a thread waits for other Python code, and so not for native code."""
    return _module(frame).startswith(_IDLE) or is_ours(frame)


def _caller(site: CallSite, client: int) -> str:
    """Returns the fields of gcsperf.tracing.spans.Caller in their order, as JSON."""
    texts = (*site[:-1], *site.stack)
    line, call, within, outer, *stack = (
        text.encode(errors="replace").decode()[-_LONGEST_TEXT:] for text in texts
    )
    rank, ranks = wanted.rank()
    return json.dumps([line, call, rank, ranks, os.getpid(), client, within, outer, stack])


@own_work
def of_request() -> CallSite:
    """Returns the call site of what this thread is doing."""
    if not is_traced():
        return CallSite()
    origin = origin_of_work.get([CallSite()])[0]
    site = _find(stack())
    if site:
        # A task's stack ends with the frames that run its loop, which its origin has too.
        own = (frame for frame in users_frames(stack()) if frame not in origin.stack)
        frames = (*own, *origin.stack)
        return site._replace(outer=site.outer or origin.line, stack=frames[:_MOST_FRAMES])
    return origin if origin.line else _of_the_main_thread()


def users_frames(frames: Iterable[FrameType]) -> Iterator[str]:
    for frame in frames:
        if file := _users_file(frame):
            yield f"{file}:{frame.f_lineno} {frame.f_code.co_name}"


def _of_the_main_thread() -> CallSite:
    """Returns the main thread's call site, for a thread that has no line of the user's.

    pyarrow and duckdb start such threads to call back into Python, on the main thread's behalf.
    """
    threading: Any = sys.modules.get("threading")
    main = threading and sys._current_frames().get(threading.main_thread().ident)
    return _find(outwards_from(main)) or CallSite()


def _of_wait(innermost: FrameType | None, origin: list[CallSite]) -> CallSite:
    """Returns a waiting thread's call site. A library's line that waits is given as `within`."""
    frames = of_thread = list(outwards_from(innermost))
    sleeper = _sleeping_task(of_thread)
    if sleeper:
        frames = sleeper[0]
        origin = sleeper[1].get(origin_of_work, origin)
    # A task with no line of the user's belongs to the line that runs the loop.
    site = _find(frames) or _find(of_thread) or origin[0]
    site = site._replace(outer=site.outer or origin[0].line)
    for frame in frames:
        if _users_file(frame):
            break
        if not _is_standard_or_ours(frame):
            return site._replace(within=f"{module_path(frame)}:{frame.f_lineno}")
    return site._replace(within="")


def _sleeping_task(frames: list[FrameType]) -> tuple[list[FrameType], contextvars.Context] | None:
    """Returns the frames and the context of the task that a thread's event loop sleeps for."""
    loops = (each.f_locals.get("self") for each in frames if each.f_code.co_name == "_run_once")
    timers = getattr(next(loops, None), "_scheduled", None)
    if not timers:
        return None
    timer = timers[0]
    # The timer of `asyncio.timeout` is to cancel its task.
    timeout = getattr(timer._callback, "__self__", None)
    task = getattr(timeout, "_task", None)
    if hasattr(task, "get_coro"):
        return _frames_of_task(task), timer._context
    # Any other is to resolve a future, whose callback wakes the task.
    future = timer._args[0] if timer._args else None
    for callback, context in getattr(future, "_callbacks", None) or ():
        task = getattr(callback, "__self__", None)
        if hasattr(task, "get_coro"):
            return _frames_of_task(task), context
    return None


def _frames_of_task(task: Any) -> list[FrameType]:
    """Returns the frames of a task that is waiting, from the innermost outwards."""
    frames = []
    awaited = task.get_coro()
    while getattr(awaited, "cr_frame", None):
        frames.append(awaited.cr_frame)
        awaited = awaited.cr_await
    return frames[::-1]


def stack() -> Iterator[FrameType]:
    """Yields this thread's frames, from the innermost outwards.

    This module's own are left out. One that held a list with itself in it would be a cycle, and
    would keep the program's locals alive until the next collection.
    """
    return outwards_from(sys._getframe(1))


def outwards_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        if frame.f_globals is not globals():
            yield frame
        frame = frame.f_back


def _find(frames: Iterable[FrameType], line_number: int | None = None) -> CallSite | None:
    """Returns the call site in these frames. `line_number` overrides the innermost frame's."""
    inner: list[FrameType] = []
    outwards = iter(frames)
    for frame in outwards:
        if file := _users_file(frame):
            line = f"{file}:{line_number if line_number and not inner else frame.f_lineno}"
            callers = (f"{own}:{each.f_lineno}" for each in outwards if (own := _users_file(each)))
            outer = next((each for each in callers if each != line), "")
            call = _library_call(inner)
            return CallSite(line, call, _step_of_framework(call, inner), outer)
        inner.append(frame)
    return None


def _step_of_framework(call: str, inner: list[FrameType]) -> str:
    """Returns the innermost method of the framework that the user has called.

    One call, such as `Trainer.fit`, logs, saves and resumes, and this method tells which.
    Its plain functions are helpers that all of those share.
    """
    package = call.partition(".")[0]
    is_of_an_object = call.count(".") > 1 and not call.startswith(_CHECKPOINTS)
    if package in _CLIENTS or not is_of_an_object:
        return ""
    own = [frame for frame in inner if _module(frame).partition(".")[0] == package]
    for frame in own[:-1]:
        name = getattr(frame.f_code, "co_qualname", "")
        is_method = "." in name and "<" not in name and "FileSystem." not in name
        if is_method and not frame.f_code.co_name.startswith("__"):
            return name
    return ""


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def module_path(frame: FrameType) -> str:
    """Returns the frame's file from its top package on, which holds no home folder."""
    return _module_path(frame.f_code.co_filename, _module(frame))


def function_name(frame: FrameType) -> str:
    code = frame.f_code
    name = getattr(code, "co_qualname", code.co_name).replace(".<locals>", "")
    return f"{_users_file(frame) or module_path(frame)}:{code.co_firstlineno} {name}"


def leading_to(frame: FrameType, line_number: int | None) -> str:
    """Returns the user's line that leads to a line of this frame, and the library call it made."""
    site = _find(outwards_from(frame), line_number)
    if not site and _module(frame) in _EVENT_LOOP:
        return ""  # A loop on a thread of its own serves every call, not the one that started it.
    site = site or origin_of_work.get([CallSite()])[0]
    return f"{site.line} {site.call}".strip()


def is_ours(frame: FrameType) -> bool:
    """Returns whether the frame is gcsperf's own. The suite's workloads count as a user's."""
    module = _module(frame)
    return module.startswith(("gcsperf_hooks", "gcsperf.")) and not module.startswith(_SUITE)


def _module_path(file: str, module: str) -> str:
    depth = module.count(".") + (2 if file.endswith("__init__.py") else 1)
    return "/".join(file.split("/")[-depth:])


def _is_standard_or_ours(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    is_standard = file.startswith((f"{_STANDARD_LIBRARY}/", "<")) and "-packages/" not in file
    return is_standard or is_ours(frame)


def _users_file(frame: FrameType) -> str:
    """Returns the name of the frame's file without any home folder. Empty for a library's."""
    return _classify(frame.f_code.co_filename, _module(frame))


@functools.lru_cache(maxsize=None)
def _classify(file: str, module: str) -> str:
    if file.startswith("<"):  # `python -c`, which also starts the processes of a pool.
        command = str(getattr(sys, "orig_argv", ""))
        is_helper = "--multiprocessing-fork" in sys.argv or "server import" in command
        return file if module == "__main__" and not is_helper else ""
    path = Path(file).absolute()
    if module.startswith(_SUITE):
        return _module_path(str(path), module)
    if module.startswith(("gcsperf.", "gcsperf_hooks")) or _is_installed(path, module):
        return ""
    if _ROOT in path.parents and _ROOT not in Path.home().parents:
        return str(path.relative_to(_ROOT))
    return _module_path(str(path), module)


def _is_installed(path: Path, module: str) -> bool:
    if _STANDARD_LIBRARY in path.parents or {"site-packages", "dist-packages"} & set(path.parts):
        return True
    folders = (each for each in path.parents if str(each) in sys.path and each != _ROOT)
    return module != "__main__" and any(any(folder.glob("*.dist-info")) for folder in folders)


def _library_call(inner: list[FrameType]) -> str:
    """Returns the name of the outermost of a library's frames, seen through decorators."""
    for frame in reversed(inner):
        module = frame.f_globals.get("__name__")
        name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
        if "<locals>" in name:
            wrapped = frame.f_locals.get("func")
            module = getattr(wrapped, "__module__", "")
            name = getattr(wrapped, "__name__", "").lstrip("_")
        if module and name and not module.startswith(("gcsperf_", "contextlib")):
            is_checkpoint = module.startswith(_CHECKPOINTS)  # Its `save` is not `torch.save`.
            return f"{_CHECKPOINTS if is_checkpoint else module.partition('.')[0]}.{name}"
    return ""
