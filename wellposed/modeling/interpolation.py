"""SciPy's splines and grid interpolators as functions of Arrays, from their own coefficients."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import casadi as ca
import numpy as np
from scipy import interpolate

from wellposed._types import Floats
from wellposed.expressions.operations import tables
from wellposed.modeling.arrays import entrywise
from wellposed.modeling.arrays.array import Array, wrap
from wellposed.modeling.arrays.block import Operand, as_block, broadcast, symbolic
from wellposed.modeling.arrays.functions.moving import stack

Lookup = Callable[..., Array]
_DEGREES = {"linear": 1, "slinear": 1, "cubic": 3, "quintic": 5}


def identifier(name: str) -> str:
    """As CasADi wants the name of a function."""
    words = re.findall("[A-Za-z0-9]+", name)
    return "_".join(
        words
        if words and words[0][0].isalpha() and name not in ("jac", "hess", "null")
        else ["f", *words]
    )


def _finite(*arrays: Floats) -> None:
    if not all(np.isrealobj(a) and np.isfinite(a).all() for a in arrays):
        raise ValueError("A table must hold finite real numbers, and this one does not.")


def _curve(name: str, pieces: interpolate.PPoly, ends: Floats | None = None) -> Lookup:
    knots, coefficients, wide = pieces.x, pieces.c, np.diff(pieces.x) != 0
    _finite(knots, coefficients)
    if knots[0] > knots[-1] or coefficients.ndim > 3:
        raise ValueError("A spline needs rising knots, and values that are numbers or vectors.")
    knots, columns = np.unique(knots), np.atleast_3d(coefficients[:, wide])
    records = [tables.through(name, knots, columns[..., k], ends) for k in range(columns.shape[2])]

    def lookup(x: Operand) -> Array:
        a = wrap(as_block(x))
        if isinstance(pieces.extrapolate, str):  # periodic
            a = knots[0] + (a - knots[0]) % np.ptp(knots)
        found = [wrap(entrywise.of_record(record, as_block(a))) for record in records]
        return found[0] if coefficients.ndim == 2 else stack(found, -1 if pieces.axis == 0 else 0)

    return lookup


def _from_spline(spline: interpolate.BSpline) -> interpolate.PPoly:
    t, k = spline.t, spline.k
    knots = np.unique(t[k : len(t) - k])
    orders = [
        np.moveaxis(spline(knots[:-1], d), spline.axis, 0) / np.prod(np.arange(1, d + 1))
        for d in range(k, -1, -1)
    ]
    return interpolate.PPoly.construct_fast(
        np.array(orders), knots, spline.extrapolate, spline.axis
    )


def _basis(t: Floats, k: int, a: ca.MX) -> tuple[ca.MX, list[ca.MX]]:
    """The first of the B-splines that are not zero at a, and their values, by de Boor."""
    first, values = tables.cell(t[k : len(t) - k], a), [ca.MX(1)]
    knots = [tables.looked_up(t, first + j) for j in range(2 * k + 2)]
    for d in range(1, k + 1):
        spans = [(knots[k + 1 - d + r], knots[k + 1 + r]) for r in range(d)]
        shares = [
            v * (a - low) / (high - low) for v, (low, high) in zip(values, spans, strict=True)
        ]
        values = [
            v - s + before
            for v, s, before in zip([*values, 0], [*shares, 0], [0, *shares], strict=True)
        ]
    return first, values


def _surface(
    name: str,
    t: Sequence[Floats],
    k: Sequence[int],
    c: Floats,
    *,
    clip: bool = False,
    fill: float | None = None,
) -> Lookup:
    """A tensor product of B-splines, as a function of one operand for each axis."""
    _finite(c, *t)
    if c.ndim != len(t):
        raise ValueError("A table on a grid must have one number at each point.")

    def lookup(*operands: Operand) -> Array:
        if len(operands) != len(t):
            raise ValueError(f"The table {name!r} takes {len(t)} coordinates, not {len(operands)}.")
        blocks, shape, axes = entrywise.matched(operands)
        given = [ca.vec(broadcast(block, shape).mx) for block in blocks]
        symbols, bases, inside = [ca.MX.sym("a", a.shape) for a in given], [], ca.MX(1)
        for a, knots, degree in zip(symbols, t, k, strict=True):
            ends = knots[[degree, -degree - 1]]
            inside *= (a >= ends[0]) * (a <= ends[1])
            # A table that changes nothing tells the range of this axis.
            a = tables.through(name, ends, np.array([[1], ends[:1]])).build(a)
            bases.append(
                _basis(knots, degree, ca.fmin(ca.fmax(a, ends[0]), ends[1]) if clip else a)
            )
        strides, total = np.cumprod([1, *c.shape[:-1]]).tolist(), ca.MX(0)
        corner, flat = (
            sum(first * s for (first, _), s in zip(bases, strides, strict=True)),
            ca.MX(ca.DM(c.ravel("F").tolist())),
        )
        for offsets in product(*(range(degree + 1) for degree in k)):
            term = flat.get_nz(False, corner + int(np.dot(offsets, strides)))
            for (_, values), j in zip(bases, offsets, strict=True):
                term *= values[j]
            total += term
        total = total if fill is None else ca.if_else(inside, total, fill)
        function = ca.Function(identifier(name), symbols, [total])
        return wrap(symbolic(function(*given), shape, axes))

    return lookup


def _of_points(lookup: Lookup, points: Operand) -> Array:
    """As in SciPy, the coordinates are a tuple, or run along the last axis."""
    if isinstance(points, tuple):
        return lookup(*points)
    given = wrap(as_block(points))
    return lookup(*(given.iloc[..., k] for k in range(given.shape[-1])))


def _grid(name: str, grid: interpolate.RegularGridInterpolator) -> Lookup:
    if grid.method not in _DEGREES:
        raise TypeError(
            f"A grid with method={grid.method!r} has no form for unknowns. Use "
            f"{', '.join(_DEGREES)}."
        )
    c, knots, k = np.asarray(grid.values, float), list[Floats](), _DEGREES[grid.method]
    _finite(c)
    if k > 1:  # SciPy's own spline passes through its points only to some four digits.
        c = grid(tuple(np.meshgrid(*grid.grid, indexing="ij")))
    for axis, points in enumerate(grid.grid):
        spline = interpolate.make_interp_spline(points, c, k, axis=axis)
        c, knots = np.moveaxis(spline.c, 0, axis), [*knots, spline.t]
    fill = (
        None
        if grid.bounds_error or grid.fill_value is None or np.isnan(grid.fill_value)
        else grid.fill_value
    )
    if c.ndim == 1:
        return _curve(name, _from_spline(spline), None if fill is None else np.full(2, fill))
    return partial(_of_points, _surface(name, knots, [k] * len(knots), c, fill=fill))


def lookup_of(given: object, name: str) -> Lookup | None:
    """For one of SciPy's interpolators, the same function of Arrays; else None."""
    match given:
        case interpolate.PPoly():
            return _curve(name, given)
        case interpolate.BPoly():
            return _curve(name, interpolate.PPoly.from_bernstein_basis(given))
        case interpolate.BSpline():
            return _curve(name, _from_spline(given))
        case interpolate.UnivariateSpline():
            knots, c = given.get_knots(), given.get_coeffs()
            k = len(c) - len(knots) + 1
            spline = interpolate.BSpline(np.pad(knots, k, "edge"), c, k)
            return _curve(
                name,
                _from_spline(spline),
                {1: np.zeros(2), 3: spline(knots[[0, -1]])}.get(given.ext),
            )
        case interpolate.RegularGridInterpolator():
            return _grid(name, given)
        case interpolate.NdBSpline():
            return partial(_of_points, _surface(name, given.t, given.k, given.c))
        case interpolate.BivariateSpline():
            sizes = (len(t) - k - 1 for t, k in zip(given.get_knots(), given.degrees, strict=True))
            return _surface(
                name,
                given.get_knots(),
                given.degrees,
                given.get_coeffs().reshape(*sizes),
                clip=True,
            )
        case interpolate.interp1d():
            raise TypeError(
                "interp1d has no form for unknowns. Write np.interp, or use CubicSpline."
            )
    return None
