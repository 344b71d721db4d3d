"""`gcsperf trace` on much: a huge file, many files, a large upload, and many threads."""

import sys
import tempfile
from pathlib import Path

from bench.tracing import watch

UPLOAD = """
import gcsfs
with gcsfs.GCSFileSystem().open("any/large", "wb") as file:
    for _ in range(500):
        file.write(bytes(10**7))
"""
THREADS = """
import http.client, os, sys, threading
def look_up():
    link = http.client.HTTPConnection(os.environ["STORAGE_EMULATOR_HOST"].removeprefix("http://"))
    for _ in range(10):
        link.request("HEAD", "/any/name")
        link.getresponse().read()
for _ in range(int(sys.argv[1])):
    threading.Thread(target=look_up).start()
"""


def trace(title: str, options: list[str], program: list[str]) -> float:
    seconds, mib = watch([sys.executable, "-m", "gcsperf", "trace", *options, "--", *program], {})
    print(f"{title}: {seconds:.1f} s, {mib:.0f} MiB in all processes")
    return seconds


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        huge = Path(name, "huge")
        with huge.open("wb") as file:
            file.truncate(20 * 10**9)
        trace("a sparse file of 20 GB", [f"--from={huge}=gs://any"], ["true"])
        huge.unlink()
        for number in range(100_000):
            Path(name, str(number)).write_bytes(bytes(100))
        trace("100,000 files", [f"--from={name}=gs://any"], ["true"])
    trace("an upload of 5 GB", [], [sys.executable, "-c", UPLOAD])
    few, many = (
        trace(f"{n} threads", [], [sys.executable, "-c", THREADS, n]) for n in ("50", "500")
    )
    print(f"ten times the threads take {many / few:.1f} times as long")


if __name__ == "__main__":
    main()
