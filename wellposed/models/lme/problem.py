"""The numbers that the LME model is declared from, and how rows are added to them on demand."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from wellposed.frontend.solution import Solution
from wellposed.landscapes.space import Floats, Rows, wrapped
from wellposed.models.lme.layout import Layout, ceiling, heights
from wellposed.models.lme.maps import spread_out
from wellposed.models.lme.report import Inspection
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.settings import Settings
from wellposed.models.lme.start import Start, outside, regression
from wellposed.models.lme.surface import Surface, box_around, gaussian, lattice

_ROWS_AT_A_TIME = 120
_SMOOTHED = (300, 40)  # the most samples in the Laplacian, and partners of each on one side
_SLACK = 0.1  # delta, by which a neighbour row may at first be violated
_STIFFEST = 3000  # with more samples, smaller ridges buy only more iterations


@dataclass(frozen=True)
class Problem:
    """Everything that `shape.lme_model` needs."""

    samples: LabelledSamples
    settings: Settings
    start: Start
    layout: Layout
    y: Floats  # the heights to fit
    L: sparse.csr_array
    grid: Floats | None  # the centres of g's kernels, or None if they are the embedded samples
    alpha: Floats  # the start of g's weights
    neighbour_rows: Rows  # the neighbours that a row keeps above their minimum
    basin_rows: Rows  # and those that a row keeps near it
    slack: float = _SLACK

    @property
    def pinned(self) -> bool:
        """Whether the minima's positions are fixed. A linear map cannot meet that demand."""
        return self.start.sigma_x is not None

    @property
    def passes(self) -> Floats:
        """The value of f that each peak must have, from left to right, or NaN for any."""
        free = np.full(len(self.layout.peaks), np.nan)
        return self.samples.tree.known if self.settings.barriers else free

    @property
    def parameters(self) -> dict[str, float | Floats]:
        """The model's parameters. Minima that are not pinned must keep most of their first gaps."""
        gaps = pdist(self.layout.positions, "sqeuclidean")
        rho = 1.0 if self.pinned or not len(gaps) else 0.8 * gaps
        n, start = min(len(self.y), _STIFFEST), self.start
        # The ridges follow from leave-one-out error: the noisier, the stiffer.
        mu, nu = (1 if start.rays else 10) * start.ridge / n, (0.1 + 10 * start.error) / n
        lam = self.settings.smoothness
        return {"lambda": lam, "mu": mu, "nu": nu, "delta": self.slack, "rho": rho}

    @property
    def tracked(self) -> Rows:
        """The samples whose place is a variable, so that the rows on it have a sparse Hessian."""
        if self.grid is None:
            return np.arange(len(self.y))
        return np.union1d(self.samples.minima, self.neighbour_rows)

    def centres(self, Z: Any) -> Any:
        """Return the centres of g's kernels when the samples are at Z."""
        return Z if self.grid is None else self.grid

    def surface(self, w: Floats, alpha: Floats) -> Surface:
        """Return g, in the units of f, for values of the variables."""
        centres = self.centres(self.start.P @ w)
        return Surface(centres, alpha * self.samples.f.std(), ceiling(self.samples))

    def picture(self, solution: Solution) -> tuple[Any, Surface]:
        """Return the map z(x) and the function g that a solution describes."""
        w = np.reshape(solution["w"], self.start.w.shape)
        return self.start.features.times(w), self.surface(w, np.ravel(solution["alpha"]))


