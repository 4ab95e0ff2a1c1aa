"""Choose the number of anchors, the locality, the scaling and the smoothing from training data.

Anchors need no labels, so one set serves every fold. A trial codes a sample of the rows on their
first anchors, and is scored by the leave-one-out error of ridge regression, which has a closed
form. The search varies one setting at a time.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from wellposed._parallel import progress_bar
from wellposed._types import Floats
from wellposed.models.lcc import linear, scaling
from wellposed.models.lcc.blocks import check_count, check_weight, dense, seed_of
from wellposed.models.lcc.dataset import Dataset
from wellposed.models.lcc.estimator import LCC
from wellposed.models.lcc.labels import Task
from wellposed.models.lcc.settings import LOCALITY, N_ANCHORS

AUTO = "auto"

_SIZES = (4, 8, 16, 32, 64, 128, 256, 512)
_LOCALITIES = (0.01, 0.03, LOCALITY, 0.5)
_SMOOTHING = 100.0  # so strong that more changes little: the ridge penalty sets the scale
_PENALTIES = np.geomspace(1e-4, 100, 13)
# Relevance is learned from the labels that score it, which flatters it unless they are many.
_LABELS_PER_COLUMN, _FEWEST_LABELS = 5, 50
_ANCHORS_PER_ROW = 0.75  # nearer to 1, rows become anchors, and their codes say nothing
_MOST_ANCHORS = 1024  # that are chosen for a table larger than the sample
_MOST_SMOOTHED = 2048  # anchors, past which their graph's eigenvectors take longer than a fit
_PATIENCE = 2  # larger sizes that may do no better before the rest are passed over


class Choice(NamedTuple):
    """Settings of a supervised estimator."""

    n_anchors: Any
    locality: Any
    standardize: Any
    smoothing: Any


def choose(given: Choice, lcc: LCC, task: Task) -> tuple[Choice, dict[Choice, float]]:
    """Replace each "auto". Return the choice, and the loss of each trial.

    `lcc` has the settings that are never chosen.
    """
    given = _settled(given, lcc, task)
    if AUTO not in given:
        return given, {}
    with progress_bar(label="Choosing settings", show=lcc.progress) as bar:
        trials = _Validation(given, lcc, task, bar)
        best = _search(given, trials)
    if given.n_anchors == AUTO:  # more labels bear more anchors
        grown = best.n_anchors * np.sqrt(len(task.y) / len(trials.targets))
        best = best._replace(n_anchors=min(round(grown), _MOST_ANCHORS))
    return best, trials.losses


def _settled(given: Choice, lcc: LCC, task: Task) -> Choice:
    """Check the settings, and fill in those that others dictate."""
    n_anchors, locality, standardize, smoothing = given
    if isinstance(standardize, str) and standardize not in (AUTO, *scaling.KINDS):
        kinds = ", ".join(map(repr, (AUTO, *scaling.KINDS)))
        raise ValueError(f"standardize must be one of {kinds}; not {standardize!r}.")
    for name, value in zip(given._fields, given, strict=True):
        if np.ndim(value):
            raise ValueError(f"{name} must be one value or 'auto', not {value!r}.")
    if smoothing != AUTO:
        smoothing = check_weight("smoothing", smoothing)
    elif not task.unlabeled:
        smoothing = 0.0
    # First anchors, bounds and constraints speak of certain anchors, in the table's own units.
    placed = not isinstance(lcc.init, str)
    if standardize == AUTO and (placed or lcc.bounds is not None or lcc.constraints is not None):
        standardize = False
    sides = lcc.bounds if isinstance(lcc.bounds, tuple | list) else ()
    bounded = max((len(side) for side in sides if np.ndim(side) == 2), default=1)
    if placed:
        n_anchors = len(lcc.coder_for(lcc.init).anchors)
    elif n_anchors == AUTO and (bounded > 1 or lcc.constraints is not None):
        n_anchors = bounded if bounded > 1 else N_ANCHORS
    if n_anchors != AUTO:
        n_anchors = check_count("n_anchors", n_anchors, 1)
        smoothing = 0.0 if smoothing == AUTO and not _may_smooth(n_anchors, task) else smoothing
    return Choice(n_anchors, locality, standardize, smoothing)


def _may_smooth(n_anchors: int, task: Task) -> bool:
    """Whether there are too few labels to set each anchor's weight: under two for each."""
    return len(task.y) / 2 < n_anchors <= _MOST_SMOOTHED


