"""The evaluator of a model with black boxes: differences for those, and the chain rule around them.

The boxes' results z(x, p) are stacked. They are evaluated only within the variables' bounds.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import casadi as ca
import numpy as np
import scipy.sparse as sp

from wellposed._interrupt import checkpoint
from wellposed._types import Floats, Indices, Mask
from wellposed.expressions import boxes
from wellposed.expressions.bridge import Compiled
from wellposed.expressions.differentiate import jacobian
from wellposed.nlp.evaluators import Derivative, Evaluator, column
from wellposed.nlp.functions import Functions
from wellposed.nlp.point import jitter, positive
from wellposed.nlp.problem import Problem
from wellposed.nlp.sizes import size_at
from wellposed.nlp.tolerances import CLEAR, DOUBT, ROUNDING

_EPSILON = np.finfo(float).eps
_SPACING = 1e-3  # between the seven points on a line that show the noise, in units of the sizes
_NOISIEST = 1e-4  # More noise than this, beside a box's change, does not lengthen the steps.
MAX_PAIRS = 2000  # A mixed second derivative takes one evaluation, and no more are made.
MAX_ENTRIES = 50_000_000  # of the boxes' dense second derivatives


class Inner(Protocol):
    """z, its derivatives in the variables `columns`, and the sum of its weighted Hessians."""

    def values(self, x: Floats, p: Floats) -> Floats: ...
    def slopes(self, x: Floats, p: Floats) -> Floats: ...
    def bends(self, x: Floats, p: Floats, weights: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Quadratic:
    """z around `centre`, in units of the steps that it was fitted with.

    For each result, `noise` is the error of a value, `doubt` bounds that of its Hessian, and
    `cubic` how much that changes in a step.
    """

    columns: Indices
    centre: Floats
    steps: Floats
    level: Floats
    first: Floats
    second: Floats
    noise: Floats
    doubt: Floats
    cubic: Floats

    def way(self, x: Floats) -> Floats:
        return (x[self.columns] - self.centre) / self.steps

    def covers(self, x: Floats) -> bool:
        """Whether x lies among the points of the fit."""
        return bool((np.abs(self.way(x)) <= 1).all())

    def values(self, x: Floats, p: Floats) -> Floats:
        return self.level + (self.first + self.second @ self.way(x) / 2) @ self.way(x)

    def slopes(self, x: Floats, p: Floats) -> Floats:
        return (self.first + self.second @ self.way(x)) / self.steps

    def bends(self, x: Floats, p: Floats, weights: Floats) -> Floats:
        return np.tensordot(weights, self.second, 1) / np.outer(self.steps, self.steps)

    def bent(self, x: Floats, shifts: Floats) -> Quadratic:
        """With the same values and slopes at x, and these numbers added to each curvature."""
        level, first = self.values(x, x), self.slopes(x, x) * self.steps
        second = self.second + shifts[..., None] * np.eye(len(self.steps))
        return replace(self, centre=x[self.columns], level=level, first=first, second=second)


class Boxes:
    """The boxes themselves. `problem` gives the bounds and the sizes at some parameters."""

    def __init__(
        self,
        x: ca.MX,
        p: ca.MX,
        calls: Sequence[tuple[ca.MX, boxes.Call]],
        problem: Callable[[Floats], Problem],
        free: Mask,
    ) -> None:
        self._problem, self.calls = problem, [call for _, call in calls]
        self.names = list(dict.fromkeys(call.box.name for call in self.calls))
        results = [node.get_output(0) for node, _ in calls]
        self._values, uses = Compiled([x, p], ca.vertcat(*results)), []
        arguments = [[node.dep(k) for k in range(node.n_dep())] for node, _ in calls]
        for result, given in zip(results, arguments, strict=True):
            used = free & (np.diff(ca.jacobian_sparsity(ca.vertcat(*given), x).colind()) > 0)
            uses.append(np.tile(used, (result.numel(), 1)))
        self.columns = np.flatnonzero(np.vstack(uses).any(axis=0))
        self.uses: Mask = np.vstack(uses)[:, self.columns]
        if self.uses.size * len(self.columns) > MAX_ENTRIES:
            raise ValueError(
                f"The black boxes have {len(self.uses):,} results in {len(self.columns):,} "
                "variables. "
                f"Their dense second derivatives may have at most {MAX_ENTRIES:,} entries."
            )
        self._arguments: list[tuple[list[Compiled], Compiled]] = []
        nested = boxes.calls_in([a for given in arguments for a in given])
        for given in (
            arguments if all(call.box.gradient for call in self.calls) and not nested else ()
        ):
            slopes = ca.densify(jacobian(ca.vertcat(*given), x)[:, self.columns.tolist()])
            self._arguments.append(
                ([Compiled([x, p], ca.densify(a)) for a in given], Compiled([x, p], slopes))
            )
        self.forget()

    def forget(self) -> None:
        """Before a new solve, for which the code may have changed."""
        self._noise: tuple[Floats, float] | None = None
        self._fitted: tuple[Floats, Quadratic] | None = None
        for call in self.calls:
            call.known.clear()

    def _inside(self, x: Floats, p: Floats) -> Floats:
        problem = self._problem(p)
        return np.clip(x, problem.lower, problem.upper)

    def values(self, x: Floats, p: Floats) -> Floats:
        checkpoint()
        return self._values(self._inside(x, p), p)

    def _moved(self, x: Floats, way: Floats) -> Floats:
        there = x.copy()
        there[self.columns] += way
        return there

    def _room(self, x: Floats, p: Floats) -> tuple[Floats, Floats, Floats]:
        """The length that steps are a share of, and the room below and above."""
        problem = self._problem(p)
        size = np.minimum(size_at(problem, x), np.maximum(np.abs(x), 1))
        return (
            size[self.columns],
            (x - problem.lower)[self.columns],
            (problem.upper - x)[self.columns],
        )

    def noise(self, x: Floats, p: Floats) -> tuple[Floats, float]:
        """Each result's noise, and its largest share of a result's change in a move of the sizes.

        It is what a quartic leaves of the values on a line, at the first point that is asked about.
        """
        if self._noise is not None:
            return self._noise
        x = self._inside(x, p)
        size, below, above = self._room(x, p)
        way, steps = (
            np.where(above < below, -_SPACING, _SPACING) * size * np.abs(jitter(len(size))),
            np.arange(7.0),
        )
        z = np.array([self.values(self._moved(x, k * way), p) for k in steps])
        if not np.isfinite(z).all():
            return np.zeros(z.shape[1]), _EPSILON
        fit = np.polynomial.polynomial.polyfit(steps, z - z[0], 4)
        noise = np.linalg.norm(z - z[0] - np.vander(steps, 5, True) @ fit, axis=0)
        seen = np.where(np.abs(fit[1:3]) > CLEAR * noise, np.abs(fit[1:3]), 0)
        change = np.maximum(
            seen[0] / _SPACING + seen[1] / _SPACING**2, np.abs(z[0]) * ~seen.any(axis=0)
        )
        self._noise = noise, float(np.clip((noise / positive(change)).max(), _EPSILON, _NOISIEST))
        return self._noise

    @property
    def known_noise(self) -> Floats:
        """Each result's noise, as far as it has been measured."""
        return np.zeros(len(self.uses)) if self._noise is None else self._noise[0]

    def slopes(self, x: Floats, p: Floats) -> Floats:
        x = self._inside(x, p)
        if self._arguments:
            rows = []
            for call, (given, inner) in zip(self.calls, self._arguments, strict=True):
                own = call.slopes(*(a(x, p) for a in given))
                rows.append(own @ inner(x, p).reshape(own.shape[1], len(self.columns), order="F"))
            return np.vstack(rows)
        z, (size, below, above) = self.values(x, p), self._room(x, p)
        found, steps = np.full(self.uses.shape, np.nan), size * self.noise(x, p)[1] ** 0.5
        for k, way in enumerate(np.diag(steps) if np.isfinite(z).all() else ()):
            for sign, room in [(1, above[k]), (-1, below[k])]:  # The other side may have numbers.
                if room >= steps[k] and not np.isfinite(found[:, k]).all():
                    there = self._moved(x, sign * way)
                    found[:, k] = (self.values(there, p) - z) / (there - x)[self.columns[k]]
        return found

    def bends(self, x: Floats, p: Floats, weights: Floats) -> Floats:
        return self.quadratic(x, p).bends(x, p, weights)

    def quadratic(self, x: Floats, p: Floats, *, fine: bool = False) -> Quadratic:
        """A fit around x, with the true values there. The latest is used again if it covers x.

        A `fine` one is centred on x, and takes each mixed derivative twice to cancel its error.
        """
        x, kept = self._inside(x, p), self._fitted
        if kept is None or not (np.array_equal(kept[0], p) and kept[1].covers(x)):
            kept = self._fitted = p.copy(), self._fit(x, p, False)
        found = self._fit(x, p, True) if fine else kept[1]
        shift = self.values(x, p) - found.values(x, p)
        noise = np.maximum(found.noise, np.abs(shift) / DOUBT)
        return replace(found, level=found.level + shift, noise=noise)

    def _fit(self, x: Floats, p: Floats, fine: bool) -> Quadratic:
        """A cubic through five points on each axis, whose residual shows noise and kinks."""
        (size, below, above), (noise, share) = self._room(x, p), self.noise(x, p)
        steps = np.minimum(size * share**0.25, (below + above) / 8)
        steps = np.exp2(np.floor(np.log2(steps)))  # No move is then rounded much.
        level, count = self.values(x, p), len(steps)
        noise = np.maximum(noise, ROUNDING / 10 * np.abs(level))
        sides, fits = np.where(above >= 2 * steps, 1, -1), np.zeros((4, *self.uses.shape))
        moves, behind = np.diag(sides * steps), np.where(sides > 0, below, above)

        def rise(way: Floats) -> Floats:
            return self.values(self._moved(x, way), p) - level

        for k in range(count):
            offsets = np.arange(5) - min(np.floor(behind[k] / steps[k]), 2)
            z, powers = (
                np.array([rise(j * moves[k]) for j in offsets]),
                np.vander(sides[k] * offsets, 4, True),
            )
            fits[..., k] = np.linalg.pinv(powers) @ z
            noise = np.maximum(noise, np.linalg.norm(z - powers @ fits[..., k], axis=0))
        first = np.where(np.abs(fits[1]) <= noise[:, None], 0, fits[1])
        cubic, linked = np.abs(fits[3]).max(axis=1, initial=0), np.triu(self.uses.T @ self.uses, 1)
        if self._arguments:
            own = self.slopes(x, p) * steps
            self._check(own - first, np.abs(fits[1:3]).max(axis=(0, 2), initial=0), noise + cubic)

        def mixed(length: int) -> Floats:
            found, ways = np.zeros((*self.uses.shape, count)), length * moves
            if self._arguments:
                for k, way in enumerate(ways):
                    found[:, k] = (
                        (self.slopes(self._moved(x, way), p) * steps - own) * sides[k] / length
                    )
                return (found + found.transpose(0, 2, 1)) / 2 * (1 - np.eye(count))
            for i, j in np.argwhere(linked):
                change = rise(ways[i] + ways[j]) - rise(ways[i]) - rise(ways[j])
                found[:, i, j] = found[:, j, i] = change * sides[i] * sides[j] / length**2
            return found

        second = 2 * fits[2][..., None] * np.eye(count)
        doubt = DOUBT * self.uses.sum(axis=1) * (9 * noise if fine else 4 * noise + 6 * cubic)
        if linked.sum() > MAX_PAIRS and not self._arguments:
            doubt = doubt + np.inf
        else:
            second += 2 * mixed(1) - mixed(2) if fine else mixed(1)
        return Quadratic(
            self.columns,
            x[self.columns],
            steps,
            level,
            first,
            second,
            noise,
            doubt,
            6 * count**2 * cubic,
        )

    def _check(self, misses: Floats, change: Floats, noise: Floats) -> None:
        wrong = np.abs(misses).max(axis=1, initial=0) > CLEAR * noise + _SPACING * change
        if wrong.any():
            owners = np.repeat(
                [call.box.name for call in self.calls], [call.nnz_out(0) for call in self.calls]
            )
            raise ValueError(
                f"The gradient that was given for {str(owners[wrong.argmax()])!r} differs from the "
                "differences of its values. Correct it, or leave it out."
            )


