"""2-norms in a convex position: as cones, or rounded ever less and then held at their corners.

A point with norms held at zero is stationary if the multipliers μ of each one's equations have a
norm of at most its weight in the Lagrangian. Unless the model is convex, it must be strictly less.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats, Mask
from wellposed.declaration.declaration import Declaration
from wellposed.kkt.quadratic_model import curved_rows
from wellposed.nlp import cones
from wellposed.nlp.point import Point, ratio
from wellposed.nlp.problem import Problem
from wellposed.nlp.residuals import Balance
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import CLEAR, EXACT, TOLERANCE, WIDE, acceptance, reach
from wellposed.reductions.norms import Held, Norms, candidates
from wellposed.solvers import registry
from wellposed.solvers.adapters import clarabel
from wellposed.solvers.registry import Solver
from wellposed.solvers.run import Run
from wellposed.strategy.local import SHARPEST
from wellposed.strategy.outcome import Outcome
from wellposed.strategy.staged.stages import Examine, Examined, Stages, posed
from wellposed.verify.cones import by_duality
from wellposed.verify.finding import Finding, Reason
from wellposed.verify.first_order import judge
from wellposed.verify.verdict import Verdict

_SMALL = 300  # Up to this many variables and rows of a cone program, Newton's method costs little.
_RADII = 10.0 ** -np.arange(2, 13, 2)  # as shares of the norms' sizes
_AS_DECLARED = 100  # iterations that a solver gets before any corner is rounded


def _is_small(program: cones.ConeProgram | None) -> bool:
    return program is None or sum(program.cones.A.shape) <= _SMALL


def _corners(norms: Norms, x: Floats, tolerance: float) -> Mask:
    return norms.chosen & (norms.values(x) <= tolerance * norms.sizes(x, WIDE) / WIDE)


def _convexity(problem: Problem) -> str:
    found = problem.functions.convexity(problem.p, problem.lower, problem.upper)
    rows = (found.convex | (problem.row_upper == np.inf)) & (
        found.concave | (problem.row_lower == -np.inf)
    )
    return found.why if found.objective and rows.all() else ""


def _evened(held: Held, at: Point, y: Floats, weights: Floats) -> Floats:
    """Of the multipliers that differ only in linear equations, those of least |μ| / weight."""
    problem, free = at.problem, np.append(at.equal[: at.problem.m], np.zeros(at.problem.n, bool))
    free &= ~curved_rows(problem)
    columns = problem.lower < problem.upper
    columns[held.variables] = True
    balance = at.normals[np.flatnonzero(free)][:, columns].T
    count, norms = balance.shape[1], len(weights)
    moved = sp.eye_array(len(y), format="csr")[held.rows][:, free]
    blocks = sp.block_array([[None, weights[:, None]], [moved, None]], format="csr")
    order = np.argsort(owners := np.append(np.arange(norms), held.owners), kind="stable")
    A = sp.vstack(
        [sp.hstack([balance, sp.csr_array((balance.shape[0], 1))]), -blocks[order]], "csc"
    )
    b = np.append(np.zeros(balance.shape[0]), np.append(np.zeros(norms), y[held.rows])[order])
    q = np.append(np.zeros(count), 1)
    form = cones.Cones(
        sp.csc_array((count + 1,) * 2), q, A, b, balance.shape[0], 0, np.bincount(owners)
    )
    y, fixed = y.copy(), problem.m + np.flatnonzero(problem.lower == problem.upper)
    y[free] += np.nan_to_num(clarabel.solve_cones(form, Run(problem, tol=SHARPEST * 10))[0][:-1])
    y[fixed] -= at.stationarity(y)[fixed - problem.m]
    return y


@np.errstate(all="ignore")
def _fitting(
    norms: Norms, held: Held, at: Point, y: Floats, share: float, tolerance: float
) -> Floats | None:
    """Multipliers, these or others, with each |μ| at most this share of its weight; else None."""
    if not len(held.variables):
        return y
    weights = (at.stationarity(y) - y[at.problem.m :])[held.variables]
    noise = 0.0
    if share >= 1:  # A squared norm has no weight at its corner, and needs none.
        x, lengths = at.x[: norms.problem.n], norms.sizes(at.x[: norms.problem.n], 1).max()
        change = (
            Point(norms.problem, x).shaken(WIDE * at.size[: len(x)], 0).objective - at.objective
        )
        noise = EXACT * np.nan_to_num(abs(change) / lengths, posinf=0)

    def fits(y: Floats) -> bool:
        pulls = np.sqrt(np.bincount(held.owners, y[held.rows] ** 2, len(weights)))
        return bool(
            (pulls <= share * weights + noise).all() and (share >= 1 or (weights > 0).all())
        )

    if fits(y):
        return y
    other = _evened(held, at, y, np.maximum(weights, 0) + noise)
    return other if fits(other) and Balance(at, other, tolerance).worst <= tolerance else None


def _at_corners(
    norms: Norms, x: Floats, corners: Mask, tolerance: float, further: Examine
) -> Examined | None:
    """A finding through the model that holds the corners. None if that settles nothing."""
    held = norms.held(x, corners)
    problem, convex = posed(held.model, x, norms.problem.p), _convexity(norms.problem)
    declared, found = further(held.model, problem, problem.x0, None, tolerance)
    if found.verdict in (Verdict.NOT_OPTIMUM, Verdict.NOT_STATIONARY):  # Its points are ours too.
        return Examined(declared, found)
    if found.verdict is not Verdict.LOCAL_OPTIMUM or found.local is None:
        return None
    if not (convex or found.isolated or found.reason is Reason.CONVEX or not corners.any()):
        return None
    share = 1 + tolerance if convex else 1 - reach(tolerance)
    if (y := _fitting(norms, held, found.local.at, found.local.y, share, tolerance)) is None:
        return None
    isolated = (
        found.isolated
        and _fitting(norms, held, found.local.at, y, 1 - reach(tolerance), tolerance) is not None
    )
    return Examined(
        declared, replace(found, y=y, convex=convex, isolated=isolated, corners=int(corners.sum()))
    )


def _by_duality(
    problem: Problem, program: cones.ConeProgram, x: Floats, tolerance: float
) -> Finding | None:
    if program.certificate is None:
        registry.call(registry.built_in("clarabel"), problem, Run(problem, tol=SHARPEST * 10))
    return by_duality(problem, program, x, tolerance)


def examined(
    model: Declaration,
    problem: Problem,
    x: Floats,
    y: Floats | None,
    tolerance: float,
    further: Examine,
) -> Examined | None:
    if not candidates(model) or not np.isfinite(x).all():
        return None
    program = None if problem.discrete.any() else cones.extract(problem)
    program = program if program and program.norms else None
    if program and not _is_small(program) and (dual := _by_duality(problem, program, x, tolerance)):
        return Examined(model, dual)
    norms, found = Norms(model, problem), None
    if (corners := _corners(norms, x, tolerance)).any() or norms.long.any():
        found = _at_corners(norms, x, corners, tolerance, further)
    if found is None:
        found = further(model, problem, x, y, tolerance)
        if corners.any() and found.found.verdict not in (Verdict.INFEASIBLE, Verdict.NOT_OPTIMUM):
            # At a corner, one slope proves nothing.
            found = found._replace(
                found=replace(
                    found.found, reason=Reason.KINK, direction=None, convex="", isolated=False
                )
            )
    if program and found.found.verdict not in (Verdict.LOCAL_OPTIMUM, Verdict.INFEASIBLE):
        dual = _by_duality(problem, program, x, tolerance)
        return Examined(model, dual) if dual else found
    return found


def _exactly(
    stages: Stages, norms: Norms, solver: Solver, x: Floats, corners: Mask
) -> tuple[Outcome, bool]:
    """The outcome with these corners held, and whether it is stationary without their equations."""
    held = norms.held(x, corners)
    problem = posed(held.model, x, stages.problem.p)
    why = "with norms held at their corners" if corners.any() else "with the norms as they are"
    found = stages.solve(
        solver,
        why,
        problem,
        held.model,
        limit=None if solver.is_auto and not corners.any() else 10 * _AS_DECLARED,
    )
    if found.status is not Status.CONVERGED:
        return found, False
    share = 1 + CLEAR * found.tolerance
    y = _fitting(
        norms, held, Point(problem, found.x), np.append(found.y, found.z), share, found.tolerance
    )
    return (
        (found, False) if y is None else (replace(found, y=y[: problem.m], z=y[problem.m :]), True)
    )


def _as_cones(
    stages: Stages, program: cones.ConeProgram, auto: bool
) -> tuple[Outcome | None, Floats]:
    """The outcome if Clarabel's answer is confirmed or a limit is reached, and its point."""
    problem, run, solver = stages.problem, stages.run, registry.built_in("clarabel")
    why, tolerance = (
        "chosen for a second-order cone program" if auto else "as asked",
        acceptance(run.tol),
    )
    for tol in (run.tol, SHARPEST):
        with run.attempt(tol=tol):
            result = stages.call(solver, why, problem)
        if found := by_duality(problem, program, result.x, tolerance):
            return stages.checked(
                solver, Status.CONVERGED, result.message, result.x, found.y, found.residuals
            ), result.x
        if run.spent or result.status is not Status.CONVERGED:
            break
        why = "with a tighter tolerance"
    # Where a large model is all but solved, rounded corners would take long and do no better.
    close = result.message.endswith("Solved") and not _is_small(program)
    if auto and not run.spent and not close:
        return None, problem.x0 if result.status in (
            Status.UNBOUNDED,
            Status.LOCALLY_INFEASIBLE,
        ) else result.x
    judged = judge(solver.name, problem, run, result)
    return stages.checked(
        solver, judged.status, judged.message, result.x, judged.balance.y, judged.residuals
    ), result.x


