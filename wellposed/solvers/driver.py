"""What every run of a solver goes through: its limits, its units, and its restarts."""

from dataclasses import replace

import numpy as np

from wellposed._interrupt import OutOfTime, checkpoint, deadline
from wellposed.expressions.bridge import raise_pending
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.nlp.units import Units
from wellposed.solvers import unseen
from wellposed.solvers.run import Run, Solver
from wellposed.solvers.traits import Traits

_ZOOMS = 3  # Each brings far bounds in by 16 digits or more.


def once(name: str, solve: Solver, problem: Problem, run: Run) -> Result:
    """Call a solver, and settle what it did not report: why it stopped, and its iterations."""
    run.begin(name)
    recorded, before = len(run.steps), run.iterations
    try:
        result = solve(problem, run)
    finally:
        raise_pending()
        halt = run.halted()
    if not isinstance(result, Result):
        raise TypeError(f"Solver {name!r} returned a {type(result).__name__}, not a Result.")
    run.count(result)
    if halt is not None:
        result = replace(result, status=halt[0], message=halt[1])
    if result.iterations != run.iterations - before:
        result = replace(result, iterations=run.iterations - before)
    if len(run.steps) == recorded and run.watch and np.size(result.x) == problem.n:
        run.show(np.array(result.x, dtype=float).ravel())
        run.halted()
    return result


def _in_units(
    solve: Solver, traits: Traits, problem: Problem, run: Run, units: Units | None
) -> tuple[Problem, Result]:
    """The problem in these units, and the adapter's result in the same."""
    posed = problem if units is None else units.express(problem)
    if posed.multipliers is not None and not traits.warm_duals:
        posed = replace(posed, multipliers=None)
    run.units = units
    try:
        found = solve(unseen.as_seen(posed, traits), run)
        x = np.asarray(found.x, dtype=float)
        if not np.isfinite(x).all():
            x = run.last_point(posed.x0)
            found = replace(found, y=None, z=None)
        return posed, replace(found, x=x)
    finally:
        run.units = None


def _seeing_all(
    solve: Solver, traits: Traits, problem: Problem, run: Run, units: Units | None
) -> Result:
    """Run an adapter, and again in other units if it overlooked numbers that matter."""
    if traits.searches or (problem.integer is not None and problem.discrete.any()):
        return solve(problem, run)  # Branch and bound chooses its own units.
    posed, found = _in_units(solve, traits, problem, run, units)
    first = found if units is None else units.restore(found)
    for zoom in range(_ZOOMS):
        if found.status is Status.TIME_LIMIT:
            break
        better, what = None, "took a far bound for none"
        if units is None and not zoom:
            better = unseen.coefficient_units(posed, traits, found, run.tol)
            what = "cannot take coefficients of such sizes" if better else what
        better = better or unseen.bound_units(posed, traits, found)
        if better is None or not run.restart(found, f"it {what}, so it ran again in other units"):
            break
        units = better if units is None else units.then(better)
        posed, found = _in_units(solve, traits, replace(problem, multipliers=None), run, units)
    if first.status is found.status is Status.UNBOUNDED and not traits.iterates:
        return replace(first, iterations=found.iterations)  # At a far bound, rounding hides a ray.
    return found if units is None else units.restore(found)


def _on_varying_rows(
    solve: Solver, traits: Traits, problem: Problem, run: Run, units: Units | None
) -> Result:
    """Leave out the rows of data alone, on which solvers raise, fail or hang. They are judged."""
    with run.building():
        varying = problem.functions.varying
    if varying is None:
        return _seeing_all(solve, traits, problem, run, units)
    (kept, functions), given = varying, problem.multipliers
    smaller = replace(
        problem,
        functions=functions,
        row_lower=problem.row_lower[kept],
        row_upper=problem.row_upper[kept],
        multipliers=None if given is None else np.delete(given, np.flatnonzero(~kept)),
    )
    units = units and replace(units, rows=units.rows[kept])
    found, y = _seeing_all(solve, traits, smaller, run, units), np.zeros(problem.m)
    if found.y is not None:
        y[kept] = np.ravel(found.y)
    return found if found.y is None else replace(found, y=y)


def drive(
    name: str, solve: Solver, traits: Traits, problem: Problem, run: Run, units: Units | None
) -> Result:
    """Run an adapter, which builds no longer than it may, and ends within the bounds."""

    def guarded(problem: Problem, run: Run) -> Result:
        try:
            with deadline(run.time_left()), np.errstate(all="ignore"):
                checkpoint()
                found = _on_varying_rows(solve, traits, problem, run, units)
        except OutOfTime:
            run.should_stop()
            found = Result(run.last_point(problem.x0), Status.TIME_LIMIT)
        return replace(found, x=np.minimum(np.maximum(found.x, problem.lower), problem.upper))

    return once(name, guarded, problem, run)
