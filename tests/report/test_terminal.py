from gcsperf.report import reasons
from tests.builders import judged, row


def test_a_faster_row_that_fails_says_which_figure_is_worse():
    old = row(seconds=4, download=152, bytes_down=6e6)
    new = row(seconds=1, download=8, bytes_down=16e6)
    assert reasons.in_full(judged(old, new))[-1] == "its time fell, but downloaded rose"
