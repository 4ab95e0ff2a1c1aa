"""An estimator's settings and fitted attributes as plain values. The keys are the file format."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from wellposed.files.archive import Shapes

# What is saved in place of a setting that is code. Only another fit would use it.
_INSTEAD = {"constraints": None, "solver": "auto", "cv": 5}


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return np.asarray(value) if hasattr(value, "__array__") and np.ndim(value) else value


def of(estimator: BaseEstimator, *attributes: str) -> dict[str, Any]:
    """Return the settings, the input columns and the named attributes of a fitted estimator."""
    check_is_fitted(estimator)
    settings = {name: _plain(value) for name, value in estimator.get_params(deep=False).items()}
    if isinstance(settings["random_state"], np.random.RandomState):
        settings["random_state"] = None
    if isinstance(settings.get("class_weight"), dict):  # JSON's keys can only be text
        settings["class_weight"] = list(settings["class_weight"].items())
    for name in _INSTEAD.keys() & settings.keys():
        if not isinstance(settings[name], str | int | np.integer | None):
            settings[name] = _INSTEAD[name]
            message = f"A saved model holds no code: set `{name}` again before you refit it."
            warnings.warn(message, stacklevel=4)
    columns = [name for name in ("n_features_in_", "feature_names_in_") if hasattr(estimator, name)]
    fitted = {name: getattr(estimator, name) for name in [*columns, *attributes]}
    return {"settings": settings, "fitted": fitted}


def restored(kind: type, saved: dict[str, Any]) -> Any:
    """Return an estimator with what `of` returned."""
    settings = saved["settings"]
    if settings.get("bounds") is not None:
        settings = settings | {"bounds": tuple(settings["bounds"])}
    if isinstance(settings.get("class_weight"), list):
        settings = settings | {"class_weight": dict(settings["class_weight"])}
    if settings.get("unlabeled") == "warn":  # as format 2 first spelled it
        settings = settings | {"unlabeled": "auto"}
    estimator = kind(**settings)
    vars(estimator).update(saved["fitted"])
    return estimator


def shapes_of(estimator: BaseEstimator) -> Shapes:
    """Begin the check of a restored estimator's arrays. The size "d" is its number of inputs."""
    shapes = Shapes(d=estimator.n_features_in_)
    if hasattr(estimator, "feature_names_in_"):
        shapes.check("feature_names_in_", estimator.feature_names_in_, "d", kinds="OU")
    return shapes
