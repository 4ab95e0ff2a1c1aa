"""Which rows have a label, and how much each counts."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wellposed._types import Floats
from wellposed.models.lcc.blocks import dense

# Among the labels -1, 0 and 1, the first is taken for a marker only if it has this share of rows.
_MOSTLY = 2 / 3
_ROWS, _FEWEST_ROWS, _CELLS = 3000, 200, 10_000_000  # of a sample from which to choose settings


@dataclass(frozen=True)
class Task:
    """What is to be learned: `y` holds targets or, if `classes`, the numbers of classes."""

    X: Any
    y: np.ndarray
    weights: Floats
    unlabeled: list[Any]
    classes: bool = False
    split_signs: bool = False

    @property
    def sample_size(self) -> int:
        """As many rows as are quick to work with."""
        return int(np.clip(_CELLS // self.X.shape[1], _FEWEST_ROWS, _ROWS))

    def sample(self, rng: np.random.Generator, size: int | None = None) -> Self:
        """Return the task with some of its labeled rows, as a dense array."""
        some = np.sort(rng.permutation(len(self.y))[: size or self.sample_size])
        X = dense(self.X[some]).astype(float)
        return replace(self, X=X, y=self.y[some], weights=self.weights[some])


def labeled(y: np.ndarray, unlabeled: Any) -> NDArray[np.bool_]:
    """Return the rows whose label is not the marker. None and "auto" mark no row."""
    if np.ndim(unlabeled) or isinstance(unlabeled, bool) or unlabeled != unlabeled:
        raise ValueError(f"unlabeled must be a label such as -1, or None, not {unlabeled!r}.")
    if unlabeled is None or unlabeled == "auto":
        return np.ones(len(y), bool)
    return (y != unlabeled) & (y != str(unlabeled))  # NumPy makes text of ["a", -1]


def refuse_doubtful_minus_one(y: np.ndarray) -> None:
    """Raise if -1 stands apart from the other labels, as scikit-learn's marker does."""
    marked = ~labeled(y, -1)
    if not marked.any() or len(others := set(y[~marked].tolist())) < 2:
        return
    signs = others <= {0, 1, "0", "1", "+1"} and marked.mean() < _MOSTLY
    if not signs and not any(str(label).startswith("-") for label in others):
        raise ValueError(
            f"The label -1, of {marked.sum():,} rows, may be a class or may mark unlabeled rows. "
            "Say which: unlabeled=-1 for a mark, or unlabeled=None for a class. The command takes "
            "--unlabeled -1 or --unlabeled none."
        )


def weights(sample_weight: ArrayLike | None, count: int) -> Floats:
    """Return a weight for each row."""
    found = np.asarray(1.0 if sample_weight is None else sample_weight, float)
    if found.shape not in ((), (count,)):
        raise ValueError(f"sample_weight has the shape {found.shape}, for {count:,} rows.")
    if not (np.isfinite(found) & (found >= 0)).all():
        raise ValueError("sample_weight must be finite, and not negative.")
    if not found.any():
        raise ValueError("Every sample_weight is zero.")
    return np.broadcast_to(found, count).copy()


def relative(weights: Floats, penalties: list[float]) -> Floats:
    """Scale weights to a mean of 1 if a penalty is to be chosen, so that the list still suits."""
    return weights / weights.mean() if len(penalties) > 1 else weights


def class_weights(class_weight: object, classes: np.ndarray, totals: np.ndarray) -> Floats:
    """Return a weight for each class, given the sum of the weights of its rows."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.mean() / totals
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    names = classes.tolist()
    # A fold may lack a class, so an unknown key is a mistake only if some class has no key.
    if (unknown := class_weight.keys() - names) and names - class_weight.keys():
        raise ValueError(f"class_weight names {unknown.pop()!r}, which is not among the classes.")
    found = np.array([class_weight.get(name, 1.0) for name in names], float)
    if not (np.isfinite(found) & (found > 0)).all():
        raise ValueError("class_weight must be finite and above 0. To omit a class, drop its rows.")
    return found
