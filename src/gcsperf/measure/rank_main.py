"""What a fresh rank does, from being forked to the end of its workload."""

import pkgutil
import sys
from multiprocessing.connection import Connection
from types import ModuleType

from gcsperf.measure import TrialKind, messages
from gcsperf.measure.backends import credentials
from gcsperf.measure.ranks import valgrind, workers
from gcsperf.measure.ranks.forkserver import apply_once
from gcsperf.measure.stopwatch import Rank
from gcsperf.measure.task import RankSetup, Task
from gcsperf.simulation import startup

_reported: set[str] = set()


def run_task(link: Connection, task: Task, setup: RankSetup) -> messages.Finished:
    index = setup.hooks.rank[0]
    startup.running("installing").join_trial(setup.hooks, setup.table)
    credentials.sign_in()
    for patch in task.patches:
        apply_once(patch)
    workload = task.workload
    function = pkgutil.resolve_name(workload) if isinstance(workload, str) else workload
    if setup.kind is TrialKind.INSTRUCTIONS:
        valgrind.count_children_from_birth()
    if task.has_workers and setup.hooks.is_portable and sys.platform == "linux":
        workers.fork_the_forkserver()
    device = task.group.join(index, setup.rendezvous)
    returned = function(Rank(link, task, setup, device), **task.arguments)
    imported = newly_imported() if setup.hooks.is_portable and index == 0 else {}
    return messages.Finished(imported, returned if task.is_existing_test else None)


def newly_imported() -> dict[str, str]:
    """Returns the file behind each module that has been imported since the last call."""
    files = {}
    modules = sys.modules.copy()
    new = modules.keys() - _reported
    _reported.update(new)
    for name in sorted(new):
        module = modules[name]
        if issubclass(type(module), ModuleType):
            # Not through the module itself: a lazy one would be imported by the question.
            file = ModuleType.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(file, str):
                files[name] = file
    return files
