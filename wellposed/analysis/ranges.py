"""The allowable ranges of a linear program's right-hand sides and costs.

Each is the extent of one row over a polyhedron of optimal points, or of optimal duals. Unlike a
range read off one basis, that holds for the solution at hand even if it is degenerate.
"""

import warnings

import casadi as ca
import numpy as np
import pandas as pd
import scipy.sparse as sp

from wellposed._interrupt import interruptible
from wellposed._types import Floats, Mask
from wellposed.analysis.wording import listing
from wellposed.declaration.declaration import Declaration
from wellposed.frontend.solution import Solution
from wellposed.nlp.point import Point
from wellposed.nlp.tolerances import EXACT
from wellposed.verify.constraint_qualification import activity
from wellposed.verify.linear_programs import Polyhedron

MAX_SIZE = 5000  # rows and variables together, each of which costs two warm LPs


def _sides(at: Point, side: Floats, active: Mask, priced: Mask) -> Floats:
    """How far down and up each row's nearer bound can move, while the duals stay optimal."""
    held = priced | at.equal
    below = np.where(held | (active & (side < 0)), 0, np.minimum(at.lower - at.values, 0))
    above = np.where(held | (active & (side > 0)), 0, np.maximum(at.upper - at.values, 0))
    face, moves = Polyhedron(at.normals, below, above), np.zeros((at.problem.m, 2))
    slack = np.where(active, 0, at.target(side) - at.values)
    for row in range(at.problem.m):
        # A bound can move as far as the row's other one.
        low = at.lower[row] - at.values[row] if side[row] > 0 and not at.equal[row] else -np.inf
        high = at.upper[row] - at.values[row] if side[row] < 0 and not at.equal[row] else np.inf
        moves[row] = np.subtract(face.extent(row, low, high), slack[row])
        if not held[row]:  # Without a dual it can be loosened at will.
            moves[row, int(side[row] > 0)] = side[row] * np.inf
    return moves


def _costs(at: Point, side: Floats, active: Mask, y: Floats) -> Floats:
    """How far down and up each cost can move, while the point stays optimal."""
    n, free, y, side = at.problem.n, at.equal[active], y[active], side[active]
    # The costs change by -A'u if the duals change by u, which must not change their signs.
    matrix = sp.vstack([-at.normals[active].T, sp.eye_array(len(y))], "csr")
    lower = np.append(np.zeros(n), np.where(free | (side < 0), -np.inf, -y))
    upper = np.append(np.zeros(n), np.where(free | (side > 0), np.inf, -y))
    duals = Polyhedron(matrix, lower, upper)
    return np.array([duals.extent(column, -np.inf, np.inf) for column in range(n)])


def _turned(declared: Declaration) -> Mask:
    """The rows that compare data on the left with unknowns, and so are reported the other way."""
    turned = np.zeros(declared.rows.size, bool)
    for name, part in declared.constraints.items():
        if part.sides is not None:
            symbols = ca.symvar(part.sides[0])
            turned[declared.rows.slices[name]] = not any(
                s.name() in declared.variables for s in symbols
            )
    return turned


@interruptible()
@np.errstate(invalid="ignore")
def ranges(solution: Solution) -> pd.DataFrame:
    """The table of `Sensitivity.ranges`, for a solution that is known to be an optimum."""
    declared, problem = solution.declaration, solution.problem
    if not problem.is_linear or problem.discrete.any():
        raise ValueError(
            f"Ranges need a linear program without integers, which {declared.name!r} is not. "
            "wp.sweep follows any model over a range of its data."
        )
    if problem.m + problem.n > MAX_SIZE:
        raise ValueError(f"Ranges are limited to {MAX_SIZE:,} rows and variables together.")
    found = solution.examined().found
    assert found.local is not None
    at, active, weak = activity(found, solution.outcome.tolerance)
    side, y, m = at.room()[0], found.local.y, problem.m
    side = np.where(np.isinf(at.target(side)), -side, side)
    priced = active & ~weak & ~at.equal & (np.abs(y) > found.local.noise)
    y = np.where(priced | at.equal, y, 0)
    sides, costs, turned = (
        _sides(at, side, active, priced),
        _costs(at, side, active, y),
        _turned(declared),
    )
    moves = np.vstack([
        np.where(turned[:, None], -sides[:, ::-1], sides),
        costs if declared.sign > 0 else -costs[:, ::-1],
    ])  # fmt: skip
    if np.isnan(moves[np.append(np.isfinite(at.target(side)[:m]), np.ones(problem.n, bool))]).any():
        raise ValueError("The LP is too ill-conditioned for its ranges to be found.")
    rows, columns = (
        declared.rows.positions(declared.constraints),
        declared.columns.positions(declared.variables),
    )
    order, report = np.append(rows, m + columns), solution.to_frame().iloc[problem.n :]
    limits = np.where(((side[:m] > 0) != turned)[rows], report["upper"], report["lower"])
    values = np.append(limits, declared.sign * at.gradient[columns]) + 0.0
    ends = values + moves[order].T
    lower, upper = np.where(np.abs(ends) < EXACT * np.abs(values), 0, ends)
    names = declared.rows.labels(rows) + declared.columns.labels(columns)
    rigid = (moves == 0).any(axis=1)[order]
    table = pd.DataFrame(
        {"value": values, "lower": lower, "upper": upper}, pd.Index(names, name="entry")
    )
    table.insert(0, "kind", np.where(order < m, "right-hand side", "cost"))
    table["degenerate"] = degenerate = active.sum() != problem.n or bool(rigid.any())
    if degenerate:
        stuck = f": {listing(list(table.index[rigid]))} can move to one side at most" * bool(
            rigid.any()
        )
        warnings.warn(
            f"This optimum is degenerate, so its point or its duals may not be unique{stuck}. The "
            "ranges are those of this point and these duals.",
            stacklevel=5,
        )
    return table
