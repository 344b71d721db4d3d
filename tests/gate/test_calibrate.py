"""The timing rule, replayed on the committed recordings."""

import functools

import pytest

from bench import calibrate
from bench.recording import FOLDER, load


@functools.cache
def all_cases():
    return calibrate.all_cases([FOLDER / f"{name}.jsonl" for name in calibrate.NAMES])


@pytest.mark.parametrize("name", calibrate.NAMES)
@pytest.mark.parametrize(
    ("rule", "most"),
    [
        ("stored", 200),
        ("paired", 60),
        ("stored", 2000),
        ("paired", 400),
    ],
)
def test_unchanged_code_raises_no_alarm_where_stock_does(rule, name, most):
    rates = calibrate.replay(all_cases()[rule, name], 1, most)
    assert rates.regressed <= 0.0005
    assert rates.stock > 0.1


@pytest.mark.parametrize(
    ("rule", "name", "slowdown", "most", "least"),
    [
        ("paired", "calm", 1.15, 1000, 0.9),
        ("paired", "busy", 1.3, 100, 0.95),
        ("stored", "calm", 1.5, 1000, 0.9),
    ],
)
def test_slowdowns_are_caught(rule, name, slowdown, most, least):
    assert calibrate.replay(all_cases()[rule, name], slowdown, most).regressed >= least


@pytest.mark.parametrize("constant", ["BUSY", "CONTENTION"])
def test_without_its_allowance_for_other_work_the_replay_finds_false_alarms(monkeypatch, constant):
    monkeypatch.setattr(f"gcsperf.gate.constants.{constant}", calibrate.REMOVED[constant])
    assert calibrate.replay(all_cases()["stored", "crowded"], 1, 300).regressed > 0.005


def test_the_two_sides_never_share_a_trial():
    for case in calibrate.stored_cases(load(FOLDER / "calm.jsonl")):
        assert not set(map(id, case.old)) & set(map(id, case.new))
