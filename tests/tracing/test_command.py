"""`gcsperf trace` and `gcsperf serve`, as a user runs them."""

import json
import re
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from gcsperf import cli
from gcsperf.base.parsing import Location
from tests.browser import browsing

TRACE = [sys.executable, "-m", "gcsperf", "trace"]
READS = """
import os, sys, time; from urllib.request import Request, urlopen
for number in range(10):
    url = f"{os.environ['STORAGE_EMULATOR_HOST']}/any/{number}?prettyPrint=SECRET"
    urlopen(Request(url, b"x", {"Authorization": "Bearer SECRET"}, method="PUT"))
print("done", flush=True)
"""


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    for number in range(16):
        Path(f"data/{number}").write_bytes(bytes(1000))


def trace(source, *options, command=(sys.executable,)):
    Path("train.py").write_text(textwrap.dedent(source))
    words = [*TRACE, "--from=data=gs://any", "--perf-trace=.", *options, "--", *command, "train.py"]
    return subprocess.run(words, capture_output=True, text=True, timeout=300)


def events():
    every = json.loads(Path("trace.json").read_text())["traceEvents"]
    return [event for event in every if event["ph"] == "X" and event["cat"] != "sleep"]


def seconds(pattern, text):
    number, unit = re.search(pattern + r" ([\d.]+) (m?s)", text).groups()
    return float(number) / (1000 if unit == "ms" else 1)


def test_torch_load_is_blamed_at_its_line_and_its_setting_was_tried():
    import torch

    torch.save({number: torch.zeros(20_000) for number in range(30)}, "data/model.pt")
    slow = trace(
        """\
        import fsspec, torch
        with fsspec.open("gs://any/model.pt") as file:
            torch.load(file)
        """
    )
    assert "1. small reads in series" in slow.stderr
    assert "   at train.py:3 torch.load\n" in slow.stderr
    assert "fix: set USE_EXPERIMENTAL_ADAPTIVE_PREFETCHING=false" in slow.stderr
    tried = seconds("run so, the total is", slow.stderr)
    assert tried < seconds("modelled time on gcs:", slow.stderr) / 10


@pytest.mark.skipif(not shutil.which("gcsfuse"), reason="needs gcsfuse")
def test_a_mount_shows_each_bucket_as_a_folder():
    done = trace("print(len(open('gcs/any/3', 'rb').read()))", f"--mount={Path('gcs').absolute()}")
    assert (done.returncode, done.stdout) == (0, "1000\n")
    assert "1 download" in done.stderr


def test_a_clients_credentials_can_be_handed_to_obstore_as_litdata_does():
    done = trace(
        """\
        from google.cloud import storage
        from obstore.auth.google import GoogleCredentialProvider
        from obstore.store import GCSStore
        provider = GoogleCredentialProvider(credentials=storage.Client()._credentials)
        print(len(GCSStore("any", credential_provider=provider).get("3").bytes()))
        """
    )
    assert (done.returncode, done.stdout) == (0, "1000\n")


@pytest.mark.nightly
def test_torchruns_ranks_and_their_loaders_workers_are_traced():
    done = trace(
        """\
        import os, gcsfs, torch
        class Objects(torch.utils.data.Dataset):
            def __len__(self):
                return 8
            def __getitem__(self, index):
                return gcsfs.GCSFileSystem().cat_file(f"any/{8 * int(os.environ['RANK']) + index}")
        if __name__ == "__main__":
            torch.distributed.init_process_group("gloo")
            list(torch.utils.data.DataLoader(Objects(), num_workers=2))
            torch.distributed.barrier()
            torch.distributed.destroy_process_group()
        """,
        "--perf-network=100ms,1000MB/s",
        command=[sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2",
                 "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"],
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    assert "4 downloads in 400 ms at train.py:6" in done.stderr
    assert sorted(e["pid"] for e in events() if e["cat"] == "download") == [1] * 8 + [2] * 8
    assert len({event["args"]["process"] for event in events()}) == 4
    assert {(e["args"]["site"], e["args"]["call"]) for e in events()} == {
        ("train.py:6", "gcsfs.cat_file")
    }


def test_each_network_gets_a_line_and_the_output_comes_once():
    done = trace(READS, "--perf-network=10ms,1000MB/s", "--perf-network=gcs")
    assert done.stdout == "done\n"
    assert re.search(r"10ms,1000MB/s,1000MB/s +100 ms +10 .*\ngcs +853 ms +10 ", done.stderr)


def test_sleeps_and_declared_computing_are_modelled():
    done = trace("import time, gcsperf\ntime.sleep(3600)\ngcsperf.clock.compute(400)")
    assert "modelled time on gcs: 4000 s" in done.stderr
    assert "1. sleeping: 3600 s of 4000 s modelled\n   at train.py:2\n" in done.stderr
    assert "declared computing in 400 s at train.py:3" in done.stderr


def test_a_program_that_never_ends_is_stopped_at_its_line(monkeypatch, capfd):
    monkeypatch.setattr("gcsperf.measure.simulation.MOST_EVENTS", 100)
    Path("train.py").write_text("import time\nwhile True: time.sleep(1)")
    assert cli.main(["trace", "--", sys.executable, "train.py"]) == 1
    said = " ".join(capfd.readouterr().err.split())
    assert re.search(r"does not seem to end: .* last at train.py:2;", said)


def test_a_crash_passes_through_with_the_trace_so_far_and_no_secret_or_home(tmp_path):
    done = trace(READS + "sys.exit(7)", "-o", "page.html")
    assert done.returncode == 7
    assert "exited with 7; this is its trace so far" in done.stderr
    assert len(events()) == 10
    stored = Path("trace.json").read_text() + Path("page.html").read_text()
    assert not re.search(f"SECRET|{tmp_path}|{sys.prefix}", stored)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_program_ends_and_its_trace_is_shown(number):
    words = [*TRACE, "--", sys.executable, "-c", READS + "__import__('signal').pause()"]
    process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "done\n"
    process.send_signal(number)
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 128 + number
    assert "was stopped" in said
    assert "10 uploads in 853 ms at <string>:5 urllib.urlopen" in said


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["--", "no-such-program"], 4, "no-such-program cannot be run (No such file"),
        ([], 4, "name the program"),
        (["--from=none=gs://any", "--", "true"], 4, "none does not exist"),
        (["--from=data", "--", "true"], 4, "write DIR=gs://"),
        (["--", "true"], 0, "no request was seen"),
    ],
)
def test_bad_input(words, code, said):
    done = subprocess.run([*TRACE, *words], capture_output=True, text=True)
    assert (done.returncode, said in done.stderr) == (code, True)


