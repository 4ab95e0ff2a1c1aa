"""Sparse coding: LCC without its geometry."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from wellposed._types import Floats
from wellposed.models.lcc import initialization
from wellposed.models.lcc.blocks import Points
from wellposed.models.lcc.codebook.statistics import Statistics
from wellposed.models.lcc.coder.coding import Coder
from wellposed.models.lcc.learner import AnchorLearner, Start
from wellposed.models.lcc.settings import N_ANCHORS

_SWEEPS = 3
_GROUP = 128  # anchors whose gradients come from one matrix product


class _UnitBallUpdate:
    """Minimizes over one anchor at a time, within the unit ball."""

    solver = "direct"

    def project(self, anchors: Floats) -> Floats:
        lengths = np.linalg.norm(anchors, axis=1, keepdims=True)
        return anchors / np.where(lengths > 0, lengths, 1)

    def improve(self, anchors: Floats, statistics: Statistics) -> Floats:
        H, moved = statistics.hessian, anchors.copy()
        used = np.flatnonzero(H.diagonal())
        for group in np.array_split(used, 1 + len(used) // _GROUP) * _SWEEPS:
            rows = H[group].toarray()
            pull, among = statistics.pull[group] - rows @ (moved - anchors), rows[:, group]
            steps = np.zeros_like(pull)
            for i, j in enumerate(group):
                best = moved[j] + (pull[i] - among[i, :i] @ steps[:i]) / among[i, i]
                steps[i] = best / max(1.0, float(np.linalg.norm(best))) - moved[j]
            moved[group] += steps
        unused, seeds = statistics.seeds()
        moved[unused] = self.project(seeds)
        return moved


@dataclass(repr=False, eq=False)
class SparseCoding(AnchorLearner):
    """Learn anchors of length at most 1 that minimize Σᵢ ‖xᵢ - Σⱼ φᵢⱼBⱼ‖² + sparsity Σᵢⱼ |φᵢⱼ|.

    `sparsity` has the units of X; its default suits rows of length 1. `init` is "random",
    "k-means" or an array, whose rows are scaled to length 1. `n_anchors`, `positive`, `max_iter`,
    `tol`, `n_jobs`, `progress`, `random_state`, the methods and the attributes are as in `LCC`.
    """

    n_anchors: int = N_ANCHORS
    sparsity: float = 0.15
    _: KW_ONLY
    init: str | Points = "random"

    def coder_for(self, anchors: Points) -> Coder:
        """The coder of these `anchors`."""
        return Coder(anchors, 0.0, sparsity=self.sparsity, positive=self.positive)

    def _update_for(self, shape: tuple[int, ...]) -> _UnitBallUpdate:
        return _UnitBallUpdate()

    def _starts(self) -> dict[str, Start]:
        return {"random": initialization.random_rows, "k-means": initialization.k_means}
