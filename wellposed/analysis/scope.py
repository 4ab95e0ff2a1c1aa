"""What an audit says of whole numbers, and of a solver's bound."""

import numpy as np

from wellposed._types import Floats
from wellposed.analysis.wording import listing
from wellposed.declaration.declaration import Declaration
from wellposed.nlp.problem import Problem
from wellposed.verify import integers
from wellposed.verify.dual_bound import DualBound
from wellposed.verify.finding import Finding, Reason
from wellposed.verify.verdict import Verdict

NOT_THE_ROWS_ALONE = "No conflict was found among the constraints of the relaxation."


def fractions(declared: Declaration, problem: Problem, x: Floats) -> dict[str, float]:
    """How far each fractional entry is from a whole number, worst first."""
    amounts = integers.fractions(problem, x)
    entries = np.flatnonzero(integers.fractional(problem, x) & np.isfinite(x))
    entries = entries[np.argsort(-amounts[entries], kind="stable")]
    names = (f"{label} integer" for label in declared.columns.labels(entries))
    return dict(zip(names, amounts[entries].tolist(), strict=True))


def grounds(found: Finding, declared: Declaration, problem: Problem) -> str | None:
    """The verdict's sentence, where it rests on whole numbers."""
    if found.reason is Reason.RIGID:
        return "The point is feasible, and with the integers fixed nothing is left to vary."
    if better := found.neighbour:
        return (
            f"This is not the best choice of integers: with {declared.columns.label(better.entry)} "
            f"= {better.value:.15g} it is still feasible, and the objective is "
            f"{declared.sign * better.objective + 0.0:.10g}."
        )
    if found.reason is Reason.UNBOUNDED:
        return "This is no optimum: the objective improves without limit along feasible points."
    if found.reason is not Reason.FRACTIONAL:
        return None
    entries = np.flatnonzero(integers.fractional(problem, found.at.x))
    names = listing(declared.columns.labels(entries))
    return f"The point satisfies the constraints, but is no whole number in {names}."


def with_integers_fixed(sentence: str) -> str:
    lowered = sentence[0].lower() + sentence[1:]
    plain = sentence.startswith(("This ", "These ", "The ", "A search"))
    return f"With the integers fixed, {lowered if plain else sentence}"


def assess(
    found: Finding, declared: Declaration, problem: Problem, claim: DualBound | None, improves: bool
) -> tuple[bool, list[str]]:
    """Whether a solver's bound makes the point a global optimum, and what there is to say.

    `improves` says that the audit has a direction in which the objective improves.
    """
    value, sign, sentences = found.at.objective, declared.sign, []
    feasible = found.verdict is not Verdict.INFEASIBLE and np.isfinite(value)
    if feasible and problem.discrete.any() and found.verdict is not Verdict.NOT_OPTIMUM:
        sentences += ["Other whole numbers may do better."] * (claim is None or not claim.closed)
    if claim is None:
        return False, sentences
    solver, bound = claim.solver, f"{sign * claim.bound + 0.0:.10g}"
    if claim.refuted:
        said = f"The bound that {solver} claimed is wrong: we know a feasible point beyond it."
    elif claim.bound == np.inf:
        said = f"{solver} claims that the model has no feasible point at all."
    elif claim.bound == -np.inf:
        said = f"{solver} has no bound on the objective."
    elif not (feasible and claim.closed):
        gap = f", which leaves a gap of {claim.gap:.3g}" if feasible else ""
        said = f"{solver} claims that no feasible point is better than {bound}{gap}."
    elif improves or not found.meets(claim):
        said = f"{solver} claims that this is the global optimum, which our checks do not bear out."
    else:
        slack = max(value - claim.bound, claim.resolution)
        return True, [
            f"The bound of {solver} is {bound}, so no feasible point is better by more than "
            f"{slack:.2g}. That is its claim: our checks found nothing against it, but cannot "
            "prove it."
        ]
    return False, [*sentences, said]
