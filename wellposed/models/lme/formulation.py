"""The numbers that the LME model is declared from, and how rows are added to them on demand."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from wellposed._types import Floats, Indices
from wellposed.frontend.solution import Solution
from wellposed.landscapes.space import wrapped
from wellposed.models.lme.layout import PictureLayout, ceiling, heights
from wellposed.models.lme.maps import Map, spread_out
from wellposed.models.lme.report import Drawing
from wellposed.models.lme.samples import LabelledSamples
from wellposed.models.lme.settings import Settings
from wellposed.models.lme.start import Start, outside, regression
from wellposed.models.lme.surface import Surface, box_around, gaussian, lattice
from wellposed.models.lme.symbolic import Operand

_ROWS_AT_A_TIME = 120
_SMOOTHED = (300, 40)  # the most samples in the Laplacian, and partners of each on one side
_SLACK = 0.1  # delta, by which a neighbour row may at first be violated
_STIFFEST = 3000  # with more samples, smaller ridges buy only more iterations


@dataclass(frozen=True)
class Formulation:
    """Everything that `shape.lme_model` needs."""

    samples: LabelledSamples
    settings: Settings
    start: Start
    layout: PictureLayout
    y: Floats  # the heights to fit
    L: sparse.csr_array
    grid: Floats | None  # the centres of g's kernels, or None if they are the embedded samples
    alpha: Floats  # the start of g's weights
    neighbour_rows: Indices  # the neighbours that a row keeps above their minimum
    basin_rows: Indices  # and those that a row keeps near it
    slack: float = _SLACK

    @property
    def passes(self) -> Floats:
        """The value of f that each peak must have, from left to right, or NaN for any."""
        free = np.full(len(self.layout.peaks), np.nan)
        return self.samples.tree.known if self.settings.at_passes else free

    @property
    def parameters(self) -> dict[str, float | Floats]:
        """The model's parameters. Minima that are not pinned must keep most of their first gaps."""
        gaps = pdist(self.layout.positions, "sqeuclidean")
        rho = 1.0 if self.start.features.pinned or not len(gaps) else 0.8 * gaps
        n, start = min(len(self.y), _STIFFEST), self.start
        # The ridges follow from leave-one-out error: the noisier, the stiffer.
        mu, nu = (1 if start.features.wells else 10) * start.ridge / n, (0.1 + 10 * start.error) / n
        lam = self.settings.smoothness
        return {"lambda": lam, "mu": mu, "nu": nu, "delta": self.slack, "rho": rho}

    @property
    def tracked(self) -> Indices:
        """The samples whose place is a variable, so that the rows on it have a sparse Hessian."""
        if self.grid is None:
            return np.arange(len(self.y))
        return np.union1d(self.samples.minima, self.neighbour_rows)

    def centres(self, Z: Operand) -> Operand:
        """Return the centres of g's kernels when the samples are at Z."""
        return Z if self.grid is None else self.grid

    def surface(self, w: Floats, alpha: Floats) -> Surface:
        """Return g, in the units of f, for values of the variables."""
        centres = self.centres(self.start.P @ w)
        return Surface(centres, alpha * self.samples.f.std(), ceiling(self.samples))

    def picture(self, solution: Solution) -> tuple[Map, Surface]:
        """Return the map z(x) and the function g that a solution describes."""
        w = np.reshape(solution["w"], self.start.w.shape)
        return self.start.features.times(w), self.surface(w, np.ravel(solution["alpha"]))


def pose(samples: LabelledSamples, settings: Settings, start: Start, *, grid: bool) -> Formulation:
    """Return the problem that begins at this start."""
    y, layout, Z, wells = heights(samples), start.layout, start.Z, start.features.wells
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
    held = rows if wells else _some(samples, by_distance[: max(len(near) // 2, _ROWS_AT_A_TIME)])
    L = laplacian(samples, start)
    return Formulation(
        samples, settings, start, layout, y, L, centres if grid else None, alpha, rows, held
    )


def laplacian(samples: LabelledSamples, start: Start) -> sparse.csr_array:
    """Return L = diag(Kx 1) - Kx, scaled so that tr(Z' L Z) grows with neither n nor Z's spread.

    Kx is zero between basins, and between the sides of a well. Of many samples, a random
    share of the pairs stands for all.
    """
    n, cell = len(samples.f), start.rays.cell
    order = np.random.default_rng(0).permutation(n)[: _SMOOTHED[0]]
    order, shifts = order[np.argsort(cell[order], kind="stable")], range(1, _SMOOTHED[1] + 1)
    i, j = np.hstack([[order[shift:], order[:-shift]] for shift in shifts])
    steps = wrapped(samples.X[i] - samples.X[j], samples.period) * samples.per_spread
    affinity = np.exp(-(steps**2).sum(axis=1) / (2 * start.sigma_x**2)) * (cell[i] == cell[j])
    Kx = sparse.csr_array((np.tile(affinity, 2), (np.append(i, j), np.append(j, i))), (n, n))
    scale = max(Kx.sum(), 1.0) * start.Z.var(axis=0).sum()
    return (sparse.diags_array(Kx.sum(axis=1)) - Kx).tocsr() / scale


def tightened(problem: Formulation, found: Drawing) -> Formulation | None:
    """Return the problem with rows against what the checks found, or None if no row would help."""
    samples, layout = problem.samples, problem.layout
    extra = found.extra[:0] if problem.settings.extra_minima else found.extra
    if problem.start.features.wells:  # no neighbour can leave its well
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


def _some(samples: LabelledSamples, rows: Indices) -> Indices:
    """Return a limited number of these rows, far apart so that they speak for the rest."""
    if len(rows) <= _ROWS_AT_A_TIME:
        return rows
    rows = rows[:: 1 + len(rows) // 5000]
    return rows[spread_out(samples.X[rows] * samples.per_spread, np.array([0]), _ROWS_AT_A_TIME)]
