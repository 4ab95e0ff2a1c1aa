"""Figures of local coordinate codes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.mplot3d import Axes3D
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import ConfusionMatrixDisplay

from wellposed.models.lcc import SparseCoding, quality_curve
from wellposed.plots import style
from wellposed.plots.style import COLORS, plain

if TYPE_CHECKING:
    from wellposed.problems.studies.swiss_roll import RollStudy

_SHOWN = 4000  # points in a scatter plot
_LINES = ["o-", "s-", "x--", "^-"]
_PANELS = [
    ("sparse coding, random anchors", False),
    ("LCC, random anchors", False),
    ("sparse coding", False),
    ("LCC", False),
    ("local linear smoothing", False),
    ("LCC", True),
    ("local linear smoothing", True),
]


def _rolls(rows: int, cols: int) -> np.ndarray:
    size = (3.3 * cols + 0.8, 3.2 * rows)
    return style.panels(rows, cols, figsize=size, subplot_kw={"projection": "3d"})[1].ravel()


def _roll(
    ax: Axes3D, X: np.ndarray, values: np.ndarray, title: str, **colors: Any
) -> PathCollection:
    ax.view_init(10, -75)
    ax.set_box_aspect(None, zoom=1.08)
    ax.set_title(title, fontsize=10, y=0.95)
    for axis, name in zip((ax.xaxis, ax.yaxis, ax.zaxis), ("x₁", "x₂", "x₃"), strict=True):
        axis.set_ticks([])
        axis.set_label_text(name)
        axis.labelpad = -14
    return ax.scatter(*X[:_SHOWN, :3].T, c=values[:_SHOWN], s=5, lw=0, depthshade=False, **colors)


def lcc_swiss_roll(clean: RollStudy, noisy: RollStudy) -> np.ndarray:
    """The paper's eight panels, from a `clean` and a `noisy` `compare_on_swiss_roll`."""
    grid, colors = _rolls(2, 4), {"cmap": style.CMAP, "vmin": -1, "vmax": 1}
    dots = _roll(grid[0], clean.test.X, clean.test.y, "(1) the target\n", **colors)
    for number, (ax, (name, noise)) in enumerate(zip(grid[1:], _PANELS, strict=True), 2):
        study = noisy if noise else clean
        title = f"({number}) {name}{', noisy' * noise}\nRMSE / std = {study.errors[name]:.3f}"
        _roll(ax, study.test.X, study.predictions[name], title, **colors)
    grid[0].figure.colorbar(dots, ax=grid, shrink=0.5, pad=0.02, label="y")
    return grid


def _draw_points(
    ax: Any,
    X: np.ndarray,
    B: np.ndarray,
    x: np.ndarray,
    code: sparse.csr_matrix,
    columns: tuple[int, int],
) -> None:
    pair, used = list(columns), B[code.indices]
    ax.scatter(*X[:_SHOWN, pair].T, s=3, color="0.85", lw=0, label="data")
    ax.scatter(*B[:, pair].T, s=8, color="0.4", lw=0, label="anchors")
    for anchor in used:
        ax.plot(*np.array([x, anchor])[:, pair].T, color=COLORS[0], lw=1)
    ax.scatter(*used[:, pair].T, s=45, color=COLORS[0], zorder=3, label="its anchors")
    ax.scatter(*x[pair], s=110, marker="*", color=COLORS[1], zorder=4, label="one point")
    ax.set(xlabel=f"column {pair[0]}", ylabel=f"column {pair[1]}")
    ax.set_aspect("equal", "datalim")
    ax.legend(loc="upper left", fontsize=8, frameon=False)


