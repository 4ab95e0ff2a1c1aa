"""From an audit's finding to a proof. The finding only says where to look."""

from dataclasses import dataclass, replace

import numpy as np
from flint import arb

from wellposed._types import Floats
from wellposed.kkt.quadratic_model import QuadraticModel
from wellposed.nlp.differences import with_boxes
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem
from wellposed.nlp.tolerances import CLEAR, reach
from wellposed.verify.constraint_qualification import classify
from wellposed.verify.finding import Finding
from wellposed.verify.proof.balls import precise
from wellposed.verify.proof.convexity import is_convex
from wellposed.verify.proof.failure import OBJECTIVE, Cause, NoProof
from wellposed.verify.proof.kkt import MAX_UNKNOWNS, KKTPoint, System
from wellposed.verify.proof.sweep import Program, Sweep
from wellposed.verify.verdict import Verdict

# Floating point can misjudge a row that is barely active, so this many active sets are tried.
_ACTIVE_SETS = 3


@dataclass(frozen=True, eq=False)
class Proof:
    """A strict local minimum, which is global if the model is `convex`."""

    point: KKTPoint
    convex: bool


def check_size(problem: Problem) -> None:
    """Refuse what is too large whichever inequalities are active, without any work."""
    if own := with_boxes(problem):
        raise NoProof(Cause.BLACK_BOX, operation=own.boxes.names[0])
    unknowns = (problem.lower != problem.upper).sum() + (
        problem.row_lower == problem.row_upper
    ).sum()
    if unknowns > MAX_UNKNOWNS:
        raise NoProof(Cause.TOO_LARGE)


def with_integers_fixed(problem: Problem, x: Floats, tolerance: float) -> tuple[Problem, Floats]:
    """The continuous problem that is left at x, and x with those entries rounded."""
    if not (discrete := problem.discrete).any():
        return problem, x
    rounded = np.where(discrete, np.round(x) + 0.0, x)
    outside = (rounded < problem.lower) | (rounded > problem.upper)
    for cause, wrong in [
        (Cause.FRACTIONAL, ~(np.abs(x - rounded) <= tolerance)),
        (Cause.INFEASIBLE, outside),
    ]:
        if (discrete & wrong).any():
            raise NoProof(cause, (problem.m + np.flatnonzero(discrete & wrong)).tolist())
    lower, upper = (np.where(discrete, rounded, side) for side in (problem.lower, problem.upper))
    return replace(problem, lower=lower, upper=upper, integer=None), rounded


def _unpromising(found: Finding, tolerance: float) -> NoProof:
    at, problem = found.at, found.at.problem
    if found.verdict is Verdict.INFEASIBLE:
        return NoProof(Cause.INFEASIBLE, np.flatnonzero(found.violated).tolist())
    if found.verdict is Verdict.NOT_OPTIMUM:
        return NoProof(Cause.NOT_OPTIMUM)
    around = at.x - tolerance * at.size, at.x + tolerance * at.size
    if len(rows := np.flatnonzero(np.append(*problem.functions.kinked(problem.p, *around)))):
        return NoProof(Cause.ROUGH, (rows + OBJECTIVE).tolist())
    return NoProof(Cause.NOT_STATIONARY if at.finite else Cause.NOT_A_NUMBER)


def _revised(at: Point, side: Floats, failure: NoProof) -> Floats:
    """The active set to try after a failure."""
    side, rows = side.copy(), np.array(failure.rows, np.intp)
    if failure.cause is Cause.VIOLATED:
        side[rows] = at.room()[0][rows]
    elif failure.cause is Cause.WRONG_SIGN:
        side[rows] = 0
    elif failure.cause is Cause.DEPENDENT:  # One of them may have slack below rounding error.
        loose = rows[(rows < at.problem.m) & ~at.equal[rows]]
        side[loose[-1:]] = 0
    return side


