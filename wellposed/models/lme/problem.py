"""The numbers that the LME model is declared from, and how rows are added to them on demand."""

from __future__ import annotations

from dataclasses import dataclass, replace

import casadi as ca
import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist, pdist

from wellposed.models.lme.embedding import Embedding, laplacian_form, spread_out
from wellposed.models.lme.layout import Layout, ceiling, heights
from wellposed.models.lme.report import Inspection
from wellposed.models.lme.samples import Floats, LabelledSamples, Rows
from wellposed.models.lme.start import Start, outside
from wellposed.models.lme.surface import Surface, box_around, gaussian, lattice
from wellposed.models.lme.symbolic import Matrix

_GRID_SPACING = {1: 0.7, 2: 1.0}  # in units of sigma_z, by the number of components
_ROWS_AT_A_TIME = 120
_GENTLE = 0.02  # the least slope that is asked of g where it had an extra minimum in the plane


@dataclass(frozen=True)
class Problem:
    """Everything that `formulation.lme_model` needs.

    Attributes:
        samples: The samples.
        y: Their values of f, in standard deviations below the ceiling.
        layout: The sketch of the picture.
        features: The map from x to a row of P.
        sigma_x: The width of its kernel, or None for a linear map.
        P: The samples' features, (n, r).
        laplacian: The diagonal of P' L P, which the features are turned to make diagonal.
        grid: The centres of g's kernels, or None if they are the embedded samples.
        w: The start of the embedding's weights, (r, q).
        alpha: The start of g's weights.
        barriers: Whether each peak of g is fixed at the height of its pass.
        smoothness: The weight of the Laplacian term.
        ridges: The weights that hold w and alpha near their starts.
        slack: How far a neighbour row may be violated while solving.
        neighbour_rows: The neighbours that have a row which keeps them above their minimum.
        basin_rows: The neighbours that have a row which keeps them near it.
    """

    samples: LabelledSamples
    y: Floats
    layout: Layout
    features: Embedding
    sigma_x: float | None
    P: Floats
    laplacian: Floats
    grid: Floats | None
    w: Floats
    alpha: Floats
    barriers: bool
    smoothness: float
    ridges: tuple[float, float]
    slack: float
    neighbour_rows: Rows
    basin_rows: Rows

    @property
    def pinned(self) -> bool:
        """Whether the minima's positions are fixed. A linear map cannot meet that demand."""
        return self.sigma_x is not None

    @property
    def pairs(self) -> tuple[Rows, Rows]:
        """The pairs of minima that get a separation row: all of a few, the closest of many."""
        positions = self.layout.positions
        closest = np.sort(np.argsort(pdist(positions).round(8))[: 3 * len(positions)])
        a, b = np.triu_indices(len(positions), 1)
        return a[closest], b[closest]

    @property
    def linear_in_alpha(self) -> bool:
        """Whether the centres and the minima's positions are numbers, as the rows on g then are."""
        return self.pinned and self.grid is not None

    @property
    def parameters(self) -> dict[str, float | Floats]:
        """The model's parameters. Minima that are not pinned must keep most of their first gaps."""
        a, b = (self.layout.positions[side] for side in self.pairs)
        rho = 1.0 if self.pinned or not len(a) else 0.8 * ((a - b) ** 2).sum(axis=1)
        mu, nu = self.ridges
        return {"lambda": self.smoothness, "mu": mu, "nu": nu, "delta": self.slack, "rho": rho}

    @property
    def tracked(self) -> Rows:
        """The samples whose place is a variable of its own, as the nonlinear rows involve it.

        Those rows then have a sparse Hessian, where in terms of w it would be dense.
        """
        if self.grid is None:
            return np.arange(len(self.y))
        return np.union1d(self.samples.minima, self.neighbour_rows)

    @property
    def z(self) -> Floats:
        """The start of the tracked samples' places."""
        return self.P[self.tracked] @ self.w

    def pick(self, z: ca.MX, rows: Rows) -> ca.MX:
        """Return the places of these samples, out of those of the tracked ones."""
        return z[np.searchsorted(self.tracked, rows).tolist(), :]

    def centres(self, Z: Matrix) -> Matrix:
        """Return the centres of g's kernels when the samples are at Z."""
        return Z if self.grid is None else self.grid

    def embedded(self, rows: Rows, w: ca.MX) -> ca.MX:
        """Return the embedding of some samples, as an expression that involves no others."""
        return ca.DM(self.P[rows]) @ w

    def owners(self, neighbours: Rows) -> list[int]:
        """Return the position of each neighbour's minimum among the minima."""
        return self.samples.owner[neighbours].tolist()

    def picture(self, w: Floats, alpha: Floats) -> tuple[Embedding, Surface]:
        """Return the embedding and g, in the units of f, for values of the variables."""
        g = Surface(self.centres(self.P @ w), alpha * self.samples.f.std(), ceiling(self.samples))
        return self.features.times(w), g