def _draw_images(
    ax: Axes, B: np.ndarray, x: np.ndarray, code: sparse.csr_matrix, shape: tuple[int, int]
) -> None:
    order = np.argsort(-np.abs(code.data))[:11]
    tiles = [("the point", x), *((f"{code.data[i]:+.2f}", B[code.indices[i]]) for i in order)]
    for at, (label, image) in enumerate(tiles):
        tile = ax.inset_axes((at % 4 / 4, 0.68 - at // 4 / 3, 0.24, 0.24))
        tile.imshow(image.reshape(shape), cmap="gray_r")
        tile.set(xticks=[], yticks=[])
        tile.set_title(label, fontsize=8, pad=2)
    ax.set_axis_off()


def lcc_locality(
    coders: Mapping[str, BaseEstimator],
    X: np.ndarray,
    *,
    row: int = 0,
    columns: tuple[int, int] = (0, -1),
    image_shape: tuple[int, int] | None = None,
) -> np.ndarray:
    """How near the anchors of a code are, with a row of two Axes for each of the fitted `coders`.

    On the left are the anchors of one `row` of `X`, in two `columns` or as images of
    `image_shape`. On the right are the
    coefficients of many rows against distance. Sparse coding's anchors are only directions, so
    they are drawn at the typical length of a point.
    """
    grid = style.panels(len(coders), 2, figsize=(10.5, 3.7 * len(coders)), squeeze=False)[1]
    points = np.asarray(X)
    some = np.append(row, np.arange(0, len(points), 1 + len(points) // 300))
    for (left, right), (name, coder) in zip(grid, coders.items(), strict=True):
        B, codes = coder.components_, coder.transform(getattr(X, "iloc", points)[some])
        if isinstance(coder, SparseCoding):
            length = np.sqrt((points[some].astype(float) ** 2).sum(axis=1).mean()) or 1.0
            B, codes = B * length, codes / length
        if image_shape is None:
            pair = columns[0] % B.shape[1], columns[1] % B.shape[1]
            _draw_points(left, points, B, points[row], codes[0], pair)
        else:
            _draw_images(left, B, points[row], codes[0], image_shape)
        left.set_title(f"{plain(name)}: one code, with {codes[0].nnz} anchors")
        distances, entries = cdist(points[some], B), codes.tocoo()
        right.scatter(distances[entries.row, entries.col], entries.data, s=6, lw=0, alpha=0.6)
        right.axvline(np.median(distances), color="0.4", ls="--", label="median, all anchors")
        right.axhline(0, color="0.7", lw=0.8)
        right.set(xlabel="distance from the point to the anchor", ylabel="coefficient")
        right.set(xlim=(0, distances.max() or 1), title=f"{plain(name)}: {len(some) - 1} codes")
        right.legend(loc="upper right", fontsize=8)
    return grid


def lcc_quality(
    data: Mapping[str, np.ndarray],
    sizes: Sequence[int] = (16, 32, 64, 128, 256),
    *,
    ax: Axes | None = None,
    **settings: Any,
) -> Axes:
    """Draw on `ax` the quality Q for `sizes` anchors, for each named array of points in `data`.

    The slope is -2/m on a manifold of dimension m. `settings` go to `quality_curve`.
    """
    ax = style.axes(ax)
    for at, (name, X) in enumerate(data.items()):
        quality, dimension = quality_curve(X, sizes, **settings)
        label = f"{plain(name)}: m ≈ {dimension:.1f}"
        ax.loglog(sizes, quality / (quality[0] or 1), _LINES[at % 4], label=label)
    ax.set_xticks(sizes, map(str, sizes))
    ax.set_xticks([], minor=True)
    ax.set(xlabel="anchors, L", ylabel=f"Q, relative to L = {sizes[0]}")
    ax.legend(frameon=False)
    return ax


def lcc_history(estimator: BaseEstimator, *, ax: Axes | None = None) -> Axes:
    """Draw on `ax` the objective in each round of a fitted LCC `estimator`."""
    ax = style.axes(ax)
    ax.plot(getattr(estimator, "lcc_", estimator).objective_history_, marker=".")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="round", ylabel="mean objective")
    return ax


def lcc_predictions(
    estimator: BaseEstimator,
    X: np.ndarray,
    y: np.ndarray,
    *,
    target: str = "y",
    ax: Axes | None = None,
) -> Axes:
    """Draw on `ax` the predictions of `estimator` for `X` against `y`, which is named `target`.

    A classifier gets its confusion matrix.
    """
    ax, y, predicted = style.axes(ax), np.asarray(y), estimator.predict(X)
    if is_classifier(estimator):
        classes = np.union1d(y, predicted)
        ConfusionMatrixDisplay.from_predictions(
            y,
            predicted,
            display_labels=[plain(label)[:20] for label in classes],
            include_values=len(classes) <= 15,
            xticks_rotation="vertical" if classes.dtype.kind in "UO" else "horizontal",
            cmap="Blues",
            colorbar=False,
            ax=ax,
        )
    else:
        ax.scatter(y[:_SHOWN], predicted[:_SHOWN], s=10, lw=0, alpha=0.7)
        ax.axline((y.mean(), y.mean()), slope=1, color="0.4", lw=1)
    across, up = ("predicted", "true") if is_classifier(estimator) else ("true", "predicted")
    ax.set(xlabel=f"{across} {plain(target)}", ylabel=f"{up} {plain(target)}")
    return ax