def _search(given: Choice, trials: _Validation) -> Choice:
    count = trials.X.shape[0]
    sizes = [size for size in _SIZES if size <= _ANCHORS_PER_ROW * count] or [min(count, 3)]
    enough = len(trials.targets) >= max(_LABELS_PER_COLUMN * trials.X.shape[1], _FEWEST_LABELS)
    options: dict[str, Any] = {
        "standardize": [kind for kind in scaling.KINDS if enough or kind != "relevance"],
        "n_anchors": sizes,
        "locality": _LOCALITIES,
    }
    middle = min(sizes, key=lambda size: abs(size - 2 * np.sqrt(count)))
    start = zip(given, (middle, LOCALITY, False, AUTO), strict=True)
    best = trials.best(Choice(*(first if value == AUTO else value for value, first in start)))
    for name in [*options, "n_anchors", "standardize"]:
        if getattr(given, name) != AUTO:
            continue
        worse = 0
        for value in options[name]:
            trial = trials.best(best._replace(**{name: value, "smoothing": given.smoothing}))
            if trials.losses[trial] < trials.losses[best]:
                best, worse = trial, 0
            worse += trial.n_anchors > best.n_anchors
            if worse == _PATIENCE:
                break
    return best


class _Validation:
    """A sample of the rows, the labeled ones first, and the loss of each choice tried on it."""

    def __init__(self, given: Choice, lcc: LCC, task: Task, bar: Any) -> None:
        seed = seed_of(lcc.random_state)
        rng = np.random.default_rng(seed)
        size = task.sample_size
        if given.n_anchors != AUTO:
            size = max(size, 2 * given.n_anchors)
        self._task, self._bar = task.sample(rng, size), bar
        others = [Dataset(table, n_jobs=1).sample(size, rng) for table in task.unlabeled]
        self.X = np.vstack([self._task.X, *others])
        y = self._task.y
        self.targets = 1.0 * (y[:, None] == np.unique(y)) if task.classes else y.reshape(len(y), -1)
        self.losses: dict[Choice, float] = {}
        self._lcc = clone(lcc).set_params(constraints=None, progress=False, random_state=seed)
        self._starts: dict[tuple[Any, Any], Floats] = {}
        self._scales: dict[Any, Floats | None] = {}
        self._best: dict[Choice, Choice] = {}

    def best(self, choice: Choice) -> Choice:
        """Try a choice, and return it with the better smoothing if that is "auto"."""
        if choice not in self._best:
            smoothings = [choice.smoothing]
            if choice.smoothing == AUTO:
                smoothings = [0.0, _SMOOTHING][: 1 + _may_smooth(choice.n_anchors, self._task)]
            codes = self._codes(choice, everything=any(smoothings))
            tried = [choice._replace(smoothing=smoothing) for smoothing in smoothings]
            self.losses |= {trial: self._loss(codes, trial.smoothing) for trial in tried}
            self._best[choice] = min(tried, key=self.losses.__getitem__)
            self._bar.update()
        return self._best[choice]

    def _codes(self, choice: Choice, everything: bool) -> sparse.csr_matrix:
        lcc = self._lcc.set_params(n_anchors=choice.n_anchors, locality=choice.locality)
        if (kind := choice.standardize) not in self._scales:
            self._scales[kind] = scaling.scale_of(self.X, kind, self._task)
        points = scaling.scaled(self.X, self._scales[kind])
        if (key := (choice.n_anchors, kind)) not in self._starts:
            self._starts[key] = lcc.first_anchors(Dataset(points, n_jobs=1))[0]
        anchors, points = self._starts[key], points if everything else points[: len(self.targets)]
        return lcc.coder_for(anchors).encode(points, n_jobs=1)

    def _loss(self, codes: sparse.csr_matrix, smoothing: float) -> float:
        basis = linear.smooth_basis(codes.T @ codes, smoothing) if smoothing else None
        features = linear.features(codes[: len(self.targets)], basis, self._task.split_signs)
        return held_out_loss(features, self.targets, self._task.weights, clip=self._task.classes)


def held_out_loss(F: Any, Y: Floats, weights: Floats, *, clip: bool) -> float:
    """Return ridge regression's least leave-one-out squared error, as a share of Y's variance.

    With `clip`, predictions are cut to [0, 1] first, so that a sure and right one costs nothing.
    """
    w = weights / weights.mean()
    F, mean = dense(F), np.average(Y, axis=0, weights=w)
    F = F - np.average(F, axis=0, weights=w)
    rooted = np.sqrt(w)[:, None] * F
    wide = F.shape[1] > len(F)
    spectrum, V = np.linalg.eigh(rooted @ rooted.T if wide else rooted.T @ rooted)
    if wide:  # of the same eigenvalues, in the smaller matrix
        V = rooted.T @ V / np.sqrt(np.maximum(spectrum, _PENALTIES[0] ** 2))
    U = F @ V
    shrink = 1 / (spectrum[:, None] + _PENALTIES)
    leverages = w[:, None] * (1 / len(F) + U**2 @ shrink)
    projected, errors = U.T @ (w[:, None] * (Y - mean)), []
    for factors, leverage in zip(shrink.T, leverages.T, strict=True):
        residual = Y - mean - U @ (factors[:, None] * projected)
        guess = Y - residual / np.maximum(1 - leverage, 1e-12)[:, None]
        errors.append(w @ ((guess.clip(0, 1) if clip else guess) - Y) ** 2)
    return float(np.sum(errors, axis=1).min() / ((w @ (Y - mean) ** 2).sum() or 1.0))