def pose(
    samples: LabelledSamples, start: Start, *, grid: bool, barriers: bool, smoothness: float
) -> Problem:
    """Return the problem that begins at this start."""
    y, layout, Z = heights(samples), start.layout, start.P @ start.w
    n, q = Z.shape
    affinity = start.P if start.sigma_x else np.ones((n, 1))
    laplacian, turn = np.linalg.eigh(laplacian_form(affinity, start.P))

    if grid:
        centres, box = lattice(layout.box, _GRID_SPACING[q]), layout.box
    else:  # such a g has no say far from the samples
        centres, box = Z, box_around(Z, 1.5)
        layout = layout.cropped(box)
    points = lattice(box, _GRID_SPACING[q] / 2 if q == 1 else 0.7)
    K = gaussian(points, centres)
    damping = (1e-5 if grid else 1e-3) * np.eye(len(centres))
    alpha = cho_solve(cho_factor(K.T @ K + damping), K.T @ layout.g(points))

    near, away = samples.neighbours, outside(samples, layout, Z)
    # A copy of a minimum needs no row, and one that the start could not satisfy gets none.
    movable = np.any(samples.X[near] != samples.X[samples.minima][samples.owner[near]], axis=1)
    near, away = near[movable & (away <= 1)], away[movable & (away <= 1)]
    by_distance = near[np.argsort(-away.round(8), kind="stable")]
    outermost = by_distance[np.unique(samples.owner[by_distance], return_index=True)[1]]
    return Problem(
        samples=samples,
        y=y,
        layout=layout,
        features=start.features.times(turn),
        sigma_x=start.sigma_x,
        P=start.P @ turn,
        laplacian=np.maximum(laplacian, 0) / Z.var(axis=0).sum(),
        grid=centres if grid else None,
        w=turn.T @ start.w,
        alpha=alpha,
        barriers=barriers,
        smoothness=smoothness,
        ridges=_ridges(start, n),
        slack=0.1,
        neighbour_rows=outermost if grid else near,
        basin_rows=_some(samples, by_distance[: max(len(near) // 2, _ROWS_AT_A_TIME)]),
    )


def _ridges(start: Start, n: int) -> tuple[float, float]:
    """Return mu and nu. Both follow from leave-one-out error: the noisier, the stiffer.

    They stop falling with n where that would only buy more iterations, and not a better picture.
    """
    n = min(n, 3000)
    return 10 * start.ridge / n, (0.1 + 10 * start.error) / n


def tightened(problem: Problem, found: Inspection, *, extra_allowed: bool) -> Problem | None:
    """Return the problem with rows against what the checks found, or None if no row would help."""
    samples, layout = problem.samples, problem.layout
    able = samples.neighbours[outside(samples, layout, problem.P @ problem.w) <= 1]
    strays = _some(samples, np.setdiff1d(np.intersect1d(found.misplaced, able), problem.basin_rows))
    extra = found.extra[:0] if extra_allowed else found.extra
    if len(strays) or len(extra):
        return replace(without(problem, extra), basin_rows=np.append(problem.basin_rows, strays))
    if found.report.neighbours_below and problem.slack > 1e-6:
        rows = np.union1d(problem.neighbour_rows, _some(samples, found.misplaced))
        return replace(problem, neighbour_rows=rows, slack=problem.slack / 100)
    return None


def without(problem: Problem, extra: Floats) -> Problem:
    """Return the problem with slope rows around these extra minima of g."""
    if not len(extra):
        return problem
    q = extra.shape[1]
    around = lattice(np.outer([-0.5, 0.5], np.ones(q)), 0.125 if q == 1 else 0.5)
    points = (extra[:, None] + around).reshape(-1, q)
    return replace(problem, layout=_with_probes(problem.layout, points))


def _some(samples: LabelledSamples, rows: Rows) -> Rows:
    """Return a limited number of these rows, far apart so that they speak for the rest."""
    if len(rows) <= _ROWS_AT_A_TIME:
        return rows
    rows = rows[:: 1 + len(rows) // 5000]
    return rows[spread_out(samples.X[rows] * samples.per_spread, np.array([0]), _ROWS_AT_A_TIME)]


def _with_probes(layout: Layout, points: Floats) -> Layout:
    """Ask g to rise at more points: as at the nearest probe, or away from the nearest minimum."""
    if points.shape[1] == 1:
        nearest = cdist(points, layout.probes).argmin(axis=1)
        outward, slopes = layout.outward[nearest], layout.slopes[nearest]
        clear = np.ones(len(points), dtype=bool)
        for peak in [*layout.peaks, *layout.positions]:
            clear &= np.abs(points - peak)[:, 0] > 0.1
        # Next to a turn of the sketch, the nearest probe may lie on its other side.
        step = layout.g(points + 0.05) - layout.g(points - 0.05)
        clear &= step * outward[:, 0] >= 0
    else:
        nearest = cdist(points, layout.positions).argmin(axis=1)
        away = points - layout.positions[nearest]
        length = np.linalg.norm(away, axis=1)
        clear = length > 0.1
        outward = away / np.maximum(length, 0.1)[:, None]
        slopes = np.where(length > 1.5, _GENTLE, np.minimum(layout.curvature[nearest], _GENTLE))
    return replace(
        layout,
        probes=np.vstack([layout.probes, points[clear]]),
        outward=np.vstack([layout.outward, outward[clear]]),
        slopes=np.append(layout.slopes, slopes[clear]),
    )
