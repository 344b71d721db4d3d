"""Carries a call site over to the thread or the task that does the work."""

from __future__ import annotations

import _thread
import contextvars
from collections.abc import Callable
from typing import Any

from .native import own_work
from .patching import after_import
from .sites import (
    CallSite,
    is_traced,
    of_request,
    origin_of_thread,
    origin_of_work,
    stack,
    users_frames,
)


def _carrying(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives this thread's call site to a function that another thread is to run."""
    site = of_request()

    def carried(*args: Any, **kwargs: Any) -> Any:
        origin_of_work.set([site])
        origin_of_thread[_thread.get_ident()] = origin_of_work.get()
        try:
            return function(*args, **kwargs)
        finally:
            origin_of_thread.pop(_thread.get_ident(), None)

    return carried


def _hook_asyncio(module: Any) -> None:
    run = module.run_coroutine_threadsafe

    def run_coroutine_threadsafe(coro: Any, loop: Any) -> Any:
        # The event loop copies this thread's context, and the call site with it.
        origin = origin_of_work.get([CallSite()])
        origin[0] = of_request()
        origin_of_work.set(origin)
        return run(coro, loop)

    module.run_coroutine_threadsafe = run_coroutine_threadsafe


def _hook_event_loops(module: Any) -> None:
    real_create_task = module.BaseEventLoop.create_task

    def create_task(loop: Any, *args: Any, **kwargs: Any) -> Any:
        token = _hand_over_to_a_task()
        try:
            return real_create_task(loop, *args, **kwargs)
        finally:
            if token:
                origin_of_work.reset(token)

    module.BaseEventLoop.create_task = create_task


@own_work
def _hand_over_to_a_task() -> contextvars.Token[list[CallSite]] | None:
    """Gives the user's frames, if this thread has any, to the task that it is about to start."""
    has_frames = is_traced() and next(users_frames(stack()), None)
    return origin_of_work.set([of_request()]) if has_frames else None


def _hook_pools(module: Any) -> None:
    real_submit = module.ThreadPoolExecutor.submit

    def submit(pool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return real_submit(pool, _carrying(function), *args, **kwargs)

    module.ThreadPoolExecutor.submit = submit


def _hook_threads(module: Any) -> None:
    real_start = module.Thread.start

    def start(thread: Any) -> None:
        run = _carrying(thread.run)

        def run_once() -> None:
            del thread.run  # It refers to the thread, which would then never be freed.
            run()

        if "run" not in vars(thread):
            thread.run = run_once
        real_start(thread)

    module.Thread.start = start


def install() -> None:
    after_import("asyncio", _hook_asyncio)
    after_import("asyncio.base_events", _hook_event_loops)
    after_import("concurrent.futures.thread", _hook_pools)
    after_import("threading", _hook_threads)
