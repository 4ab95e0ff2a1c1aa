"""Black boxes: a quasi-Newton method on differences, and then Newton's steps on quadratic fits."""

from dataclasses import replace

import numpy as np

from wellposed._interrupt import OutOfTime, deadline
from wellposed._types import Floats
from wellposed.declaration.declaration import Declaration
from wellposed.nlp.differences import Boxes, surrogate, with_boxes
from wellposed.nlp.point import Point, positive
from wellposed.nlp.problem import Problem, Result, UnsupportedModelError
from wellposed.nlp.reduction import Units
from wellposed.nlp.residuals import Residuals, infeasibility
from wellposed.nlp.sizes import size_at
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import LOCAL, TOLERANCE, acceptance, reach
from wellposed.reductions.presolve import presolved
from wellposed.solvers import registry
from wellposed.solvers.registry import Solver
from wellposed.strategy import solving
from wellposed.strategy.outcome import Outcome
from wellposed.strategy.staged.stages import Examine, Examined, Stages
from wellposed.verify.differences import allowance, examine_boxes
from wellposed.verify.first_order import judge

_ITERATIONS = 300  # of one solver, unless the user has set a limit
_FITS = 4  # after each solver
_ROUGH = 1e-5  # A solver need only come this close, which is well within a fit.
_NO_FIT = "This is the best point found, but no quadratic fit of the black boxes is stationary here"


def examined(
    model: Declaration,
    problem: Problem,
    x: Floats,
    y: Floats | None,
    tolerance: float,
    further: Examine,
) -> Examined | None:
    own = with_boxes(problem)
    return Examined(model, examine_boxes(problem, own, x, y, tolerance)) if own else None


def _roughly(stages: Stages, boxes: Boxes, solver: Solver, why: str, x: Floats) -> Result:
    problem, run = replace(stages.problem, x0=x, multipliers=None), stages.run
    at, tol = Point(problem, x), max(run.tol, _ROUGH, boxes.noise(x, problem.p)[1] ** 0.5)
    size = np.minimum(at.size, np.maximum(np.abs(x), 1))
    slope = positive(np.nan_to_num(np.abs(at.gradient * size), posinf=0).max())
    units = Units(float(slope), size, positive(at.change(size)[: problem.m]))
    limit = _ITERATIONS if run.max_iter is None else np.inf
    with run.attempt(tol=tol, hessian="limited-memory", iterations=limit):
        return stages.call(solver, why, problem, presolved(problem, solver.traits, units))


def _newton(stages: Stages, boxes: Boxes, solver: Solver, found: Result) -> Outcome:
    """Solve the model on a fit, until its answer lies among the points of that fit."""
    problem, x, auto = stages.problem, found.x, registry.built_in("auto")
    passed = []  # Where a fit is poor, its answer is worse than its centre.
    for left in reversed(range(_FITS)):
        fit, size = boxes.quadratic(x, problem.p), size_at(problem, x)
        fitted, radius = surrogate(replace(problem, x0=x, multipliers=None), fit), LOCAL * size
        tolerance = allowance(fit, size, acceptance(stages.run.tol))
        primal = float(infeasibility(Point(fitted, x), TOLERANCE).max())
        passed.append((_merit(problem.objective(x), primal), x, fitted, tolerance))
        if not np.isfinite(fit.second).all():
            break
        near = replace(
            fitted,
            lower=np.maximum(problem.lower, x - radius),
            upper=np.minimum(problem.upper, x + radius),
        )
        step = stages.solve(
            auto,
            "on a quadratic fit of the black boxes",
            near,
            limit=_ITERATIONS,
            solve=lambda _, given, one, run: solving.solve(one, given, run),
        )
        if step.status is not Status.CONVERGED or not np.isfinite(problem.objective(step.x)):
            break
        if fit.covers(step.x) and (np.abs(step.x - x) < radius / 2).all():
            stages.run.record(step.x)
            return stages.restored(replace(step, solver=solver.name, message=found.message))
        gain = problem.objective(x) - step.objective
        if not left or 0 <= gain <= TOLERANCE**2 * problem.magnitude(problem.objective(problem.x0)):
            break
        x = step.x
    _, x, fitted, tolerance = min(reversed(passed), key=lambda point: point[0])
    with stages.run.attempt(tol=max(stages.run.tol, tolerance / 100)):
        judged = judge(solver.name, fitted, stages.run, Result(x, Status.FAILED, found.message))
    status = (
        Status.FAILED if judged.status is Status.UNBOUNDED else judged.status
    )  # A fit cannot tell.
    message = _NO_FIT if status is Status.FAILED else judged.message
    return stages.checked(solver, status, message, x, judged.balance.y, judged.residuals)


def _merit(objective: float, primal: float) -> tuple[bool, float]:
    feasible = primal <= reach(TOLERANCE) ** 1.5 and np.isfinite(objective)
    return not feasible, objective if feasible else primal


def _rank(found: Outcome) -> tuple[bool, bool, float]:
    return found.status is not Status.CONVERGED, *_merit(found.objective, found.residuals.primal)


def solve(stages: Stages, solver: Solver) -> Outcome | None:
    problem, run = stages.problem, stages.run
    if (own := with_boxes(problem)) is None:
        return None
    if solver.traits.searches or solver.traits.formulas:
        raise UnsupportedModelError(
            f"{solver.name} needs formulas, and {own.boxes.names[0]!r} is a black box."
        )
    if problem.discrete.any():
        raise UnsupportedModelError(
            f"The black box {own.boxes.names[0]!r} cannot be in a model with integers, since no "
            "solver can bound it. Fix the integers, and solve for each choice."
        )
    solvers = (
        [registry.built_in(name) for name in ("slsqp", "ipopt")] if solver.is_auto else [solver]
    )
    solvers = [one for one in solvers if not one.traits.refusal(problem)] or solvers
    start, ends = np.clip(problem.x0, problem.lower, problem.upper), list[Outcome]()
    one, found = solvers[0], Result(start, Status.TIME_LIMIT)
    try:
        with deadline(run.total_time_left()), np.errstate(all="ignore"):
            for one in solvers:
                why = (
                    "another solver"
                    if ends
                    else "chosen for a black box"
                    if solver.is_auto
                    else "as asked"
                )
                found = _roughly(stages, own.boxes, one, why, start)
                if run.spent:
                    break
                ends.append(_newton(stages, own.boxes, one, found))
                if ends[-1].status is Status.CONVERGED:
                    break
            else:
                return stages.restored(min(ends, key=_rank))
            if not run.spent:
                return ends[-1]
    except OutOfTime:
        run.should_stop()
    unknown, status = np.full(problem.m + problem.n, np.nan), run.stopped or Status.ITERATION_LIMIT
    return stages.checked(
        one, status, found.message, found.x, unknown, Residuals(np.nan, np.nan, np.nan)
    )
