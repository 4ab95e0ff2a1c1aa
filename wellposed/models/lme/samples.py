"""The samples that LME learns from: checked, and labelled as minima, neighbours and others."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from wellposed._types import Floats, Indices, Mask
from wellposed.files.trials import search_columns
from wellposed.landscapes.graph import (
    MergeTree,
    NeighbourGraph,
    infer_minima,
    infer_radius,
    through_others,
    too_thin,
)
from wellposed.landscapes.grid import other_grid_minima
from wellposed.landscapes.landscape import Samples
from wellposed.landscapes.model import ModelObjective
from wellposed.landscapes.passes import Passes
from wellposed.landscapes.space import MAX_MINIMA, MAX_SAMPLES, Angles, chosen_inputs, lifted, radii
from wellposed.landscapes.symmetry import Symmetry

MIN_SAMPLES = 5
_UNIFORM = 10_000  # points that measure a share of the box, to within 0.005
_STEEP = 50  # f has steep walls if its highest sample rises this many times as far as its median
_ABOVE = 10  # heights are then cut off at this many times the rise of the minima and passes
_WALL = 1e-4  # how close to a wall a minimum on it is, as a share of the side
_WALL_OF_TABLE = 0.03  # and at most how close, if it is only the lowest sample of its basin


class SampleError(ValueError):
    """Samples that LME cannot use. `rows` holds the rows at fault, counted from 0."""

    def __init__(self, text: str, *rows: int) -> None:
        super().__init__(text, *rows)
        self.rows = tuple(int(row) for row in rows)

    def describe(self, label: Callable[[int], str]) -> str:
        """Return the message with each row named by `label(row)`, such as by its line in a file."""
        pieces = self.args[0].split("{row}", len(self.rows))
        names = [*map(label, self.rows), ""]
        return "".join(piece + name for piece, name in zip(pieces, names, strict=True))

    def __str__(self) -> str:
        return self.describe("row {}".format)


@dataclass(frozen=True)
class LabelledSamples:
    """n points of p inputs with their values of f, and the neighbourhoods of k minima."""

    X: Floats
    f: Floats
    minima: Indices  # their rows
    radius: Floats  # the semi-axes of each one's neighbourhood, (k, p)
    owner: Indices  # for a neighbour, the position of its minimum in `minima`; else -1
    lower: Floats  # the corners of the box
    upper: Floats
    period: Floats  # of each input, or 0 if it is no angle
    tree: MergeTree
    basins: Indices  # for each row, the position of the minimum that it descends to
    joined: Mask  # whether it really descends to one that is not drawn, and joins that one
    labelled_by: str  # where the basins came from
    on_wall: Mask  # whether each minimum lies on a wall of the box
    complete: bool = True  # False if the search for the minima was cut short
    region: ModelObjective | str | None = None  # a model's constraints, or "not saved"
    negated: bool = False  # whether f is the negative of what a model maximizes
    unresolved: Sequence[int] = ()  # the minima of a grid that were not inferred to be f's
    thin: bool = False  # whether the minima were inferred from too few samples to show them all
    undercut: bool = False  # whether a walk on f found a way below a pass that stands as exact
    lost: float = 0.0  # the share of the other samples whose label is a guess
    top: float | None = None  # where steep walls are cut off
    symmetry: Symmetry | None = None  # by which X has been folded
    cover: Floats | None = None  # uniform points, if f is sampled on only a part of the box
    names: Sequence[str] | None = None

    @cached_property
    def neighbours(self) -> Indices:
        """The rows that lie in a minimum's neighbourhood, without the minima themselves."""
        return np.flatnonzero(self.owner >= 0)

    @cached_property
    def others(self) -> Indices:
        """The rows that are neither minima nor neighbours."""
        return np.setdiff1d(np.flatnonzero(self.owner < 0), self.minima)

    @property
    def U(self) -> sparse.csr_array:
        """The paper's U: entry (j, i) is 1 if row i is a minimum and row j is in its ball."""
        rows = np.concatenate([self.neighbours, self.minima])
        columns = np.concatenate([self.minima[self.owner[self.neighbours]], self.minima])
        return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=(len(self.f),) * 2)

    @property
    def V(self) -> sparse.csr_array:
        """The paper's V = diag(U 1). Row j of (V - U) f is f(neighbour j) - f(its minimum)."""
        return sparse.diags_array(self.U.sum(axis=1)).tocsr()

    @cached_property
    def per_spread(self) -> Floats:
        """One over each input's standard deviation, and 0 for a constant input."""
        varies = np.ptp(self.X, axis=0) > 0
        return varies / np.where(varies, self.X.std(axis=0), 1.0)

    @property
    def spread(self) -> float:
        """The typical length of a standardized point: the root of the inputs that vary."""
        return float(np.count_nonzero(self.per_spread) ** 0.5)

    @cached_property
    def per_side(self) -> Floats:
        """One over each input's range or period, and 0 for a constant input."""
        sides = np.ptp(self.X, axis=0)
        return (sides > 0) / np.where(self.period, self.period, np.where(sides > 0, sides, 1.0))

    @cached_property
    def typical_rise(self) -> float:
        """How far f typically is above its lowest value, unmoved by a few huge values."""
        f = self.clipped(self.f)
        return float(np.median(f[f > f.min()]) - f.min())

    def clipped(self, f: Floats) -> Floats:
        """Return heights as they are drawn: no higher than where steep walls are cut off."""
        return f if self.top is None else np.minimum(f, self.top)

    def folded(self, X: Floats) -> Floats:
        """Return the copies of some points that lie among the samples."""
        return X if self.symmetry is None else self.symmetry.fold(X)

    def uniform(self) -> Floats:
        """Return points that fill the box, or the part of it on which f is sampled."""
        if self.cover is not None:
            return self.cover
        if self.region is not None and len(self.others):
            return self.X[self.others]
        lower = np.where(np.isfinite(self.lower), self.lower, self.X.min(axis=0))
        upper = np.where(np.isfinite(self.upper), self.upper, self.X.max(axis=0))
        shape = _UNIFORM // (10 if self.symmetry else 1), len(lower)  # folding takes time
        return self.folded(lower + (upper - lower) * np.random.default_rng(0).random(shape))

    def share(self, flags: Mask, among: Mask | bool = True) -> float:
        """Estimate the share of the box where a flag holds, although neighbours are oversampled."""
        X, balls = self.uniform(), zip(self.X[self.minima], self.radius, strict=True)
        inside = np.any([radii(X, site, axes, self.period) <= 1 for site, axes in balls], axis=0)
        weights, volume = np.full(len(flags), 1e-12), inside.mean()
        weights[self.neighbours] += volume / max(len(self.neighbours), 1)
        weights[self.others] += (1 - volume) / max(len(self.others), 1)
        return round(float(np.average(flags, weights=weights * among)), 6)

    def folds(self, seed: int | None) -> Mask:
        """Return five masks that share the rows out. Copies stay together; minima are in none."""
        twin = np.unique(self.X, axis=0, return_inverse=True)[1].ravel()
        fold = np.random.default_rng(seed).permutation(twin.max() + 1)[twin] % 5
        return (fold == np.arange(5)[:, None]) & ~np.isin(twin, twin[self.minima])

    def take(self, rows: Indices) -> LabelledSamples:
        """Return these rows, in order, together with all the minima."""
        rows = np.union1d(rows, self.minima)
        each = {name: getattr(self, name)[rows] for name in ("X", "f", "owner", "basins", "joined")}
        return replace(self, minima=np.searchsorted(rows, self.minima), unresolved=(), **each)


