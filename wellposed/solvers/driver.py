"""What every run of a solver goes through: its limits, its units, and its restarts."""

from dataclasses import replace

import numpy as np

from wellposed._interrupt import OutOfTime, deadline
from wellposed.expressions.bridge import raise_pending
from wellposed.solvers.adapters.traits import Traits
from wellposed.solvers.form import Problem, Result
from wellposed.solvers.run import Run, Solver
from wellposed.solvers.status import Status
from wellposed.solvers.units import Units


def once(name: str, solve: Solver, problem: Problem, run: Run) -> Result:
    """Call a solver, and settle what it did not report: why it stopped, and its iterations."""
    run.halted()
    recorded = len(run.steps)
    try:
        result = solve(problem, run)
    finally:
        raise_pending()
        halt = run.halted()
    if not isinstance(result, Result):
        raise TypeError(f"Solver {name!r} returned a {type(result).__name__}, not a Result.")
    if halt is not None:
        result = replace(result, status=halt[0], message=halt[1])
    if result.iterations is None:
        result = replace(result, iterations=max(len(run.steps) - recorded - 1, 0))
    run.iterations += result.iterations or 0
    if len(run.steps) == recorded and run.watch and np.size(result.x) == problem.n:
        run.show(np.array(result.x, dtype=float).ravel())
        run.halted()
    return result


def _guarded(solve: Solver, units: Units | None) -> Solver:
    """An adapter that works in these units, builds no longer than it may, and keeps the bounds."""

    def guarded(problem: Problem, run: Run) -> Result:
        run.units = units
        try:
            with deadline(run.time_left()), np.errstate(all="ignore"):
                found = solve(problem if units is None else units.express(problem), run)
            found = found if units is None else units.restore(found)
        except OutOfTime:
            run.should_stop()
            found = Result(problem.x0, Status.TIME_LIMIT)
        finally:
            run.units = None
        return replace(found, x=np.clip(found.x, problem.lower, problem.upper))

    return guarded


def drive(
    name: str, solve: Solver, traits: Traits, problem: Problem, run: Run, units: Units | None
) -> Result:
    """Run an adapter."""
    return once(name, _guarded(solve, units), problem, run)
