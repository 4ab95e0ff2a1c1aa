"""Whether a sum of products of affine functions is convex, with no allowance for rounding."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from flint import arb, fmpq_mat

from wellposed.verify.proof.balls import ZERO
from wellposed.verify.proof.inertia import Congruence
from wellposed.verify.proof.sweep import MAX_PRODUCTS, Matrix, Vector

CONSTANT = -1  # the place of an affine function's constant, among its coefficients
# A singular matrix needs exact rational arithmetic, which is quick up to this size.
_EXACT_SIZE = 60


class Product(NamedTuple):
    weight: arb
    left: Vector
    right: Vector


def is_semidefinite(products: Sequence[Product], sign: int, *, whole: bool = False) -> bool:
    """Whether this multiple of the sum is convex or, with `whole`, nowhere negative."""
    doubtful = [p for p in products if not (p.left is p.right and sign * p.weight >= 0)]
    return _test(doubtful, sign, whole) or (
        len(doubtful) < len(products) and _test(products, sign, whole)
    )


def _test(products: Sequence[Product], sign: int, whole: bool) -> bool:
    if sum(len(p.left) * len(p.right) for p in products) > MAX_PRODUCTS:
        return False
    total: Matrix = defaultdict(arb)
    for weight, left, right in products:
        for i, u in left.items():
            for j, v in right.items():
                if whole or CONSTANT not in (i, j):
                    total[i, j] += (term := sign * weight * u * v)
                    total[j, i] += term
    kept = {place: value for place, value in total.items() if not value.is_zero()}
    rows = {row: k for k, row in enumerate(sorted({i for i, _ in kept}))}
    return _is_semidefinite({(rows[i], rows[j]): v for (i, j), v in kept.items()}, len(rows))


def _is_semidefinite(matrix: Matrix, size: int) -> bool:
    if not all(matrix.get((k, k), ZERO) > 0 for k in range(size)):
        return False
    dominance = [ZERO] * size
    for (i, j), value in matrix.items():
        dominance[i] += value if i == j else -abs(value)
    if all(value >= 0 for value in dominance):
        return True
    basis = Congruence(matrix, size)
    if basis.regular:
        return -1 not in basis.signs and basis.holds_for(matrix)
    if size > _EXACT_SIZE or not all(_is_fraction(value) for value in matrix.values()):
        return False
    negated = fmpq_mat(size, size)
    for place, value in matrix.items():
        negated[place] = -value.fmpq()
    # det(t I + M) has real roots, and none is positive if no coefficient is negative.
    return all(coefficient >= 0 for coefficient in negated.charpoly().coeffs())


def _is_fraction(value: arb) -> bool:
    return bool(value.is_exact() and 0 < abs(float(value)) < float("inf"))
