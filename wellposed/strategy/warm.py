"""A solve that starts from an earlier solution, and falls back on colder starts if that fails."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wellposed.kkt.quadratic_model import curved_rows
from wellposed.nlp.problem import Problem
from wellposed.nlp.status import Status
from wellposed.solvers import registry
from wellposed.solvers.run import Run, Solver
from wellposed.strategy.campaign import Campaign, Trial

# Old multipliers get half of `max_iter`, within these limits. A run that needs more than the upper
# one has mostly jammed at a bound, and one that has less than the lower cannot afford a new start.
_PATIENCE = 30, 100


def _starts(
    solver: str | Solver, problem: Problem, run: Run
) -> Iterator[tuple[Problem, float, str]]:
    """Each start, warmest first, with the iterations that it may take and the reason for it."""
    traits, (least, most) = registry.traits(solver), _PATIENCE
    if problem.multipliers is not None and traits.warm_duals:
        patience = most if run.max_iter is None else max(least, min(run.max_iter // 2, most))
        yield problem, patience if traits.iterates else np.inf, ""
    problem = replace(problem, multipliers=None)
    yield problem, np.inf, "the earlier duals led nowhere, so it started from the point alone"
    if run.cold_start is not None and traits.uses_start and (run.cold_start != problem.x0).any():
        why = "the earlier solution led nowhere, so it started as declared"
        yield replace(problem, x0=run.cold_start), np.inf, why


def _is_final(trial: Trial, run: Run) -> bool:
    if trial.status is Status.LOCALLY_INFEASIBLE:
        return not curved_rows(trial.judgement.at.problem).any()  # It then holds everywhere.
    if trial.status is Status.ITERATION_LIMIT:
        return run.own_limit
    return trial.status in (Status.CONVERGED, Status.UNBOUNDED, Status.TIME_LIMIT)


def begin(campaign: Campaign, solver: str | Solver, reason: str) -> Trial:
    """The first run of a solve."""
    run, ends, last = campaign.run, list[Trial](), None
    if run.cold_start is None or not registry.is_built_in(solver):
        return campaign.pursue(solver, reason)
    for start, iterations, why in _starts(solver, campaign.problem, run):
        with run.attempt(iterations=iterations):
            last = campaign.pursue(solver, reason if last is None else why, start)
        final = _is_final(last, run) or run.spent
        cut_short = iterations < np.inf and last.status is Status.ITERATION_LIMIT
        if final or not cut_short:
            ends.append(last)
        if final:
            break
    return ends[0] if len(ends) == 1 else min(ends, key=lambda trial: trial.rank)
