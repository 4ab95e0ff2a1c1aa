"""Convexity over the variables' bounds: the usual rules, with nothing rounded inwards."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import product

import numpy as np
from flint import arb

from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Indices, Mask
from wellposed.expressions import intervals
from wellposed.expressions.curvature import Curvature
from wellposed.expressions.linear import Linear, TooLarge
from wellposed.expressions.operations.ball_forms import down, up
from wellposed.expressions.operations.interval_forms import Range
from wellposed.expressions.operations.shapes import Shape
from wellposed.expressions.tape import SUM, Stage
from wellposed.nlp.problem import Problem
from wellposed.verify.proof.balls import ONE, ZERO, apply
from wellposed.verify.proof.failure import NoProof
from wellposed.verify.proof.quadratics import CONSTANT, Product, is_semidefinite
from wellposed.verify.proof.sweep import MAX_PRODUCTS, Program, Vector, combination


def _span(low: float, high: float) -> arb:
    return arb(low) if low == high else arb(low).union(high)


def _half_lines(a: Range) -> Range:
    return np.where(a[0] >= 0, 0, -np.inf), np.where(a[1] <= 0, 0, np.inf)


def _halves(a: Range) -> list[tuple[Range, Mask]]:
    """The parts of ranges on each side of zero, and which ranges have such a part."""
    below, above = (a[0], np.minimum(a[1], 0)), (np.maximum(a[0], 0), a[1])
    return [(below, a[0] < 0), (above, (a[1] > 0) | (a[0] >= 0))]


class RigorousCurvature(Curvature):
    """Ranges are rounded outwards, and constants and coefficients are balls."""

    def __init__(self, program: Program, lower: Floats, upper: Floats) -> None:
        tape, box = program.tape, (np.append(lower, program.p), np.append(upper, program.p))
        self._numbers = {k: ball for k, ball in enumerate(program.values) if ball.is_finite()}
        self._numbers |= {k: arb(low) for k, low in enumerate(lower.tolist())}
        for k in np.flatnonzero(lower != upper).tolist():
            del self._numbers[k]
        ranges = intervals.ranges(tape, *box, bounds=self._bounds)
        # The rules need the sign of a constant, but not its value.
        signed = (tape.counts > 0) & ((ranges.lower > 0) | (ranges.upper < 0))
        super().__init__(Linear(tape, ranges, signed & np.isfinite(ranges.upper - ranges.lower)))

    def _ends(self, entries: Indices, a: Range, shape: Shape) -> list[tuple[arb, arb]]:
        """For each operand, balls that hold the places of a function's least and greatest value."""
        flags = (np.broadcast_to(flag, len(entries)).tolist() for flag in shape[2:])
        return [
            (self._numbers[k],) * 2 if k in self._numbers
            else (arb(low), arb(high)) if rises
            else (arb(high), arb(low)) if falls
            else (_span(low, high),) * 2
            for k, low, high, rises, falls in zip(
                entries.tolist(), a[0].tolist(), a[1].tolist(), *flags, strict=True
            )
        ]  # fmt: skip

    def _bounds(self, stage: Stage, a: Range, b: Range) -> Range:
        checkpoint()
        constant = stage.all(np.array([k in self._numbers for k in stage.operands.tolist()]))
        found = np.full((2, len(constant)), [[np.inf], [-np.inf]])

        def include(k: int, side: int, value: arb) -> None:
            pick, end = (max, up(value)) if side else (min, down(value))
            found[side, k] = pick(found[side, k], end)
            if constant[k] and value.is_finite():
                self._numbers[int(stage.entries[k])] = value

        if stage.op == SUM:
            ends = self._ends(stage.operands, a, Shape(rising=stage.weights > 0, falling=True))
            for side in (0, 1):
                terms = np.array([pair[side] for pair in ends], object) * stage.weights.tolist()
                for k, value in enumerate(np.add.reduceat(terms, stage.starts)):
                    include(k, side, value)
            return found[0], found[1]
        operation = stage.operation
        a = operation.clipped(a)
        for (u, has_u), (v, has_v) in product(_halves(a), _halves(b)[: 2 * operation.arity - 1]):
            v, has_v = (v, has_v) if operation.arity == 2 else (u, has_u)
            if not (present := has_u & has_v).any():
                continue
            first = last = self._ends(stage.first, u, operation.shape(u, v))
            if operation.arity == 2:
                last = self._ends(stage.last, v, operation.second(u, v))
            for k, side in product(np.flatnonzero(present).tolist(), (0, 1)):
                value = arb(math.nan)
                with suppress(NoProof):
                    value = apply(operation, first[k][side], last[k][side], False, False).value
                include(k, side, value)
        # No rounding crosses a whole number where every end is zero or infinite.
        low, high = np.array(operation.bounds(_half_lines(a), _half_lines(b)), float)
        return np.fmax(found[0], np.floor(low)), np.fmin(found[1], np.ceil(high))

    @cached_property
    def _expansions(self) -> Callable[[int], Vector]:
        """Each entry as weights on atoms, and a constant."""
        linear, found, spent = self.linear, dict[int, Vector](), 0

        def expansion(entry: int) -> Vector:
            if entry not in found and linear.known[entry]:
                ends = float(linear.ranges.lower[entry]), float(linear.ranges.upper[entry])
                found[entry] = {CONSTANT: self._numbers.get(entry) or _span(*ends)}
            return found.setdefault(entry, {entry: ONE})

        for entry, operation, operands, numbers in linear.tape:
            if linear.linear[entry]:
                checkpoint()
                terms, weights = list(map(expansion, operands)), list(map(arb, numbers))
                if (spent := spent + sum(map(len, terms))) > MAX_PRODUCTS:
                    raise TooLarge
                if operation.number != SUM:  # One operand is a number, and gives the other's slope.
                    a, b = (~linear.known[operands]).tolist()
                    values = ONE if a else terms[0][CONSTANT], ONE if b else terms[1][CONSTANT]
                    jet = apply(operation, *values, a, b)
                    weights, terms = [(jet.a if a else jet.b) or ZERO], [terms[b]]
                found[entry] = combination(weights, terms)
        return expansion

    def trimmed(self, a: Range) -> Range:
        return a

    def tests_terms(self, stage: Stage) -> bool:
        """A weight such as 1/3 is not exact, and a singular matrix needs exact entries."""
        return stage.op != SUM

    def semidefinite(self, entries: Indices, *, whole: bool) -> Callable[[int], Mask]:
        expansion, unit = self._expansions, {CONSTANT: ONE}

        def products(entry: int) -> list[Product]:
            return [
                Product(weight, *map(expansion, self.factors[:, k].tolist()))
                if k != CONSTANT and self.factors[0, k] >= 0
                else Product(weight, {k: ONE}, unit)
                for k, weight in expansion(entry).items()
            ]

        forms = list(map(products, entries.tolist()))
        return lambda sign: np.array([is_semidefinite(form, sign, whole=whole) for form in forms])

    def multiples(self, u: Indices, v: Indices) -> Floats:
        pairs = zip(*(map(self._expansions, side.tolist()) for side in (u, v)), strict=True)
        return np.array([_ratio(*pair) for pair in pairs], float)


def _ratio(u: Vector, v: Vector) -> int:
    """The sign of k if u is exactly k v, and else 0."""
    pairs = [(ZERO, ZERO), *((u.get(k, ZERO), v.get(k, ZERO)) for k in u.keys() | v.keys())]
    *pairs, (top, bottom) = sorted(pairs, key=lambda pair: abs(float(pair[1])))
    parallel = all(a * bottom == b * top for a, b in pairs)
    return parallel * ((top * bottom > 0) - (top * bottom < 0))


def is_convex(problem: Problem, program: Program) -> bool:
    """Whether the objective and the feasible set are proved to be convex."""
    guess = problem.functions.convexity(problem.p, problem.lower, problem.upper)
    if not (guess.objective and (guess.convex | guess.concave).all()):
        return False  # In floating point the rules are far quicker.
    with suppress(NoProof):
        found, rows = RigorousCurvature(program, problem.lower, problem.upper), program.outputs[1:]
        above = (problem.row_upper == np.inf) | found.convex[rows]
        below = (problem.row_lower == -np.inf) | found.concave[rows]
        return bool(found.convex[program.outputs[0]] and (above & below).all())
    return False