def from_landscape(
    s: Samples, passes: ArrayLike | Passes | None, *, measure: bool, max_minima: int | None
) -> LabelledSamples:
    """Label a landscape's samples with all that is known of them, and measure passes if asked."""
    passes = s.measured if measure and passes is None else passes
    land, fold = s.landscape, s.symmetry.fold if s.symmetry else np.asarray
    basins, joins, wrong = s.checked_basins
    found = label_samples(
        fold(s.X),
        s.f,
        minima=s.minima,
        radius=s.radius,
        bounds=(s.lower, s.upper),
        passes=passes,
        basins=basins,
        periodic=land.periodic,
        max_minima=max_minima,
    )
    if isinstance(passes, Passes) and (land.region or s.failures):
        # The neighbour graph jumps over ground on which f is undefined, so it is no stand-in.
        rows = found.minima[found.tree.order]
        walked = np.isfinite(passes.heights[rows[:-1], rows[1:]])
        found = replace(
            found, tree=replace(found.tree, sampled=walked & ~np.isnan(found.tree.known))
        )
    if measure and len(found.minima) > 1:  # whoever gave the passes, check the exact ones on f
        claimed, tree = np.full((len(s.minima),) * 2, -np.inf), found.tree
        sure = replace(tree, passes=np.where(tree.estimated, -np.inf, tree.passes)).heights
        claimed[np.ix_(found.minima, found.minima)] = np.where(sure == tree.heights, sure, -np.inf)
        found = replace(found, undercut=s.undercut(claimed))
    partial = land.region or s.failures or land.ceiling < np.inf or s.symmetry
    joined = False if joins is None else joins & (found.owner < 0)
    return replace(
        found,
        joined=found.joined | joined,
        labelled_by=found.labelled_by if s.basins is None else "where going downhill on f ends",
        complete=s.complete,
        region=land.region,
        negated=land.negated,
        lost=0.0
        if s.lost is None
        else wrong + float(s.lost[found.others].sum() / max(len(found.others), 1)),
        symmetry=s.symmetry,
        cover=fold(s.fresh[0]) if partial and s.fresh else None,
        names=s.names,
    )


