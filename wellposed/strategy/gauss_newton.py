"""A trust-region Gauss-Newton method for sums of squares, by SciPy's `least_squares`.

Far from the answer, the residuals' own curvature sends Newton's method onto a plateau or into
another basin. Gauss-Newton leaves that curvature out.
"""

from contextlib import suppress
from functools import partial

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.differentiate import jacobian
from wellposed.expressions.graph import pattern
from wellposed.expressions.squares import residuals
from wellposed.nlp import sizes
from wellposed.nlp.differences import with_boxes
from wellposed.nlp.point import Point, positive
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import DEPENDENT
from wellposed.solvers.registry import Solver
from wellposed.solvers.run import Run
from wellposed.solvers.traits import Traits

# It is dense. Beyond these many variables, or entries of the Jacobian, Ipopt is the quicker start.
_VARIABLES, _ENTRIES = 60, 20_000_000
_REFINEMENTS = 3
_EVALUATIONS = 100  # for each variable, as in SciPy
# A constraint's violation counts as a residual, which is this much steeper than the others.
_PENALTY = 100.0


class _Stopped(Exception):
    pass


def solver(problem: Problem) -> Solver | None:
    """The method for this problem, or None if it does not suit."""
    functions, moves = problem.functions, problem.lower < problem.upper
    if is_linear := functions.degrees[0] <= 2:
        if problem.m or not moves.all():
            return None
    elif not 0 < moves.sum() <= _VARIABLES or with_boxes(problem):
        return None
    if "residuals" not in functions.cache:
        (x, p, f), found = functions.as_declared, None
        r = residuals(f, x) if isinstance(f, ca.MX) else None
        if r is not None and (is_linear or (r.numel() + problem.m) * problem.n <= _ENTRIES):
            slopes = jacobian(r, x) if is_linear else ca.densify(jacobian(r, x))
            found = Compiled([x, p], r), Compiled([x, p], slopes)
        functions.cache["residuals"] = found
    start = np.clip(problem.x0, problem.lower, problem.upper)
    if (found := functions.cache["residuals"]) is None or not np.isfinite(
        found[0](start, problem.p)
    ).all():
        return None
    return Solver("gauss-newton", partial(_solve_linear if is_linear else _solve, *found), Traits())


@np.errstate(all="ignore")
def _solve_linear(values: Compiled, slopes: Compiled, problem: Problem, run: Run) -> Result:
    """By the augmented system, which keeps the digits that the Hessian J'J loses, as to dates."""
    x, places = problem.x0, slopes.function.sparsity_out(0)
    J = sp.csc_array((slopes(x, problem.p), pattern(places)), places.shape)
    lengths, m = positive(sp.linalg.norm(J, axis=0)), J.shape[0]
    J = J @ sp.diags_array(1 / lengths)
    with suppress(RuntimeError):  # It is singular.
        factors = sp.linalg.splu(
            sp.block_array([[DEPENDENT * sp.eye_array(m), J], [J.T, None]], format="csc")
        )
        for _ in range(_REFINEMENTS):
            x = x - factors.solve(np.append(values(x, problem.p), np.zeros(len(x))))[m:] / lengths
    x = np.clip(x, problem.lower, problem.upper) if np.isfinite(x).all() else problem.x0
    run.record(x)
    return Result(x, Status.FAILED, "Solved the augmented system")


@np.errstate(all="ignore")
def _solve(values: Compiled, slopes: Compiled, problem: Problem, run: Run) -> Result:
    from scipy.optimize import least_squares

    x0, m = np.clip(problem.x0, problem.lower, problem.upper), problem.m
    moves, size = problem.lower < problem.upper, sizes.size_at(problem, x0)
    latest, limit = [x0], run.iteration_limit(_EVALUATIONS * problem.n)

    def point(u: Floats) -> Floats:
        x = x0.copy()
        x[moves] = u * size[moves]
        return np.clip(x, problem.lower, problem.upper)

    def matrix(x: Floats) -> Floats:
        return np.asarray(slopes(x, problem.p).reshape(problem.n, -1).T * size)

    unit = float(np.linalg.norm(values(x0, problem.p))) or 1.0
    steepest = np.linalg.norm(matrix(x0), axis=0).max() / unit if m else 0.0
    weights = _PENALTY * max(steepest, 1.0) / positive(Point(problem, x0).steepness[:m])

    def violations(x: Floats) -> Floats:
        rows = problem.constraints(x)
        return np.asarray(weights * (rows - np.clip(rows, problem.row_lower, problem.row_upper)))

    def function(u: Floats) -> Floats:
        own = values(x := point(u), problem.p) / unit
        return np.append(own, violations(x)) if m else own

    def derivative(u: Floats) -> Floats:
        latest.append(x := point(u))
        if run.record(x) or len(latest) > limit + 1:
            raise _Stopped
        whole = matrix(x) / unit
        if m:
            held = (violations(x) != 0) | (problem.row_lower == problem.row_upper)
            whole = np.vstack(
                [whole, problem.jacobian(x).toarray() * size * (weights * held)[:, None]]
            )
        return np.nan_to_num(whole[:, moves], posinf=0, neginf=0)

    bounds = (problem.lower / size)[moves], (problem.upper / size)[moves]
    stops = {
        "ftol": run.tol**1.5,
        "xtol": run.tol,
        "gtol": None,
        "max_nfev": _EVALUATIONS * problem.n,
    }
    # It raises ValueError where the residuals are not numbers just inside the bounds.
    with suppress(_Stopped, ValueError, np.linalg.LinAlgError):
        found = least_squares(function, (x0 / size)[moves], derivative, bounds, **stops)
        return Result(point(found.x), Status.FAILED, found.message, evaluations=found.nfev)
    return Result(latest[-1], Status.ITERATION_LIMIT if len(latest) > limit else Status.FAILED)
