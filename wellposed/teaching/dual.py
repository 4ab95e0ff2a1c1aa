"""The dual of a linear or convex quadratic program, as a model."""

from collections.abc import Iterator
from typing import NamedTuple

import casadi as ca
import numpy as np
import pandas as pd
import scipy.sparse as sp

from wellposed._interrupt import interruptible
from wellposed._types import Floats, Mask
from wellposed.declaration import shapes
from wellposed.declaration.declaration import Declaration
from wellposed.declaration.labels import Values, read_axes
from wellposed.declaration.parts import Constraint, Variable
from wellposed.frontend.model import Model
from wellposed.modeling.arrays.array import wrap
from wellposed.modeling.arrays.block import Block
from wellposed.modeling.builder import new_variable
from wellposed.modeling.comparisons import read_constraint
from wellposed.nlp import quadratic
from wellposed.typeset.symbols import symbol

_WRITTEN_OUT = 16  # A sum over more blocks than this becomes one matrix product.


class _Piece(NamedTuple):
    """One variable of the dual, as a column. It stands for `signs` times entries of (y, z, x)."""

    column: ca.MX
    places: np.ndarray
    signs: Floats


@interruptible()
def dual(model: Model, *, parameters: Values | None = None) -> Model:
    """The Lagrangian dual of an LP or a convex QP, `model`, at its present data or `parameters`.

    It has a variable for each constraint, of the same name, shape and labels, whose optimal value
    is `Solution.dual` of that name. It has a constraint for each variable. The multipliers of
    bounds and of two-sided constraints are called like 'x.lower' and 'x.upper', but a sign
    condition such as x >= 0 has none: it makes x's constraint an inequality. A variable in a
    quadratic term stays a variable, and its constraint is called like 'x.stationarity'.
    Where only some entries take part, as with an infinite bound, the variable is a vector of those,
    labelled by their labels or positions.
    """
    if not isinstance(model, Model):
        raise TypeError(f"dual takes a Model, not a {type(model).__name__}.")
    declared = model.declaration
    problem = declared.posed(parameters)
    if problem.discrete.any():
        raise ValueError("A model with integers has no such dual. Take that of model.relaxed().")
    if reason := quadratic.check(problem):
        raise ValueError(
            f"There is no dual model of {model.name!r}: {reason}. For any model, "
            "wp.plots.dual_function draws the dual function."
            + " Without its kinks it may have one: see model.reformulated()."
            * problem.functions.has_kinks
        )
    qp, m, n, sense = quadratic.extract(problem), problem.m, problem.n, declared.sign
    if not qp.finite:
        raise ValueError(f"A coefficient of {model.name!r} is NaN or infinite.")

    result, pieces = Model(f"dual of {model.name}"), list[_Piece]()
    turn = as_written(declared)
    A, ends = sp.diags_array(turn) @ qp.A, np.sort([turn * qp.lower, turn * qp.upper], axis=0)
    bounds = np.append(ends[0], problem.lower), np.append(ends[1], problem.upper)
    sides: list[Floats] = []  # the right-hand sides that belong to each piece
    for name in [*declared.constraints, *declared.variables]:
        part, where = declared.dual_of(name)
        places = np.arange(where.start, where.stop)
        if name in declared.variables and _sign_condition(part):
            continue
        low, high = (side[places] for side in bounds)
        for suffix, signs, equal in _multipliers(low, high, name in declared.constraints):
            used = signs != 0
            column = _unknown(result, name + suffix, part, used, np.where(equal, -np.inf, 0))
            result.set_latex(name + suffix, _letter(name, suffix, equal[used].all()))
            pieces.append(_Piece(column, places[used], signs[used]))
            sides.append(np.where(signs > 0, high, low)[used])
    gains = [
        _times(sp.csc_array(limits[None]), -sense * piece.signs, piece.column)
        for piece, limits in zip(pieces, sides, strict=True)
        if limits.any()
    ]

    curved, kept = np.diff(qp.P.indptr) > 0, []
    for name, part in declared.variables.items():
        if (used := curved[where := declared.columns.slices[name]]).any():
            column = _unknown(result, name, part, used, np.full(len(used), -np.inf))
            kept.append(_Piece(column, m + n + np.arange(n)[where][used], np.ones(used.sum())))
    if not pieces and not kept:
        raise ValueError(f"{model.name!r} has no constraints, so its dual has no variables.")
    if kept:
        x = ca.vertcat(*(piece.column for piece in kept))
        inner = np.concatenate([piece.places for piece in kept]) - m - n
        form = shapes.constant(qp.P[inner][:, inner], "The Hessian")
        gains.append(-sense / 2 * ca.bilin(form, x, x))
    constant = sense * problem.objective(np.zeros(n))
    (result.maximize if sense > 0 else result.minimize)(sum(gains, ca.MX(0)) + constant)

    # The Lagrangian's gradient, A'y + z + Px + q, is zero.
    pulls, pieces = sp.hstack([A.T, sp.eye_array(n), qp.P], "csr"), pieces + kept
    signs = -sense * np.concatenate([piece.signs for piece in pieces])
    pulls = sp.csr_array(pulls[:, np.concatenate([piece.places for piece in pieces])])
    edges = np.cumsum([0, *(len(piece.places) for piece in pieces)])
    for name, part in declared.variables.items():
        where = declared.columns.slices[name]
        columns = [piece.column for piece in pieces]
        body = _combination(pulls[where], signs, columns, edges, shapes.matrix_size(part.shape))
        block = Block(body, part.shape, part.axes)
        cost = shapes.unflatten(sense * qp.q[where] + 0.0, part.shape)
        direction = sense * _sign_condition(part)
        label = f"{name}.stationarity" if name in result.variables else name
        costs = cost if direction <= 0 else None, cost if direction >= 0 else None
        result.add(label, read_constraint(label, wrap(block), *costs))
    _name_data(result, model, problem.p)
    return result


