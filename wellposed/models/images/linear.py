"""One linear support vector machine for each class, against the rest."""

import numpy as np
from sklearn.svm import SVC, LinearSVC

from wellposed._parallel import progress_bar
from wellposed._types import Floats

_BLOCK = 512


def fit_machines(features: np.ndarray, present: Floats, C: float, progress: bool) -> Floats:
    """Minimize ½‖w‖² + C Σᵢ max(0, 1 - yᵢ(w·xᵢ + b))² for each column of `present`.

    A column holds 1, 0, or NaN for an image to leave out. Each row of the result is w and then b.
    """
    count, width = features.shape
    # With few images and long features, the dual is far smaller than liblinear's copy of them.
    gram = _gram(features, ridge=0.5 / C) if count <= 2 * width else None
    machines = np.empty((present.shape[1], width + 1))
    with progress_bar(present.T, label="classes", show=progress) as columns:
        for machine, column in zip(machines, columns, strict=True):
            known = np.flatnonzero(~np.isnan(column))
            if gram is None:
                # The bias is a feature here, and a large one makes its penalty negligible.
                svm = LinearSVC(C=C, dual=False, intercept_scaling=10, tol=1e-6)
                svm.fit(features[known], column[known])
                machine[:-1] = svm.coef_[0]
            else:
                # The squared hinge is a hard margin on a Gram matrix with 1 / 2C on its diagonal.
                kernel = gram if len(known) == count else gram[np.ix_(known, known)]
                svm = SVC(C=1e6 * C, kernel="precomputed").fit(kernel, column[known])
                weights = np.zeros(count, features.dtype)
                weights[known[svm.support_]] = svm.dual_coef_[0]
                machine[:-1] = weights @ features
            machine[-1] = svm.intercept_[0]
    return machines


def _gram(features: np.ndarray, ridge: float) -> Floats:
    gram = np.empty((len(features), len(features)))
    for i in range(0, len(features), _BLOCK):
        rows = features[i : i + _BLOCK].astype(float)
        for j in range(0, i + 1, _BLOCK):
            block = rows @ features[j : j + _BLOCK].astype(float).T
            gram[i : i + _BLOCK, j : j + _BLOCK] = block
            gram[j : j + _BLOCK, i : i + _BLOCK] = block.T
    gram[np.diag_indices_from(gram)] += ridge
    return gram
