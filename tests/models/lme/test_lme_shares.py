"""Shares against true descents, and numbers beside a large constant."""

import numpy as np
import pytest

import wellposed as wp

TIMES = np.linspace(0, 6, 25)
SIGNAL = np.sin(2 * TIMES + 0.5) * np.exp(-0.2 * TIMES) + np.random.default_rng(0).normal(
    0, 0.1, 25
)
LOWER, UPPER = np.array([0.1, 0.3, 0]), np.array([2, 5, 2 * np.pi])


def misfit(X):
    """It falls so steeply in the amplitude that a neighbour graph jumps the ridges in frequency."""
    return ((SIGNAL - X[:, :1] * np.sin(X[:, 1:2] * TIMES + X[:, 2:])) ** 2).sum(axis=1)


def true_shares(minima):
    U, width = np.random.default_rng(1).random((1000, 3)), UPPER - LOWER
    for _ in range(300):
        there = (misfit(LOWER + (U + 1e-6 * way) * width) for way in np.eye(3))
        down = misfit(LOWER + U * width)[:, None] - np.column_stack(list(there))
        down[:, :2] *= np.where(down > 0, U < 1, U > 0)[:, :2]
        U += 0.006 * down / (np.linalg.norm(down, axis=1, keepdims=True) + 1e-300)
        U[:, :2] = U[:, :2].clip(0, 1)
    apart = U[:, None] - (minima - LOWER) / width
    apart[..., 2] -= apart[..., 2].round()
    return np.bincount(np.linalg.norm(apart, axis=2).argmin(axis=1), minlength=len(minima)) / len(U)


def test_shares_are_right_where_the_neighbour_graph_is_wrong_throughout():
    s = wp.Landscape(misfit, LOWER, UPPER, periodic=[2], vectorized=True).sample(seed=2)
    lme = wp.LME().fit(s)
    assert lme.basin_volumes_ == pytest.approx(true_shares(s.X[s.minima]), abs=0.06)


def test_passes_keep_their_digits_beside_a_large_constant():
    def wells(x):
        return -1234.5 + 0.01 * ((x[0] ** 2 - 1) ** 2 + x[1] ** 2)

    lme = wp.LME().fit(wp.Landscape(wells, [-1.7] * 2, [1.7] * 2).sample(seed=0))
    assert "passes -1234.49 " in " ".join(repr(lme.report_).split())
