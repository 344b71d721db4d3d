"""Properties of the preloaded library, through a program in C."""

import ctypes
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from gcsperf.simulation import library
from gcsperf.simulation.startup.gcsperf_hooks import table
from gcsperf.simulation.startup.gcsperf_hooks.wanted import TABLE_VARIABLE

COMPILER = [sys.executable, "-m", "ziglang", "cc", "-Wall", "-Wextra", "-Werror", "-UNDEBUG"]
CALLS = (
    *("nanosleep", "clock_nanosleep", "ppoll", "select", "epoll"),
    *("semaphore", "condition", "mutex", "futex", "sigtimedwait"),
)
SURROUNDINGS = ("plain", "thread", "cancelled", "fork", "exec", "killed", "blocked", "handler")
with_fixtures = settings(
    max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("c") / "waits"
    subprocess.run([*COMPILER, "-O1", Path(__file__).with_name("waits.c"), "-o", path], check=True)
    return str(path)


waits = st.tuples(st.sampled_from(CALLS), st.integers(1, 999_000), st.sampled_from(SURROUNDINGS))


@with_fixtures
@given(st.lists(waits, min_size=1, max_size=12))
@example([(call, 123_456, how) for call in CALLS for how in SURROUNDINGS])
def test_every_wait_takes_just_its_time_across_fork_exec_signals_and_thread_exit(
    simulate, program, capfd, waits
):
    trial = simulate([program, *(":".join(map(str, wait)) for wait in waits)])
    said = capfd.readouterr()
    taken = list(map(int, said.out.split()))
    expected = [microseconds + (how == "handler") for _, microseconds, how in waits]
    assert (trial.exit_code, trial.unclocked) == (0, ""), (said.err, waits[len(taken) :][:1])
    assert taken == expected
    assert trial.trace.seconds == pytest.approx(sum(expected) / 1e6)


@pytest.mark.parametrize("has_table", [False, True])
def test_off_the_virtual_clock_no_wait_ends_early(program, tmp_path, has_table):
    variables = library.variables()
    if has_table:
        table.Table.create(str(tmp_path / "table")).offset = 3600 * 10**9
        variables[TABLE_VARIABLE] = str(tmp_path / "table")
    arguments = [f"{call}:2000:{how}" for call in CALLS for how in SURROUNDINGS[:-1]]
    said = subprocess.check_output([program, *arguments], env=variables, timeout=60)
    assert min(map(int, said.split())) >= 2000


def test_its_own_copying_in_a_wait_is_not_counted_as_the_programs(program, tmp_path):
    shared = table.Table.create(str(tmp_path / "table"))
    variables = library.variables() | {TABLE_VARIABLE: str(tmp_path / "table")}
    subprocess.run([program, *(f"{call}:1000:plain" for call in CALLS)], env=variables, check=True)
    assert shared.processes_used
    assert sum(shared.column("copied")) == 0


COUNTED = """
import ctypes, os, sys
c = ctypes.CDLL(None)
c.malloc.restype = c.realloc.restype = ctypes.c_void_p
c.gcsperf_attach(os.fsencode(sys.argv[1]))
for size in map(int, sys.argv[2:]):
    first = ctypes.c_void_p(c.malloc(size))
    second = ctypes.c_void_p(c.realloc(ctypes.c_void_p(c.malloc(2**24)), size))
    c.memcpy(first, second, size)
    c.fsync(-1)
    c.gcsperf_own_work(1)
    c.memmove(first, second, size), c.malloc(size), c.fdatasync(-1)
    c.gcsperf_own_work(-1)
os._exit(0)
"""


@with_fixtures
@given(st.lists(st.integers(2**18, 2**23), min_size=1, max_size=8))
def test_it_counts_what_a_program_keeps_of_an_allocation_and_not_its_own_work(
    tmp_path_factory, sizes
):
    path = str(tmp_path_factory.mktemp("counts") / "table")
    shared = table.Table.create(path)
    command = [sys.executable, "-I", "-S", "-c", COUNTED, path, *map(str, sizes)]
    subprocess.run(command, env=library.variables(), check=True)
    slack = 2**14 * len(sizes)  # Python's own, and the rounding to whole pages.
    assert sum(shared.column("allocated")) == pytest.approx(2 * sum(sizes), abs=slack)
    assert sum(shared.column("copied")) == pytest.approx(sum(sizes), abs=slack)
    assert sum(shared.column("syncs")) == len(sizes)
    assert shared.processes[0].peak_memory > max(sizes)


def test_python_and_c_agree_on_the_table(tmp_path):
    fields = {
        table.Thread: {"id": "id", "kind": "timer.kind", "cause": "timer.cause", "syncs": "syncs"},
        table.Process: {name: name for name, _ in table.Process._fields_},
        table.Table: {name: name for name, _ in table.Table._fields_[:-3]},
    }
    checks = [
        f'_Static_assert(offsetof({kind.__name__}, {in_c}) == {getattr(kind, name).offset}, "");'
        for kind, names in fields.items()
        for name, in_c in names.items()
    ]
    checks.append(f'_Static_assert(sizeof(Thread) == {ctypes.sizeof(table.Thread)}, "");')
    header = library.FILE.with_name("library.h")
    source = tmp_path / "layout.c"
    source.write_text("\n".join([f'#include "{header}"', "#include <stddef.h>", *checks]))
    subprocess.run([*COMPILER, "-c", source, "-o", tmp_path / "layout.o"], check=True)


@pytest.mark.parametrize(("machine", "number"), [("x86_64", 62), ("aarch64", 183)])
def test_it_compiles_without_a_warning_for_both_processors(tmp_path, machine, number):
    setup = runpy.run_path(str(Path(__file__).parents[2] / "setup.py"))
    setup["compile_library"](str(tmp_path / "library.so"), machine)
    assert (tmp_path / "library.so").read_bytes()[18] == number  # Where ELF names the processor.
