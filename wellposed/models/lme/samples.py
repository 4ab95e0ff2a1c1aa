"""The samples that LME learns from: checked, and labelled as minima, neighbours and others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from wellposed.landscapes.graph import infer_minima, infer_radius
from wellposed.landscapes.space import MAX_MINIMA, MAX_SAMPLES

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]

MIN_SAMPLES = 5


class SampleError(ValueError):
    """Samples that LME cannot use. `rows` holds the rows at fault, counted from 0."""

    def __init__(self, text: str, *rows: int) -> None:
        super().__init__(text, *rows)
        self.rows = tuple(int(row) for row in rows)

    def describe(self, label: Callable[[int], str]) -> str:
        """Return the message with each row named by `label(row)`, such as by its line in a file."""
        pieces = self.args[0].split("{row}", len(self.rows))
        names = [*map(label, self.rows), ""]
        return "".join(piece + name for piece, name in zip(pieces, names, strict=True))

    def __str__(self) -> str:
        return self.describe("row {}".format)


@dataclass(frozen=True)
class LabelledSamples:
    """Points with their values of f, and the neighbourhoods of the minima among them.

    Attributes:
        X: The points, (n, p).
        f: Their values, (n,).
        minima: The rows that are local minima, (k,).
        radius: The semi-axes of each minimum's neighbourhood, (k, p).
        owner: For a neighbour, the position of its minimum in `minima`; -1 for any other row.
        lower: The lower corner of the box that holds the inputs.
        upper: Its upper corner.
    """

    X: Floats
    f: Floats
    minima: Rows
    radius: Floats
    owner: Rows
    lower: Floats
    upper: Floats

    @cached_property
    def neighbours(self) -> Rows:
        """The rows that lie in a minimum's neighbourhood, without the minima themselves."""
        return np.flatnonzero(self.owner >= 0)

    @cached_property
    def others(self) -> Rows:
        """The rows that are neither minima nor neighbours."""
        return np.setdiff1d(np.flatnonzero(self.owner < 0), self.minima)

    @property
    def U(self) -> sparse.csr_array:
        """The paper's U: entry (j, i) is 1 if row i is a minimum and row j is in its ball."""
        rows = np.concatenate([self.neighbours, self.minima])
        columns = np.concatenate([self.minima[self.owner[self.neighbours]], self.minima])
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(self.f),) * 2)

    @property
    def V(self) -> sparse.csr_array:
        """The paper's V = diag(U 1). Row j of (V - U) f is f(neighbour j) - f(its minimum)."""
        return sparse.diags_array(self.U.sum(axis=1)).tocsr()

    @cached_property
    def per_spread(self) -> Floats:
        """One over each input's standard deviation, and 0 for a constant input."""
        varies = np.ptp(self.X, axis=0) > 0
        return varies / np.where(varies, self.X.std(axis=0), 1.0)

    @cached_property
    def typical_rise(self) -> float:
        """How far f typically is above its lowest value, unmoved by a few huge values."""
        return float(np.median(self.f[self.f > self.f.min()]) - self.f.min())

    def take(self, rows: Rows) -> LabelledSamples:
        """Return these rows, in order, together with all the minima."""
        rows = np.union1d(rows, self.minima)
        minima = np.searchsorted(rows, self.minima)
        return replace(self, X=self.X[rows], f=self.f[rows], minima=minima, owner=self.owner[rows])


def label_samples(
    X: ArrayLike,
    f: ArrayLike,
    *,
    minima: ArrayLike | None = None,
    radius: ArrayLike | None = None,
    bounds: tuple[ArrayLike, ArrayLike] | None = None,
    max_minima: int | None = None,
) -> LabelledSamples:
    """Check the samples, infer the minima and the radius if not given, and find the neighbours."""
    X, f = points_and_values(X, f)
    if not MIN_SAMPLES <= len(f) <= MAX_SAMPLES:
        raise SampleError(
            f"LME takes {MIN_SAMPLES} to {MAX_SAMPLES:,} samples, but got {len(f):,} sample(s)"
        )
    if np.ptp(f) == 0:
        raise SampleError(f"f is constant (it is {f[0]:g} in every row), so it has no minima")
    if not np.ptp(X, axis=0).any():
        raise SampleError("every input column is constant: all the samples are the same point")

    given = infer_minima(X, f, max_minima=max_minima) if minima is None else _rows(minima, len(f))
    # A minimum that is listed twice, or whose row is repeated, is one minimum.
    distinct = np.sort(np.unique(X[given], axis=0, return_index=True)[1])
    kept = np.sort(distinct[np.argsort(f[given[distinct]], kind="stable")[:max_minima]])
    if len(kept) > MAX_MINIMA:
        raise SampleError(
            f"{len(kept)} minima are more than one picture can hold ({MAX_MINIMA}). Keep the "
            "deepest k with max_minima=k"
        )
    rows = given[kept]
    if radius is None:
        axes = np.tile(infer_radius(X, f, rows), (len(rows), 1))
    else:
        axes = _semi_axes(radius, len(given), X.shape[1])[kept]
    return LabelledSamples(X, f, rows, axes, _owners(X, f, rows, axes), *_box(bounds, X))