def test_an_objects_name_stays_text_in_the_terminal_and_the_page():
    name = '\x1b[2J"><img src=x onerror=alert(1)>'
    write = f"gcsfs.GCSFileSystem().pipe_file({'any/' + name!r}, b'x')"
    source = f"import gcsfs\nfor _ in range(3): {write}"
    done = trace(source, "-o", "page.html")
    assert "\x1b" not in done.stderr
    with browsing(Path("page.html").absolute()) as page:
        assert page.locator("img").count() == 0
        assert name[1:] in page.locator(".finding").first.inner_text()
        page.locator("canvas").hover(position={"x": 900, "y": 30})
        assert name[1:] in page.locator("#details").inner_text()
        assert page.locator("img").count() == 0


def test_on_the_gcs_backend_it_only_watches(serve):
    admin = serve("--network=20ms,100MB/s")
    admin.write(Location("shared", "model"), bytes(10_000))
    Path("train.py").write_text(
        "import gcsfs\n"
        "from google.cloud import storage\n"
        "with gcsfs.GCSFileSystem().open('shared/model', cache_type='none') as file:\n"
        "    for _ in range(10): file.read(1000)\n"
        "storage.Client().bucket('shared').blob('out').upload_from_string(b'x' * 5000)\n"
    )
    options = ["--perf-backend=gcs", f"--perf-endpoint={admin.endpoint}", "--perf-trace=."]
    done = subprocess.run([*TRACE, *options, "--", sys.executable, "train.py"], capture_output=True)
    assert b"measured time" in done.stderr
    reads, (write,) = ([e for e in events() if e["cat"] == k] for k in ("download", "upload"))
    assert [(e["args"]["offset"], e["args"]["site"]) for e in reads] == [
        (1000 * number, "train.py:4") for number in range(10)
    ]
    assert min(event["dur"] for event in reads) > 19_000
    assert (write["args"]["site"], write["args"]["bytes"] > 5000) == ("train.py:5", True)
    assert admin.read(Location("shared", "out")) == b"x" * 5000


def test_serve_sums_up_when_it_is_stopped(serve, capfd):
    import requests

    admin = serve()
    admin.write(Location("shared", "model"), bytes(1000))
    with requests.Session() as session:
        session.trust_env = False
        for start in range(10):
            session.get(
                f"{admin.endpoint}/shared/model", headers={"Range": f"bytes={start}-{start}"}
            )
    admin.process.terminate()
    assert admin.process.wait() == 0
    said = capfd.readouterr().err
    assert "modelled time on gcs: 404 ms\nrequests: 10 (10 downloads)" in said
    assert "1. small reads in series" in said


def test_a_file_becomes_the_object_that_it_is_given_the_name_of():
    program = "import gcsfs; print(gcsfs.GCSFileSystem().find('own'))"
    sources = (
        "--from=data/0=gs://own/m.pt",
        "--from=data/1=gs://own/folder",
        "--from=data/2=gs://own/v1.0/",
    )
    assert trace(program, *sources).stdout == "['own/folder/1', 'own/m.pt', 'own/v1.0/2']\n"


def test_the_programs_children_end_with_it():
    done = trace(
        """\
        from subprocess import DEVNULL, Popen
        quiet = {"stdout": DEVNULL, "stderr": DEVNULL}
        print(Popen(["tail", "-f", "/dev/null"], start_new_session=True, **quiet).pid)
        """
    )
    assert not psutil.pid_exists(int(done.stdout))


@pytest.mark.parametrize(
    ("step", "options", "said"),
    [
        ("time.sleep(0.256)", ["--step-time=0.256"], "is idle 25% of the run"),
        ("pass", ["--step-time=0.256", "--steps=10"], "25% of the run (modelled) if requests and"),
        ("pass", ["--step-time=0.256"], "no step was found"),
    ],
)
def test_the_share_for_which_the_accelerator_waits(step, options, said):
    assert (
        said
        in trace(READS.replace('\nprint("done"', f'\n    {step}\nprint("done"'), *options).stderr
    )


def test_the_page_zooms_and_a_finding_lights_up_its_requests():
    lookups = "for _ in range(10): urlopen(Request(url, method='HEAD'))"
    trace(READS + lookups, "-o", "page.html")
    with browsing(Path("page.html").absolute()) as page:
        assert page.locator("#shown").inner_text() == "20 of 20 lit, 1.14 s shown"
        page.locator(".finding").first.click()
        assert page.locator("#shown").inner_text().startswith("10 of 20 lit")
        page.locator("canvas").hover(position={"x": 1000, "y": 30})
        assert "train.py:7" in page.locator("#details").inner_text()
        page.mouse.wheel(0, -800)
        page.wait_for_function("() => view.time[1] - view.time[0] < 0.2")