def _rounded(stages: Stages, norms: Norms, solver: Solver, x: Floats) -> Outcome:
    """Round the corners ever less. The norms that shrink with the rounding are at their corners."""
    problem, sizes, tried, before = stages.problem, np.nan_to_num(norms.sizes(x, 1)), set(), None
    sizes = np.where((sizes > 0) & (sizes < np.inf), sizes, 1)
    for share in _RADII:
        model = norms.rounded(x, share * sizes)
        found = stages.solve(
            solver, "with the corners of the norms rounded", posed(model, x, problem.p), model
        )
        if stages.run.spent or found.status in (Status.UNBOUNDED, Status.LOCALLY_INFEASIBLE):
            return (
                replace(found, status=stages.run.stopped or Status.ITERATION_LIMIT)
                if stages.run.spent
                else found
            )
        x, values = found.x[: problem.n], norms.values(found.x[: problem.n])
        near = norms.chosen & (values < CLEAR * share * sizes)
        corners = (
            near
            if before is None
            else norms.chosen & (ratio(values, before) < WIDE)
            | near & (values <= TOLERANCE * share * sizes)
        )
        if (before is not None or not near.any()) and corners.tobytes() not in tried:
            tried.add(corners.tobytes())
            exact, stationary = _exactly(stages, norms, solver, x, corners)
            if stationary:
                return exact
        if found.status is not Status.CONVERGED and before is not None:
            break
        before = values
    return replace(
        found, status=Status.FAILED, message="No choice of the norms at their corners is stationary"
    )


