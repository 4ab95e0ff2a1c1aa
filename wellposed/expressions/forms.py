"""The numerical test of quadratic terms whose curvature no rule gives."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from wellposed._types import Indices, Mask
from wellposed.expressions.linear import MAX_WORK, Linear, TooLarge
from wellposed.expressions.semidefinite import ROUNDING, semidefinite

# A term this much smaller than another in the same entry of a Hessian is all but rounded away.
_FAINT = 1e-11
_UNDERFLOW = 1e-290  # A term below this may be lost on the way.


class Forms:
    """The quadratic parts of some entries: weighted sums of products of affine entries.

    `factors` holds the two factors of each such product, and -1 for every other entry. With
    `whole`, the entries are quadratic, and their linear terms count as products with one more
    variable that is 1. Then a semidefinite form is a sum of squares.
    """

    def __init__(self, linear: Linear, factors: Indices, entries: Indices, *, whole: bool) -> None:
        self._count, self._width = len(entries), len(linear.tape) + 1
        terms = linear.expand(entries).tocoo()
        atoms, one = terms.col, self._width - 1
        left, right = np.append(factors, [[-1], [-1]], axis=1)[:, atoms]
        product = left >= 0
        kept = product | whole
        self._owners, self._weights = terms.row[kept].astype(np.intp), terms.data[kept]
        self._squares = ((left == right) & product)[kept]
        sides = np.where(product, left, atoms)[kept], np.where(product, right, one)[kept]
        self._sides = [linear.expand(side) for side in sides]
        if not whole:
            for side in self._sides:
                side.data[side.indices == one] = 0
                side.eliminate_zeros()

    def semidefinite(self, sign: int) -> Mask:
        """For each entry, whether this multiple of its quadratic part is convex."""
        weights = sign * self._weights
        harmless = self._squares & (weights > 0)
        passed = self._test(weights, ~harmless)
        again = ~passed & (np.bincount(self._owners, harmless, self._count) > 0)
        if again.any():
            passed |= again & self._test(weights, again[self._owners])
        return passed

    @np.errstate(all="ignore")
    def _test(self, weights: Any, chosen: Mask) -> Mask:
        """Each entry gets its own copies of the variables, so that all are tested at once."""
        owners, weights = self._owners[chosen], weights[chosen]
        left, right = (side if chosen.all() else side[chosen] for side in self._sides)
        counts = np.diff(left.indptr), np.diff(right.indptr)
        if counts[0].astype(float) @ counts[1] > MAX_WORK:
            raise TooLarge
        if not (left.nnz and right.nnz):
            return np.ones(self._count, bool)
        keys = np.concatenate([
            owners.repeat(count) * self._width + side.indices
            for count, side in zip(counts, (left, right), strict=True)
        ])  # fmt: skip
        keys, columns = np.unique(keys, return_inverse=True)
        shape, owner = (len(owners), len(keys)), keys // self._width

        def assemble(u: Any, v: Any) -> Any:
            first = sp.csr_array((u, columns[: left.nnz], left.indptr), shape)
            half = first.T @ sp.csr_array((v, columns[left.nnz :], right.indptr), shape)
            return sp.csr_array(half + half.T)

        u, v = left.data * weights.repeat(counts[0]), right.data
        hessian, slack = assemble(u, v), np.full(len(keys), ROUNDING)
        # Rounding is forgiven only where it cannot have swallowed a whole term, as it does the
        # second in 1e20 (x + y)² - (x - y)². Elsewhere it counts against the form.
        u, v, most = np.abs(u), np.abs(v), np.bincount(columns).max()
        least = u.min() * v.min()
        if not (least > _UNDERFLOW and most**2 * u.max() * v.max() < least / _FAINT):
            gross = assemble(u, v)
            spread = gross.multiply(assemble(1 / u, 1 / v)).tocoo()
            strict = np.bincount(owner[spread.row], ~(spread.data < 1 / _FAINT), self._count) > 0
            if strict.any():
                scale = 1 / np.sqrt(np.abs(hessian.diagonal()))
                lost = np.nan_to_num((gross @ scale) / (abs(hessian) @ scale), nan=1, posinf=1)
                slack = np.where(strict[owner], -ROUNDING * lost, slack)
        return np.bincount(owner, ~semidefinite(hessian, slack), self._count) == 0
