"""The reductions without which a solver would raise, fail or misread a problem.

Each takes a problem and a solver's traits, and returns None where it does not apply.
"""

from dataclasses import replace

import numpy as np

from wellposed.nlp.problem import Problem
from wellposed.nlp.reduction import Reduction, Units, transformed
from wellposed.reductions.big_m import with_tight_big_m
from wellposed.reductions.far_bounds import without_far_bounds
from wellposed.solvers.traits import Traits


def without_constant_rows(problem: Problem, traits: Traits) -> Reduction | None:
    """Solvers raise, fail or hang on a row of data alone. It is still checked afterwards."""
    functions = problem.functions
    if "varying rows" not in functions.cache:
        kept = np.bincount(functions.jacobian_pattern[0], minlength=problem.m) > 0
        every = kept.all() or (kept := kept | (functions.degrees[1] > 0)).all()
        functions.cache["varying rows"] = None if every else np.flatnonzero(kept)
    rows = functions.cache["varying rows"]
    return None if rows is None else transformed(problem, Units.ones(problem), rows)


def with_idle_variables(problem: Problem, traits: Traits) -> Reduction | None:
    """Ipopt refuses more equalities than variables, even if they agree."""
    equalities = np.count_nonzero(problem.row_lower == problem.row_upper)
    surplus = int(equalities - np.count_nonzero(problem.lower < problem.upper))
    if not traits.needs_freedom or surplus <= 0:
        return None
    return transformed(problem, Units.ones(problem), idle=surplus + 1)


def presolved(problem: Problem, traits: Traits, units: Units | None) -> Reduction | None:
    """The chain of reductions that a built-in solver needs, after a change to any `units`."""
    if problem.multipliers is not None and not traits.warm_duals:
        problem = replace(problem, multipliers=None)
    chain = None if units is None else transformed(problem, units)
    searching = traits.searches or problem.discrete.any()  # Branch and bound chooses its own units.
    for reduce in (
        with_tight_big_m,
        without_constant_rows,
        without_far_bounds,
        with_idle_variables,
    ):
        if reduce is without_far_bounds and searching:
            continue
        if (step := reduce(chain.problem if chain else problem, traits)) is not None:
            chain = chain.then(step) if chain else step
    return chain
