"""Linear tables outside a convex position: by binaries, or by a walk from piece to piece."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from wellposed._types import Floats, Mask
from wellposed.declaration.declaration import Declaration
from wellposed.nlp.point import Point
from wellposed.nlp.problem import Problem
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import CLEAR, EXACT, PROBE, TOLERANCE, acceptance
from wellposed.reductions.tables import Lookups, Window
from wellposed.solvers import registry
from wellposed.solvers.registry import Solver
from wellposed.strategy.outcome import Outcome
from wellposed.strategy.staged.stages import Examine, Examined, Stages, posed
from wellposed.verify.dual_bound import margin
from wellposed.verify.finding import Reason
from wellposed.verify.knots import tied_to_knots
from wellposed.verify.optimality import examine
from wellposed.verify.verdict import Verdict

_CASES = 64  # the most combinations of the pieces beside knots that are examined
_ROUNDED = 200  # iterations with the corners rounded, which only find a place to begin
_MOVES = 200  # from piece to piece
_CORNER = "The constraints hold it on a knot of a table, so their duals have no one value: NaN."


def _confirmed(found: Examined) -> bool:
    return found.found.verdict is Verdict.LOCAL_OPTIMUM


def _cornered(lookups: Lookups, x: Floats) -> tuple[Mask, Mask]:
    """The rows and the bounds in which the optimal value has a corner, because of a knot."""
    m, n, window = lookups.declared.rows.size, len(x), lookups.around(x, CLEAR * TOLERANCE)
    if not lookups.on_knots(window).any():
        return np.zeros(m, bool), np.zeros(n, bool)
    problem = posed(lookups.within(window), x, lookups.p)
    tied = tied_to_knots(Point(problem, problem.x0), np.arange(problem.n) >= n)
    return tied[:m], tied[problem.m :][:n]


def _cases(
    lookups: Lookups, window: Window, judge: Callable[[Window], Examined]
) -> Iterator[tuple[Examined, Window]]:
    """Findings that together cover a window. Two pieces that are both free relax their knot."""
    found, open_ = judge(window), np.flatnonzero(lookups.on_knots(window))
    if not len(open_) or found.found.verdict is Verdict.INFEASIBLE:
        yield found, window
    elif _confirmed(found) and found.found.reason is not Reason.MANIFOLD:
        # What is flat in the relaxation need not be flat in the table.
        yield found._replace(found=replace(found.found, exact=found.found.isolated)), window
    else:
        if (way := found.found.direction) is not None:  # Begin where it leaves the table.
            back, on = (
                lookups.pulls(way[lookups.declared.columns.size :], side)[open_] for side in window
            )
            open_ = open_[np.argsort(-np.abs(back * on))]
        for piece in range(window.first[open_[0]], window.last[open_[0]] + 1):
            first, last = (side.copy() for side in window)
            first[open_[0]] = last[open_[0]] = piece
            yield from _cases(lookups, Window(first, last), judge)


def _beside(
    lookups: Lookups, x: Floats, tolerance: float, further: Examine
) -> tuple[Examined, Window]:
    """The first finding that is no optimum, with its window; else the first of all."""

    def judge(window: Window) -> Examined:
        model = lookups.within(window)
        problem = posed(model, x, lookups.p)
        return further(model, problem, problem.x0, None, tolerance)

    first = None
    for _ in range(3):  # The KKT point beside x may lie on a knot that x is not on.
        window, beyond = lookups.around(x, PROBE), None
        for count, (found, case) in enumerate(_cases(lookups, window, judge)):
            first = first or (found, case)
            if not _confirmed(found):
                return found, case
            if count == _CASES:
                break
            end = found.found.whereabouts[0][: len(x)]
            there = lookups.around(end, PROBE)
            beyond = (
                end if ((there.first < window.first) | (there.last > window.last)).any() else beyond
            )
        else:
            if beyond is not None:
                x = beyond
                continue
            assert first is not None
            return first
        break
    assert first is not None
    return first[0]._replace(
        found=replace(first[0].found, reason=Reason.KINK, isolated=False)
    ), first[1]


def examined(
    model: Declaration,
    problem: Problem,
    x: Floats,
    y: Floats | None,
    tolerance: float,
    further: Examine,
) -> Examined | None:
    if not (lookups := Lookups(model, problem)).sites or not np.isfinite(lookups.operands(x)).all():
        return None
    declared, found = _beside(lookups, x, tolerance, further)[0]
    if found.verdict is Verdict.INFEASIBLE:  # What conflicts in these pieces need not in others.
        whole = further(model, problem, x, y, tolerance)
        if whole.found.verdict is Verdict.INFEASIBLE:
            return whole
        return whole._replace(
            found=replace(whole.found, reason=Reason.KINK, isolated=False, convex="")
        )
    if found.verdict is Verdict.LOCAL_OPTIMUM:
        (rows, bounds), cornered = _cornered(lookups, x), np.zeros(len(found.y), bool)
        cornered[: len(rows)], cornered[declared.rows.size :][: len(x)] = rows, bounds
        found = replace(found, cornered=cornered, remark=_CORNER) if cornered.any() else found
    return Examined(declared, replace(found, convex=""))


def _plainly(
    model: Declaration, problem: Problem, x: Floats, y: Floats | None, tolerance: float
) -> Examined:
    return Examined(model, examine(problem, x, y, tolerance))


def _walk(stages: Stages, lookups: Lookups, solver: Solver, x: Floats) -> Outcome:
    """Solve in one piece of each table, and cross the knots beyond which the objective falls."""
    window, seen, best, n = lookups.around(x, 0), set[bytes](), None, len(x)
    while len(seen) < _MOVES and (key := window.first.tobytes()) not in seen:
        seen.add(key)
        model = lookups.within(window)
        found = stages.solve(
            solver, "within one piece of each table", posed(model, x, lookups.p), model
        )
        if found.status not in (Status.CONVERGED, Status.LOCALLY_INFEASIBLE) or stages.run.spent:
            return (
                best
                if best and found.status is Status.FAILED and best.objective < found.objective
                else found
            )
        x, near = found.x[:n], lookups.around(found.x[:n], CLEAR * TOLERANCE)
        if found.status is Status.LOCALLY_INFEASIBLE:  # Go on past the knots that it has come to.
            piece = np.where(near.last > window.last, near.last, near.first)
            window = Window(*np.where(lookups.used, piece, window))
            continue
        gained = best is None or found.objective < best.objective - EXACT * abs(best.objective)
        best = found if gained else best
        up = (near.last > window.last) & (lookups.pulls(found.z[n:], near.last) > 0)
        down = (near.first < window.first) & (lookups.pulls(found.z[n:], near.first) < 0)
        if not lookups.on_knots(near).any():
            return best or found
        if gained and (up | down).any():
            window = Window(*np.where(up, near.last, np.where(down, near.first, window)))
            continue
        # Where multipliers are not unique, those of the solver may point nowhere.
        assert best is not None
        judged, window = _beside(lookups, x := best.x[:n], acceptance(stages.run.tol), _plainly)
        if judged.found.verdict not in (Verdict.NOT_STATIONARY, Verdict.NOT_OPTIMUM):
            return best
    if best is None:
        return found
    return replace(
        best,
        status=Status.FAILED,
        message="It stopped on a knot of a table, beyond which the objective falls",
    )


def solve(stages: Stages, solver: Solver) -> Outcome | None:
    lookups = Lookups(stages.model, stages.problem)
    found = _solved(stages, lookups, solver) if lookups.sites else None
    if found is None or found.status is not Status.CONVERGED:
        return found
    rows, bounds = _cornered(lookups, found.x)
    if not (rows.any() or bounds.any()):
        return found
    y, z = np.where(rows, np.nan, found.y), np.where(bounds, np.nan, found.z)
    return replace(found, y=y, z=z, message=f"{found.message.rstrip('.')}. {_CORNER}")


def _solved(stages: Stages, lookups: Lookups, solver: Solver) -> Outcome | None:
    problem = stages.problem
    start, whole = np.clip(problem.x0, problem.lower, problem.upper), problem.discrete.any()
    linear = posed(lookups.within(lookups.whole), start, problem.p).is_linear
    searches = whole or solver.traits.searches or (linear and solver.traits.integers)
    if searches and (model := lookups.with_binaries()) is not None:
        found = stages.solve(
            solver,
            "with binaries for the pieces of the tables",
            posed(model, start, problem.p),
            model,
        )
        if (
            not whole and found.status is Status.CONVERGED
        ):  # The duals of binaries that are fixed say little.
            local = registry.built_in("auto")
            if (
                exact := _walk(stages, lookups, local, found.x[: problem.n])
            ).status is Status.CONVERGED:
                worse = exact.objective > found.objective + TOLERANCE * problem.magnitude(
                    found.objective
                )
                beaten = found.claim and exact.objective < found.claim.bound - margin(
                    problem.magnitude(exact.objective), found.claim.resolution
                )
                claim = found.claim and replace(
                    found.claim, refuted=found.claim.refuted or bool(beaten)
                )
                found = (
                    found
                    if worse
                    else replace(exact, solver=found.solver, message=found.message, claim=claim)
                )
        return stages.restored(found)
    if whole or solver.traits.searches or solver.traits.quadratic_only:
        return None
    rough, model = registry.built_in("ipopt") if solver.is_auto else solver, lookups.rounded()
    x = stages.solve(
        rough,
        "with the corners of the tables rounded",
        posed(model, start, problem.p),
        model,
        limit=_ROUNDED,
    ).x
    found, at = _walk(stages, lookups, solver, x), Point(problem, start)
    if (
        solver.is_auto
        and not at.excess.any()
        and not (found.status is Status.CONVERGED and found.objective <= at.objective)
    ):
        again = (
            _walk(stages, lookups, solver, start)
            if found.status is not Status.UNBOUNDED and not stages.run.spent
            else found
        )
        found = again if again.objective <= at.objective else found
    return stages.restored(found)
