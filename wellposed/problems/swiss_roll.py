"""The Swiss roll: a smooth function on a sheet that is rolled up in three dimensions."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wellposed._types import Floats

_TERCILE = 0.2  # a third of the sheet has a target above this, and a third below its negative


@dataclass(frozen=True)
class RollSample:
    """Points of the roll.

    Attributes:
        X: Their positions, and any columns of noise.
        y: The target, sin(4πu) cos(πv).
        classes: 0, 1 or 2 for a low, middle or high target.
        sheet: Their coordinates (u, v) on the unrolled sheet, the unit square.
    """

    X: Floats
    y: Floats
    classes: NDArray[np.intp]
    sheet: Floats


def make_swiss_roll(
    n: int, *, noise_columns: int = 0, seed: int | np.random.Generator = 0
) -> RollSample:
    """Draw `n` points x = (t cos t, 21v, t sin t) with t = 1.5π(1 + 2u), less the roll's mean.

    `noise_columns` standard normal columns are appended. Every `seed` gives the same roll.
    """
    rng = np.random.default_rng(seed)
    sheet = rng.random((n, 2))
    u, v = sheet.T
    t = 1.5 * np.pi * (1 + 2 * u)
    X = np.column_stack([t * np.cos(t), 21 * v, t * np.sin(t)]) - (2, 10.5, 2 / (3 * np.pi))
    y = np.sin(4 * np.pi * u) * np.cos(np.pi * v)
    X = np.hstack([X, rng.standard_normal((n, noise_columns))])
    return RollSample(X, y, np.digitize(y, [-_TERCILE, _TERCILE]), sheet)
