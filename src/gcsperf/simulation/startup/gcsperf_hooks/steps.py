"""For --step-time: finds a program's training steps, and has each take that long.

A step is one of an optimizer. In a process that has none, it is a batch of the outermost loader.
"""

from __future__ import annotations

import functools
import os
import socket
import sys
import weakref
from typing import Any

from . import sites, wanted
from .native import own_work
from .patching import after_import

_GRAIN = "the outermost loop over grain"
_optimizers: list[weakref.ref[Any]] = []
_looping: weakref.WeakSet[Any] = weakref.WeakSet()
"""The iterator of the training loop. One that runs inside that loop is for validation."""


@own_work
def _take_a_step(found_at: str) -> None:
    """Waits on the virtual clock, while the program's other threads and processes go on."""
    host, _, port = wanted.hooks.clock.rpartition(":")
    path = f"/_gcsperf/clock?sleep={wanted.hooks.step_time:.9f}&process={os.getpid()}"
    caller = sites.caller_of_step(found_at)
    with socket.create_connection((host, int(port)), timeout=None) as link:
        link.sendall(f"POST {path} HTTP/1.0\r\nX-Gcsperf-Caller: {caller}\r\n\r\n".encode())
        while link.recv(4096):
            pass


def _hook_optimizers(module: Any) -> None:
    real_init = module.Optimizer.__init__

    @functools.wraps(real_init)
    def init(optimizer: Any, *args: Any, **kwargs: Any) -> None:
        real_init(optimizer, *args, **kwargs)
        _optimizers.append(weakref.ref(optimizer))

    first: weakref.WeakSet[Any] = weakref.WeakSet()

    def after_a_step(optimizer: Any, *arguments: Any) -> None:
        if not first:  # With several optimizers, a step of training has one step of each.
            first.add(optimizer)
        if optimizer in first:
            _take_a_step("each step of the optimizer")

    module.Optimizer.__init__ = init
    module.register_optimizer_step_post_hook(after_a_step)


def _is_called_by_the_user(caller: Any) -> bool:
    """Returns whether a batch goes to the user's code, and not to another of grain's iterators."""
    while caller.f_back and str(caller.f_globals.get("__name__")).startswith("grain."):
        caller = caller.f_back
    return sites.is_the_users(caller)


def _with_steps(kind: Any, loader: str, is_nested: bool) -> None:
    """Adds steps to a class of iterators. With `is_nested`, the loader has such ones inside."""
    real_next = kind.__next__

    @functools.wraps(real_next)
    def next_batch(batches: Any) -> Any:
        try:
            batch = real_next(batches)
        except StopIteration:
            _looping.discard(batches)
            raise
        torch: Any = sys.modules.get("torch")
        is_training = not torch or torch.is_grad_enabled()
        is_wanted = not is_nested or _is_called_by_the_user(sys._getframe(1))
        if is_training and is_wanted and not any(each() for each in _optimizers):
            if not _looping:
                _looping.add(batches)
            if batches in _looping:
                _take_a_step(f"each batch of {loader}")
        return batch

    kind.__next__ = next_batch


def _hook_torchs_loader(module: Any) -> None:
    _with_steps(module._BaseDataLoaderIter, "the outermost DataLoader", is_nested=False)


def _hook_grain(module: Any) -> None:
    """Adds steps to each class of iterators as it is first used, since grain imports them late."""
    real_init = module.DatasetIterator.__init__
    hooked = set()

    @functools.wraps(real_init)
    def init(batches: Any, *args: Any, **kwargs: Any) -> None:
        real_init(batches, *args, **kwargs)
        if type(batches) not in hooked:
            hooked.add(type(batches))
            _with_steps(type(batches), _GRAIN, is_nested=True)

    module.DatasetIterator.__init__ = init
    _with_steps(module.DataLoaderIterator, _GRAIN, is_nested=True)


def install() -> None:
    if wanted.hooks.clock:
        after_import("torch.optim.optimizer", _hook_optimizers)
        after_import("torch.utils.data.dataloader", _hook_torchs_loader)
        after_import("grain", _hook_grain)
