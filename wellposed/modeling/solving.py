"""From the arguments of `Model.solve`, which are by name, to a solve of the standard form."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wellposed._types import Floats
from wellposed.declaration.declaration import Declaration
from wellposed.modeling import integrality, own_derivatives
from wellposed.nlp.problem import Problem, UnsupportedModelError
from wellposed.nlp.status import Status
from wellposed.reductions.chain import reformulated
from wellposed.reductions.kinks.advice import advice
from wellposed.reductions.kinks.smooth import is_stale
from wellposed.reductions.reformulation import Reformulated
from wellposed.reductions.tables import outside_tables
from wellposed.solvers import registry
from wellposed.solvers.lock import turn
from wellposed.solvers.run import Run, measure
from wellposed.strategy import solving, staged
from wellposed.strategy.outcome import Outcome

# After any other status, the multipliers are no guide to those of an optimum.
_ON_THE_WAY = (Status.CONVERGED, Status.ITERATION_LIMIT, Status.TIME_LIMIT)


class Iterate:
    """What a solve's `callback` sees. `iterate["x"]` is a variable's value.

    Attributes:
        iteration: How many iterates came before this one.
        seconds: The time spent solving so far.
    """

    def __init__(
        self, declared: Declaration, problem: Problem, x: Floats, iteration: int, seconds: float
    ) -> None:
        self._declared, self._problem, self._x = declared, problem, x
        self.iteration, self.seconds = iteration, seconds

    def __getitem__(self, name: str) -> Any:
        if name not in self._declared.variables:
            known = ", ".join(list(self._declared.variables)[:20])
            raise KeyError(f"There is no variable {name!r}. The model has: {known}.")
        return self._declared.columns.take(self._x, name)

    @property
    def values(self) -> dict[str, Any]:
        """Every variable's value, by name."""
        return self._declared.columns.split(self._x)

    @cached_property
    def _measured(self) -> tuple[float, float]:
        return measure(self._problem, self._x)

    @property
    def objective(self) -> float:
        """The objective's value, in the model's own sense."""
        return self._declared.sign * self._measured[0] + 0.0

    @property
    def violation(self) -> float:
        """The largest violation of a constraint or a bound."""
        return self._measured[1]

    def __repr__(self) -> str:
        facts = f"objective {self.objective:.10g}, violation {self.violation:.3g}"
        return f"Iterate {self.iteration}: {facts}"


class Earlier(NamedTuple):
    """A solve to start from. `is_answer` says that it solved this very problem."""

    declared: Declaration
    outcome: Outcome
    is_answer: bool = False


def _warm(declared: Declaration, earlier: Earlier) -> tuple[Floats, Floats]:
    """The point and the multipliers of an earlier solve, for the parts that share their names."""
    old, outcome, _ = earlier
    if old is declared:
        return outcome.x.copy(), np.append(outcome.y, outcome.z)
    shared = [name for name in old.variables if name in declared.variables]
    x = declared.flat_point({name: old.columns.take(outcome.x, name) for name in shared})
    y, z = np.zeros(declared.rows.size), np.zeros(declared.columns.size)
    for new, layout, values, before in [
        (y, declared.rows, outcome.y, old.rows),
        (z, declared.columns, outcome.z, old.columns),
    ]:
        for name, where in layout.slices.items():
            if before.shapes.get(name) == layout.shapes[name]:
                new[where] = values[before.slices[name]]
    return x, np.append(y, z)


