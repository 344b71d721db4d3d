"""Finds the modules that a rank imports after the fork, and its forkserver could import for it."""

import _thread
import importlib
import os
import sys
import sysconfig
from typing import Any

_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))


class LateImports:
    """To be made before the rank has changed its environment.

    An import must do the same in the forkserver as here. So it is left to the rank if it is of
    the user's own code, starts a thread, or may depend on a variable that the rank has set.
    """

    def __init__(self) -> None:
        self.modules: list[str] = []
        self._inherited = dict(os.environ)
        self._before_the_workload: dict[str, str] | None = None
        self._packages = {name.partition(".")[0] for name in sys.modules}
        self._thread = _thread.get_ident()
        self._is_importing = False
        bootstrap: Any = importlib._bootstrap
        self._real_import = bootstrap._find_and_load
        bootstrap._find_and_load = self._find_and_load

    def workload_begins(self) -> None:
        self._before_the_workload = dict(os.environ)

    def _find_and_load(self, name: str, *others: Any) -> Any:
        if self._is_importing or name in sys.modules or _thread.get_ident() != self._thread:
            return self._real_import(name, *others)
        threads = _thread._count()
        is_set_up_as_inherited = self._is_set_up_as_inherited(name)
        variables_read: set[str] = set()
        environ: Any = type(os.environ)
        real_read = environ.__getitem__

        def read(variables: Any, variable: Any) -> Any:
            variables_read.add(os.fsdecode(variable))
            return real_read(variables, variable)

        before = dict(os.environ)
        self._is_importing = True
        environ.__getitem__ = read
        try:
            module = self._real_import(name, *others)
        finally:
            environ.__getitem__ = real_read
            self._is_importing = False
        is_alike = all(before.get(each) == self._inherited.get(each) for each in variables_read)
        is_library = str(vars(module).get("__file__")).startswith(_LIBRARIES)
        if is_set_up_as_inherited and is_alike and is_library and _thread._count() <= threads:
            self.modules.append(name)
        return module

    def _is_set_up_as_inherited(self, name: str) -> bool:
        """Native code reads variables unseen, mostly when its package is first imported."""
        is_known_package = name.partition(".")[0] in self._packages
        return is_known_package or self._before_the_workload in (None, dict(os.environ))
