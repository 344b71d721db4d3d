import pytest
from scipy.stats import t

from gcsperf.gate import student


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 7, 30, 61])
@pytest.mark.parametrize("probability", [0.5, 0.975, 0.9995])
def test_it_agrees_with_scipy(freedom, probability):
    expected = t.ppf(probability, freedom)
    assert student.quantile(freedom, probability) == pytest.approx(expected, rel=1e-9, abs=1e-9)