@turn()
def solve(
    declared: Declaration,
    choice: registry.Choice | None,
    start: Mapping[Any, Any] | Earlier | None,
    parameters: Mapping[Any, Any] | None,
    callback: Callable[[Iterate], Any] | None,
    reformulate: bool,
    **settings: Any,
) -> tuple[Problem, Outcome, float]:
    """Solve, and return the standard form, the outcome and the seconds that assembly took."""
    began = time.perf_counter()
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback must be a function of one iterate, not {callback!r}.")
    x0, multipliers = (
        _warm(declared, start) if isinstance(start, Earlier) else (declared.flat_point(start), None)
    )
    if not np.isfinite(x0).all():
        raise ValueError("The solution to start from holds NaN or infinite values.")
    problem = declared.problem(x0, declared.flat_parameters(parameters))
    declared.forget()
    if isinstance(start, Earlier) and multipliers is not None:
        usable = start.outcome.status in _ON_THE_WAY and np.isfinite(multipliers).all()
        problem = replace(problem, multipliers=multipliers) if usable else problem
    if is_stale(declared, problem.p):
        warnings.warn(
            "With these bounds and parameters, a kink that reformulated() rewrote is not known to "
            "be in a convex position, so this model may differ from the declared one. Solve that.",
            stacklevel=5,
        )
    earlier = start.outcome if isinstance(start, Earlier) else None
    smooth = reformulated(declared, problem.p) if reformulate else None
    reduction = smooth.reduction(problem, earlier.inner_y if earlier else None) if smooth else None
    loading = time.perf_counter()
    solver = None if choice is None else registry.resolve(choice)
    loading = time.perf_counter() - loading  # Loading a library is not this solve's work.
    if reduction and solver and not _gets_smooth(solver, reduction.problem, problem):
        smooth = reduction = None
    posed = problem if reduction is None else reduction.problem
    solver = solver or solving.default_solver(posed, bool(settings["options"]))
    integrality.check_solver(declared, solver, posed)
    assembly = time.perf_counter() - began
    run = Run(posed, **settings)
    run.allow(loading - assembly)
    if earlier is not None:
        run.cold_start = posed.origin
    if isinstance(start, Earlier) and start.is_answer:
        run.solved_by = start.outcome.solver
    if callback is not None:
        run.watch = lambda x, *seen: callback(Iterate(declared, problem, x[: problem.n], *seen))
    try:
        in_stages = (
            solver.is_built_in
            and (reformulate or declared.boxes)
            and not (solver.is_auto and run.options)
        )
        outcome = (
            staged.solve(smooth or declared, posed, solver, run)
            if in_stages
            else solving.solve(solver, posed, run)
        )
    except UnsupportedModelError as error:
        if remark := _on_kinks(smooth or declared, posed):
            raise UnsupportedModelError(f"{error} {remark}") from None
        raise
    if declared.derivatives and outcome.status in (Status.CONVERGED, Status.FAILED):
        exact = own_derivatives.check(declared, problem, outcome.x[: problem.n])
        outcome = outcome if exact else replace(outcome, finding=None)
    stuck = outcome.status is Status.ITERATION_LIMIT and run.stopped is run.max_iter is None
    remark = ""
    if stuck or outcome.status is Status.FAILED:
        remark = _on_kinks(smooth or declared, posed)
    elif outcome.status in (Status.LOCALLY_INFEASIBLE, Status.EVALUATION_ERROR):
        remark = _on_kinks(smooth or declared, replace(posed, lower=outcome.x, upper=outcome.x))
    remark = f"{remark} {outside_tables(declared, outcome.x[: problem.n], problem.p)}".strip()
    if remark:
        outcome = replace(outcome, message=f"{outcome.message.rstrip('.')}. {remark}".lstrip(". "))
    if smooth is not None and reduction is not None:
        # A bound holds only where the smooth model is a number.
        outcome = replace(outcome, claim=None) if smooth.skips_nan else outcome
        outcome = outcome.restored(reduction, problem)
    return problem, outcome, assembly


def _gets_smooth(solver: registry.Solver, smooth: Problem, declared: Problem) -> bool:
    """Whether a solver gets the smooth model. One that takes neither is told of that one."""
    refusal = solver.traits.refusal
    return solver.is_built_in and (not refusal(smooth) or bool(refusal(declared)))


def _on_kinks(declared: Declaration, posed: Problem) -> str:
    rewrote = isinstance(declared, Reformulated) or reformulated(declared, posed.p) is None
    return advice(declared, posed.p, posed.lower, posed.upper, rewrote=rewrote)
