"""The ranges, the search and the choice, on figures that are worked out."""

import itertools
import math
import os

import pytest

from gcsperf import cli
from gcsperf.measure.command import Command
from gcsperf.studies.tuning import choosing, search
from gcsperf.studies.tuning.journal import Journal
from gcsperf.studies.tuning.programs import CommandLine
from gcsperf.studies.tuning.space import Varied
from gcsperf.studies.tuning.tries import Limits, Try

MIB = 2**20
VARIED = [
    Varied.parse(text)
    for text in ("BLOCK=256KiB..64MiB", "THREADS=1..32", "CACHE=none,readahead,blockcache")
]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("A=1..32", "1 2 3 4 6 8 12 16 24 32"),
        ("A=0..3", "0 1 2 3"),
        ("A=100..120", "100 105 110 115 120"),
        ("A=1MiB,auto,web", "1048576 auto web"),
        ("A=1MiB..3MiB", "1048576 2097152 3145728"),
        ("A = 8, 1kb,2", "2 8 1000"),
        ("A=0.5..0.5", "0.5"),
        ("A=b,../a,b", "b ../a"),
        ("bucket-type=Flat,rapid", "flat rapid"),
    ],
)
def test_values(text, values):
    assert " ".join(Varied.parse(text).values) == values


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("--vary=THREADS=8..1", "THREADS=8..1: is an empty range"),
        ("--vary=THREADS=1-32", "THREADS=1-32: is no range"),
        ("--vary=THREADS=1..", "THREADS=1..: is no range"),
        ("--vary=THREADS=a..z", "THREADS=a..z: is no range"),
        ("--vary=THREADS=", "THREADS=: has an empty value"),
        ("--vary=THREADS", "write NAME=A,B,C"),
        ("--vary=A=1 --vary=A=2", "A is given twice"),
        ("--vary=A=1 --max-memory=lots", "--max-memory=lots: must be a size"),
        ("--vary=A=1 --perf-bucket=gs://real", "only when told to"),
    ],
)
def test_bad_input_is_refused_by_name(capsys, given, said):
    assert cli.main(["tune", *given.split(), "--", "true"]) == 4
    assert said in capsys.readouterr().err


def loader(settings):
    """24 shards of 8 MiB. A large block wastes bytes, and threads cost a little each."""
    block, threads = int(settings["BLOCK"]), int(settings["THREADS"])
    if settings["CACHE"] == "blockcache" and block > 8 * MIB:
        return Try(settings, failure="it broke")
    reads = 64 if settings["CACHE"] == "none" else math.ceil(8 * MIB / block)
    seconds = math.ceil(24 / threads) * (0.04 * reads + max(block, 8 * MIB) / 2e8) + threads / 500
    return Try(settings, seconds, seconds, reads * 1e-5, threads * block, requests=reads)


@pytest.mark.parametrize("limits", [Limits(), Limits(memory=32 * MIB)])
@pytest.mark.parametrize("seed", range(5))
def test_forty_tries_come_near_the_best_of_the_grid(seed, limits):
    names = [each.name for each in VARIED]
    grid = itertools.product(*(each.values for each in VARIED))
    best = choosing.best([loader(dict(zip(names, values, strict=True))) for values in grid], limits)
    tries = search.search(VARIED, limits, 39, seed, 2, lambda batch: list(map(loader, batch)))
    assert len(tries) <= 39
    assert choosing.best(tries, limits).seconds <= 1.1 * best.seconds


def test_the_cheaper_wins_within_noise_and_the_front_has_no_beaten_try():
    fastest, cheaper, beaten, lean, failed = tries = [
        Try({"A": "1"}, 1, 1, dollars=3, memory=100 * MIB),
        Try({"A": "2"}, 1.005, 1.005, dollars=2, memory=100 * MIB),
        Try({"A": "3"}, 2, 2, dollars=2, memory=100 * MIB),
        Try({"A": "4"}, 3, 3, dollars=2, memory=50 * MIB),
        Try({"A": "5"}, failure="it broke"),
    ]
    assert choosing.front(tries, Limits()) == [cheaper, lean]
    assert choosing.front(tries, Limits(memory=60 * MIB)) == [lean]
    assert choosing.front([fastest, beaten, failed], Limits(dollars=1)) == []


def test_a_setting_has_an_effect_if_it_differs_from_today_alone():
    today, *others = Try({}, 8, 8), Try({"A": "8"}, 1, 1), Try({"A": "16"}, 1, 1)
    assert choosing.has_effect("A", [today, *others])
    assert choosing.has_effect("A", [Try({}, 1, 1), others[0]]) is False
    assert choosing.has_effect("A", [Try({"A": a}, failure="it broke") for a in "12"]) is None


def test_a_shells_variable_is_no_place():
    command = CommandLine(Command(["load ${A} {B}"]))
    assert (command.has_place_for("A"), command.has_place_for("B")) == (False, True)
    assert command.filled_in({"A": "1", "B": "2"}) == ["load ${A} 2"]


def test_a_journal_outlives_the_programs_output_and_not_an_edit(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (output := tmp_path / "metrics.json").touch()
    Journal("search", [str(output)], began=0).add(Try({}, 1, 1, requests=8))
    os.utime(output, (5, 5))
    resumed = Journal("search", [str(output)], began=0)
    assert len(resumed.tries) == 1
    assert not resumed.is_outdated_by(Try({}, 2, 1, requests=8))
    assert resumed.is_outdated_by(Try({}, 1, 1, requests=9))
    assert Journal("search", [str(output)], began=9).tries == []


def test_half_a_line_in_the_journal_costs_only_its_own_try(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    Journal("search", [], began=0).add(Try({}, 1, 1))
    (file,) = tmp_path.rglob("*.jsonl")
    file.write_bytes(file.read_bytes() + b'{"sett')
    Journal("search", [], began=0).add(Try({}, 2, 2))
    assert [each.modelled_seconds for each in Journal("search", [], began=0).tries] == [1, 2]
