"""Decide a solve's status from the point that it reached, whatever the solver claims."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wellposed.expressions.bridge import Array
from wellposed.solvers.form import Problem, Result
from wellposed.solvers.kkt import Point, Residuals, acceptance
from wellposed.solvers.run import Run, Step
from wellposed.solvers.status import Status

_BOTTOMLESS = -1e18


@dataclass(frozen=True, eq=False)
class Outcome:
    """A checked result, in the standard form's order and signs."""

    solver: str
    status: Status
    message: str
    x: Array
    y: Array
    z: Array
    objective: float
    residuals: Residuals
    tolerance: float
    iterations: int
    evaluations: int | None
    steps: list[Step]
    build_time: float
    solve_time: float
    attempts: tuple[Any, ...] = ()


def _flat(values: Any, size: int, what: str, solver: str) -> Array:
    array = np.array(values, dtype=float).ravel()
    if array.size != size:
        raise ValueError(f"Solver {solver!r} returned {array.size} values of {what}, not {size}.")
    return array


def _best_multipliers(
    point: Point, given: Array | None, run: Run, claims_optimum: bool
) -> tuple[Array, Residuals]:
    """The solver's multipliers, or estimates where it gave none or only estimates will do."""
    tolerance = acceptance(run.tol)
    multipliers = point.estimate(tolerance) if given is None else point.signed(given)
    residuals = point.residuals(multipliers)
    if residuals.within(tolerance) or not (claims_optimum and point.primal <= tolerance):
        return multipliers, residuals
    floor: Array | float = 1.0
    if run.hessian == "exact":
        # Under steep curvature, the last digits of x alone leave a large gradient.
        hessian = point.problem.hessian(point.x, multipliers[: point.problem.m])
        floor = np.nan_to_num(1e-6 * (abs(hessian) @ np.abs(point.x)), posinf=0)
        if (allowed := point.residuals(multipliers, floor)).within(tolerance):
            return multipliers, allowed
    estimate = point.estimate(tolerance)
    if (estimated := point.residuals(estimate, floor)).within(tolerance):
        return estimate, estimated
    return multipliers, residuals


def _falls_for_ever(problem: Problem, point: Point, run: Run) -> bool:
    """Whether some feasible point, met on the way or along a ray, is absurdly good."""
    tolerance = acceptance(run.tol)
    floor = _BOTTOMLESS * max(1.0, np.nan_to_num(abs(problem.objective(problem.x0)), posinf=0))

    def bottomless(x: Array) -> bool:
        usable = np.isfinite(x).all() and problem.objective(x) < floor
        return bool(usable and Point(problem, x).primal <= tolerance)

    path = [x for _, x in run.steps[-50:] if isinstance(x, np.ndarray)]
    candidates = [point.x, *path]
    for direction in [-point.gradient, point.x - problem.x0, *np.diff(path[-2:], axis=0)]:
        ray = direction / np.abs(direction).max()
        candidates += [
            np.clip(point.x + t * ray, problem.lower, problem.upper) for t in (1e12, 1e30)
        ]
    return any(map(bottomless, candidates))


def _linearization_is_infeasible(problem: Problem, point: Point) -> bool:
    """Whether no step of any sensible length satisfies the linearized constraints."""
    from scipy.optimize import Bounds, LinearConstraint, milp

    g, reach = point.values[: problem.m], 1e3 * np.maximum(1, np.abs(point.x))
    rows = LinearConstraint(problem.jacobian(point.x), problem.row_lower - g, problem.row_upper - g)
    box = Bounds(np.fmax(problem.lower - point.x, -reach), np.fmin(problem.upper - point.x, reach))
    found = milp(np.zeros(problem.n), constraints=rows, bounds=box, options={"time_limit": 2})
    return bool(found.status == 2)


def judge(solver: str, problem: Problem, run: Run, result: Result) -> Outcome:
    """Recompute the residuals of a result and settle its status."""
    solve_time, tolerance = run.elapsed, acceptance(run.tol)
    status, message = run.stopped or result.status, result.message
    with np.errstate(all="ignore"):
        point = Point(problem, _flat(result.x, problem.n, "x", solver))
        given = None
        if result.y is not None:
            y = _flat(result.y, problem.m, "y", solver)
            z = None if result.z is None else _flat(result.z, problem.n, "z", solver)
            given = point.complete(y, tolerance) if z is None else np.concatenate([y, z])
        finished = status in (Status.CONVERGED, Status.FAILED)
        multipliers, residuals = _best_multipliers(point, given, run, finished)
        gave_up = finished or (status is Status.ITERATION_LIMIT and run.max_iter is None)
        if finished and point.finite and residuals.within(tolerance):
            status = Status.CONVERGED
        elif gave_up or status in (Status.EVALUATION_ERROR, Status.UNBOUNDED):
            if status is Status.CONVERGED:
                status = Status.FAILED
                message += " (The solver reported success, but our residuals say otherwise.)"
            if _falls_for_ever(problem, point, run):
                status = Status.UNBOUNDED
            elif not point.finite:
                status = Status.EVALUATION_ERROR
            elif point.primal > tolerance and _linearization_is_infeasible(problem, point):
                status = Status.LOCALLY_INFEASIBLE
    iterations = max(len(run.steps) - 1, 0) if result.iterations is None else result.iterations
    return Outcome(
        solver,
        status,
        message,
        point.x,
        multipliers[: problem.m],
        multipliers[problem.m :],
        point.objective,
        residuals,
        tolerance,
        iterations,
        result.evaluations,
        run.steps,
        run.build_time,
        solve_time,
    )