def label_samples(
    X: ArrayLike,
    f: ArrayLike | None,
    *,
    minima: ArrayLike | None = None,
    radius: ArrayLike | None = None,
    bounds: tuple[ArrayLike, ArrayLike] | None = None,
    passes: ArrayLike | Passes | None = None,
    basins: ArrayLike | None = None,
    periodic: Angles = None,
    max_minima: int | None = None,
) -> LabelledSamples:
    """Check the samples, infer what is not given, and find the neighbours. See `LME.fit`."""
    names = getattr(X, "columns", None)
    X, f = points_and_values(X, f)
    if not MIN_SAMPLES <= len(f) <= MAX_SAMPLES:
        raise SampleError(
            f"LME takes {MIN_SAMPLES} to {MAX_SAMPLES:,} samples, but got {len(f):,} sample(s)"
        )
    if np.ptp(f) == 0:
        raise SampleError(f"f is constant (it is {f[0]:g} in every row), so it has no minima")
    if not np.ptp(X, axis=0).any():
        raise SampleError("every input column is constant: all the samples are the same point")

    lower, upper = _box(bounds, X)
    names = range(X.shape[1]) if names is None else names
    period = _periods(periodic, names, upper - lower, X if bounds is None else None)

    labels = None if basins is None else _labels(basins, len(f))
    given = None if minima is None else _rows(minima, len(f))
    if given is None and labels is not None:
        given = pd.Series(f)[labels >= 0].groupby(labels[labels >= 0]).idxmin().to_numpy()
    graph = NeighbourGraph(X, f, period, keep=given)
    unresolved, thin = [], False
    if given is None:
        given = infer_minima(graph)
        unresolved, thin = (
            other_grid_minima(X, f, given, period).tolist(),
            too_thin(graph, len(given)),
        )
    # A minimum that is listed twice, or whose row is repeated, is one minimum.
    spots = lifted(X[given] - X[given[0]], period).round(12) if period.any() else X[given]
    distinct = np.sort(np.unique(spots, axis=0, return_index=True)[1])
    kept = np.sort(distinct[np.argsort(f[given[distinct]], kind="stable")[:max_minima]])
    if len(kept) > MAX_MINIMA:
        raise SampleError(
            f"{len(kept)} minima are more than one picture can hold ({MAX_MINIMA}). Keep the "
            "deepest k with max_minima=k"
        )
    rows, every = given[kept], given[distinct]
    if radius is None:
        axes = np.tile(infer_radius(X, f, rows, period), (len(rows), 1))
    else:
        axes = _semi_axes(radius, len(given), X.shape[1])[kept]
    owner = _owners(X, f, rows, axes, period)

    tree = graph.tree(rows)[0]
    ends = every[(graph.tree(every)[0] if len(every) > len(rows) else tree).basin]
    if labels is not None:
        ends = np.where(labels >= 0, _ends(labels, every), ends)
    ends = np.where(owner >= 0, rows[owner], ends)  # the row to which each sample descends
    if passes is not None:
        heights, exact = _checked(passes, f, given, kept)
        tree = tree.with_passes(heights, exact, X[rows] / (X.std(axis=0) + 1e-300))
    if (top := _top(f, rows, owner, tree)) is not None:
        tree = replace(tree, passes=np.minimum(tree.passes, top), sampled=tree.known < top)
    walled = _at_walls(X, rows, lower, upper, marked=minima is not None)
    return LabelledSamples(
        *(X, f, rows, axes, owner, lower, upper, period, tree),
        basins=tree.basin[ends],
        joined=~np.isin(ends, rows),
        labelled_by="the neighbour graph" if labels is None else "the given labels",
        on_wall=(walled & (period == 0)).any(axis=1),
        unresolved=unresolved,
        thin=thin,
        top=top,
    )


