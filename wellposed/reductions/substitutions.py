"""Exact substitutions: for long sums, for the rounding of whole numbers, and for fixed variables.

Each takes a model and a standard form of it, and returns None where it does not apply.
"""

from contextlib import suppress
from functools import partial

import casadi as ca
import numpy as np

from wellposed._types import Indices, Mask
from wellposed.declaration.declaration import Declaration
from wellposed.expressions import intervals
from wellposed.expressions.linear import Linear, TooLarge
from wellposed.expressions.operations import BY_NAME, is_a
from wellposed.nlp.problem import Problem
from wellposed.reductions.reformulation import (
    Lifting,
    Reformulated,
    Survey,
    applied,
    kept,
    operands,
)

# An equation for a sum that is not linear hides any convexity, so it must save this many entries.
_DENSE = 1_000_000
_ROUNDINGS = "mod", "floor_divide", "floor", "ceil"


def _sums(declared: Declaration) -> Lifting | None:
    if not (notes := [site for site in applied(declared) if site[1].is_note]):
        return None
    survey, lifting = Survey(declared, [given for *_, given in notes]), Lifting(declared)

    def make(total: ca.MX, running: bool, node: ca.MX) -> ca.MX:
        step = ca.vertcat(total[0, :], total[1:, :] - total[:-1, :]) if running else total
        lifting.row("summed", step - operands(node)[0])
        return total

    for (node, operation, _), (entries,) in zip(notes, survey.entries, strict=True):
        running, degree = operation.name == "cumsum", survey.degrees[entries].max()
        dense = node.numel() * node.size1() >= _DENSE if running else operation.name == "spread"
        if degree == 1 or (degree > 1 and dense):
            lifting.replace(node, partial(make, lifting.variable("sum", node), running))
    return lifting if lifting.variables else None


def with_sums_named(declared: Declaration, problem: Problem) -> Reformulated | None:
    """A variable for each long sum that would make a derivative dense, as a mean does in `var`."""
    lifting = kept(declared, "sums", None, partial(_sums, declared))
    return lifting.model(declared, problem.p) if lifting else None


def _fraction(node: ca.MX) -> list[ca.MX]:
    """The dividend and the divisor that a node rounds."""
    if len(given := operands(node)) == 2:
        return given
    return [given[0].dep(0), given[0].dep(1)] if is_a(given[0], "div") else [given[0], ca.MX(1)]


def _divisor(linear: Linear, a: Indices, b: Indices, whole: Mask) -> bytes | None:
    """Not None if a is a whole number wherever the integers are, and b a positive one."""
    with suppress(TooLarge):
        terms, divisor = linear.expand(a), linear.ranges.lower[b]
        exact = (np.append(terms.data, divisor) % 1 == 0).all() and (divisor >= 1).all()
        if exact and linear.known[b].all() and whole[terms.indices].all():
            return divisor.tobytes()
    return None


def with_whole_quotients(declared: Declaration, problem: Problem) -> Reformulated | None:
    """a // b is a whole number q with 0 <= a - b q <= b - 1, if a and b are whole numbers."""
    sites = [site for site in applied(declared) if site[1].name in _ROUNDINGS]
    if not sites or problem.integer is None:
        return None
    groups = [[node, *_fraction(node)] for node, *_ in sites]
    survey = kept(declared, "roundings", None, partial(Survey, declared, groups))
    linear = Linear(survey.tape, survey.ranges(problem))
    whole, divisors = np.zeros(len(survey.tape) + 1, bool), []
    whole[: problem.n], whole[-1] = problem.integer, True
    for own, a, b in survey.entries:  # Inner ones come first.
        divisors.append(_divisor(linear, a, b, whole) if survey.degrees[own].any() else None)
        whole[own] = divisors[-1] is not None

    def build() -> Lifting:
        def make(q: ca.MX, name: str, most: np.ndarray, node: ca.MX) -> ca.MX:
            a, b = _fraction(node)
            lifting.row("remainder", (-1 if name == "ceil" else 1) * (a - b * q), 0, most)
            return a - b * q if name == "mod" else q

        lifting = Lifting(declared)
        for (node, a, b), (_, op, _), divisor in zip(groups, sites, divisors, strict=True):
            if divisor is not None:
                value = BY_NAME["floor_divide"].build(a, b) if op.name == "mod" else node
                q = lifting.variable("quotient", value, whole=True)
                lifting.replace(node, partial(make, q, op.name, np.frombuffer(divisor) - 1))
        return lifting

    if not any(divisors):
        return None
    return kept(declared, "quotients", tuple(divisors), build).model(declared, problem.p)


@np.errstate(all="ignore")
def with_constants_at_edges(declared: Declaration, problem: Problem) -> Reformulated | None:
    """A variable that is fixed where a slope is infinite, as under a root at 0, is a constant."""
    if not (fixed := problem.lower == problem.upper).any() or not problem.functions.has_kinks:
        return None
    tape, steep = problem.functions.tape, [np.zeros(0, np.intp)]
    lower, upper = (np.append(side, problem.p) for side in (problem.lower, problem.upper))
    ranges = intervals.ranges(tape, lower, upper)
    for stage in tape.stages:
        if stage.operation.edge == "steep" or stage.operation.exponents:
            a, b = ranges.operands(stage)
            steep.append(stage.first[(a[0] == a[1]) & stage.operation.may_kink(a, b)])
    if not (fixed := fixed & tape.reached(np.concatenate(steep))[: problem.n]).any():
        return None

    def build() -> Lifting:
        lifting = Lifting(declared)
        for name, part in declared.variables.items():
            if places := np.flatnonzero(fixed[declared.columns.slices[name]]).tolist():
                entries = ca.MX(ca.vec(part.symbol))
                entries[places] = part.lower[places]
                lifting.replace(part.symbol, lambda _, entries=entries: entries)  # type: ignore[misc]
        return lifting

    key = fixed.tobytes(), problem.lower[fixed].tobytes()
    return kept(declared, "constants", key, build).model(declared, problem.p)
