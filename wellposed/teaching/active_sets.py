"""The KKT equations of a small problem, solved for each choice of active rows, as on paper.

A choice is a `side` for each row and bound: -1 or 1 where it is held at a bound, and else 0.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice, product

import numpy as np
from scipy.optimize import linprog

from wellposed._interrupt import checkpoint
from wellposed._types import Floats
from wellposed.kkt.quadratic_model import curved_rows, is_qp
from wellposed.nlp.point import Point, positive
from wellposed.nlp.problem import Problem
from wellposed.nlp.residuals import Balance
from wellposed.nlp.tolerances import (
    CLEAR,
    DEPENDENT,
    EXACT,
    PROBE,
    ROUNDING,
    TOLERANCE,
    WIDE,
    reach,
)

_SWEEPS = 8  # of equilibration
_STEPS = 120  # of Newton's method, which only creeps towards a multiple root
_WANDERING = 20  # After so many steps, each must be shorter than the last.
_BLUR = reach(TOLERANCE)  # Rounding blurs a multiple root up to this, in units of the sizes.
_ASIDE = CLEAR * _BLUR  # a move that is clear of the blur
_SPREAD = 3.0  # Starts lie this many sizes around the declared one, unless a bound is nearer.


@dataclass(frozen=True, eq=False)
class Root:
    """A solution of one case's equations, which may yet be infeasible or of the wrong sign.

    `y` is None where the active gradients are dependent, and no multipliers were sought.
    `family` says that it is one of a continuum.
    """

    at: Point
    y: Floats | None
    family: bool = False


def scattered(problem: Problem, count: int) -> Floats:
    """The start, and a seeded Latin hypercube around it within the bounds."""
    centre, rng = np.clip(problem.x0, problem.lower, problem.upper), np.random.default_rng(0)
    spread = _SPREAD * np.maximum(Point(problem, centre).size, 1)
    boxed = problem.upper - problem.lower < spread / TOLERANCE
    low = np.where(boxed, problem.lower, np.maximum(problem.lower, centre - spread))
    high = np.where(boxed, problem.upper, np.minimum(problem.upper, centre + spread))
    cells = rng.permuted(np.tile(np.arange(count - 1), (problem.n, 1)), axis=1).T
    return np.vstack([centre, low + (high - low) * (cells + rng.random(cells.shape)) / len(cells)])


def choices(problem: Problem, most: int) -> list[Floats] | None:
    """Every choice that does not overdetermine x, the smallest first; None if there are too many.

    A KKT point with more active rows has multipliers on one of these too, by Carathéodory.
    """
    generic = Point(problem, scattered(problem, 2)[1])
    equal = generic.equal
    normals = np.nan_to_num(generic.normals[equal].toarray() * generic.size, posinf=0, neginf=0)
    normals /= positive(np.abs(normals).max(axis=1, initial=0))[:, None]
    freedom = problem.n - (np.linalg.matrix_rank(normals, DEPENDENT) if equal.any() else 0)
    options = {
        row: [side for side, bound in zip((-1, 1), bounds, strict=True) if np.isfinite(bound)]
        for row, bounds in enumerate(zip(*generic.bounds, strict=True))
        if not equal[row] and np.isfinite(bounds).any()
    }

    def every() -> Iterator[Floats]:
        for size in range(freedom + 1):
            for rows in combinations(options, size):
                for sides in product(*(options[row] for row in rows)):
                    side = np.where(equal, 1.0, 0.0)
                    side[list(rows)] = sides
                    yield side

    found = list(islice(every(), most + 1))
    return found if len(found) <= most else None


class Case:
    """σ∇f + A'y = 0 with the held rows on their bounds, in the unknowns (x, y)."""

    def __init__(self, problem: Problem, side: Floats) -> None:
        self.problem, self.side, self.held = problem, side, side != 0
        self.origin = Point(problem, np.clip(problem.x0, problem.lower, problem.upper))
        self._target = self.origin.target(side)[self.held]

    def _spread(self, held: Floats) -> Floats:
        y = np.zeros(len(self.side))
        y[self.held] = held
        return y

    def _normals(self, x: Floats) -> Floats:
        problem, functions = self.problem, self.problem.functions
        normals = np.eye(problem.m + problem.n, problem.n, -problem.m)
        normals[functions.jacobian_pattern] = functions.evaluator.jacobian.evaluate(x, problem.p)
        return normals[self.held]

    def _residual(self, unknowns: Floats, sigma: float) -> Floats:
        problem, (x, y) = self.problem, np.split(unknowns, [self.problem.n])
        miss = np.concatenate([problem.constraints(x), x])[self.held] - self._target
        if sigma:
            return np.concatenate([problem.gradient(x) + y @ self._normals(x), miss])
        return np.concatenate([y @ self._normals(x), miss, [(y @ y - 1) / 2]])

    def _matrix(self, unknowns: Floats, sigma: float) -> Floats:
        problem, n, functions = self.problem, self.problem.n, self.problem.functions
        x, y = unknowns[:n], unknowns[n:]
        matrix = np.zeros((len(unknowns), len(unknowns)))
        rows, columns = functions.hessian_pattern
        entries = functions.evaluator.hessian.evaluate(
            x, problem.p, sigma, self._spread(y)[: problem.m]
        )
        matrix[rows, columns] = matrix[columns, rows] = entries
        matrix[n:, :n] = self._normals(x)
        matrix[:n, n:] = matrix[n:, :n].T
        return matrix if sigma else np.vstack([matrix, np.append(np.zeros(n), y)])

    def _root(self, unknowns: Floats) -> Root | None:
        """The root that these unknowns are, if the equations hold by the audit's residuals."""
        at = Point(self.problem, unknowns[: self.problem.n])
        y = self._spread(unknowns[self.problem.n :])
        if not (self._on_bounds(at) and np.isfinite(y).all()):
            return None
        # Huge multipliers only mimic a solution, next to a point where there is none.
        if not is_qp(self.problem):
            around = at, at.shaken(WIDE * at.size, 0)
            strain = np.nanmax([place.strain(y) @ at.size for place in around])
            slope = np.nanmax([np.abs(place.gradient) @ at.size for place in around])
            if strain * reach(DEPENDENT) > slope > 0:
                return None
        return Root(at, y) if self._balanced(at, y) else None

    def _on_bounds(self, at: Point) -> bool:
        if not (np.isfinite(at.x).all() and at.finite):
            return False
        bend = np.nan_to_num(np.abs(at.shaken(WIDE * at.size, 0).values - at.values), posinf=0)
        allowed = EXACT * np.maximum(at.steepness, bend) + CLEAR * at.rounding
        return bool((np.abs(at.values[self.held] - self._target) <= allowed[self.held]).all())

    def _balanced(self, at: Point, y: Floats) -> bool:
        # A root may lie outside the box, into which the residuals' experiments would be clipped.
        free = replace(self.problem, lower=at.x - np.inf, upper=at.x + np.inf)
        return bool(Balance(Point(free, at.x, at), y, DEPENDENT).dual.max() <= DEPENDENT)

    def _decomposed(self, unknowns: Floats) -> tuple[Floats, Floats, Floats]:
        """The equilibrated matrix's scales, its pseudo-inverse and its null space."""
        matrix = np.nan_to_num(self._matrix(unknowns, 1.0), posinf=0, neginf=0)
        scale = np.append(self.origin.size, np.ones(self.held.sum()))
        for _ in range(_SWEEPS):
            scale /= np.sqrt(positive(np.abs(matrix * scale * scale[:, None]).max(axis=1)))
        values, vectors = np.linalg.eigh(matrix * scale * scale[:, None])
        kept = np.abs(values) > EXACT
        return scale, vectors[:, kept] / values[kept] @ vectors[:, kept].T, vectors[:, ~kept]

    def _linear(self) -> list[Root]:
        """The equations of a QP are linear, so this finds all that there is."""
        unknowns, n = np.append(self.origin.x, np.zeros(self.held.sum())), self.problem.n
        scale, inverse, null = self._decomposed(unknowns)
        for _ in range(2):  # The second step removes the first one's rounding error.
            unknowns = unknowns - scale * (inverse @ (scale * self._residual(unknowns, 1.0)))
        # Where the gradient is zero, rounding error would be all that there is to the multipliers.
        sizes = np.abs(unknowns / scale)
        tidy = np.where(sizes > CLEAR * ROUNDING * sizes.max(), unknowns, 0)
        unknowns = tidy if self._root(tidy) else unknowns
        found = self._root(unknowns)
        if found is None and not null.size:  # Regular equations have a solution.
            found = Root(Point(self.problem, unknowns[:n]), self._spread(unknowns[n:]))
        if found is None or not null.size:
            return [found] if found else []
        # Of many solutions, an LP picks feasible ones with the right signs, if there are any.
        null = np.where(np.abs(null) > EXACT, null, 0) * scale[:, None]
        at, loose = found.at, ~found.at.equal[self.held]
        signs = self.side[self.held][loose]
        slopes = at.normals[~self.held] @ null[:n]
        rows = np.vstack([slopes, -slopes, -signs[:, None] * null[n:][loose]])
        slacks = [(at.upper - at.values)[~self.held], (at.values - at.lower)[~self.held]]
        room = np.concatenate([*slacks, signs * unknowns[n:][loose]])
        weights, finite = positive(np.abs(rows).max(axis=1)), np.isfinite(room)
        limits = (rows / weights[:, None])[finite], (room / weights)[finite]
        aim = np.random.default_rng(0).normal(size=n) / at.size @ null[:n]
        first, *ends = (linprog(s * aim, *limits, bounds=(None, None)) for s in (0, 1, -1))
        if first.status != 0:
            return [found]
        wide = (
            any(end.status for end in ends)
            or at.length(null[:n] @ (ends[0].x - ends[1].x)) > TOLERANCE
        )
        return [replace(self._root(unknowns + null @ first.x) or found, family=bool(wide))]

    @cached_property
    def _fixed_scales(self) -> tuple[Floats, Floats]:
        """Where gradients are meant to vanish, they cannot serve as units."""
        size, ones = self.origin.size, np.ones(self.held.sum())
        return np.concatenate([size, ones, [1.0]]), np.append(size, ones)

    def _newton(self, unknowns: Floats, sigma: float) -> Floats:
        """Least-squares Newton steps, for as long as they may be getting anywhere."""
        checkpoint()
        n, before = self.problem.n, np.inf
        for count in range(_STEPS):
            matrix, residual = self._matrix(unknowns, sigma), self._residual(unknowns, sigma)
            if not np.isfinite(matrix.sum() + residual.sum()):
                return unknowns * np.nan
            size = np.maximum(self.origin.size, np.abs(unknowns[:n]))
            rows, columns = _scales(matrix, size) if sigma else self._fixed_scales
            scaled = matrix * rows[:, None] * columns
            step = columns * np.linalg.lstsq(scaled, -rows * residual, ROUNDING)[0]
            length = float(np.abs(step[:n] / size).max())
            unknowns = unknowns + step / max(length, 1)
            if max(length, before) <= EXACT or (count >= _WANDERING and length >= before):
                break
            before = length
        return unknowns

    def _continues(self, unknowns: Floats, sigma: float) -> bool:
        """Whether Newton's method stays away when it restarts beside a root, as on a continuum."""
        at = Point(self.problem, unknowns[: self.problem.n])
        aside = at.shaken(_ASIDE * at.size, 0).x
        end = self._newton(np.append(aside, unknowns[len(aside) :]), sigma)
        return (
            _BLUR < at.length(end[: len(aside)] - at.x) < WIDE
            and self._solves(end, sigma) is not None
        )

    def _solves(self, unknowns: Floats, sigma: float) -> Root | None:
        if sigma:
            return self._root(unknowns)
        x, y = np.split(unknowns, [self.problem.n])
        if not (self._on_bounds(at := Point(self.problem, x)) and y @ y > 1 / 2):
            return None
        y, nearby = self._spread(y), at.shaken(WIDE * at.size, 0)
        dependent = np.abs(at.pull(y)) @ at.size <= PROBE * nearby.strain(y) @ at.size
        return Root(at, None) if dependent else None

    def _distinct(self, guesses: Iterator[Floats], sigma: float) -> list[Root]:
        """The roots that these guesses lead to. One stands for each continuum."""
        found: list[Root] = []
        for guess in guesses:
            unknowns = self._newton(guess, sigma)
            if any(same(old.at, unknowns[: self.problem.n]) for old in found):
                continue
            if (new := self._solves(unknowns, sigma)) is None:
                continue
            if self._continues(unknowns, sigma):
                new = replace(new, family=True)
                # Along a continuum of stationary points the objective is constant.
                twins = (old for old in found if old.family and (not sigma or _level(old, new)))
                if old := next(twins, None):
                    found.remove(old)
                    new = min(old, new, key=lambda root: root.at.excess.max())
            found.append(new)
        return found

    def roots(self, starts: Floats) -> list[Root]:
        """The solutions: all of them for a QP, and otherwise those found from these starts."""
        if is_qp(self.problem):
            return self._linear()
        slopes = ((x, self._normals(x).T, self.problem.gradient(x)) for x in starts)
        usable = ((x, A, g) for x, A, g in slopes if np.isfinite(A.sum() + g.sum()))
        return self._distinct((np.append(x, np.linalg.lstsq(A, -g)[0]) for x, A, g in usable), 1.0)

    def irregular(self, starts: Floats) -> list[Root]:
        """Points on the held rows where their gradients are dependent: Fritz John's, with σ = 0."""
        if not curved_rows(self.problem)[self.held].any():
            return []
        y = np.random.default_rng(0).normal(size=(len(starts), self.held.sum()))
        return self._distinct(
            iter(np.hstack([starts, y / np.linalg.norm(y, axis=1)[:, None]])), 0.0
        )


def _scales(matrix: Floats, size: Floats) -> tuple[Floats, Floats]:
    """Factors for a KKT matrix's rows and columns, which bring each block's entries up to 1."""
    n = len(size)
    held = 1 / positive(np.abs(size * matrix[n:, :n]).max(axis=1))
    unit = np.abs(matrix[:n, :n] * size * size[:, None]).max() or 1.0
    return np.append(size / unit, held), np.append(size, held * unit)


def same(at: Point, x: Floats) -> bool:
    """Whether two roots are one."""
    return at.length(x - at.x) <= _BLUR


def _level(one: Root, other: Root) -> bool:
    at = one.at
    height = abs(at.objective) + abs(at.shaken(WIDE * at.size, 0).objective - at.objective)
    return bool(abs(at.objective - other.at.objective) <= DEPENDENT * height)
