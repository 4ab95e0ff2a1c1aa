"""The methods that LCC is compared with and that scikit-learn lacks."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import eigsh
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, TransformerMixin
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import check_array, check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from wellposed.models.lcc.blocks import Points, Seed, check_count, check_weight, seed_of
from wellposed.models.lcc.dataset import Dataset
from wellposed.models.lcc.initialization import k_means

_FLOATS = [np.float64, np.float32]


def _neighbours(
    points: np.ndarray, X: np.ndarray, k: int
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """For each block of X: its rows, and the distances and numbers of the k nearest points."""
    search = NearestNeighbors(n_neighbors=k).fit(points)
    for rows in gen_batches(len(X), max(1, min(512, 2**23 // (k * X.shape[1])))):
        yield rows, *search.kneighbors(X[rows].astype(points.dtype))


def _sparse_rows(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_matrix:
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    parts = values.ravel(), columns.ravel(), starts
    return sparse.csr_matrix(parts, shape=(len(columns), width)).sorted_indices()


def _ridged(gram: np.ndarray, ridge: float) -> np.ndarray:
    """A stack of Gram matrices, each with `ridge` times its trace added to the diagonal."""
    trace = np.trace(gram, axis1=1, axis2=2)[:, None, None]
    return gram + max(ridge, 1e-12) * np.where(trace > 0, trace, 1) * np.eye(gram.shape[1])


@dataclass(repr=False, eq=False)
class LLC(TransformerMixin, BaseEstimator):
    """Locality-constrained linear coding: least squares on the nearest anchors, summing to 1.

    The `n_anchors` anchors are k-means centres, seeded by `random_state`, unless `anchors` gives
    them. With `n_neighbors=1` this is vector quantization (VQ). `ridge` is relative to the trace
    of the local Gram matrix.
    """

    n_anchors: int = 128
    n_neighbors: int = 5
    _: KW_ONLY
    ridge: float = 0.001
    anchors: Points | None = None
    random_state: Seed = None

    def fit(self, X: Any, y: None = None) -> Self:
        """Find the anchors from the rows of `X`. `y` is ignored."""
        X = validate_data(self, X)
        if self.anchors is None:
            rng = np.random.default_rng(seed_of(self.random_state))
            count = check_count("n_anchors", self.n_anchors, 1)
            self.components_ = k_means(Dataset(X, n_jobs=1), count, rng)
        else:
            self.components_ = check_array(self.anchors, dtype=float, copy=True)
        return self

    def transform(self, X: Any) -> sparse.csr_matrix:
        """Return the sparse codes of the rows of `X`."""
        check_is_fitted(self)
        X, B = validate_data(self, X, reset=False), self.components_
        k, parts = min(check_count("n_neighbors", self.n_neighbors, 1), len(B)), []
        for rows, _, near in _neighbours(B, X, k):
            gaps = B[near] - X[rows, None]
            gram = _ridged(gaps @ gaps.mT, check_weight("ridge", self.ridge))
            weights = np.linalg.solve(gram, np.ones(k))
            parts.append(_sparse_rows(weights / weights.sum(axis=1, keepdims=True), near, len(B)))
        return sparse.vstack(parts, format="csr")


@dataclass(repr=False, eq=False)
class KernelSmoother(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Fit a constant (`order=0`) or a linear function (`order=1`) around each point to predict.

    The kernel is a Gaussian over the `n_neighbors` nearest points, with a standard deviation of
    `width` times the distance to the last. `ridge` penalizes the slope, relative to the spread of
    those points.
    """

    order: int = 1
    n_neighbors: int = 20
    _: KW_ONLY
    width: float = 0.4
    ridge: float = 0.001

    def fit(self, X: Any, y: Any) -> Self:
        """Keep the points `X` and their targets `y`."""
        if self.order not in (0, 1):
            raise ValueError(f"order must be 0 or 1, not {self.order!r}.")
        if check_weight("width", self.width) == 0:
            raise ValueError("width must be above 0.")
        check_count("n_neighbors", self.n_neighbors, 1)
        check_weight("ridge", self.ridge)
        self.X_, self.y_ = validate_data(
            self, X, y, dtype=_FLOATS, y_numeric=True, multi_output=True
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the local fits' values at the rows of `X`."""
        check_is_fitted(self)
        X, Y = validate_data(self, X, reset=False), self.y_.reshape(len(self.y_), -1)
        values = np.empty((len(X), Y.shape[1]))
        for rows, distance, near in _neighbours(self.X_, X, min(self.n_neighbors, len(Y))):
            square = (distance / np.maximum(self.width * distance[:, -1:], 1e-150)) ** 2
            weight = np.exp((square[:, :1] - square) / 2)[:, :, None]
            weight /= weight.sum(axis=1, keepdims=True)
            values[rows] = level = (weight * Y[near]).sum(axis=1)
            if self.order == 1:
                centre = (weight.mT @ self.X_[near])[:, 0]
                A = np.sqrt(weight) * (self.X_[near] - centre[:, None])
                b = np.sqrt(weight) * (Y[near] - level[:, None])
                step = (X[rows] - centre)[:, None]
                if A.shape[1] < A.shape[2]:  # the same ridge regression, in its smaller form
                    rise = step @ A.mT @ np.linalg.solve(_ridged(A @ A.mT, self.ridge), b)
                else:
                    rise = step @ np.linalg.solve(_ridged(A.mT @ A, self.ridge), A.mT @ b)
                values[rows] += rise[:, 0]
        return values.reshape(len(X), *self.y_.shape[1:])


@dataclass(repr=False, eq=False)
class LaplacianEigenmap(TransformerMixin, BaseEstimator):
    """The `n_components` smoothest functions on a graph that links each point to `n_neighbors`.

    The graph has at most `max_points` points, drawn with `random_state`.
    Unlike scikit-learn's SpectralEmbedding it can place new points: at their neighbours' mean.
    """

    n_components: int = 50
    n_neighbors: int = 8
    _: KW_ONLY
    max_points: int = 20_000
    random_state: Seed = None

    def fit(self, X: Any, y: None = None) -> Self:
        """Build the graph of the rows of `X`, and find its eigenvectors. `y` is ignored."""
        X = validate_data(self, X, dtype=_FLOATS, ensure_min_samples=2)
        rng = check_random_state(self.random_state)
        self.points_ = X[rng.permutation(len(X))[: check_count("max_points", self.max_points, 2)]]
        graph = self._averaging(self.points_)
        graph = graph.maximum(graph.T)
        scale = sparse.diags(np.asarray(graph.sum(axis=1)).ravel() ** -0.5)
        n = len(self.points_)
        count = min(check_count("n_components", self.n_components, 1), n - 1)
        vectors = eigsh(scale @ graph @ scale, count, which="LA", v0=rng.rand(n), tol=1e-6)[1]
        self.embedding_ = scale @ vectors[:, ::-1] * np.sqrt(n / count)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the coordinates of the rows of `X`."""
        check_is_fitted(self)
        return self._averaging(validate_data(self, X, reset=False)) @ self.embedding_

    def _averaging(self, X: Any) -> sparse.csr_matrix:
        k = min(check_count("n_neighbors", self.n_neighbors, 1), len(self.points_))
        near = np.vstack([near for _, _, near in _neighbours(self.points_, X, k)])
        return _sparse_rows(np.full(near.shape, 1 / k), near, len(self.points_))
