from bench import calibrate
from tests.builders import trials


def test_the_replay_tells_the_gate_from_stock():
    recording = {"row": list(trials(count=60, noise=0.06))}
    unchanged, slower = (calibrate.replay(recording, factor, 150) for factor in (1, 1.5))
    assert (unchanged.pairs, unchanged.gate, slower.gate) == (150, 0, 150)
    assert unchanged.stock > 5


def test_the_two_sides_never_share_a_trial():
    for old, new in calibrate.pairs(trials(count=30), 200):
        assert not {t.times for t in old} & {t.times for t in new}
