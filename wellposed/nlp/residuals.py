"""The first-order conditions, recomputed from the model and free of its units."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from wellposed._types import Floats
from wellposed.expressions.graph import connected
from wellposed.nlp.functions import Functions
from wellposed.nlp.point import Point, ratio
from wellposed.nlp.tolerances import (
    CANCELLING,
    MARGIN,
    OFFSET,
    SHARED_FORCE,
    STIFF,
    WIDE,
    reach,
    shortfall,
)


@dataclass(frozen=True)
class Residuals:
    """Relative errors in the KKT conditions. Each is the worst over the entries, and has no units.

    A "move" changes each variable by its typical size.

    Attributes:
        primal: A constraint's violation beyond rounding, divided by its change in a move. It is at
            least the square of the violation divided by the constraint's terms.
        dual: An entry of ∇f + J'y + z, divided by the sizes of its terms plus its change in a move.
        complementarity: A multiplier times its slack, divided by the objective's change in a move.
    """

    primal: float
    dual: float
    complementarity: float

    def within(self, tolerance: float) -> bool:
        """Whether all three are at most `tolerance`; NaN is not."""
        return all(value <= tolerance for value in (self.primal, self.dual, self.complementarity))


class Groups:
    """The sets of variables that are tied together. One set has no say in the checks of another."""

    def __init__(self, rows: np.ndarray, columns: np.ndarray, m: int, n: int) -> None:
        """Row `rows[k]` ties variable `columns[k]`."""
        self.count, self.of_rows = m + n, connected(rows.astype(np.intp), m + columns, m + n)
        self.of_variables = self.of_rows[m:]

    def largest(self, values: Floats) -> Floats:
        """For each row and then each variable, the largest of its set's variables' values."""
        largest = np.zeros(self.count)
        np.maximum.at(largest, self.of_variables, values)
        return np.asarray(largest[self.of_rows])


_groups: WeakKeyDictionary[Functions, Groups] = WeakKeyDictionary()


def groups(functions: Functions) -> Groups:
    """The variables that the constraints tie together."""
    if functions not in _groups:
        _groups[functions] = Groups(*functions.jacobian_pattern, functions.m, functions.n)
    return _groups[functions]


def infeasibility(at: Point, tolerance: float) -> Floats:
    """The primal residual of each row."""
    by_size = ratio(at.excess, at.steepness)
    terms = at.change(at.magnitude)
    by_value = np.minimum(ratio(at.excess, terms), 1)
    if (by_value > tolerance).any():
        # A row whose terms all vanish is measured by its curvature, and with them at zero.
        around = [at.shaken(WIDE * at.size, 0, sign).values - at.values for sign in (1, -1)]
        bend = np.nan_to_num(np.abs(around).min(axis=0), posinf=0) / WIDE
        by_size = np.minimum(by_size, ratio(at.excess, bend))
        by_value = np.fmin(by_value, at.zeroed(reach(tolerance)).relative_excess)
    by_value = np.maximum(by_value, np.minimum(at.beside_constant(at.excess), 1))
    return np.maximum(np.minimum(by_size, 1), by_value**2)


class Balance:
    """How well multipliers balance the objective's gradient at a point.

    Curvature is measured by secants, which need no Hessian, and only as far as it is needed.
    """

    def __init__(self, at: Point, y: Floats, tolerance: float) -> None:
        self.at, self.y, self.tolerance = at, y, tolerance
        self.imbalance = at.stationarity(y)
        self._groups, self._m = groups(at.problem.functions), at.problem.m
        self._slope, self._strain = np.abs(at.gradient), at.strain(y)
        inside = np.where(y > 0, at.values < at.upper, at.values > at.lower) & ~at.equal
        self.gaps = np.where(inside, at.gaps(y), 0)
        for self.stiffness in self._stiffnesses():  # noqa: B020
            self.dual, self.complementarity = self._measure(self.stiffness, at.size)
            if self.worst <= tolerance:
                break

    @property
    def worst(self) -> float:
        return float(np.maximum(self.dual.max(), self.complementarity.max()))

    def _stiffnesses(self) -> Iterator[Floats]:
        """How much each entry of the imbalance changes in a move of length 1."""
        at, near = self.at, reach(self.tolerance)
        stiffness = np.zeros(len(at.x))
        yield stiffness
        # The last is for a variable with a large offset, whose features the others step over.
        moves = [(near, at.magnitude), (near, at.size), (WIDE, at.size), (OFFSET[0], at.magnitude)]
        for seed, (radius, size) in enumerate(moves if at.finite else []):
            # The lesser of the two sides, since a kink on one of them is no curvature.
            there = (at.shaken(radius * size, seed, sign).stationarity(self.y) for sign in (1, -1))
            change = np.abs([side - self.imbalance for side in there]).min(axis=0)
            stiffness = np.maximum(stiffness, np.nan_to_num(change, posinf=0) / radius)
            yield stiffness

    def _measure(self, stiffness: Floats, weight: Floats) -> tuple[Floats, Floats]:
        size, own = self.at.size, self._slope + stiffness
        most = CANCELLING * self._groups.largest(own * size)[self._m :]
        forces = own + np.minimum(self._strain, most / size)
        shared = self._groups.largest(forces * weight)
        scale = forces + SHARED_FORCE * shared[self._m :] / size
        return ratio(np.abs(self.imbalance), scale), ratio(self.gaps, shared)

    @property
    def _slack(self) -> Floats:
        """The distance to its bound of each row that carries a real share of the forces."""
        at, work = self.at, np.abs(self.y) * self.at.steepness
        pulls = work > reach(self.tolerance) * self._groups.largest(at.forces(self.y) * at.size)
        return np.where(pulls & (self.gaps > 0), ratio(self.gaps, np.abs(self.y)), 0)

    @cached_property
    def evident(self) -> bool:
        """Whether the conditions hold so well, by the values alone, that no step shows more."""
        at, m, near = self.at, self._m, MARGIN * reach(self.tolerance)
        worst = max(part.max() for part in self._measure(STIFF * self.stiffness, at.magnitude))
        # A bound that holds a variable up must also be close to it.
        far = self.gaps[m:] > near * (self._slope + self._strain + self.stiffness) * at.size
        beside = self.gaps[m:] < WIDE * np.abs(self.y[m:]) * at.size
        return bool(
            worst <= self.tolerance
            and self.gaps.sum()
            <= MARGIN * shortfall(self.tolerance) * at.problem.magnitude(at.objective)
            and not (at.beside_constant(self._slack) > near).any()
            and not (far & (beside | (self._slope > 0))).any()
        )

    def residuals(self, primal: float) -> Residuals:
        return Residuals(primal, float(self.dual.max()), float(self.complementarity.max()))
