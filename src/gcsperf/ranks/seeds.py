"""Seeds the global random generators of a rank, so that the portable pass repeats."""

import contextlib
import itertools
import os
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

# Only the forkserver fills this. Forking would undo a seed of `random` that a module set on import.
_seeded_on_import: dict[str, dict[str, Any]] = {}
"""By the module that was imported: the state in which it left each generator that it seeded."""


def environment() -> dict[str, str]:
    """The hash seed decides the order of a set."""
    return {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED") or "0"}


@contextlib.contextmanager
def watching_import(module: str) -> Iterator[None]:
    """Notes the seeds that are set while that module is imported."""
    import numpy.random

    generators: dict[str, Any] = {"random": random, "numpy": numpy.random}
    real_seeds = {name: generator.seed for name, generator in generators.items()}
    seeded = set()

    def noting(name: str) -> Callable[..., None]:
        def seed(*args: Any, **kwargs: Any) -> None:
            seeded.add(name)
            real_seeds[name](*args, **kwargs)

        return seed

    torch_seed = _torch_seed()
    for name, generator in generators.items():
        generator.seed = noting(name)
    try:
        yield
    finally:
        for name, generator in generators.items():
            generator.seed = real_seeds[name]
    states = {"random": random.getstate(), "numpy": numpy.random.get_state()}
    kept = _seeded_on_import.setdefault(module, {})
    kept |= {name: states[name] for name in seeded}
    # torch's own first seed is a random one of 64 bits, and a user's is a small number.
    if _torch_seed() not in (torch_seed, None) and (_torch_seed() or 0) < 2**32:
        kept["torch"] = sys.modules["torch"].get_rng_state()


def _torch_seed() -> int | None:
    return int(sys.modules["torch"].initial_seed()) if "torch" in sys.modules else None


def seed_rank(index: int, module: str) -> None:
    """A seed that the workload's `module` set on import stands, as does any that it sets later."""
    import numpy.random

    users = _seeded_on_import.get(module, {})
    random.seed(index)
    numpy.random.seed(index)
    if "random" in users:
        random.setstate(users["random"])
    if "numpy" in users:
        numpy.random.set_state(users["numpy"])
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(index)
        if "torch" in users:
            torch.set_rng_state(users["torch"])
    _seed_forked_children(str(index))


def _seed_forked_children(rank: str) -> None:
    """Python seeds `random` anew in each child, from the system. Here its place in line does."""
    lineage = [rank]
    births = itertools.count()

    def before_fork() -> None:
        lineage.append(str(next(births)))

    def in_parent() -> None:
        lineage.pop()

    def in_child() -> None:
        random.seed(".".join(lineage))

    os.register_at_fork(before=before_fork, after_in_parent=in_parent, after_in_child=in_child)
