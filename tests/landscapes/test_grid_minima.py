import numpy as np
import pytest

import wellposed as wp
from wellposed.landscapes.grid import other_grid_minima
from wellposed.models.lme import LMEWarning


def others(X, f, known, period=0.0):
    X = np.reshape(X, (len(f), -1))
    return other_grid_minima(X, np.array(f), np.array(known), np.full(X.shape[1], period)).tolist()


def test_a_well_of_a_grid_that_is_not_drawn_is_warned_of_and_can_be_added():
    a, b, _ = (X := np.mgrid[-2:2:9j, -2:2:7j, 1:4].reshape(3, -1).T).T
    f = (a**2 - 1) ** 2 + 0.1 * a + b**2
    with pytest.warns(LMEWarning, match="minima of the grid that are not drawn: 1"):
        lme = wp.LME().fit(X, f, held_out=(X, f))
    lme.fit(X, f, minima=[*lme.minima_, *lme.report_.unresolved], held_out=(X, f))
    assert X[lme.minima_].tolist() == [[-1, 0, 1], [1, 0, 1]]
    assert lme.report_.passed and not lme.report_.unresolved


def test_a_level_floor_counts_once_and_a_shelf_not_at_all():
    assert others(range(11), [0, 0, 3, 3, 3, 5, 2, 2, 4, 1, 6], [0]) == [9, 6]


def test_a_whole_turn_has_no_ends():
    f = [0, 2, 3, 4, 2, 1]
    assert others(range(6), f, [0], period=6) == []
    assert others(range(6), f, [0], period=12) == [5]


def test_scattered_rows_are_no_grid():
    X = np.random.default_rng(0).random((50, 3))
    assert others(X[:, :2], X[:, 2], [0]) == others(X[:, 0], X[:, 2], [0]) == []