def as_written(declared: Declaration) -> Floats:
    """-1 for the rows of each `A @ x >= b` that is stored as `b - A @ x <= 0`, and else 1."""
    turn = np.ones(declared.rows.size)
    for name, part in declared.constraints.items():
        if part.sides is not None and part.sides[1] == "<=":
            varies = any(s.name() in declared.variables for s in ca.symvar(part.sides[0]))
            turn[declared.rows.slices[name]] = 1 if varies else -1
    return turn


def _sign_condition(part: Variable | Constraint) -> int:
    """1 if a variable's only bound is x >= 0, -1 if it is x <= 0, and else 0."""
    for sign, zero, other in [(1, part.lower, part.upper), (-1, part.upper, part.lower)]:
        if (zero == 0).all() and np.isinf(other).all():
            return sign
    return 0


def _multipliers(low: Floats, high: Floats, is_row: bool) -> Iterator[tuple[str, Floats, Mask]]:
    """A block's variables: the suffix, each entry's sign in y or 0, and which are equalities."""
    equal = low == high
    below, above = np.isfinite(low) & ~equal, np.isfinite(high) & ~equal
    if is_row and not (below & above).any():
        kinds = {"": (equal | above) * 1.0 - below}
    else:
        kinds = {"" if is_row else ".fixed": equal * 1.0, ".lower": -1.0 * below}
        kinds[".upper"] = above * 1.0
    return ((suffix, signs, equal) for suffix, signs in kinds.items() if signs.any())


def _unknown(
    result: Model, name: str, part: Variable | Constraint, used: np.ndarray, lower: Floats
) -> ca.MX:
    """A new variable as a column: like this part, or a vector labelled by the entries in use."""
    pairs = zip(part.shape, part.axes or [None] * len(part.shape), strict=True)
    axes = tuple(size if axis is None else axis for size, axis in pairs)
    if used.all():
        lower = shapes.unflatten(lower, part.shape)
    else:
        places = shapes.unflatten(np.arange(float(len(used))), part.shape).ravel().argsort()[used]
        levels = [
            index.get_level_values(level)[taken]
            for axis, taken in zip(axes, np.unravel_index(places, part.shape), strict=True)
            for index in [axis if isinstance(axis, pd.Index) else pd.Index(np.arange(axis))]
            for level in range(index.nlevels)
        ]
        axes = (pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0],)
        lower = lower[used]
    result.add(name, new_variable(name, *read_axes(axes, name), lower))
    return ca.vec(result.variables[name].symbol)