class WithBoxes:
    """`outer` evaluates the model as a function of x and z."""

    def __init__(self, outer: Evaluator, own: Boxes, n: int, m: int) -> None:
        self.boxes, self._outer, self._n, self._m = own, outer, n, m
        self.inner: Inner = own

    def _u(self, x: Floats, p: Floats) -> Floats:
        return np.append(x, self.inner.values(x, p))

    def _chain(self, slopes: Floats) -> sp.csr_array:
        """The derivative of (x, z) in x."""
        (i, j), columns = np.nonzero(self.boxes.uses), self.boxes.columns
        below = sp.csr_array((slopes[i, j], (i, columns[j])), (len(slopes), self._n))
        return sp.vstack([sp.eye_array(self._n), below], "csr")

    def _matrix(self, part: Derivative, values: Floats | None, height: int) -> sp.csr_array:
        values = np.ones(len(part.pattern[0])) if values is None else values
        return sp.csr_array((values, part.pattern), (height, self._n + len(self.boxes.uses)))

    def value(self, x: Floats, p: Floats) -> Floats:
        return self._outer.value(self._u(x, p), p)

    def rows(self, x: Floats, p: Floats) -> Floats:
        return self._outer.rows(self._u(x, p), p)

    def gradient(self, x: Floats, p: Floats) -> Floats:
        return self._outer.gradient(self._u(x, p), p) @ self._chain(self.inner.slopes(x, p))

    @staticmethod
    def _derivative(shape: sp.sparray, matrix: Callable[..., sp.sparray]) -> Derivative:
        columns, rows = sp.csr_array(shape.T).sorted_indices().nonzero()

        def evaluate(*given: Floats) -> Floats:
            return sp.csr_array(matrix(*given))[rows, columns] if len(rows) else np.zeros(0)

        return Derivative.at(rows, columns, evaluate)

    @cached_property
    def jacobian(self) -> Derivative:
        outer = self._outer.jacobian

        def matrix(x: Floats, p: Floats) -> sp.sparray:
            return self._matrix(outer, outer.evaluate(self._u(x, p), p), self._m) @ self._chain(
                self.inner.slopes(x, p)
            )

        return self._derivative(
            self._matrix(outer, None, self._m) @ self._chain(self.boxes.uses.astype(float)), matrix
        )

    def weights(self, x: Floats, p: Floats, sigma: float, y: Floats) -> Floats:
        """The derivative of the Lagrangian in each result."""
        u, rows = self._u(x, p), self._outer.jacobian
        return (
            sigma * self._outer.gradient(u, p)
            + y @ self._matrix(rows, rows.evaluate(u, p), self._m)
        )[self._n :]

    @cached_property
    def hessian(self) -> Derivative:
        outer, uses = self._outer.hessian, self.boxes.uses.astype(float)
        pick = sp.eye_array(self._n, format="csr")[self.boxes.columns]

        def whole(values: Floats | None, slopes: Floats, bends: Floats) -> sp.sparray:
            upper, chain = self._matrix(outer, values, self._n + len(uses)), self._chain(slopes)
            return (
                chain.T @ (upper + sp.triu(upper, 1).T) @ chain
                + pick.T @ sp.csr_array(bends) @ pick
            )

        def matrix(x: Floats, p: Floats, sigma: float, y: Floats) -> sp.sparray:
            bends = self.inner.bends(x, p, self.weights(x, p, sigma, y))
            return whole(outer.evaluate(self._u(x, p), p, sigma, y), self.inner.slopes(x, p), bends)

        return self._derivative(sp.triu(whole(None, uses, uses.T @ uses)), matrix)