def _kkt_point(local: QuadraticModel, program: Program) -> KKTPoint:
    at, side, failures = local.at, local.side, []
    for _ in range(_ACTIVE_SETS):
        try:
            return System(at.problem, program, at.x, side).prove(local.y, at.size)
        except NoProof as failure:
            failures.append(failure)
        side, tried = _revised(at, side, failures[-1]), side
        if (side == tried).all():
            break
    raise failures[0]


def _explained(failure: NoProof, found: Finding, tolerance: float) -> NoProof:
    """Beside a cusp the KKT matrix does not show that its rows are to blame."""
    if failure.cause is Cause.FLAT:
        rows = classify(found, [slice(0, found.at.problem.m)], tolerance)
        if (blamed := rows.dependent & ~rows.constant).any():
            return NoProof(Cause.DEPENDENT, np.flatnonzero(blamed).tolist())
    return failure


def _kink_between(x: Floats, point: KKTPoint, program: Program) -> bool:
    """Past a kink lies another piece of the model, however short the way seems."""
    ends = zip(np.clip(x, *point.x).tolist(), x.tolist(), strict=True)
    try:
        Sweep(program, [arb(a).union(arb(b)) for a, b in ends], (~point.fixed).tolist())
    except NoProof as failure:
        return failure.cause is Cause.KINK
    return False


def _has_other_digits(x: Floats, point: KKTPoint, problem: Problem, tolerance: float) -> bool:
    """Whether the way from the box to x changes a KKT equation by much, beside its own terms.

    That depends on no unit and no start. An equation whose terms all vanish there has no say.
    """
    centre, y = (np.where(np.prod(np.sign(e), 0) > 0, e[0], 0.0) for e in (point.x, point.y))
    y[~np.isfinite(y)] = 0
    at, way, m = Point(problem, centre), np.abs(x - np.clip(x, *point.x)), problem.m
    bends, free = abs(problem.hessian(centre, y[:m])), point.side[m:] == 0
    active = np.flatnonzero(point.side[:m])
    moves = np.append((bends @ way)[free], at.change(way)[active])
    rows = at.change(np.abs(centre)) + np.abs(at.values)
    terms = np.append((bends @ np.abs(centre) + at.forces(y))[free], rows[active])
    given = Point(problem, x)  # If it solves an equation in floating point, no double does better.
    unmet = np.append(given.stationarity(y)[free], (given.values - at.target(point.side))[active])
    return bool(((terms > 0) & (unmet != 0) & (moves > CLEAR * reach(tolerance) * terms)).any())


def _is_beside(found: Finding, point: KKTPoint, program: Program, tolerance: float) -> bool:
    """Whether the answer is as good as the box. The audit's tests of that may have failed."""
    at = found.at
    if not at.length(np.clip(at.x, *point.x) - at.x) <= reach(tolerance):
        return False
    if _has_other_digits(at.x, point, at.problem, tolerance):
        return False
    if at.problem.functions.has_kinks and _kink_between(at.x, point, program):
        return False
    if found.verdict is Verdict.LOCAL_OPTIMUM or (np.clip(at.x, *point.x) == at.x).all():
        return True
    given = Sweep(program, list(map(arb, at.x.tolist())), [False] * len(at.x)).objective
    return bool(abs(given - point.objective[0]) <= tolerance * abs(point.objective[0]))


@np.errstate(all="ignore")
def prove(found: Finding, tolerance: float) -> Proof:
    """Prove the optimum beside an examined point of a continuous problem, or raise `NoProof`."""
    problem = found.at.problem
    if found.local is None or found.verdict not in (Verdict.LOCAL_OPTIMUM, Verdict.UNDECIDED):
        raise _unpromising(found, tolerance)
    with precise():
        program = Program(problem.functions.declared_tape, problem.p)
        try:
            point = _kkt_point(found.local, program)
        except NoProof as failure:
            raise _explained(failure, found, tolerance) from None
        if not _is_beside(found, point, program, tolerance):
            raise NoProof(Cause.FAR)
        return Proof(point, is_convex(problem, program))
