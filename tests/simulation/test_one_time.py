"""A program cannot tell the virtual clock from a real one, and one that hangs is ended."""

import json
import re

import pytest

PRELUDE = """
import ctypes, email.utils, json, os, select, signal, subprocess, sys, tempfile, threading, time
import urllib.request
host = os.environ["STORAGE_EMULATOR_HOST"]
place = sys.argv[1].removeprefix("gs://")
def send(path, data=None, method=None):
    return urllib.request.urlopen(urllib.request.Request(host + path, data, method=method))
"""
ASKS_THE_TIME = """
time.sleep(5000)
found = {}
with tempfile.NamedTemporaryFile() as file:
    found["file's age"] = time.time() - os.stat(file.name).st_mtime
send(f"/{place}/fresh", b"x", "PUT")
changed = send(f"/{place}/fresh").headers["Last-Modified"]
found["object's age"] = time.time() - email.utils.parsedate_to_datetime(changed).timestamp()
send(f"/{place}/fresh", method="DELETE")

def late_by(seconds, wait):
    began = time.monotonic()
    wait()
    return time.monotonic() - began - seconds

def alarm():
    signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
    signal.alarm(100)
    try:
        time.sleep(300)
    except ZeroDivisionError:
        pass

def timer_descriptor():
    libc = ctypes.CDLL(None)
    timer = libc.timerfd_create(time.CLOCK_MONOTONIC, 0)
    libc.timerfd_settime(timer, 0, (ctypes.c_long * 4)(0, 0, 100, 0), None)
    select.select([timer], [], [], 300)

child = [sys.executable, "-c", "import time; time.sleep(100)"]
found["alarm"] = late_by(100, alarm)
found["timer descriptor"] = late_by(100, timer_descriptor)
found["child without variables"] = late_by(100, lambda: subprocess.run(child, env={}, timeout=300))
print(json.dumps(found))
"""


def test_everything_that_tells_the_time_agrees(simulate, capfd):
    trial = simulate(PRELUDE + ASKS_THE_TIME)
    found = json.loads(capfd.readouterr().out)
    assert found == pytest.approx(dict.fromkeys(found, 0), abs=1.5)
    assert trial.trace.seconds == pytest.approx(5300, abs=1)


def test_files_on_either_side_of_a_long_sleep_have_their_ages(simulate, capfd, tmp_path):
    program = f"""import json, os, pathlib, time
def write(name):
    (path := pathlib.Path({str(tmp_path)!r}, name)).write_text("x")
    return path
ages = set()
for number in range(50):
    write(f"seen-{{number}}").stat()
    old = write(f"old-{{number}}")
    time.sleep(5000)
    new = write(f"new-{{number}}")
    ages.add(tuple(round(time.time() - each.stat().st_mtime) for each in (old, new)))
print(sorted(ages))
"""
    simulate(program)
    assert capfd.readouterr().out == "[(5000, 0)]\n"


def test_computing_does_not_hold_a_deadline_for_ever(simulate):
    trial = simulate(
        f"{PRELUDE}\nsubprocess.run([sys.executable, '-c', 'while True: pass'], timeout=0.5)"
    )
    assert (trial.exit_code, trial.unclocked) == (1, "")
    assert trial.rounds[0][0].tally.timer_rang_amid_computing


def test_a_hung_program_is_ended_with_its_line_and_its_dead_child(simulate):
    program = """import os, signal, threading
if not os.fork():
    os.kill(os.getpid(), signal.SIGSEGV)
os.wait()
threading.Event().wait()
"""
    assert re.search(r"(?s)has hung.*program.py:5.*died of SIGSEGV", simulate(program).failure)


def test_signing_in_is_a_request_whose_token_lasts_an_hour(simulate, capfd):
    trial = simulate(f"{PRELUDE}\nprint(json.load(send('/_gcsperf/token', b''))['expires_in'])")
    assert capfd.readouterr().out == "3600\n"
    assert (trial.trace.counts["other"], trial.trace.seconds) == (1, pytest.approx(0.04, abs=0.01))