def evaluator(
    x: ca.MX, p: ca.MX, parts: Sequence[ca.MX], problem: Callable[[Floats], Problem], free: Mask
) -> WithBoxes:
    """For an objective and the blocks of rows, which call black boxes."""
    calls = boxes.calls_in(parts)
    symbols = {hash(node): ca.MX.sym("z", call.sparsity_out(0)) for node, call in calls}
    f, *blocks = boxes.replaced(parts, lambda node, _: symbols.get(hash(node)))
    outer = Functions(column([x, *symbols.values()]), p, f, blocks)
    found = WithBoxes(outer.evaluator, Boxes(x, p, calls, problem, free), x.numel(), outer.m)
    vars(found)["graph"] = outer  # Its evaluator holds it only weakly.
    return found


def with_boxes(problem: Problem) -> WithBoxes | None:
    """A problem's evaluator, if it has black boxes."""
    found = vars(problem.functions).get("evaluator")
    return found if isinstance(found, WithBoxes) else None


def surrogate(problem: Problem, inner: Inner) -> Problem:
    """The problem with something else in place of its boxes."""
    functions, source = copy.copy(problem.functions), with_boxes(problem)
    assert source is not None
    functions.evaluator = other = copy.copy(source)
    vars(other).pop("jacobian", None), vars(other).pop("hessian", None)
    other.inner, functions.cache = inner, {}
    return replace(problem, functions=functions)
