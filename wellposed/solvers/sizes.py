"""How large a variable is, by its start and its bounds."""

import numpy as np

from wellposed.expressions.bridge import Array


def declared_size(start: Array, lower: Array, upper: Array) -> Array:
    """The size that a declaration suggests for each variable; 0 where it tells nothing."""
    sides = np.abs([lower, upper])
    nearest = np.where(sides > 0, sides, np.inf).min(axis=0)
    return np.where(start != 0, np.abs(start), np.where(np.isfinite(nearest), nearest, 0))
