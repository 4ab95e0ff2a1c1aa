"""What LME and its baselines have in common once fitted: a map x -> z and a function g(z)."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from wellposed._types import Floats, Indices
from wellposed.files.trials import with_logarithms
from wellposed.models.lme.classifier import classifier
from wellposed.models.lme.report import Drawing, LMEWarning, drawn_in, r_squared
from wellposed.models.lme.samples import finite_table, points_and_values
from wellposed.models.lme.surface import basins
from wellposed.models.lme.wells import BasinMap, Profile

Pair = tuple[ArrayLike, ArrayLike]
_FAR = 0.25  # how far beyond the samples a point is far outside, as a share of their range


class Picture(BaseEstimator):
    """A low-dimensional picture of a function f.

    Attributes:
        samples_: The samples, with their minima and neighbourhoods.
        minima_: The rows of the minima.
        embedding_: Where the samples lie, (n, q).
        extent_: The range of z that was checked and is worth drawing, (2, q).
        extra_minima_: Where g has minima that are none of the samples' minima, (e, q).
        peaks_: In one dimension, the positions of g's maxima between its minima.
        report_: The checks.
    """

    def keep(self, found: Drawing, held_out: Pair | None = None) -> Self:
        """Become the drawing `found`, and measure its R² on any `held_out` points."""
        if held_out is not None:
            X, f = points_and_values(*held_out)
            r2, how = (
                r_squared(found.samples.clipped(f), found.g(found.embed(X))),
                f"on {len(f):,} new points",
            )
            found = found.reporting(held_out_r2=r2 if np.isfinite(r2) else None, held_out_by=how)
        self._drawing, self.report_, self.embedding_ = found, found.report, found.Z
        self.samples_, self.minima_ = found.samples, found.samples.minima
        self.n_features_in_, self._n_features_out = found.samples.X.shape[1], found.Z.shape[1]
        self.extent_, self.extra_minima_, self.peaks_ = found.extent, found.extra, found.peaks
        return self

    def drawing(self) -> Drawing:
        """Return the map and g with their checks, or raise `NotFittedError`."""
        if not hasattr(self, "report_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.")
        return self._drawing

    def _points(self, X: ArrayLike) -> Floats:
        inputs = self.drawing().samples.X.shape[1]
        X = with_logarithms(X, getattr(self, "feature_names_in_", ()))
        points = finite_table(X, "X")
        if np.ndim(X) == 1 and inputs > 1:
            raise ValueError("X must have a row for each point. Reshape your data: pass one as [x]")
        validate_data(self, X if np.ndim(X) == 2 else points, reset=False, skip_check_array=True)
        return points

    def _places(self, Z: ArrayLike) -> Floats:
        q = self.drawing().Z.shape[1]
        if np.shape(Z) in ((0,), (0, q)):  # such as the peaks of a picture with one minimum
            return np.empty((0, q))
        places = finite_table(np.atleast_1d(Z) if q == 1 else np.atleast_2d(Z), "Z")
        if places.shape[1] != q:
            raise ValueError(f"Z must have {q} column(s), but its shape is {np.shape(Z)}")
        return places

    def transform(self, X: ArrayLike) -> Floats:
        """Return the place z of each row of `X` in the picture, (n, q)."""
        return self.drawing().embed(self._points(X))

    def g(self, Z: ArrayLike) -> Floats:
        """Return g at each row of `Z`, in the units of f. In one dimension Z may be flat."""
        return self.drawing().g(self._places(Z))

    def gradient(self, Z: ArrayLike) -> Floats:
        """Return the analytic gradient of g at each row of `Z`, (n, q)."""
        return self.drawing().g.gradient(self._places(Z))

    def predict(self, X: ArrayLike) -> Floats:
        """Return `g(transform(X))`, the picture's estimate of f."""
        return self.drawing().g(self._drawing.embed(self._points(X)))

    def predict_basin(self, X: ArrayLike) -> Indices:
        """Return the position in `minima_` of the minimum to which each row of `X` descends.

        For a basin map that is its classifier's answer. For any other it is where z descends to
        on g, or -1 if to none. It warns of rows that lie far outside the samples, where f may have
        other basins.
        """
        points, homes, s = self._points(X), self.embedding_[self.minima_], self.samples_
        points = s.folded(points)
        beyond = np.abs(points - points.clip(s.X.min(axis=0), s.X.max(axis=0))) * (s.period == 0)
        if (far := np.flatnonzero((beyond * s.per_side > _FAR).any(axis=1))).size:
            message = (
                f"{len(far):,} of {len(points):,} points lie far outside the sampled box, the "
                f"first in row {far[0]}; their basins are guesses, since f may have others there"
            )
            warnings.warn(message, LMEWarning, stacklevel=2)
        if isinstance(self._drawing.map, Profile):
            return self._drawing.map.classifier(points)
        Z = np.vstack([self._drawing.map(points), homes])
        wells = basins(self._drawing.g, self.extent_, Z)[1]
        return drawn_in(self.samples_, wells[-len(homes) :], wells[: -len(homes)])

    @property
    def basin_volumes_(self) -> Floats:
        """The share of the box that descends to each of `minima_`, by a classifier.

        What descends to a minimum that is not drawn is in none. `report_.share_margin` says how
        far off they may be.
        """
        kept, s = self.drawing().map, self.samples_
        found = kept.classifier if isinstance(kept, BasinMap) else classifier(s)
        counts = np.bincount(found(s.uniform()), minlength=len(s.minima))
        own = [
            s.share(~s.joined, s.basins == a) if s.joined.any() else 1 for a in range(len(counts))
        ]
        return counts / counts.sum() * own

    def share_left_of(self, Z: ArrayLike) -> Floats:
        """Return the share of the box that a curve draws to the left of each z in `Z`.

        The difference between a well's two sides at some height is the share that lies below it.
        """
        if (places := self._places(Z)).shape[1] != 1:
            raise ValueError("only a curve has a left and a right; fit with n_components=1")
        return np.searchsorted(self._drawing.spread, places[:, 0]) / len(self._drawing.spread)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the R² of `predict(X)` against `y`, the values of f."""
        return r_squared(points_and_values(X, y)[1], self.predict(X))