def _letter(name: str, suffix: str, equality: bool) -> str:
    """The multiplier's symbol in the typeset Lagrangian."""
    mark = {".lower": r"\underline", ".upper": r"\overline"}.get(suffix, "")
    letter = r"\nu" if equality else r"\lambda"
    return f"{mark}{{{letter}}}_{{{symbol(name)}}}"


def _times(matrix: sp.csr_array, signs: Floats, column: ca.MX) -> ca.MX:
    """matrix @ (signs * column), with the matrix as the user wrote it where the signs allow."""
    sign = signs[0] if (signs == signs[0]).all() else 1.0
    matrix = sp.csc_array(matrix @ sp.diags_array(signs * sign))
    size = matrix.shape[0]
    if matrix.shape[1] == size == matrix.nnz and (matrix.diagonal() == matrix.data[0]).all():
        return float(sign * matrix.data[0]) * column
    product = ca.mtimes(shapes.constant(matrix, "A coefficient"), column)
    return ca.densify(product if sign > 0 else -product)


def _spread(block: sp.csr_array, column: ca.MX, size: tuple[int, int]) -> ca.MX | None:
    """block @ column as a matrix, if each row or each column of that is one of its entries."""
    if min(size) > 1 and block.nnz == block.shape[0] and (block.data == block.data[0]).all():
        across, down = np.divmod(np.arange(block.shape[0]), size[0])
        if (np.diff(block.indptr) == 1).all():
            if column.numel() == size[0] and (block.indices == down).all():
                return float(block.data[0]) * ca.mtimes(column, ca.DM.ones(1, size[1]))
            if column.numel() == size[1] and (block.indices == across).all():
                return float(block.data[0]) * ca.mtimes(ca.DM.ones(size[0]), column.T)
    return None


def _combination(
    rows: sp.csr_array,
    signs: Floats,
    columns: list[ca.MX],
    edges: np.ndarray,
    size: tuple[int, int],
) -> ca.MX:
    """rows @ (signs * columns) in this size, as a sum over the columns that take part."""
    used = np.unique(np.searchsorted(edges, rows.indices[rows.data != 0], "right") - 1)
    groups = [used] if len(used) > _WRITTEN_OUT else used[:, None]
    total = ca.MX.zeros(*size)
    for group in groups:
        where = np.concatenate([np.arange(edges[k], edges[k + 1]) for k in group])
        column = ca.vertcat(*(columns[k] for k in group))
        term = _spread(sp.csr_array(rows[:, where] * signs[where]), column, size)
        if term is None:
            term = ca.reshape(_times(rows[:, where], signs[where], column), *size)
        total += term
    return total


def _name_data(result: Model, model: Model, p: Floats) -> None:
    """Arrays that have a name in the primal keep it when the dual is typeset."""
    declared = model.declaration
    parts: list[Variable | Constraint] = [*result.variables.values(), *result.constraints.values()]
    orders = {frozenset(axis): axis for part in parts for axis in part.axes if axis is not None}
    constants = {name: value for name, value in declared.constants.items() if value.numel() > 1}
    for name, part in declared.parameters.items():
        if 0 < len(part.shape) <= 2:
            value = declared.inputs.array(p, name)
            for k, axis in enumerate(part.axes):  # The dual has them in its multipliers' order.
                if axis is not None:
                    value = value.take(axis.get_indexer(orders.get(frozenset(axis), axis)), k)
            constants[name] = shapes.constant(value, name)
    result.edit().constants |= {k: v for k, v in constants.items() if not result.kind_of(k)}
