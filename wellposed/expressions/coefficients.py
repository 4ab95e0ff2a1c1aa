"""Jacobians and Hessians that are the same for all x and p, read off a tape."""

from contextlib import suppress

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Indices, Mask
from wellposed.expressions.intervals import constants
from wellposed.expressions.linear import Linear, TooLarge
from wellposed.expressions.operations import TABLE
from wellposed.expressions.tape import Tape


class Coefficients:
    """`degrees` are those of the tape's entries in its first `n` inputs."""

    def __init__(self, tape: Tape, degrees: Floats, n: int) -> None:
        self._tape, self._n, self._degrees = tape, n, np.append(degrees, 0)
        self._linear = Linear(tape, constants(tape, degrees))

    def _slopes(self, entries: Indices) -> tuple[Mask, sp.csr_array]:
        terms = self._linear.expand(entries)
        rows = np.arange(len(entries)).repeat(np.diff(terms.indptr))
        direct = terms.indices < self._n
        varying = rows[~direct & (self._degrees[terms.indices] > 0)]
        starts = np.append(0, direct.cumsum())[terms.indptr]
        parts = terms.data[direct], terms.indices[direct], starts
        return np.bincount(varying, minlength=len(entries)) == 0, sp.csr_array(
            parts, (len(entries), self._n)
        )

    def slopes(self, entries: Indices) -> tuple[Mask, sp.csr_array]:
        """Which of these entries have a constant gradient, and a sparse row that holds for each."""
        with suppress(TooLarge):
            return self._slopes(entries)
        return np.zeros(len(entries), bool), sp.csr_array((len(entries), self._n))

    def hessian(self, entry: int) -> sp.csc_array | None:
        """The upper triangle of an entry's Hessian, if that is constant; else None."""
        tape = self._tape
        if self._degrees[entry] <= 1:
            return sp.csc_array((self._n, self._n))
        with suppress(TooLarge):
            terms = self._linear.expand(np.array([entry]))
            curved = self._degrees[terms.indices] > 1
            atoms, weights = terms.indices[curved], terms.data[curved]
            if not len(atoms):
                return sp.csc_array((self._n, self._n))
            # A quadratic atom is a square, or else a product of two operands that both vary.
            first, last = tape.operand(atoms), tape.operand(atoms, tape.counts[atoms] - 1)
            if all(TABLE[op].exponents for op in np.flatnonzero(np.bincount(tape.ops[atoms]))):
                second = np.where(self._degrees[last] == 0, first, last)
                (fixed, left), (also, right) = self._slopes(first), self._slopes(second)
                if (fixed & also & (self._degrees[first] == 1)).all() and (
                    self._degrees[atoms] == 2
                ).all():
                    left.data *= weights.repeat(np.diff(left.indptr))
                    half = left.T @ right
                    return upper(half + half.T)
        return None


def upper(matrix: sp.sparray) -> sp.csc_array:
    """The upper triangle of a sparse matrix, by sorted columns."""
    matrix = sp.csc_array(matrix)
    matrix.sort_indices()
    kept = matrix.indices <= np.arange(matrix.shape[1]).repeat(np.diff(matrix.indptr))
    starts = np.append(0, kept.cumsum())[matrix.indptr]
    return sp.csc_array((matrix.data[kept], matrix.indices[kept], starts), matrix.shape)
