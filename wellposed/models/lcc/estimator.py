"""The LCC estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wellposed._types import Floats
from wellposed.models.lcc import initialization
from wellposed.models.lcc.blocks import Points
from wellposed.models.lcc.codebook.update import CodebookUpdate
from wellposed.models.lcc.coder.coding import Coder
from wellposed.models.lcc.dataset import Dataset
from wellposed.models.lcc.learner import AnchorLearner, Start
from wellposed.models.lcc.settings import LOCALITY, N_ANCHORS, LCCSettings
from wellposed.models.lcc.sparse_coding import SparseCoding


@dataclass(repr=False, eq=False)
class LCC(LCCSettings, AnchorLearner):
    """Local Coordinate Coding: write each point as a combination of a few nearby anchors.

    `fit` minimizes Σᵢ ‖xᵢ - Σⱼ φᵢⱼBⱼ‖² + locality Σᵢⱼ |φᵢⱼ| ‖xᵢ - Bⱼ‖² over the codes Φ and the
    anchors B in turn. An anchor that no point uses is moved to a badly coded point.

    Args:
        n_anchors: L, unless `init` is an array.
        locality: λ ≥ 0. A larger one gives fewer and nearer anchors. It has no units.
        sum_to_one: Require each code to sum to 1, which makes it independent of the origin.
        positive: Require codes ≥ 0.
        init: "k-means", "random", "sparse-coding" or an array of anchors.
        max_iter: The most codebook updates. With 0 the first anchors are kept.
        tol: Stop when a round lowers the objective by no more than this fraction.
        bounds: (lower, upper) on the anchors: None, numbers, or arrays that broadcast to L × d.
        constraints: A function that adds constraints to the Pyomo model that it is given. The
            model has the variables `B[j, c]` and the sets `anchors` and `coordinates`.
        solver: For the codebook QP. "cholesky" is a Pyomo plugin that factorizes the Hessian once,
            "highs" is Pyomo's HiGHS, and any other `wellposed` solver gets the model through
            `Model.from_pyomo`. "direct" builds no model. "auto" is "cholesky", or "direct" with a
            warning if the model is too large; under `constraints` it is "highs" or "ipopt".
        n_jobs: As in `lcc_encode`. A Dask array is worked on by Dask's scheduler instead.
        progress: Show a progress bar.
        random_state: Seeds the first anchors.

    Attributes:
        components_: The anchors, L × d.
        objective_history_: The mean objective at the start and after each round; it never rises.
            `partial_fit` appends that of its batch, before its update.
        n_iter_: The number of rounds.
        converged_: Whether `tol` stopped them.
        solver_: The solver that ran.
    """

    n_anchors: int = N_ANCHORS
    locality: float = LOCALITY

    def codebook_model(self, X: Points) -> Any:
        """Return the next codebook update for the rows of `X`, as a Pyomo model."""
        total = self._statistics_of(X)
        return self._update_for(self.components_.shape).model(self.components_, total)

    def coder_for(self, anchors: Points) -> Coder:
        """The coder of these `anchors`."""
        return Coder(anchors, self.locality, sum_to_one=self.sum_to_one, positive=self.positive)

    def _update_for(self, shape: tuple[int, ...]) -> CodebookUpdate:
        return CodebookUpdate(shape, self.solver, self.bounds, self.constraints)

    def _starts(self) -> dict[str, Start]:
        return {
            "k-means": initialization.k_means,
            "random": initialization.random_rows,
            "sparse-coding": self._sparse_coding_start,
        }

    def _sparse_coding_start(self, rows: Dataset, count: int, rng: np.random.Generator) -> Floats:
        """Directions from non-negative sparse coding, at the typical length of a point."""
        length = np.sqrt((rows.sample(2000, rng) ** 2).sum(axis=1).mean())
        learner = SparseCoding(count, positive=True, max_iter=10, progress=self.progress)
        learner.set_params(sparsity=learner.sparsity * length, random_state=rng.integers(2**31))
        return length * learner.fit_dataset(rows).components_
