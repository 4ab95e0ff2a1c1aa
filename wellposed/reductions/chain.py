"""The reformulations that every built-in solver and the audit get, one after another."""

from wellposed._types import Floats
from wellposed.declaration.declaration import Declaration
from wellposed.reductions import substitutions, tables
from wellposed.reductions.kinks.smooth import smoothed
from wellposed.reductions.reformulation import Reformulated

_AFTER_KINKS = (
    substitutions.with_constants_at_edges,
    substitutions.with_sums_named,
    substitutions.with_whole_quotients,
    tables.with_convex_tables,
)


def reformulated(declared: Declaration, p: Floats) -> Reformulated | None:
    """A model with the same optima that suits solvers better, or None if there is none."""
    found: Reformulated | None = smoothed(declared, p)
    problem = None
    for step in _AFTER_KINKS:
        model = found or declared
        problem = problem or model.problem(model.flat_point(), p)
        if (further := step(model, problem)) is not None:
            found, problem = further, None
    return found
