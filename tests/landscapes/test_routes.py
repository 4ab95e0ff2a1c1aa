import numpy as np
import pytest

import wellposed as wp
from wellposed.models.lme import LMEWarning


def ridge(gap):
    """Two wells, parted by a thin ridge 21 high, which may fall to 1 at (0, -1.4)."""

    def f(X):
        x, y = X.T
        wall = 20 * np.exp(-((x / 0.12) ** 2)) * (1 - gap * np.exp(-(((y + 1.4) / 0.3) ** 2)))
        return (x**2 - 1) ** 2 + 0.2 * x**2 * y**2 + 0.1 * y**2 + wall

    return wp.Landscape(f, [-2, -2], [2, 2], vectorized=True).sample(progress=False)


@pytest.mark.parametrize(("gap", "height"), [(1, 1.196), (0, 21)])
def test_the_samples_lead_through_a_gap_but_never_over_a_ridge(gap, height):
    heights, exact = ridge(gap).measured
    assert heights[0, 1] == pytest.approx(height, abs=0.005)
    assert exact[0, 1]


def test_a_pass_above_the_samples_way_fails_the_report():
    with pytest.warns(LMEWarning, match="lower way"):
        lme = wp.LME().fit(ridge(1), passes=[[0, 21], [21, 0]])
    assert not lme.report_.passed


@pytest.mark.parametrize(("tilt", "kinds"), [(0, 1), (3e-4, 2)])
def test_a_constant_makes_no_copies(tilt, kinds):
    m = wp.Model()
    x = m.continuous("x", lower=-2, upper=2)
    m.minimize(1e6 + (x**2 - 1) ** 2 + tilt * x)
    assert len(wp.multistart(m, 6, symmetric=True, progress=False)) == kinds
    s = wp.Landscape(m).sample(symmetric=True, budget=2000, progress=False)
    assert len(s.minima) == kinds
