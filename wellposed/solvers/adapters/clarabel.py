"""Clarabel, an interior-point method for LPs, convex QPs and second-order cone programs."""

import clarabel
import numpy as np
import scipy.sparse as sp

from wellposed._types import Floats
from wellposed.nlp import cones
from wellposed.nlp.problem import Problem, Result
from wellposed.nlp.status import Status
from wellposed.solvers.run import Run
from wellposed.solvers.traits import Traits

_STATUS = {
    "Solved": Status.CONVERGED,
    "PrimalInfeasible": Status.LOCALLY_INFEASIBLE,
    "DualInfeasible": Status.UNBOUNDED,
    "MaxIterations": Status.ITERATION_LIMIT,
}
_ORDINARY = 100  # Its tolerances are absolute below 1, so numbers further from 1 are rescaled.


def _refusal(problem: Problem) -> str | None:
    if cones.extract(problem) is None:
        return "it takes only linear and convex quadratic parts, and 2-norms in a convex position"
    return None


TRAITS = Traits(formulas=_refusal, iterates=False, uses_start=False, infinity=1e19)


def _unit(values: Floats) -> float:
    size = float(np.median(np.abs(values[values != 0]))) if values.any() else 1.0
    return 1.0 if 1 / _ORDINARY <= size <= _ORDINARY else size


def solve_cones(form: cones.Cones, run: Run) -> tuple[Floats, Floats, str, int]:
    """v, the multipliers, Clarabel's status and its iterations."""
    settings = clarabel.DefaultSettings()
    options = dict.fromkeys(("tol_feas", "tol_gap_abs", "tol_gap_rel"), run.tol)
    options |= {
        "verbose": bool(run.verbose),
        "max_iter": run.iteration_limit(200),
        "max_threads": 1,
    }
    for key, value in (options | run.options).items():
        try:
            setattr(settings, key, value)
        except (AttributeError, TypeError, OverflowError):
            raise ValueError(
                f"Clarabel has no option {key!r}, or it does not take {value!r}."
            ) from None
    length = _unit(form.b)
    cost = _unit(np.append(form.q * length, form.P.data * length**2))
    kinds = [clarabel.ZeroConeT(form.zeros), clarabel.NonnegativeConeT(form.signs)]
    kinds += map(clarabel.SecondOrderConeT, form.sizes.tolist())
    P, A = sp.csc_matrix(sp.triu(form.P) * (length**2 / cost)), sp.csc_matrix(form.A)
    solver = clarabel.DefaultSolver(
        P, form.q * (length / cost), A, form.b / length, kinds, settings
    )
    solver.set_termination_callback(lambda _: run.should_stop())
    found = solver.solve()
    return (
        np.array(found.x) * length,
        np.array(found.z) * (cost / length),
        str(found.status),
        found.iterations,
    )


def solve(problem: Problem, run: Run) -> Result:
    with run.building():
        program = cones.extract(problem)
    assert program is not None
    v, z, message, iterations = solve_cones(program.cones, run)
    if (status := _STATUS.get(message, Status.FAILED)) is Status.LOCALLY_INFEASIBLE:
        return Result(problem.x0, status, message, iterations=iterations)
    if status is not Status.UNBOUNDED:
        program.certificate = v, z
    y, z = np.split(program.duals @ z, [problem.m])
    return Result(v[: problem.n], status, message, y=y, z=z, iterations=iterations)
