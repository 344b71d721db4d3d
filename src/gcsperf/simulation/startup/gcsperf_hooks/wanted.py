"""What the hooks are to do. A program gets this as one value, in one environment variable."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

VARIABLE = "_GCSPERF_HOOKS"
TABLE_VARIABLE = "_GCSPERF_TABLE"  # The path of the shared table, which the C library reads.


class Hooks(NamedTuple):
    """The conditions of a trial, as far as the program's own processes must know them."""

    stores: tuple[str, ...] = ()
    """The addresses whose requests are reported: to the store itself, or in `request_log`."""
    request_log: str = ""
    """The file that requests are written to, for a store that must be told nothing."""
    grpc_store: str = ""
    """The address of the local store at which gRPC channels to Cloud Storage are opened."""
    signs_in: bool = False
    """Whether a rank gets its Google credentials before each round, outside the timed block."""
    is_portable: bool = False
    """Whether the program is seeded, sees a fixed number of CPUs, and tells its call sites."""
    seed: int = 0
    clock: str = ""
    """The `host:port` of the store, if it runs the virtual clock."""
    function_tables: str = ""
    """The folder in which each process counts its bytecodes, if they are counted."""
    sets_imports_apart: bool = False
    """Whether the computing of imports stays out of the counts and the estimate."""
    step_time: float = 0
    """The seconds of computing to add for each training step."""
    modules_log: str = ""
    """The file to which each process adds its modules as it ends, as a line of JSON."""
    rank: tuple[int, ...] = ()
    """The rank's index and the size of its group, where gcsperf has started the ranks."""


hooks = Hooks(**json.loads(os.environ.get(VARIABLE, "{}")))


def change(new: Hooks) -> None:
    """Gives this process, and the children that it starts from now on, other hooks."""
    global hooks
    hooks = new
    os.environ[VARIABLE] = json.dumps(new._asdict())


def rank() -> tuple[int, int]:
    """Returns this process's rank and the number of ranks, from gcsperf or else from a launcher."""
    if hooks.rank:
        return hooks.rank[0], hooks.rank[1]
    index, size = os.environ.get("RANK", "0"), os.environ.get("WORLD_SIZE", "1")
    return (int(index), int(size)) if index.isdecimal() and size.isdecimal() else (0, 1)