def solve(stages: Stages, solver: Solver) -> Outcome | None:
    problem, asked = stages.problem, solver.name == "clarabel"
    if not candidates(stages.model) or problem.discrete.any() or solver.traits.searches:
        return None
    x, program = (
        np.clip(problem.x0, problem.lower, problem.upper),
        cones.extract(problem) if solver.is_auto or asked else None,
    )
    if program and program.norms:
        found, x = _as_cones(stages, program, solver.is_auto)
        if found and not (
            solver.is_auto and found.status is Status.CONVERGED and _is_small(program)
        ):
            return found
        if found:  # A gap of 1e-8 leaves only four digits of a point on a curved face.
            norms = Norms(stages.model, problem)
            exact, stationary = _exactly(stages, norms, solver, x, _corners(norms, x, TOLERANCE))
            good = stationary and by_duality(
                problem, program, exact.x[: problem.n], found.tolerance
            )
            return stages.restored(
                replace(exact, solver=found.solver, message=found.message) if good else found
            )
    if (
        asked
        or solver.traits.quadratic_only
        or not (norms := Norms(stages.model, problem)).chosen.any()
    ):
        return None
    if not (norms.long.any() or _corners(norms, x, TOLERANCE).any()):
        found = stages.solve(solver, "", problem, limit=_AS_DECLARED)
        if stages.run.spent or (
            found.status is Status.CONVERGED
            and not _corners(norms, found.x, reach(TOLERANCE)).any()
        ):
            return stages.restored(found)
    return stages.restored(_rounded(stages, norms, solver, x))
