"""Waits in any language on the virtual clock, in real programs."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from gcsperf.base.errors import UsageError
from gcsperf.simulation import library

WAITS = {
    "time.sleep": "time.sleep(4)",
    "Event.wait": "threading.Event().wait(4)",
    "SimpleQueue.get": "queue.SimpleQueue().get(timeout=4)",
    "socket timeout": "near, far = socket.socketpair(); near.settimeout(4); near.recv(1)",
    "asyncio": "asyncio.run(asyncio.sleep(4))",
    "uvloop": "uvloop.run(asyncio.sleep(4))",
    "clock_gettime": (
        "end = time.clock_gettime(time.CLOCK_MONOTONIC) + 3.9\n"
        "while time.clock_gettime(time.CLOCK_MONOTONIC) < end: time.sleep(0.2)"
    ),
    "usleep": "ctypes.CDLL(None).usleep(4_000_000)",
    "a shell's sleep": "os.system('sleep 4')",
    "gRPC deadline": (
        "silent = socket.create_server(('127.0.0.1', 0))\n"
        "channel = grpc.insecure_channel(f'127.0.0.1:{silent.getsockname()[1]}')\n"
        "channel.unary_unary('/a/b')(b'', timeout=4, wait_for_ready=True)"
    ),
}
EACH_IN_TURN = f"""
import asyncio, ctypes, grpc, json, os, queue, socket, sys, threading, time, uvloop
taken = {{}}
for name, code in {WAITS!r}.items():
    began = time.time()
    try:
        exec(code)
    except (queue.Empty, TimeoutError, grpc.RpcError):
        pass
    taken[name] = time.time() - began
print(json.dumps(taken))
"""


def test_each_kind_of_wait_takes_its_four_seconds(simulate, capfd):
    trial = simulate(EACH_IN_TURN)
    taken = json.loads(capfd.readouterr().out)
    assert taken == pytest.approx(dict.fromkeys(WAITS, 4), abs=0.01)
    assert trial.trace.seconds == pytest.approx(4 * len(WAITS), abs=0.05)


PRELUDE = """
import datetime, os, sys
bucket, _, prefix = sys.argv[1].removeprefix("gs://").partition("/")
seconds = lambda count: datetime.timedelta(seconds=count)
"""
OBSTORE = """
import obstore
back_off = {"init_backoff": seconds(%d), "max_backoff": seconds(%d.001), "base": 2}
retries = {"max_retries": 4, "backoff": back_off, "retry_timeout": seconds(10**5)}
store = obstore.store.GCSStore(bucket, retry_config=retries)
store.head("absent")  # The line that waits.
"""
PYARROW = """
import pyarrow.fs
files = pyarrow.fs.GcsFileSystem(anonymous=True, retry_time_limit=seconds(4))
files.get_file_info(f"{bucket}/absent")  # The line that waits.
"""
TENSORSTORE = """
import tensorstore
retries = {"max_retries": 3, "initial_delay": "1s", "max_delay": "1s"}
spec = {"driver": "gcs", "bucket": bucket, "context": {"gcs_request_retries": retries}}
store = tensorstore.KvStore.open(spec).result()
store.list().result()  # The line that waits.
"""


@pytest.mark.parametrize(
    ("client", "least", "most"),
    [
        (OBSTORE % (1, 1), 4.2, 4.22),
        (OBSTORE % (900, 900), 3600.2, 3600.22),
        (PYARROW, 4, 13),  # It gives up at its first attempt after 4 s, and its pauses double.
        (TENSORSTORE, 3.16, 6.17),  # It adds up to a second of jitter to each of three pauses.
    ],
    ids=["obstore", "an hour of obstore", "pyarrow", "tensorstore"],
)
def test_a_native_clients_back_off_is_modelled_at_the_line_that_waits(
    simulate, monkeypatch, client, least, most
):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    script = PRELUDE + client
    trial = simulate(script, day="errors:attempts=1000")
    trace = trial.trace
    assert (trial.exit_code, trial.unclocked) == (1, "")
    assert least <= trace.seconds <= most
    line = f"program.py:{len(script.splitlines())}"
    callers = {(trace.caller(span).site, trace.caller(span).rank) for span in trace.spans}
    assert callers == {(line, 3)}


SPINNERS = {
    "on asyncio.sleep(0)": (
        "async def main():\n"
        "    reading = asyncio.get_running_loop().run_in_executor(None, read)\n"
        "    while not reading.done(): await asyncio.sleep(0)\n"
        "asyncio.run(main())"
    ),
    "on time.sleep(0)": (
        "(reading := threading.Thread(target=read)).start()\n"
        "while reading.is_alive(): time.sleep(0)"
    ),
    "on the clock": "end = time.monotonic() + 0.08\nwhile time.monotonic() < end: pass",
}
READ = """
import asyncio, os, threading, time, urllib.request
def read():
    for _ in range(2):
        urllib.request.urlopen(os.environ["STORAGE_EMULATOR_HOST"] + "/storage/v1/b/goog-gcsperf")