def pose(samples: LabelledSamples, settings: Settings, start: Start, *, grid: bool) -> Problem:
    """Return the problem that begins at this start."""
    y, layout, Z, rays = heights(samples), start.layout, start.Z, start.rays
    centres, box = (layout.grid, layout.box) if grid else (Z, box_around(Z, 1.5))
    if not grid:  # such a g has no say far from the samples
        layout = layout.probing(np.all((box[0] <= layout.probes) & (layout.probes <= box[1]), 1))
    points = lattice(box, 0.35 * Z.shape[1])
    alpha = regression(gaussian(points, centres), layout.g(points), 1e-5 if grid else 1e-3)

    near, away = samples.neighbours, outside(samples, layout, Z)
    # A copy of a minimum needs no row, and one that the start could not satisfy gets none.
    movable = np.any(samples.X[near] != samples.X[samples.minima][samples.owner[near]], axis=1)
    near, away = near[movable & (away <= 1)], away[movable & (away <= 1)]
    by_distance = near[np.argsort(-away.round(8), kind="stable")]
    outermost = by_distance[np.unique(samples.owner[by_distance], return_index=True)[1]]
    rows = outermost if grid else near
    held = rows if rays else _some(samples, by_distance[: max(len(near) // 2, _ROWS_AT_A_TIME)])
    if rays and settings.barriers:  # a sample above the rim of its well is drawn just below that
        y = np.minimum(y, layout.g(rays(1.5 * rays.rise)))
    L = laplacian(samples, start)
    return Problem(
        samples, settings, start, layout, y, L, centres if grid else None, alpha, rows, held
    )


def laplacian(samples: LabelledSamples, start: Start) -> sparse.csr_array:
    """Return L = diag(Kx 1) - Kx, scaled so that tr(Z' L Z) grows with neither n nor Z's spread.

    Kx is zero between basins, and between the sides of a well. Of many samples, a random
    share of the pairs stands for all.
    """
    n, rays = len(samples.f), start.rays
    cell = np.zeros(n) if rays is None else 2 * rays.basin + (rays.direction[:, 0] > 0)
    order = np.random.default_rng(0).permutation(n)[: _SMOOTHED[0]]
    order, shifts = order[np.argsort(cell[order], kind="stable")], range(1, _SMOOTHED[1] + 1)
    i, j = np.hstack([[order[shift:], order[:-shift]] for shift in shifts])
    steps = wrapped(samples.X[i] - samples.X[j], samples.period) * samples.per_spread
    width = start.sigma_x or np.count_nonzero(samples.per_spread) ** 0.5
    affinity = np.exp(-(steps**2).sum(axis=1) / (2 * width**2)) * (cell[i] == cell[j])
    Kx = sparse.csr_array((np.tile(affinity, 2), (np.append(i, j), np.append(j, i))), (n, n))
    scale = max(Kx.sum(), 1.0) * start.Z.var(axis=0).sum()
    return (sparse.diags_array(Kx.sum(axis=1)) - Kx).tocsr() / scale


def tightened(problem: Problem, found: Inspection) -> Problem | None:
    """Return the problem with rows against what the checks found, or None if no row would help."""
    samples, layout = problem.samples, problem.layout
    extra = found.extra[:0] if problem.settings.extra_minima else found.extra
    if problem.start.rays:  # no neighbour can leave its well
        return replace(problem, layout=layout.against(extra)) if len(extra) else None
    able = samples.neighbours[outside(samples, layout, problem.start.Z) <= 1]
    strays = _some(samples, np.setdiff1d(np.intersect1d(found.misplaced, able), problem.basin_rows))
    if len(strays) or len(extra):
        rows = np.append(problem.basin_rows, strays)
        return replace(problem, layout=layout.against(extra), basin_rows=rows)
    if found.report.neighbours_below:
        rows = np.union1d(problem.neighbour_rows, _some(samples, found.misplaced))
        return replace(problem, neighbour_rows=rows, slack=problem.slack / 1e4)
    return None


def _some(samples: LabelledSamples, rows: Rows) -> Rows:
    """Return a limited number of these rows, far apart so that they speak for the rest."""
    if len(rows) <= _ROWS_AT_A_TIME:
        return rows
    rows = rows[:: 1 + len(rows) // 5000]
    return rows[spread_out(samples.X[rows] * samples.per_spread, np.array([0]), _ROWS_AT_A_TIME)]