def _top(f: Floats, minima: Indices, owner: Indices, tree: MergeTree) -> float | None:
    """Return the height at which to cut off steep walls, if f has them."""
    rise, passes = f - f.min(), tree.known - f.min()
    far = rise[(owner < 0) & (rise > 0)]
    middle = np.median(far if len(far) > 2 * len(minima) else rise[rise > 0])
    trusted = ~tree.estimated | (passes <= middle)
    relief = max(rise[minima].max(), np.nanmax(passes[trusted], initial=0))
    if tree.estimated.any() or not relief:
        relief = max(relief, np.quantile(rise[rise > 0], 0.1) if len(passes) else middle)
    steep = rise.max() > _STEEP * max(middle, relief)
    return float(f.min() + _ABOVE * relief) if steep else None


def _at_walls(X: Floats, minima: Indices, lower: Floats, upper: Floats, *, marked: bool) -> Mask:
    """Return for each minimum and input whether it lies on one of that input's two walls."""
    room = np.minimum(X[minima] - lower, upper - X[minima])
    if marked:
        return room < _WALL * np.ptp(X, axis=0)
    close = min(len(X) ** (-1 / X.shape[1]), _WALL_OF_TABLE)
    # An input that spans decades crowds many rows against its lower wall.
    beyond = [np.minimum(np.mean(x > X, axis=0), np.mean(x < X, axis=0)) for x in X[minima]]
    return (room < close * np.ptp(X, axis=0)) & (np.array(beyond) <= 2 * close)


def _periods(
    periodic: Angles, names: Iterable[Hashable], sides: Floats, X: Floats | None
) -> Floats:
    """Return each input's period, or 0. X is given if the sides are only its ranges."""
    period = np.where(angles := chosen_inputs(periodic, names), sides, 0.0)
    for name, value in periodic.items() if isinstance(periodic, Mapping) else ():
        period[chosen_inputs(name, names) & (value is not None)] = value
    if not np.all((period[angles] > 0) & (period[angles] < np.inf)):
        raise SampleError(f"each period must be positive and finite, not {period[angles]}")
    told = isinstance(periodic, Mapping) and None not in periodic.values()
    for x in () if X is None or told else X.T[angles & (period == sides)]:
        if np.ptp(np.diff(np.unique(x))) < 1e-6 * np.ptp(x):
            raise SampleError(
                "an angle is scanned in even steps, so its range may be a step short of a turn. "
                "Give its period, as periodic={input: period} or --periodic COLUMN=PERIOD"
            )
    return period


