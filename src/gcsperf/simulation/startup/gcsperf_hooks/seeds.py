"""Seeds the global random generators, so that a trial repeats. The program's own seeds stand."""

from __future__ import annotations

import functools
import os
import zlib
from collections.abc import Callable
from typing import Any

from . import native, wanted
from .patching import after_import

_SEEDING_FUNCTIONS = {"random": "seed", "numpy.random": "seed", "torch": "manual_seed"}

_seeders: dict[str, Callable[[int], object]] = {}
"""By module, the function that seeds each generator that has been imported."""
_seeded_by_the_program: set[str] = set()
_label = ""
"""The text that the generators' seed was last made from."""
_forks = 0
_generators = 0
_restore_random: Callable[[], None] | None = None


def install() -> None:
    global _label
    # Each Python that a program starts has a row of its own, and must draw other numbers.
    row = native.library.gcsperf_process_row() if native.is_loaded else 0
    _label = f"{wanted.hooks.seed} {wanted.rank()[0]} process {row}"
    for module in _SEEDING_FUNCTIONS:
        after_import(module, _take_over)
    if hasattr(os, "getrandom"):
        os.urandom = _secret_bytes


def _secret_bytes(size: int, /) -> bytes:
    """Stands in for os.urandom, so that keys and tokens stay secret while `getrandom` is seeded."""
    data = os.getrandom(size, os.GRND_RANDOM)
    while len(data) < size:
        data += os.getrandom(size - len(data), os.GRND_RANDOM)
    return data


def seed_rank() -> None:
    """Seeds a rank for its set-up, which is the same in every trial."""
    if _restore_random and "random" in _seeded_by_the_program:
        _restore_random()  # The fork has undone the seed that the workload's module set on import.
    _seed_all(f"rank {wanted.rank()[0]}")


def seed_round(seed: int) -> None:
    """Seeds a timed block, so that its luck does not depend on what was drawn before it."""
    _seed_all(f"{seed} {wanted.rank()[0]}")


def _seed_all(label: str) -> None:
    global _label, _forks, _generators
    _label = label
    _forks = _generators = 0
    for name, seed in _seeders.items():
        if name not in _seeded_by_the_program:
            seed(zlib.crc32(label.encode()))


def _take_over(module: Any) -> None:
    name = module.__name__
    real_seed = getattr(module, _SEEDING_FUNCTIONS[name])

    @functools.wraps(real_seed)
    def seed(*args: Any, **kwargs: Any) -> Any:
        _seeded_by_the_program.add(name)
        return real_seed(*args, **kwargs)

    setattr(module, _SEEDING_FUNCTIONS[name], seed)
    # torch's own function would also seed, and so open, every GPU.
    _seeders[name] = module.default_generator.manual_seed if name == "torch" else real_seed
    _seeders[name](zlib.crc32(_label.encode()))
    if name == "random":
        _seed_forked_children(module)
    if name == "numpy.random":
        _seed_new_generators(module.bit_generator)


def _seed_new_generators(module: Any) -> None:
    """Gives each NumPy generator that is made without a seed one that follows from the block's."""

    def randbits(bits: int) -> int:
        global _generators
        _generators += 1
        return zlib.crc32(f"{_label} generator {_generators}".encode())

    module.randbits = randbits


def _seed_forked_children(random: Any) -> None:
    """Python seeds `random` anew in each child, from the system. Here its place in line does."""
    state = [random.getstate()]

    def before_fork() -> None:
        global _forks
        _forks += 1
        state[0] = random.getstate()

    def in_child() -> None:
        global _label, _forks, _restore_random
        _restore_random = functools.partial(random.setstate, state[0])
        _label = f"{_label}.{_forks}"
        _forks = 0
        _seeders["random"](zlib.crc32(_label.encode()))

    os.register_at_fork(before=native.own_work(before_fork), after_in_child=in_child)
