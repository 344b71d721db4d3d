"""Installs the hooks that are wanted: as Python starts, and again as a rank joins its trial."""

from __future__ import annotations

import os

from . import garbage, wanted

CPUS = 8  # Clients size their pools by the number of CPUs, so every machine reports the same.


def install() -> None:
    """Runs as the process starts. A hook is imported only if it is wanted, to start quickly."""
    hooks = wanted.hooks
    garbage.install()
    if hooks.stores:
        from . import http_clients

        http_clients.install()
    if hooks.stores or hooks.grpc_store:
        from . import grpc_clients

        grpc_clients.install()
    if hooks.grpc_store:
        from . import credentials

        credentials.install()
    if hooks.step_time:
        from . import steps

        steps.install()
    if hooks.is_portable:
        from . import handovers, imports, seeds, sockets

        _fix_the_number_of_cpus()
        for module in (handovers, sockets, seeds, imports):
            module.install()
        if _join_the_table():
            from . import computing

            computing.follow_the_rank()


def join_trial(hooks: wanted.Hooks, table: str) -> None:
    """Runs in a rank, whose forkserver was started before this trial was known."""
    wanted.change(hooks)
    if table:
        os.environ[wanted.TABLE_VARIABLE] = table
        if not _join_the_table():
            raise RuntimeError(f"the rank cannot use gcsperf's library, or its table {table}")
    if hooks.is_portable:
        from . import seeds

        seeds.seed_rank()


def _join_the_table() -> bool:
    """Returns whether this process has the library, and now shares a table through it."""
    from . import answering, computing, native

    if not native.attach():
        return False
    if wanted.hooks.clock or wanted.hooks.function_tables:
        answering.start()
    computing.attach()
    return True


def _fix_the_number_of_cpus() -> None:
    real_sysconf = os.sysconf
    counts = ("SC_NPROCESSORS_ONLN", "SC_NPROCESSORS_CONF")  # psutil asks for these.
    fixed = {
        "cpu_count": lambda: CPUS,
        "process_cpu_count": lambda: CPUS,
        "sched_getaffinity": lambda pid: set(range(CPUS)),
        "sysconf": lambda name: CPUS if name in counts else real_sysconf(name),
    }
    vars(os).update({name: call for name, call in fixed.items() if hasattr(os, name)})
