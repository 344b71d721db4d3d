"""Applies the patches that clients need, in whichever process imports such a client."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType

from gcsperf.declarations.client import Client
from gcsperf.measure.ranks.forkserver import apply_once
from gcsperf.simulation.startup.gcsperf_hooks.patching import after_import

Patch = Callable[[], None]


@dataclass(frozen=True)
class OnImport:
    """A patch that has each of some others applied once its module has been imported."""

    patches: tuple[tuple[str, Patch], ...]

    def __call__(self) -> None:
        for module, patch in self.patches:
            after_import(module, functools.partial(_apply, patch))


def _apply(patch: Patch, module: ModuleType) -> None:
    # A release that lacks what is to be patched runs as it is.
    with contextlib.suppress(ImportError, AttributeError):
        apply_once(patch)


def patches_for(clients: Iterable[Client], in_use: Client | None = None) -> list[Patch]:
    """Returns the patches for a process that may import any of these clients."""
    needed = (each for client in clients for each in client.needed_workarounds())
    on_import = tuple((each.after, each.patch) for each in needed if each.patch and each.after)
    own = in_use.needed_workarounds() if in_use else ()
    at_once = [each.patch for each in own if each.patch and not each.after]
    return [OnImport(on_import), *at_once] if on_import else at_once