def _labels(basins: ArrayLike, n: int) -> Indices:
    """Return the labels as numbers from 0, and -1 for one that is missing or -1."""
    if np.shape(basins) != (n,):
        raise SampleError(f"basins needs a label for each of the {n} rows, not {np.shape(basins)}")
    given = pd.Series(np.asarray(basins))
    labels = pd.factorize(given.mask(given.isin([-1, ""])), sort=True)[0]
    if labels.max() < 0:
        raise SampleError("basins labels no row; leave it out to have them inferred")
    return labels


def _ends(labels: Indices, minima: Indices) -> Indices:
    """Return for each labelled row the minimum that has the same label."""
    ends = np.full(labels.max() + 2, -1)
    ends[labels[minima]] = minima
    if (wrong := minima[(ends[labels[minima]] != minima) | (labels[minima] < 0)]).size:
        raise SampleError("in basins, the minimum in {row} needs a label of its own", wrong[0])
    if (wrong := np.flatnonzero((ends[labels] < 0) & (labels >= 0))).size:
        raise SampleError("in basins, no minimum has the label of {row}; -1 is unknown", wrong[0])
    return ends[labels]


def _checked(passes: ArrayLike | Passes, f: Floats, given: Indices, kept: Indices) -> Passes:
    """Return the passes between the minima that are kept, from those between these or all."""
    if isinstance(passes, Passes):
        return Passes(passes.heights[np.ix_(kept, kept)], passes.exact[np.ix_(kept, kept)])
    tops, minima = np.array(passes, dtype=float), given
    if tops.shape == (len(kept),) * 2 and len(kept) < len(given):
        minima, kept = given[kept], np.arange(len(kept))
    if tops.shape != (len(floor := f[minima]),) * 2:
        raise ValueError(f"passes must be {len(floor)} by {len(floor)}, one row for each minimum")
    tops = np.fmin(tops, tops.T)
    np.fill_diagonal(tops, floor)
    if not np.all(tops >= floor):
        a, b = minima[np.argwhere(~(tops >= floor))[0]]
        raise ValueError(f"the pass between the minima in rows {a} and {b} must be above both")
    if np.isposinf(tops := through_others(tops)[np.ix_(kept, kept)]).any():
        raise ValueError("the passes do not connect all the minima")
    return Passes(tops, np.ones(tops.shape, dtype=bool))


def points_and_values(X: ArrayLike, f: ArrayLike | None) -> tuple[Floats, Floats]:
    """Return X as an (n, p) array and f as an (n,) array of finite numbers."""
    if search_columns(getattr(X, "columns", X if isinstance(X, Mapping) else ()))[1]:
        raise SampleError(
            "X is a search's table, whose bookkeeping columns are no inputs. Take "
            "t = wellposed.read_trials(table), and fit t.X and t.f"
        )
    if f is None:
        raise SampleError("LME requires y to be passed, but the target y is None: give f's values")
    points, values = finite_table(X, "X"), finite_table(f, "f")
    if values.shape != (len(points), 1):
        raise SampleError(
            f"f must hold one number for each of the {len(points)} rows of X, but its shape is "
            f"{np.shape(f)}"
        )
    return points, values[:, 0]


def finite_table(table: ArrayLike, name: str) -> Floats:
    """Return a copy as a 2-D float array, or name the first cell that is not a finite number.

    A 1-D array is one column.
    """
    if sparse.issparse(table):
        raise SampleError(f"{name} is sparse; pass {name}.toarray()")
    cells = np.asarray(table)
    if cells.ndim not in (1, 2) or cells.size == 0:
        raise SampleError(f"{name} must be a table with a row for each point, not {cells.shape}")
    if np.iscomplexobj(cells):
        raise SampleError(f"{name} holds complex numbers")
    cells = cells.reshape(len(cells), -1)
    numeric = cells if cells.dtype.kind in "biuf" else pd.to_numeric(cells.ravel(), errors="coerce")
    numbers = np.array(numeric, dtype=float, order="C").reshape(cells.shape)
    if not np.isfinite(numbers).all():
        row, column = np.argwhere(~np.isfinite(numbers))[0]
        headers: Sequence[Hashable] = getattr(table, "columns", range(cells.shape[1]))
        where = f", column {headers[column]!r}" if name != "f" else ""
        cell = "NaN" if pd.isna(cells[row, column]) else repr(str(cells[row, column]))
        raise SampleError(f"{name} has {cell} in {{row}}{where}: not a finite number", row)
    return numbers


