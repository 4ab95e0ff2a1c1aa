"""The settings that the estimators share. `LCC` explains them.

Each estimator is a dataclass, whose generated `__init__` lists every setting as scikit-learn needs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from wellposed.models.lcc.blocks import Points, Seed

N_ANCHORS, LOCALITY = 128, 0.1


@dataclass(kw_only=True, repr=False, eq=False)
class LearningSettings:
    """Those of any learner of anchors."""

    positive: bool = False
    init: str | Points = "k-means"
    max_iter: int = 30
    tol: float = 1e-4
    n_jobs: int | None = None
    progress: bool = False
    random_state: Seed = None


@dataclass(kw_only=True, repr=False, eq=False)
class LCCSettings(LearningSettings):
    """Those of `LCC` and of the estimators built on it."""

    sum_to_one: bool = True
    bounds: tuple[Any, Any] | None = None
    constraints: Callable[[Any], Any] | None = None
    solver: Any = "auto"
