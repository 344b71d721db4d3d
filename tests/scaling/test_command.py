"""`gcsperf scale` and the gate on growth, with real ranks."""

import json
import sys

import pytest

from gcsperf import cli
from tests.browser import browsing

CALLS = """
import http.client, math, os, pytest

def call(method, path):
    link = http.client.HTTPConnection(os.environ["STORAGE_EMULATOR_HOST"].removeprefix("http://"))
    link.request(method, path)
    link.getresponse().read()
    link.close()
"""
KNOWN = """
LAWS = {
    "constant": lambda rank: 3 * (rank.index == 0),
    "logarithmic": lambda rank: int(math.log2(rank.size)) * (rank.index == 0),
    "linear": lambda rank: 2,
    "quadratic": lambda rank: rank.size - 1,
    "broken": lambda rank: 1 // (rank.size - 4),
}

def pair_up(ranks):
    pairs = 0
    for _ in range(ranks):
        for _ in range(ranks):
            pairs += 1

def look_up(rank, law):
    for round in rank.rounds():
        with round.timed():
            for number in range(LAWS[law](rank)):
                call("HEAD", f"/{rank.folder.bucket}/{number}")
            if law == "linear":
                pair_up(rank.size)

@pytest.mark.parametrize("law", LAWS)
def test_law(measure, cpu_process, bucket, law):
    measure(look_up, on=cpu_process.of(2), bucket=bucket, law=law)

def test_alone(measure, cpu_process, bucket):
    measure(look_up, on=cpu_process, bucket=bucket, law="constant")
"""
LISTING = """
def read(rank, data):
    for round in rank.rounds():
        with round.timed():
            if rank.index == 0 or os.environ["SLOW"] == "all":
                call("GET", f"/storage/v1/b/{data.bucket}/o?prefix={data.prefix}/")
            call("GET", f"/{data.bucket}/{data.prefix}/{rank.index}")

@pytest.mark.perf_scale(ranks=(2, 3, 4), to=1024)
def test_read(measure, cpu_process, process_group, bucket):
    data = measure.fill(bucket, {str(rank): 10 for rank in range(process_group.size)})
    measure(read, on=cpu_process.of(process_group.size), bucket=bucket, rounds=1, data=data)
"""
OBJECTS = """
def look_up(rank, objects):
    for round in rank.rounds():
        with round.timed():
            for number in range(objects):
                call("HEAD", f"/{rank.folder.bucket}/{number}")

@pytest.mark.parametrize("objects", [5])
def test_objects(measure, cpu_process, bucket, objects):
    measure(look_up, on=cpu_process, bucket=bucket, objects=objects)
"""


def test_known_orders_give_their_exact_requests(project, capsys):
    project.write(CALLS + KNOWN)
    code = cli.main(
        ["scale", "perf", "--ranks=2,4,8", "--to=1024", "--json=out.json", "-o", "a.html"]
    )
    said = " ".join(capsys.readouterr().out.split())
    rows = json.loads((project.path / "out.json").read_text())["rows"]
    assert {row["growth"]["requests"]: row["predicted"]["requests"] for row in rows} == {
        "constant": 3,
        "logarithmic": 10,
        "linear": 2048,
        "quadratic": 1024 * 1023,
    }
    assert rows[1]["predicted"]["modelled_seconds"] == pytest.approx(10 * 0.0286, rel=1e-3)
    assert "computing is quadratic in perf/test_x.py:18 pair_up" in said
    assert "A prediction for 1,024 ranks, which is 128 times the ranks measured" in said
    assert "test_law[broken]: at 4 ranks: rank" in said
    assert "test_alone: it runs on one fixed rank" in said
    assert code == 1
    with browsing(project.path / "a.html") as page:
        assert page.locator("circle").count() == 4 * 2 * 3


def test_a_parameter_grows_alone(project):
    project.write(CALLS + OBJECTS)
    assert cli.main(["scale", "perf", "--grow=objects=2,4,6:1e6", "--json=out.json"]) == 0
    (row,) = json.loads((project.path / "out.json").read_text())["rows"]
    assert row["predicted"]["requests"] == 10**6
    assert row["predicted"]["modelled_seconds"] == pytest.approx(28_600, rel=1e-3)


def test_every_rank_listing_fails_on_growth_with_its_cost(project):
    project.write(CALLS + LISTING)
    gate = ("perf", "--perf-gate=portable", "-k", "scale")
    assert project.run(*gate, "--benchmark-save=base").ret == 0
    assert project.run(*gate, "--benchmark-compare").ret == 0
    result = project.run(*gate, "--benchmark-compare", slow="all")
    assert result.ret == 1
    said = " ".join(result.stdout.str().split())
    assert "growth of list requests constant -> linear" in said
    assert "predicted requests 1026 -> 3072" in said
    assert "every rank lists the folder: 1,024 lists of 1,024 names, at perf/test_x.py" in said


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--ranks=2,4"], "too few sizes"),
        (["--ranks=2,2,4"], "too few sizes"),
        (["--ranks=2,4,4096"], "at most 128 ranks"),
        (["--to=0"], "must be at least 1"),
        (["--grow=depth=1,2,3"], "write NAME=SIZES:TARGET"),
        (["--egress-quota=0"], "must be above 0"),
    ],
)
def test_bad_input(capsys, arguments, said):
    assert cli.main(["scale", *arguments]) == 4
    assert said in capsys.readouterr().err


EVERY_RANK_WRITES = """
import os, sys, urllib.request
for rank in range(int(sys.argv[1])):
    if not os.fork():
        os.environ["RANK"] = str(rank)
        url = f"{os.environ['STORAGE_EMULATOR_HOST']}/any/{rank}"
        urllib.request.urlopen(urllib.request.Request(url, b"x", method="PUT")).close()
        os._exit(0)
for _ in range(int(sys.argv[1])):
    os.wait()
"""


def test_a_command_is_predicted(pytester):
    pytester.makepyfile(job=EVERY_RANK_WRITES)
    command = ("--", sys.executable, "job.py", "{RANKS}")
    scaling = ("--ranks=1,2,3", "--to=500", "--json=out.json")
    assert pytester.run("gcsperf", "scale", *scaling, *command).ret == 0
    (row,) = json.loads((pytester.path / "out.json").read_text())["rows"]
    assert row["predicted"]["requests"] == 500


@pytest.mark.nightly
def test_a_command_is_gated_only_against_as_many_ranks(pytester):
    pytester.makepyfile(job=EVERY_RANK_WRITES)
    command = ("--", sys.executable, "job.py", "{RANKS}")
    assert pytester.run("gcsperf", "run", "--benchmark-json=two.json", *command).ret == 0
    result = pytester.run(
        "gcsperf", "run", "--perf-ranks=1", "--benchmark-compare=two.json", *command
    )
    assert result.ret == 4
    assert "ranks 2 -> 1" in " ".join([*result.outlines, *result.errlines])