def points_and_values(X: ArrayLike, f: ArrayLike) -> tuple[Floats, Floats]:
    """Return X as an (n, p) array and f as an (n,) array of finite numbers."""
    if f is None:
        raise SampleError("LME requires y to be passed, but the target y is None: give f's values")
    points, values = finite_table(X, "X"), finite_table(f, "f")
    if values.shape != (len(points), 1):
        raise SampleError(
            f"f must hold one number for each of the {len(points)} rows of X, but its shape is "
            f"{np.shape(f)}"
        )
    return points, values[:, 0]


def finite_table(table: Any, name: str) -> Floats:
    """Return a copy as a 2-D float array, or name the first cell that is not a finite number.

    A 1-D array is one column.
    """
    if sparse.issparse(table):
        raise SampleError(f"{name} is sparse; pass {name}.toarray()")
    cells = np.asarray(table)
    if cells.ndim not in (1, 2) or cells.size == 0:
        raise SampleError(f"{name} must be a table with a row for each point, not {cells.shape}")
    if np.iscomplexobj(cells):
        raise SampleError(f"{name} holds complex numbers")
    cells = cells.reshape(len(cells), -1)
    numeric = cells if cells.dtype.kind in "biuf" else pd.to_numeric(cells.ravel(), errors="coerce")
    numbers = np.array(numeric, dtype=float, order="C").reshape(cells.shape)
    if not np.isfinite(numbers).all():
        row, column = np.argwhere(~np.isfinite(numbers))[0]
        headers: Sequence[Any] = getattr(table, "columns", range(cells.shape[1]))
        where = f", column {headers[column]!r}" if name != "f" else ""
        cell = "NaN" if pd.isna(cells[row, column]) else repr(str(cells[row, column]))
        raise SampleError(f"{name} has {cell} in {{row}}{where}: not a finite number", row)
    return numbers


def _rows(minima: ArrayLike, n: int) -> Rows:
    marks = np.atleast_1d(minima)
    if marks.ndim > 1 or marks.dtype.kind not in "biuf" or np.any(marks != marks // 1):
        raise SampleError("minima must be row numbers, or one True or False for each row")
    if marks.dtype == bool and len(marks) != n:
        raise SampleError(f"minima has {len(marks)} flags for {n} rows")
    # No list of row numbers is as long as the table, so this can only be a column of 0/1 flags.
    flags = len(marks) == n and np.isin(marks, (0, 1)).all()
    rows = np.flatnonzero(marks) if flags else marks.astype(np.intp)
    if len(rows) == 0:
        raise SampleError("no row is marked as a minimum; leave minima out to have them inferred")
    if (outside := rows[(rows < 0) | (rows >= n)]).size:
        raise SampleError(f"minima names row {outside[0]}, but the rows are 0 to {n - 1}")
    return rows


def _semi_axes(radius: ArrayLike, k: int, p: int) -> Floats:
    try:
        axes = np.broadcast_to(np.asarray(radius, dtype=float), (k, p))
    except ValueError:
        raise SampleError(
            f"radius must be a number, one number for each of the {p} inputs, or of shape "
            f"({k}, 1) or ({k}, {p}) for the {k} minima; got {radius!r}"
        ) from None
    if not np.all((axes > 0) & np.isfinite(axes)):
        raise SampleError(f"radius must be positive and finite, not {radius!r}")
    return axes


def _owners(X: Floats, f: Floats, minima: Rows, radius: Floats) -> Rows:
    # share[a, b] is how much of the way from minimum a to minimum b lies in a's neighbourhood.
    steps = np.linalg.norm((X[minima, None] - X[minima]) / radius[:, None], axis=2)
    share = 1 / (steps + np.diag(np.full(len(minima), np.inf)))
    overlap = share + share.T
    a, b = np.unravel_index(overlap.argmax(), overlap.shape)
    if overlap[a, b] > 1 + 1e-9:
        raise SampleError(
            "the neighbourhoods of the minima in {row} and {row} overlap. Use a radius below "
            f"{1 / overlap[a, b]:.3g} times this one, or leave it out to have it inferred",
            *minima[[a, b]],
        )
    owner = np.full(len(f), -1, dtype=np.intp)
    for position, row in enumerate(minima):
        inside = np.flatnonzero(np.linalg.norm((X - X[row]) / radius[position], axis=1) <= 1 + 1e-9)
        if (shared := inside[owner[inside] >= 0]).size:
            raise SampleError(
                "the neighbourhoods of the minima in {row} and {row} overlap: both hold {row}. "
                "Use a smaller radius",
                minima[owner[shared[0]]],
                row,
                shared[0],
            )
        lowest = inside[f[inside].argmin()]
        if f[lowest] < f[row] - 1e-12 * np.ptp(f[inside]):
            raise SampleError(
                f"{{row}} is marked as a minimum with f = {f[row]:.9g}, but its neighbour in "
                f"{{row}} is lower, at {f[lowest]:.9g}. Correct the mark, or use a smaller radius",
                row,
                lowest,
            )
        owner[inside] = position
    owner[minima] = -1
    return owner


def _box(bounds: tuple[ArrayLike, ArrayLike] | None, X: Floats) -> tuple[Floats, Floats]:
    if bounds is None:
        return X.min(axis=0), X.max(axis=0)
    try:
        lower, upper = (np.full(X.shape[1], side, dtype=float) for side in bounds)
    except (TypeError, ValueError):
        raise SampleError(
            f"bounds must be (lower, upper), each a number or {X.shape[1]} of them"
        ) from None
    if not np.all(lower <= upper):
        raise SampleError(f"bounds cross in column {np.argmin(lower <= upper)}")
    return lower, upper