def _rows(minima: ArrayLike, n: int) -> Indices:
    marks = np.atleast_1d(minima)
    if marks.ndim > 1 or marks.dtype.kind not in "biuf" or np.any(marks != marks // 1):
        raise SampleError("minima must be row numbers, or one True or False for each row")
    if marks.dtype == bool and len(marks) != n:
        raise SampleError(f"minima has {len(marks)} flags for {n} rows")
    # No list of row numbers is as long as the table, so this can only be a column of 0/1 flags.
    flags = len(marks) == n and np.isin(marks, (0, 1)).all()
    rows = np.flatnonzero(marks) if flags else marks.astype(np.intp)
    if len(rows) == 0:
        raise SampleError("no row is marked as a minimum; leave minima out to have them inferred")
    if (outside := rows[(rows < 0) | (rows >= n)]).size:
        raise SampleError(f"minima names row {outside[0]}, but the rows are 0 to {n - 1}")
    return rows


def _semi_axes(radius: ArrayLike, k: int, p: int) -> Floats:
    try:
        axes = np.broadcast_to(np.asarray(radius, dtype=float), (k, p))
    except ValueError:
        raise SampleError(
            f"radius must be a number, one number for each of the {p} inputs, or of shape "
            f"({k}, 1) or ({k}, {p}) for the {k} minima; got {radius!r}"
        ) from None
    if not np.all((axes > 0) & np.isfinite(axes)):
        raise SampleError(f"radius must be positive and finite, not {radius!r}")
    return axes


def _owners(X: Floats, f: Floats, minima: Indices, radius: Floats, period: Floats) -> Indices:
    # share[a, b] is how much of the way from minimum a to minimum b lies in a's neighbourhood.
    steps = radii(X[minima], X[minima, None], radius[:, None], period)
    share = 1 / (steps + np.diag(np.full(len(minima), np.inf)))
    overlap = share + share.T
    a, b = np.unravel_index(overlap.argmax(), overlap.shape)
    if overlap[a, b] > 1 + 1e-9:
        raise SampleError(
            "the neighbourhoods of the minima in {row} and {row} overlap. Use a radius below "
            f"{1 / overlap[a, b]:.3g} times this one, or leave it out to have it inferred",
            *minima[[a, b]],
        )
    owner = np.full(len(f), -1, dtype=np.intp)
    for position, row in enumerate(minima):
        inside = np.flatnonzero(radii(X, X[row], radius[position], period) <= 1 + 1e-9)
        if (shared := inside[owner[inside] >= 0]).size:
            raise SampleError(
                "the neighbourhoods of the minima in {row} and {row} overlap: both hold {row}. "
                "Use a smaller radius",
                minima[owner[shared[0]]],
                row,
                shared[0],
            )
        lowest = inside[f[inside].argmin()]
        if f[lowest] < f[row] - 1e-12 * np.ptp(f[inside]):
            raise SampleError(
                f"{{row}} is marked as a minimum with f = {f[row]:.9g}, but its neighbour in "
                f"{{row}} is lower, at {f[lowest]:.9g}. Correct the mark, or use a smaller radius",
                row,
                lowest,
            )
        owner[inside] = position
    owner[minima] = -1
    return owner


def _box(bounds: tuple[ArrayLike, ArrayLike] | None, X: Floats) -> tuple[Floats, Floats]:
    if bounds is None:
        return X.min(axis=0), X.max(axis=0)
    try:
        lower, upper = (np.full(X.shape[1], side, dtype=float) for side in bounds)
    except (TypeError, ValueError):
        raise SampleError(
            f"bounds must be (lower, upper), each a number or {X.shape[1]} of them"
        ) from None
    if not np.all(lower <= upper):
        raise SampleError(f"bounds cross in column {np.argmin(lower <= upper)}")
    return lower, upper
