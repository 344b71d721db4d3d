import random

import pytest

from gcsperf.report import change_points

pytest.importorskip("ruptures")


def history(levels, noise, seed=0):
    chance = random.Random(seed)
    return [level * chance.lognormvariate(0, noise) for level in levels]


def test_a_step_is_found_where_it_is_across_runs_without_the_figure():
    (point,) = change_points.find([*history([1] * 20, 0.01), None, *history([1.08] * 20, 0.01)])
    assert (point.last_before, point.first_after) == (19, 21)
    assert point.after / point.before == pytest.approx(1.08, abs=0.01)


def test_a_creep_of_half_a_percent_a_run_shows():
    found = change_points.find(history([1.005**n for n in range(60)], 0.02))
    assert found[-1].after / found[0].before > 1.2


def test_noise_and_one_slow_night_are_seldom_a_change():
    nights = [1] * 30 + [3] + [1] * 30
    assert len([s for s in range(200) if change_points.find(history(nights, 0.05, s))]) <= 4
