"""The inertia of every symmetric matrix in a matrix of balls, by Sylvester's law.

Floating point proposes a basis W in which K is close to a diagonal S of signs. If each row of
W'KW - S sums to less than 1 in size, so is its 2-norm, and no eigenvalue crosses zero on the way
from S to W'KW. Then W and K are regular, and K has the signs of S.
"""

from itertools import islice, starmap

import numpy as np
from flint import arb, arb_mat

from wellposed._interrupt import checkpoint
from wellposed._types import Floats
from wellposed.expressions.graph import connected
from wellposed.verify.proof.sweep import Matrix

# The bound on the rows of W'KW - S that a basis must reach.
CONTRACTION = 0.5
# An eigenvalue below this share of the largest is mostly rounding error in double precision.
_RESOLVED = 1e-12
# Each round resolves that much more of the spectrum, and costs three products of matrices.
_ROUNDS = 3
# Each pass of equilibration takes the square root of the spread among the rows.
_PASSES = 10
# Smaller blocks are joined to about this size, at which the arithmetic outweighs the set-up.
_JOINED = 12


def _balls(values: Floats) -> arb_mat:
    return arb_mat(len(values), len(values), values.ravel().tolist())


def _floats(matrix: arb_mat) -> Floats:
    return np.array(list(map(float, matrix.entries()))).reshape(matrix.nrows(), matrix.ncols())


def _dense(matrix: Matrix, size: int) -> arb_mat:
    found = arb_mat(size, size)
    for place, value in matrix.items():
        found[place] = value
    return found


def _equilibrium(matrix: Floats) -> Floats:
    scale, sizes = np.ones(len(matrix)), np.abs(matrix)
    for _ in range(_PASSES):
        largest = (sizes * scale).max(axis=1, initial=0) * scale
        scale /= np.sqrt(np.where(largest > 0, largest, 1))
    return scale


def _whitening(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """A basis, the eigenvalues behind it, and the eigenvectors of those that are not resolved."""
    values, vectors = np.linalg.eigh(np.nan_to_num(matrix, posinf=0, neginf=0))
    floor = _RESOLVED * (np.abs(values).max(initial=0) or 1)
    basis = vectors / np.sqrt(np.maximum(np.abs(values), floor))
    return basis, values, vectors[:, np.abs(values) < floor]


class _Block:
    """W and S for one diagonal block. It is `unresolved` if doubles cannot tell its spectrum."""

    def __init__(self, matrix: Matrix, size: int) -> None:
        middle = np.zeros((size, size))
        for place, value in matrix.items():
            middle[place] = float(value)
        scale = _equilibrium(middle)
        basis, values, null = _whitening(middle * scale * scale[:, None])
        self.size, self.unresolved = size, bool(null.size)
        self.weakness = np.linalg.norm(null if null.size else basis, axis=1)
        self.W = _balls(scale[:, None] * basis)
        for _ in range(_ROUNDS - 1):
            if null.size:
                basis, values, null = _whitening(_floats(self._congruent(matrix)))
                self.W = (self.W * _balls(basis)).mid()
        self.regular = not null.size
        self.signs: list[int] = np.where(values > 0, 1, -1).tolist()

    def _congruent(self, matrix: Matrix) -> arb_mat:
        checkpoint()
        half = _dense(matrix, self.size) * self.W
        checkpoint()
        return self.W.transpose() * half

    def holds_for(self, matrix: Matrix) -> bool:
        for k, row in enumerate(self._congruent(matrix).tolist()):
            row[k] -= self.signs[k]
            if not sum(map(abs, row)) < CONTRACTION:
                return False
        return True


class Congruence:
    """W and the signs S, for the midpoint of a symmetric matrix. W has the matrix's own blocks.

    Attributes:
        regular: Whether the midpoint seems regular. Only `holds_for` proves anything.
        weakness: How far each row takes part in the directions where it is closest to singular.
    """

    def __init__(self, matrix: Matrix, size: int) -> None:
        i, j = np.array(list(matrix), np.intp).reshape(-1, 2).T
        sets = connected(i, j, size)
        order = np.argsort(sets, kind="stable")
        starts = np.flatnonzero(np.diff(sets[order], prepend=-1))
        cuts = starts[np.diff(starts // _JOINED, prepend=0) > 0]
        self._rows: list[list[int]] = [rows.tolist() for rows in np.split(order, cuts)]
        self._places = {
            row: (block, k) for block, rows in enumerate(self._rows) for k, row in enumerate(rows)
        }
        parts = zip(self._parts(matrix) or [], map(len, self._rows), strict=True)
        self._blocks = list(starmap(_Block, parts))
        self.regular = all(block.regular for block in self._blocks)
        self.signs = [sign for block in self._blocks for sign in block.signs]
        self.weakness, unresolved = np.zeros(size), any(b.unresolved for b in self._blocks)
        for rows, block in zip(self._rows, self._blocks, strict=True):
            self.weakness[rows] = block.weakness * (block.unresolved == unresolved)

    def _parts(self, matrix: Matrix) -> list[Matrix] | None:
        """The blocks of a matrix; None if it has an entry outside them."""
        parts: list[Matrix] = [{} for _ in self._rows]
        for (row, column), value in matrix.items():
            (block, i), (other, j) = self._places[row], self._places[column]
            if block != other:
                return None
            parts[block][i, j] = value
        return parts

    def holds_for(self, matrix: Matrix) -> bool:
        """Whether each row of W'KW - S sums to less than `CONTRACTION`, for every K in there."""
        parts = self._parts(matrix)
        return parts is not None and all(map(_Block.holds_for, self._blocks, parts))

    def whitened(self, vector: list[arb]) -> list[arb]:
        """S W' v."""
        found = []
        for rows, block in zip(self._rows, self._blocks, strict=True):
            found += (arb_mat(1, block.size, [vector[row] for row in rows]) * block.W).entries()
        return [sign * value for sign, value in zip(self.signs, found, strict=True)]

    def times(self, vector: list[arb]) -> list[arb]:
        """W v."""
        found, rest = vector.copy(), iter(vector)
        for rows, block in zip(self._rows, self._blocks, strict=True):
            own = block.W * arb_mat(block.size, 1, list(islice(rest, block.size)))
            for row, value in zip(rows, own.entries(), strict=True):
                found[row] = value
        return found
