"""Decide a solve's status from the point that it reached, whatever the solver claims."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from wellposed._interrupt import OutOfTime, deadline
from wellposed._types import Floats
from wellposed.kkt import multipliers
from wellposed.kkt.polish import likely_active, polish
from wellposed.kkt.quadratic_model import QuadraticModel, is_qp
from wellposed.nlp.point import Point, ratio
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.residuals import Balance, Residuals, infeasibility
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import (
    CLEAR,
    LOCAL,
    MARGIN,
    PROBE,
    ROUNDING,
    SLIGHT,
    TINY,
    acceptance,
    reach,
)
from wellposed.solvers.run import Run
from wellposed.verify.distance import Distance
from wellposed.verify.farkas import SECONDS, is_stuck, obstruction
from wellposed.verify.flat_directions import underflows
from wellposed.verify.rays import falling_ray, nears_pole

_ROUNDS = 8  # of a polish. A status must cost little beside the solve.
_LATE = 0.1  # seconds for estimating multipliers, once the solver has run out of time
_PLATEAU = "It ended on a plateau, where a variable's effect underflows to zero."
_CLAIMS = {
    Status.CONVERGED: "The solver reported success, but our residuals say otherwise.",
    Status.UNBOUNDED: "The solver reported no limit to the objective, but we found no such ray.",
    Status.LOCALLY_INFEASIBLE: "The solver reported infeasibility, but we could not confirm it.",
}


@dataclass(frozen=True, eq=False)
class Judgement:
    """A checked result. `early` says that the solver's own tolerance stopped it too soon.

    `begun` is as far as the check has polished the point, from where an audit can go on.
    """

    status: Status
    message: str
    balance: Balance
    residuals: Residuals
    early: bool = False
    begun: QuadraticModel | None = None

    @property
    def at(self) -> Point:
        return self.balance.at


def flat(values: Any, size: int, what: str, solver: str) -> Floats:
    array = np.array(values, dtype=float).ravel()
    if array.size != size:
        raise ValueError(f"Solver {solver!r} returned {array.size} values of {what}, not {size}.")
    return array


@np.errstate(all="ignore")
def judge(
    solver: str, problem: Problem, run: Run, result: Result, *, rescaled: bool = False
) -> Judgement:
    """Recompute the residuals of a result and settle its status."""
    tolerance, claim = acceptance(run.tol), result.status
    at, given = Point(problem, flat(result.x, problem.n, "x", solver)), None
    if result.y is not None and result.z is not None:
        y, z = flat(result.y, problem.m, "y", solver), flat(result.z, problem.n, "z", solver)
        given = np.concatenate([y, z])
    elif result.y is not None:
        given = multipliers.completed(at, flat(result.y, problem.m, "y", solver), tolerance)
    primal = float(infeasibility(at, tolerance).max())
    finished = claim is Status.FAILED or claim in _CLAIMS
    try:
        with deadline(max(run.time_left(), _LATE if claim is Status.TIME_LIMIT else SECONDS)):
            balance = multipliers.best(
                at, given, tolerance, search=finished and primal <= tolerance
            )[0]
    except OutOfTime:
        with deadline(np.inf):
            balance = Balance(at, np.zeros(len(at.lower)) if given is None else given, tolerance)
    found = Judgement(claim, result.message, balance, balance.residuals(primal))
    if finished and at.finite and found.residuals.within(tolerance):
        # A solver's word is good for a slight violation, but only in the model's own units.
        slight = claim is Status.CONVERGED and not rescaled and at.excess.max() <= tolerance
        found = _beyond_residuals(found, run, SLIGHT * tolerance * slight)
    elif finished or claim is Status.EVALUATION_ERROR:
        found = replace(found, status=_failure(at, run, claim, primal))
    elif claim is Status.ITERATION_LIMIT and not run.capped and run.stopped is None:
        failure = _failure(at, run, claim, primal)
        found = replace(found, status=claim if failure is Status.FAILED else failure)
    if found.status is Status.FAILED and claim in _CLAIMS and _PLATEAU not in found.message:
        return replace(found, message=f"{found.message} ({_CLAIMS[claim]})", early=True)
    return found


def restated(problem: Problem, result: Result, tolerance: float) -> Judgement:
    """The residuals of a KKT point that the audit has confirmed, which needs no other check."""
    at = Point(problem, result.x)
    balance = Balance(at, np.append(result.y, result.z), tolerance)
    residuals = balance.residuals(float(infeasibility(at, tolerance).max()))
    return Judgement(Status.CONVERGED, result.message, balance, residuals)


def model_at(balance: Balance, side: Floats, run: Run) -> QuadraticModel:
    """The quadratic model. Secants stand in for a Hessian that is not wanted, or not to be had."""
    at, y = balance.at, np.where(side != 0, balance.y, 0)
    if run.hessian == "exact":
        with suppress(RuntimeError):  # A user's callback may have no second derivatives.
            return QuadraticModel(at, y, side)
    return QuadraticModel(
        at, y, side, H=sp.diags_array(balance.stiffness / at.size, format="csr"), exact=False
    )


def _beyond_residuals(found: Judgement, run: Run, slight: float) -> Judgement:
    """Small residuals can hide a long Newton step, or a violation that no step repairs."""
    balance, at, tolerance = found.balance, found.at, found.balance.tolerance
    converged = replace(found, status=Status.CONVERGED)
    suspect = ratio(at.excess, at.steepness).max() > slight
    numb = (np.abs(at.gradient) <= TINY) & at.problem.functions.column_support
    if balance.evident and not suspect and (is_qp(at.problem) or not numb.any()):
        return converged
    with suppress(OutOfTime, np.linalg.LinAlgError), deadline(run.time_left()):
        local = model_at(balance, likely_active(balance), run)
        if nears_pole(at, local.side, tolerance):
            return replace(found, status=Status.UNBOUNDED)
        if not local.finite:
            return converged
        if underflows(local):
            return replace(found, status=Status.FAILED, message=f"{found.message} ({_PLATEAU})")
        steps = [Distance(at, local, tolerance)]
        # One step is enough if it is short. A long one may only have missed an active row.
        long = not steps[0].within(MARGIN) and local.exact
        if long and (end := polish(local, LOCAL, _ROUNDS)):
            steps.append(Distance(at, end, tolerance))
        if suspect and obstruction(at, at.moved(steps[-1].step)) is not None:
            return replace(found, status=Status.LOCALLY_INFEASIBLE)
        if (harm := min(step.harm for step in steps)) > 1:
            # The step that is left counts as a residual, squared since it gains as its square.
            residuals = replace(found.residuals, dual=tolerance * min(harm**2, 1 / tolerance))
            return replace(found, status=Status.FAILED, residuals=residuals)
        if _slides(steps[-1].local, at, tolerance):
            return replace(found, status=Status.FAILED)
        # The margin is for a way that one step tells only in part.
        step, whole = steps[-1], len(steps) > 1 and steps[-1].local.error <= PROBE
        early = not step.within(1 if whole else MARGIN) or max(step.harm, step.gain) > MARGIN
        begun = step.local if step.distance <= CLEAR else local
        return replace(converged, early=early, begun=begun if local.exact else None)
    return converged


def _slides(local: QuadraticModel, at: Point, tolerance: float) -> bool:
    """Whether a QP is much better far along a direction too flat for Newton's step to follow."""
    if not (local.exact and is_qp(at.problem)):
        return False
    slope, signal = local.slope(local.at, local.y)
    way = -slope * local.scales[2]
    if signal <= CLEAR or not (curvature := way @ local.H @ way) > 0:
        return False
    there = local.at.moved(-way * (local.at.stationarity(local.y) @ way) / curvature)
    feasible = infeasibility(there, tolerance).max() <= tolerance
    much = reach(tolerance) * at.problem.magnitude(at.objective) + ROUNDING * abs(at.objective)
    return bool(feasible and at.objective - there.objective > much)


def _failure(at: Point, run: Run, claim: Status, primal: float) -> Status:
    """Why a point that is not stationary is as far as the solver got."""
    problem, tolerance = at.problem, acceptance(run.tol)
    path = [Point(problem, step.x) for step in run.steps[-20:] if isinstance(step.x, np.ndarray)]
    # An LP can take as long to confirm a claim as the solver took to make it.
    seconds = SECONDS + (2 * run.elapsed if claim in _CLAIMS else 0)
    claimed = claim is Status.LOCALLY_INFEASIBLE
    if claim is Status.UNBOUNDED and falling_ray([*path, at], tolerance) is not None:
        return claim
    if at.finite and (primal > tolerance or claimed) and is_stuck(at, seconds, claimed=claimed):
        return Status.LOCALLY_INFEASIBLE
    if claim is not Status.UNBOUNDED and falling_ray([*path, at], tolerance) is not None:
        return Status.UNBOUNDED
    return (
        Status.FAILED
        if at.finite and claim is not Status.EVALUATION_ERROR
        else Status.EVALUATION_ERROR
    )
