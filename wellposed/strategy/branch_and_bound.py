"""The strategy for integers and global solvers: search, check, and branch where that misled it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from wellposed.nlp.problem import Problem
from wellposed.nlp.reduction import Units
from wellposed.nlp.status import Status
from wellposed.nlp.tolerances import TOLERANCE, acceptance
from wellposed.solvers.registry import Solver
from wellposed.solvers.run import Run
from wellposed.strategy import after_search
from wellposed.strategy.local import SHARPEST, best_of
from wellposed.strategy.loop import Attempting, Remedy, Strategy
from wellposed.strategy.outcome import Outcome
from wellposed.strategy.trial import Plan, Quality, Trial
from wellposed.verify import integers
from wellposed.verify.dual_bound import DualBound

_NODES = 60  # Each is a whole search. They are for the few big M's that no bound could tighten.


def _again(trial: Trial, solve: Attempting) -> Plan | None:
    """The solver leaned on its own tolerances, or has a point that can tighten a big M."""
    plan, feasible = trial.plan, trial.quality <= Quality.FEASIBLE
    if not plan.solver.is_built_in or trial.status is Status.UNBOUNDED:
        return None
    start = replace(plan.start, x0=trial.at.x) if feasible else plan.start
    moved = (start.x0 != plan.start.x0).any()
    if trial.misled and (moved or (plan.tol or solve.run.tol) > SHARPEST):
        why = "its answer failed our checks, so it ran again with tighter tolerances"
        return replace(plan, reason=why, start=start, tol=SHARPEST, continues=True)
    if not (start.is_linear and start.discrete.any() and trial.status is Status.CONVERGED):
        return None
    at, units = trial.at, plan.units or Units.ones(start)
    size = start.magnitude(at.objective)
    if trial.bound and TOLERANCE * np.abs(at.gradient) @ np.abs(at.x) < size < units.objective / 10:
        why = "the objective is too small for its tolerance, so it ran again in other units"
        return replace(
            plan, reason=why, start=start, units=replace(units, objective=size), continues=True
        )
    if trial.bound is None and moved:
        why = "its bound was in doubt, so it ran again with each M tightened by that answer"
        return replace(plan, reason=why, start=start, continues=True)
    return None


class _Tree:
    """The parts into which one solver's problem has been split, and how those ended."""

    def __init__(self, solver: Solver, reason: str, problem: Problem) -> None:
        self.open, self.leaves = [Plan(solver, reason, problem)], list[Trial]()
        self.every = list[Trial]()

    def plans(self, solve: Attempting) -> Iterator[Plan]:
        while self.open and len(self.every) < _NODES:
            yield self.open[-1]
            self.take(solve)

    def take(self, solve: Attempting) -> None:
        """Note how the latest part ended, and split it if it misled the solver."""
        plan, trial, entry = self.open.pop(), solve.ends[-1], None
        node, x = plan.start, np.ravel(trial.result.x)
        self.every.append(trial)
        if trial.misled and plan.solver.is_built_in:
            entry = next(iter(integers.leaning(node, x, acceptance(solve.run.tol))), None)
        if entry is None:
            self.leaves.append(trial)
            return
        whole, why = np.round(x[entry]), "a whole number was not quite whole, so we branched on it"
        for low, high in [(whole, whole), (-np.inf, whole - 1), (whole + 1, np.inf)]:
            lower, upper = node.lower.copy(), node.upper.copy()
            lower[entry], upper[entry] = max(low, lower[entry]), min(high, upper[entry])
            if lower[entry] <= upper[entry]:
                x0 = np.clip(trial.at.x, lower, upper)
                self.open.append(
                    Plan(plan.solver, why, replace(node, lower=lower, upper=upper, x0=x0))
                )

    def best(self, solve: Attempting) -> Trial:
        """The best point, with the status and the bound that all the parts allow."""
        if self.open and solve.ends[-1] not in self.every:  # A limit has ended the loop.
            self.take(solve)
        if len(self.every) == 1:
            return self.every[0]
        feasible = [trial for trial in self.every if trial.quality <= Quality.FEASIBLE]
        best = min(self.leaves or self.every, key=lambda trial: trial.rank)
        ended = (Status.CONVERGED, Status.LOCALLY_INFEASIBLE)
        if best.status is Status.UNBOUNDED:
            return best
        if self.open or any(leaf.status not in ended for leaf in self.leaves):
            best = min(feasible, key=lambda trial: trial.at.objective, default=best)
            message = "The solver's tolerances let a flow through a big M. Make M smaller"
            best.bound = None
            best.judgement = replace(best.judgement, status=Status.FAILED, message=message)
            return best
        bounds = [bound for leaf in self.leaves if (bound := _bound(leaf)) is not None]
        reached = best.at.objective if best.status is Status.CONVERGED else np.inf
        lowest = min(bounds, key=lambda claim: claim.bound, default=None)
        known = lowest is not None and len(bounds) == len(self.leaves)
        best.bound = replace(lowest, reached=reached) if lowest and known else None
        return best


def _bound(leaf: Trial) -> DualBound | None:
    """The solver's bound. With no integer left, an LP is its own."""
    problem = leaf.plan.start
    if leaf.bound is None and problem.is_linear and not problem.discrete.any():
        value = leaf.at.objective if leaf.status is Status.CONVERGED else np.inf
        return DualBound(leaf.plan.solver.name, value, 0.0, value, constant=problem.constant)
    return None if leaf.bound is None or leaf.bound.refuted else leaf.bound


def search(solvers: Sequence[Solver], problem: Problem, run: Run, automatic: bool) -> Outcome:
    """Run these solvers in turn, until one does not fail."""
    solve, ends = Attempting(problem, run), list[Trial]()
    reason = "chosen for a model with integers" if automatic else "as asked"
    for solver in solvers:
        tree, reason = _Tree(solver, reason, problem), "another solver"
        solve.follow(Strategy(tree.plans, after_search.check, [Remedy(_again, times=3)]))
        ends.append(tree.best(solve))
        if ends[-1].status is not Status.FAILED or run.spent:
            break
    solve.ends = ends
    return solve.outcome(best_of(solve), automatic=automatic)