"""


@pytest.mark.parametrize("spinner", SPINNERS.values(), ids=SPINNERS)
def test_a_program_that_spins_still_has_a_modelled_time(simulate, spinner):
    trial = simulate(READ + spinner)
    assert (trial.exit_code, trial.unclocked) == (0, "")
    assert trial.trace.seconds == pytest.approx(0.08, abs=0.003)


def test_a_thousand_threads_beside_a_busy_process(simulate):
    idle = (
        "for _ in range(1000): threading.Thread(target=time.sleep, args=[99], daemon=True).start()"
    )
    # Through a shell that ends, so that it is no child of this process, and no part of the program.
    busy = int(subprocess.check_output("while :; do :; done >&- & echo $!", shell=True))
    try:
        trial = simulate(f"{READ}\n{idle}\nread(); time.sleep(0.1)")
    finally:
        os.kill(busy, signal.SIGKILL)
    assert (trial.unclocked, trial.trace.seconds) == ("", pytest.approx(0.18))


# It starts a child with the system call itself, as a Go program would.
PAST_THE_LIBRARY = """
import ctypes, os, platform, shutil
if not os.fork():
    execve = {"x86_64": 59, "aarch64": 221}[platform.machine()]
    arguments = (ctypes.c_char_p * 3)(b"sleep", b"0.3", None)
    ctypes.CDLL(None).syscall(execve, shutil.which("sleep").encode(), arguments, None)
import time
while not os.waitpid(-1, os.WNOHANG)[0]:
    time.sleep(100)
"""


def test_a_process_without_the_library_is_named_and_waited_for(simulate):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE):  # It is no part of the program.
        trial = simulate(PAST_THE_LIBRARY)
    assert (trial.exit_code, trial.unclocked) == (0, "")
    (warning,) = trial.warnings
    assert warning.startswith("sleep does not load gcsperf's library")
    assert trial.trace.estimated > 0.1


def test_secrets_stay_random_on_a_bad_day_while_getrandom_repeats(simulate, capfd):
    for _ in range(2):
        simulate("import os; print(os.getrandom(8).hex(), os.urandom(8).hex())", day="errors")
    first, second = (line.split() for line in capfd.readouterr().out.splitlines())
    assert first[0] == second[0]
    assert first[1] != second[1]


def test_it_sits_beside_the_users_own_allocator(simulate, monkeypatch, tmp_path, capfd):
    source = tmp_path / "own.c"
    source.write_text(
        "#include <stddef.h>\nvoid *__libc_malloc(size_t); long calls;\n"
        "void *malloc(size_t size) { calls++; return __libc_malloc(size); }\n"
    )
    compiler = [sys.executable, "-m", "ziglang", "cc", "-O2", "-shared", "-fPIC"]
    subprocess.run([*compiler, source, "-o", tmp_path / "own.so"], check=True)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "own.so"))
    trial = simulate(
        "import ctypes, time; time.sleep(7)\n"
        "print(ctypes.c_long.in_dll(ctypes.CDLL(None), 'calls').value)"
    )
    assert trial.trace.seconds == 7
    assert int(capfd.readouterr().out) > 100


@pytest.mark.parametrize("folder", ["plain", "with a space"])
def test_a_library_that_does_not_load_is_an_error_with_its_cause(monkeypatch, tmp_path, folder):
    (tmp_path / folder).mkdir()
    copy = tmp_path / folder / library.FILE.name
    shutil.copy(library.FILE, copy)
    monkeypatch.setattr(library, "FILE", copy)
    load = library._loadable_path.__wrapped__
    assert os.path.samefile(load(), copy)
    copy.write_text("no library")
    with pytest.raises(UsageError, match=r"does not load \(.*file too short"):
        load()


def test_each_reading_of_the_wall_clock_is_later_than_the_last(simulate):
    trial = simulate("import time; assert len({time.time() for _ in range(5000)}) == 5000")
    assert trial.exit_code == 0
