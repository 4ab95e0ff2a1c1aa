"""The standard form as a textbook writes it: h(x) = 0 and c(x) <= 0."""

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats
from wellposed.nlp.problem import Problem


class OneSided:
    """(h, c) = pick @ (g(x), x) - offset. A row with two bounds gives two entries of c.

    Without `bounds_as_rows`, and for fixed variables, the bounds are left to the inner solver.
    """

    def __init__(self, problem: Problem, bounds_as_rows: bool) -> None:
        lower, upper = problem.all_bounds()
        equal, is_row = lower == upper, np.arange(len(lower)) < problem.m
        sided = ~equal & (is_row | bounds_as_rows)
        masks = equal & is_row, sided & np.isfinite(upper), sided & np.isfinite(lower)
        self.rows = np.concatenate([np.flatnonzero(mask) for mask in masks])
        self.signs = np.repeat([1.0, 1.0, -1.0], [mask.sum() for mask in masks])
        self.equalities = int(masks[0].sum())
        self.offset = np.where(self.signs > 0, upper[self.rows], -lower[self.rows])
        places = np.arange(len(self.rows)), self.rows
        self.pick = sp.csc_array((self.signs, places), shape=(len(self.rows), len(lower)))

    def split(self, stacked: Floats) -> tuple[Floats, Floats]:
        """The entries that belong to h, and those that belong to c."""
        return stacked[: self.equalities], stacked[self.equalities :]
