"""`nox -s SESSION -- ARGS` makes an environment for a session. `./run SESSION ARGS` shares one."""

import os
import signal
import subprocess
import sys

import nox

nox.options.sessions = ["lint", "tests"]


def install(session: nox.Session, extras: str = "dev") -> None:
    session.install("-c", "baselines/constraints.txt", "-e", f".[{extras},all]")


def suite(session: nox.Session, *options: str) -> None:
    """Compare with the baseline, unless the arguments save one or name a commit."""
    given = {word.partition("=")[0] for word in session.posargs}
    compare = [] if given & {"--benchmark-save", "--perf-against"} else ["--benchmark-compare"]
    # Not session.run, which turns every failure into exit code 1: the gate's 4 means another thing.
    pytest = f"{session.bin}/pytest" if session.bin_paths else "pytest"
    command = [pytest, *compare, *options, *session.posargs]
    process = subprocess.Popen(command)
    # pytest has objects to remove, so it gets every signal, and is waited for.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: process.send_signal(number))
    if code := process.wait():
        sys.exit(code)


@nox.session
def embedded(session: nox.Session) -> None:
    """The five workloads on the embedded store."""
    install(session)
    suite(session, "--perf-backend=embedded")


@nox.session(name="fake-gcs")
def fake_gcs(session: nox.Session) -> None:
    """The same on fake-gcs-server, in a container or at --perf-endpoint."""
    install(session)
    suite(session, "--perf-backend=fake-gcs")


@nox.session
def gcs(session: nox.Session) -> None:
    """The same on a real bucket: -- --perf-bucket=gs://BUCKET/PREFIX"""
    install(session)
    suite(session, "--perf-backend=gcs")


@nox.session
def gpu(session: nox.Session) -> None:
    """On this host's GPUs, with any backend."""
    install(session, "gpu")
    suite(session, "--perf-accelerator=gpu")


@nox.session
def tpu(session: nox.Session) -> None:
    """On this host's TPU, with any backend."""
    install(session, "tpu")
    suite(session, "--perf-accelerator=tpu")


@nox.session
def latest(session: nox.Session) -> None:
    """With the newest release of every dependency, to find upstream regressions."""
    session.install("--upgrade", "--upgrade-strategy=eager", "-e", ".[all]")
    suite(session)


@nox.session
def tests(session: nox.Session) -> None:
    """The product's own tests. For the long ones: -- tests -m nightly"""
    install(session)
    # The tests often wait for other processes, so it takes three workers to keep two cores busy.
    # Reordered, a file of one long test would come last and run alone.
    in_parallel = ["-n", "3", "--dist", "loadfile", "--no-loadscope-reorder"]
    session.run("pytest", *(session.posargs or ["tests", "-m", "not nightly", *in_parallel]))


@nox.session
def oldest(session: nox.Session) -> None:
    """The tests of fitting into a project, under the oldest pytest that gcsperf allows."""
    install(session)
    # Not `create_tmp`, which would put the tests' own projects inside this one.
    folder = os.path.abspath(session.cache_dir / "oldest-pytest")
    pip = ("python", "-m", "pip", "install", "-q", "--no-deps", "--upgrade")
    session.run(*pip, "--target", folder, "pytest==8.4.0")
    tests = session.posargs or ["tests/existing/test_any_project.py"]
    session.run("python", "-m", "pytest", *tests, env={"PYTHONPATH": folder})


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, strict mypy, and the import rules."""
    install(session)
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")


@nox.session
def calibrate(session: nox.Session) -> None:
    """The timing rule's false alarms and catches, on the committed recordings or on yours."""
    install(session)
    session.run("python", "-m", "bench.calibrate", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """The instrument itself: the store's speed, CPU, shaping and memory, and the stopwatch."""
    install(session)
    session.run("python", "-m", "bench.instrument", *session.posargs)
