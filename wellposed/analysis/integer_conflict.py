"""A small set of rows that no whole numbers satisfy, by a deletion filter."""

import time
from dataclasses import replace

import numpy as np

from wellposed._types import Indices, Mask
from wellposed.nlp.functions import Functions
from wellposed.nlp.problem import Problem
from wellposed.solvers import registry
from wellposed.solvers.run import Run
from wellposed.strategy import solving

_SECONDS, _EACH = 20.0, 2.0  # for the whole filter, and for one of its solves


def _holds(problem: Problem, kept: Mask) -> bool | None:
    """Whether these rows can hold together; None if the solver could not tell in time."""
    lower, upper = (
        np.where(kept, problem.row_lower, -np.inf),
        np.where(kept, problem.row_upper, np.inf),
    )
    some = replace(problem, row_lower=lower, row_upper=upper)
    outcome = solving.solve(registry.built_in("auto"), some, Run(some, time_limit=_EACH))
    if (claim := outcome.claim) is not None and claim.bound == np.inf and not claim.refuted:
        return False
    return True if outcome.residuals.primal <= outcome.tolerance else None


def integer_conflict(problem: Problem) -> tuple[Indices, bool]:
    """Of a problem that is claimed infeasible: rows that still are, and whether each is needed.

    Ever smaller groups of rows are dropped, and stay out if the others are infeasible without them.
    """
    own = problem.functions
    nothing = Functions(own.x, own.p, type(own.x)(0), [own.g])
    problem = replace(problem, functions=nothing, multipliers=None)
    kept = np.isfinite([problem.row_lower, problem.row_upper]).any(axis=0)
    waiting, minimal, end = [np.flatnonzero(kept)], True, time.perf_counter() + _SECONDS
    while waiting and time.perf_counter() < end:
        group = waiting.pop(0)
        without = kept & ~np.isin(np.arange(problem.m), group)
        if (holds := _holds(problem, without) if without.any() else True) is False:
            kept = without
        elif len(group) > 1:
            waiting += np.array_split(group, 2)
        else:
            minimal &= holds is True
    return np.flatnonzero(kept), minimal and not waiting
