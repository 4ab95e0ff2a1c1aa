"""Derivatives in BLAS, for models built on products z = A w with a large dense matrix A.

Each such product, with w affine in x, becomes a symbol. CasADi differentiates what is left, which
is sparse in (x, z), and the chain rule brings back T = dz/dx as a dense matrix:

    gradient = f_x + T' f_z
    Jacobian = g_x + g_z T
    Hessian = L_xx + L_xz T + T' L_zx + T' L_zz T
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Indices
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.differentiate import gradient, hessian, jacobian
from wellposed.expressions.graph import matrix_products, pattern
from wellposed.expressions.record import record

# A matrix is worth BLAS from this many nonzeros, on this many rows and columns, at this density.
_LARGE, _WIDE, _DENSE = 5000, 4, 0.2
# Each column of a product is a block, and each pair of blocks may cost a call of NumPy.
_MAX_BLOCKS = 100


class SparseFunction(NamedTuple):
    """A sparse matrix: where its nonzeros lie, column by column, and a function that gives them."""

    rows: Indices
    columns: Indices
    evaluate: Callable[..., Floats]


class _Product(NamedTuple):
    node: ca.MX
    matrix: ca.MX
    operand: ca.MX
    rebuild: Callable[[ca.MX], ca.MX]  # the node's value, from matrix @ operand


def _is_large(matrix: ca.MX) -> bool:
    count = matrix.nnz()
    return bool(count >= max(_LARGE, _DENSE * matrix.numel()) and min(matrix.shape) >= _WIDE)


def _products(x: ca.MX, p: ca.MX, expressions: list[ca.MX]) -> Iterator[_Product]:
    for node, bilinear in matrix_products(expressions):
        a, b, c = node.dep(0), node.dep(1), node.dep(2)
        if bilinear:
            ways = [_Product(node, a, c, lambda z, b=b: ca.dot(b, z))]  # type: ignore[misc]
        elif node.is_dense():
            ways = [
                _Product(node, b, c, a.__add__),
                _Product(node, c, b, lambda z, a=a: a + z.T),  # type: ignore[misc]
            ]
        else:
            continue
        for turned, way in enumerate(ways):
            if _is_large(way.matrix) and not ca.depends_on(way.matrix, x):
                if turned:
                    way = way._replace(matrix=way.matrix.T, operand=way.operand.T)
                tape = record(ca.Function("operand", [x, p], [way.operand]))
                if tape.degrees(x.numel())[tape.outputs].max(initial=0) == 1:
                    yield way


def lift(x: ca.MX, p: ca.MX, f: ca.MX, g: ca.MX) -> Lifted | None:
    """The model around its dense products, or None if it has none that pay."""
    products = list(_products(x, p, [f, g])) if isinstance(x, ca.MX) else []
    if not products:
        return None
    symbols = [ca.MX.sym("z", way.matrix.size1(), way.operand.size2()) for way in products]
    new = [way.rebuild(z) for way, z in zip(products, symbols, strict=True)]
    f, g = ca.graph_substitute([f, g], [way.node for way in products], new)
    used = {hash(symbol) for symbol in ca.symvar(ca.vertcat(f, g))}
    kept = [(way, z) for way, z in zip(products, symbols, strict=True) if hash(z) in used]
    if not 0 < sum(z.size2() for _, z in kept) <= _MAX_BLOCKS:
        return None
    lifted = Lifted(x, p, f, g, *zip(*kept, strict=True))
    return lifted if lifted.pays() else None


def _assembly(
    height: int, places: list[tuple[Indices, Indices]]
) -> tuple[Indices, Indices, Callable[[list[Floats]], np.ndarray]]:
    """The pattern that holds pieces at these rows and columns, and a function that sums them."""
    keys = np.concatenate([(columns * height + rows).ravel() for rows, columns in places])
    keys, where = np.unique(keys, return_inverse=True)

    def total(pieces: list[Floats]) -> np.ndarray:
        return np.bincount(where, np.concatenate([piece.ravel() for piece in pieces]), len(keys))

    return keys % height, keys // height, total


class _Part:
    """The rows of a sparse matrix that have nonzeros in one block of it."""

    def __init__(self, rows: Indices, columns: Indices, top: slice, side: slice) -> None:
        inside = (top.start <= rows) & (rows < top.stop)
        self.taken = np.flatnonzero(inside & (side.start <= columns) & (columns < side.stop))
        self.rows, row = np.unique(rows[self.taken] - top.start, return_inverse=True)
        self._where = row, columns[self.taken] - side.start
        self._shape = len(self.rows), side.stop - side.start
        self.is_diagonal = np.array_equal(self.rows[row], self._where[1])

    def times(self, values: Floats, dense: Floats) -> Floats:
        part = sp.csr_array((values[self.taken], self._where), self._shape)
        full = part.nnz > _DENSE * np.prod(self._shape)
        return (part.toarray() if full else part) @ dense


class _Block:
    """One column of a product, at one value of p: z = T x[columns] + offset."""

    def __init__(self, slopes: Floats, offset: Floats) -> None:
        self.T, self.offset = slopes, offset

    @cached_property
    def gram(self) -> Floats:
        return self.T.T @ self.T

    def weighted_gram(self, weights: Floats) -> Floats:
        if (weights == weights[0]).all():
            return weights[0] * self.gram
        if (weights >= 0).all():  # NumPy then does half of the work.
            scaled = self.T * np.sqrt(weights)[:, None]
            return scaled.T @ scaled
        return (self.T.T * weights) @ self.T


class Lifted:
    """`f` and `g` are in terms of x and of the symbols that stand for the products."""

    def __init__(
        self,
        x: ca.MX,
        p: ca.MX,
        f: ca.MX,
        g: ca.MX,
        products: Sequence[_Product],
        symbols: Sequence[ca.MX],
    ) -> None:
        self._x, self._p, self._f, self._g, self._n = x, p, f, g, x.numel()
        self._u = ca.vertcat(x, *map(ca.vec, symbols))
        self._sigma, self._y = ca.MX.sym("sigma"), ca.MX.sym("y", g.numel())
        self._slopes = gradient(self._sigma * f + ca.dot(self._y, g), self._u)
        self._products = products
        heights = [z.size1() for z in symbols for _ in range(z.size2())]
        self._spans = [slice(*ends) for ends in pairwise(np.cumsum([self._n, *heights]).tolist())]
        self._kept: tuple[Floats, list[_Block]] | None = None

    def pays(self) -> bool:
        """Not if entries of z meet more others than x has, as in a norm: L_zz would be too big."""
        probes = [k for z in self._spans for k in np.linspace(z.start, z.stop - 1, 3, dtype=int)]
        met = ca.jacobian_sparsity(self._slopes[list(map(int, probes))], self._u)
        rows, columns = pattern(met)
        return bool(np.bincount(rows[columns >= self._n]).max(initial=0) <= 2 * self._n)

    @cached_property
    def _operands(
        self,
    ) -> list[tuple[Compiled, list[tuple[Compiled, Compiled, tuple[Indices, Indices], Indices]]]]:
        """For each product its matrix, and for each column of w its value and its Jacobian."""
        found, inputs = [], [self._x, self._p]
        for way in self._products:
            columns = []
            for w in ca.horzsplit(ca.densify(way.operand)):
                slopes = jacobian(w, self._x)
                rows, used = pattern(slopes)
                used, place = np.unique(used, return_inverse=True)
                columns.append((Compiled(inputs, w), Compiled(inputs, slopes), (rows, place), used))
            found.append((Compiled([self._p], ca.densify(way.matrix)), columns))
        return found

    @cached_property
    def _columns(self) -> list[Indices]:
        return [column[-1] for _, columns in self._operands for column in columns]

    def _blocks(self, p: Floats) -> list[_Block]:
        kept = self._kept
        if kept is None or not np.array_equal(kept[0], p):
            blocks, origin = [], np.zeros(self._n)
            for way, (matrix, columns) in zip(self._products, self._operands, strict=True):
                A = matrix(p).reshape(way.matrix.shape, order="F")
                for value, slopes, where, used in columns:
                    S = sp.csr_array((slopes(origin, p), where), (A.shape[1], len(used)))
                    same = S.shape[0] == len(used) == S.nnz and (S.diagonal() == 1).all()
                    full = S.nnz > _DENSE * np.prod(S.shape)
                    T = A if same else A @ (S.toarray() if full else S)
                    blocks.append(_Block(T, A @ value(origin, p)))
            kept = self._kept = np.array(p), blocks
        return kept[1]

    def _lifted(self, output: ca.MX, *more: ca.MX) -> Callable[..., Floats]:
        evaluate = Compiled([self._u, self._p, *more], output)
        columns = self._columns

        @np.errstate(all="ignore")
        def call(x: Floats, p: Floats, *others: Floats | float) -> Floats:
            x, blocks = np.asarray(x, float), zip(self._blocks(p), columns, strict=True)
            z = [block.T @ x[used] + block.offset for block, used in blocks]
            return evaluate(np.concatenate([x, *z]), p, *others)

        return call

    def value(self) -> Callable[[Floats, Floats], Floats]:
        return self._lifted(ca.densify(self._f))

    def rows(self) -> Callable[[Floats, Floats], Floats]:
        return self._lifted(ca.densify(self._g))

    def gradient(self) -> Callable[[Floats, Floats], Floats]:
        inner = self._lifted(ca.densify(gradient(self._f, self._u)))

        @np.errstate(all="ignore")
        def evaluate(x: Floats, p: Floats) -> Floats:
            slopes = inner(x, p)
            for block, used, z in zip(self._blocks(p), self._columns, self._spans, strict=True):
                slopes[used] += slopes[z] @ block.T
            return slopes[: self._n]

        return evaluate

    def jacobian(self) -> SparseFunction:
        matrix, height = jacobian(self._g, self._u), self._g.numel()
        inner, (rows, columns) = self._lifted(matrix), pattern(matrix)
        direct = columns < self._n
        parts = [_Part(rows, columns, slice(0, height), z) for z in self._spans]
        places = [
            (part.rows, used[:, None]) for part, used in zip(parts, self._columns, strict=True)
        ]
        *where, total = _assembly(max(height, 1), [(rows[direct], columns[direct]), *places])

        @np.errstate(all="ignore")
        def evaluate(x: Floats, p: Floats) -> Floats:
            values, blocks = inner(x, p), zip(parts, self._blocks(p), strict=True)
            return total([values[direct], *(part.times(values, b.T).T for part, b in blocks)])

        return SparseFunction(where[0], where[1], evaluate)

    def hessian(self) -> SparseFunction:
        """The upper triangle, as a function of x, p, sigma and y."""
        matrix = hessian(self._sigma * self._f + ca.dot(self._y, self._g), self._u)
        inner, (rows, columns) = self._lifted(matrix, self._sigma, self._y), pattern(matrix)
        direct = (columns < self._n) & (rows <= columns)
        places, pieces = [(rows[direct], columns[direct])], []
        for b, side in enumerate(self._spans):
            checkpoint()
            own = slice(*np.searchsorted(columns, [side.start, side.stop]))
            for a, top in enumerate([slice(0, self._n), *self._spans[: b + 1]], -1):
                part = _Part(rows[own], columns[own], top, side)
                if len(part.rows):
                    part.taken += own.start
                    i, j = np.meshgrid(
                        self._columns[a] if a >= 0 else part.rows, self._columns[b], indexing="ij"
                    )
                    # A piece off the diagonal also stands for its mirror image.
                    pieces.append((a, b, part, i >= j if a == b else 1.0 + (i == j)))
                    i, j = (i[i >= j], j[i >= j]) if a == b else (i, j)
                    places.append((np.minimum(i, j), np.maximum(i, j)))
        *where, total = _assembly(self._n, places)

        @np.errstate(all="ignore")
        def evaluate(x: Floats, p: Floats, sigma: float, y: Floats) -> Floats:
            values, blocks = inner(x, p, sigma, y), self._blocks(p)
            found = [values[direct]]
            for a, b, part, share in pieces:
                if a == b and part.is_diagonal and len(part.rows) == len(blocks[a].T):
                    piece = blocks[a].weighted_gram(values[part.taken])
                else:
                    piece = part.times(values, blocks[b].T)
                    piece = blocks[a].T[part.rows].T @ piece if a >= 0 else piece
                found.append(piece[share] if a == b else piece * share)
            return total(found)

        return SparseFunction(where[0], where[1], evaluate)
