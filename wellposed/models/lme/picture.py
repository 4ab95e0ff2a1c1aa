"""What LME and its baselines have in common once fitted: a map x -> z and a function g(z)."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from wellposed.files.trials import with_logarithms
from wellposed.landscapes.space import Floats, Rows
from wellposed.models.lme.classifier import classifier
from wellposed.models.lme.report import Inspection, LMEWarning, drawn_in, r_squared
from wellposed.models.lme.samples import LabelledSamples, finite_table, points_and_values
from wellposed.models.lme.surface import Function, basins

Map = Callable[[Floats], Floats]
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

    def _keep(
        self, samples: LabelledSamples, embedding: Map, g: Function, found: Inspection
    ) -> None:
        self._embedding, self._g = embedding, g
        self.samples_, self.minima_ = samples, samples.minima
        self.n_features_in_ = samples.X.shape[1]
        self.embedding_ = embedding(samples.X)
        self._n_features_out = self.embedding_.shape[1]
        self.extent_, self.extra_minima_, self.peaks_ = found.extent, found.extra, found.peaks
        self.report_ = found.report

    def _test_on(self, held_out: tuple[ArrayLike, ArrayLike]) -> None:
        X, f = points_and_values(*held_out)
        r2 = r_squared(f, self._g(self._embedding(X)))
        self.report_ = replace(
            self.report_,
            held_out_r2=r2 if np.isfinite(r2) else None,
            held_out_by=f"on {len(f):,} new points",
        )

    def _require_fit(self) -> None:
        if not hasattr(self, "report_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet.")

    def _points(self, X: ArrayLike) -> Floats:
        self._require_fit()
        X = with_logarithms(X, getattr(self, "feature_names_in_", ()))
        points = finite_table(X, "X")
        if np.ndim(X) == 1 and self.n_features_in_ > 1:
            raise ValueError("X must have a row for each point. Reshape your data: pass one as [x]")
        validate_data(self, X if np.ndim(X) == 2 else points, reset=False, skip_check_array=True)
        return points

    def _places(self, Z: ArrayLike) -> Floats:
        self._require_fit()
        q = self._n_features_out
        places = finite_table(np.atleast_1d(Z) if q == 1 else np.atleast_2d(Z), "Z")
        if places.shape[1] != q:
            raise ValueError(f"Z must have {q} column(s), but its shape is {np.shape(Z)}")
        return places

    def transform(self, X: ArrayLike) -> Floats:
        """Return the place z of each row of X in the picture, (n, q)."""
        points = self._points(X)
        return self._embedding(points)

    def g(self, Z: ArrayLike) -> Floats:
        """Return g at each row of Z, in the units of f. In one dimension Z may be flat."""
        places = self._places(Z)
        return self._g(places)

    def gradient(self, Z: ArrayLike) -> Floats:
        """Return the analytic gradient of g at each row of Z, (n, q)."""
        places = self._places(Z)
        return self._g.gradient(places)

    def predict(self, X: ArrayLike) -> Floats:
        """Return g(transform(X)), the picture's estimate of f."""
        points = self._points(X)
        return self._g(self._embedding(points))

    def predict_basin(self, X: ArrayLike) -> Rows:
        """Return the position in `minima_` to which each row of X descends on g, or -1 if none.

        It warns of rows that lie far outside the samples, where f may have other basins.
        """
        points, homes, s = self._points(X), self.embedding_[self.minima_], self.samples_
        beyond = np.abs(points - points.clip(s.X.min(axis=0), s.X.max(axis=0))) * (s.period == 0)
        if (far := np.flatnonzero((beyond * s.per_side > _FAR).any(axis=1))).size:
            message = (
                f"{len(far):,} of {len(points):,} points lie far outside the sampled box, the "
                f"first in row {far[0]}; their basins are guesses, since f may have others there"
            )
            warnings.warn(message, LMEWarning, stacklevel=2)
        Z = np.vstack([self._embedding(points), homes])
        wells = basins(self._g, self.extent_, Z)[1]
        return drawn_in(self.samples_, wells[-len(homes) :], wells[: -len(homes)])

    @property
    def basin_volumes_(self) -> Floats:
        """Each basin's share of the box, in the order of `minima_`, by a classifier."""
        self._require_fit()
        found = getattr(self._embedding, "classifier", None) or classifier(self.samples_)
        counts = np.bincount(found(self.samples_.uniform()), minlength=len(self.minima_))
        return counts / counts.sum()

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the R² of `predict(X)` against y, the values of f."""
        return r_squared(points_and_values(X, y)[1], self.predict(X))
